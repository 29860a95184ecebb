/* UCP's datatypes, as buffers of the engine. A generic one's handle is its address with the class
 * in the low bits. */
#include "request.h"

#include <ucs/debug/log.h>

#include <inttypes.h>
#include <stdlib.h>

static ucp_generic_dt_t *ucp_datatype_generic(ucp_datatype_t datatype)
{
    return (ucp_generic_dt_t *)(uintptr_t)(datatype & ~(ucp_datatype_t)UCP_DATATYPE_CLASS_MASK);
}

ucs_status_t ucp_refuse_memory_type(ucs_memory_type_t type)
{
    ucs_error("Weft does not support GPU memory, and a call names memory of type %s; copy the data "
              "to host memory",
              ((unsigned)type < UCS_MEMORY_TYPE_LAST) ? ucs_memory_type_names[type] : "(invalid)");
    return UCS_ERR_UNSUPPORTED;
}

ucs_status_t ucp_param_init_buffer(const ucp_request_param_t *param, const void *data, size_t count,
                                   ucp_direction_t direction, ucp_buffer_t *buffer)
{
    ucp_datatype_t datatype =
        UCP_PARAM_HAS(param, FIELD_DATATYPE) ? param->datatype : ucp_dt_make_contig(1);
    const ucp_generic_dt_t *generic = ucp_datatype_generic(datatype);

    if (UCP_PARAM_HAS(param, FIELD_MEMORY_TYPE) && !ucp_is_host_memory(param->memory_type)) {
        return ucp_refuse_memory_type(param->memory_type);
    }

    switch (datatype & UCP_DATATYPE_CLASS_MASK) {
    case UCP_DATATYPE_CONTIG:
        ucp_buffer_init(buffer, data, count * (datatype >> UCP_DATATYPE_SHIFT));
        return UCS_OK;
    case UCP_DATATYPE_IOV:
        ucp_buffer_init_iov(buffer, data, count);
        return UCS_OK;
    case UCP_DATATYPE_GENERIC:
        ucp_buffer_init_generic(
            buffer, generic,
            (direction == UCP_DATA_OUT)
                ? generic->ops.start_pack(generic->context, data, count)
                : generic->ops.start_unpack(generic->context, ucs_const_cast(void *, data), count));
        return UCS_OK;
    default:
        ucs_error("datatype 0x%" PRIx64 " is not supported; use a contiguous, IOV or generic one",
                  datatype);
        return UCS_ERR_UNSUPPORTED;
    }
}

ucs_status_t ucp_dt_create_generic(const ucp_generic_dt_ops_t *ops, void *context,
                                   ucp_datatype_t *datatype_p)
{
    ucp_generic_dt_t *generic = malloc(sizeof(*generic));

    if (generic == NULL) {
        return UCS_ERR_NO_MEMORY;
    }

    *generic    = (ucp_generic_dt_t){*ops, context};
    *datatype_p = (uintptr_t)generic | UCP_DATATYPE_GENERIC;
    return UCS_OK;
}

void ucp_dt_destroy(ucp_datatype_t datatype)
{
    if ((datatype & UCP_DATATYPE_CLASS_MASK) == UCP_DATATYPE_GENERIC) {
        free(ucp_datatype_generic(datatype));
    }
}

ucs_status_t ucp_dt_query(ucp_datatype_t datatype, ucp_datatype_attr_t *attr)
{
    const ucp_request_param_t param = {.op_attr_mask = UCP_OP_ATTR_FIELD_DATATYPE,
                                       .datatype     = datatype};
    const void               *data  = UCP_FIELD(attr, UCP_DATATYPE_ATTR_FIELD_BUFFER, buffer, NULL);
    ucp_buffer_t              buffer;
    ucs_status_t              status;

    if (!(attr->field_mask & UCP_DATATYPE_ATTR_FIELD_PACKED_SIZE)) {
        return UCS_OK;
    }
    if (((datatype & UCP_DATATYPE_CLASS_MASK) != UCP_DATATYPE_CONTIG) &&
        !(attr->field_mask & UCP_DATATYPE_ATTR_FIELD_BUFFER)) {
        ucs_error("ucp_dt_query: the size of this datatype depends on the data; set the buffer");
        return UCS_ERR_INVALID_PARAM;
    }

    status = ucp_param_init_buffer(&param, data,
                                   UCP_FIELD(attr, UCP_DATATYPE_ATTR_FIELD_COUNT, count, 1),
                                   UCP_DATA_OUT, &buffer);
    if (status == UCS_OK) {
        attr->packed_size = buffer.length;
        ucp_buffer_finish(&buffer);
    }
    return status;
}
