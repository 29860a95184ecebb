/* UCP's calls for mapping memory, and for its keys. */
#include "front.h"

#include <ucp/proto/rma.h>
#include <ucp/wireup/lazy_ep.h>
#include <ucs/debug/log.h>
#include <ucs/sys/fd.h>
#include <ucs/sys/math.h>
#include <ucs/sys/sys.h>

#include <inttypes.h>
#include <stdlib.h>
#include <sys/mman.h>

static ucs_status_t ucp_api_refuse_export(void)
{
    ucs_error(
        "Weft cannot export or import memory handles, which only DPUs use; pack a remote key");
    return UCS_ERR_UNSUPPORTED;
}

static const char *ucp_api_mem_map_flaw(const ucp_mem_map_params_t *params,
                                        const ucp_extent_t *extent, unsigned flags)
{
    if (!(params->field_mask & UCP_MEM_MAP_PARAM_FIELD_LENGTH)) {
        return "the length must be set";
    }
    if ((flags & UCP_MEM_MAP_FIXED) && (extent->length > 0) &&
        (!(flags & UCP_MEM_MAP_ALLOCATE) || (extent->address == 0) ||
         (extent->address % ucs_get_page_size() != 0))) {
        return "UCP_MEM_MAP_FIXED needs UCP_MEM_MAP_ALLOCATE and an address that starts a page";
    }
    if (!(flags & UCP_MEM_MAP_ALLOCATE) && (extent->address == 0) && (extent->length > 0)) {
        return "without an address, UCP_MEM_MAP_ALLOCATE must be set";
    }
    if (!(flags & UCP_MEM_MAP_ALLOCATE) && (extent->length > UINTPTR_MAX - extent->address)) {
        return "the length goes past the end of the address space";
    }
    return NULL;
}

/* The kernel decides what to make of the hint. The region then replaces the room that it has found.
 */
static ucs_status_t ucp_api_allocate_near(ucp_context_h context, ucp_extent_t extent,
                                          ucp_mem_h *memh_p)
{
    void        *room = mmap((void *)(uintptr_t)extent.address, extent.length, PROT_NONE,
                             MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE, -1, 0);
    ucs_status_t status;

    extent.address = (room != MAP_FAILED) ? (uintptr_t)room : 0;
    status         = ucp_region_allocate(&context->regions, &extent, memh_p);
    if ((status != UCS_OK) && (room != MAP_FAILED)) {
        munmap(room, extent.length);
    }
    return status;
}

ucs_status_t ucp_mem_map(ucp_context_h context, const ucp_mem_map_params_t *params,
                         ucp_mem_h *memh_p)
{
    unsigned          flags = UCP_FIELD(params, UCP_MEM_MAP_PARAM_FIELD_FLAGS, flags, 0);
    unsigned          prot  = UCP_FIELD(params, UCP_MEM_MAP_PARAM_FIELD_PROT, prot, ~0u);
    ucs_memory_type_t type =
        UCP_FIELD(params, UCP_MEM_MAP_PARAM_FIELD_MEMORY_TYPE, memory_type, UCS_MEMORY_TYPE_HOST);
    ucp_extent_t extent = {
        .address = (uintptr_t)UCP_FIELD(params, UCP_MEM_MAP_PARAM_FIELD_ADDRESS, address, NULL),
        .length  = UCP_FIELD(params, UCP_MEM_MAP_PARAM_FIELD_LENGTH, length, 0),
        .rights  = ((prot & UCP_MEM_MAP_PROT_REMOTE_READ) ? UCP_REGION_READ : 0) |
                  ((prot & UCP_MEM_MAP_PROT_REMOTE_WRITE) ? UCP_REGION_WRITE : 0)};
    const char *flaw = ucp_api_mem_map_flaw(params, &extent, flags);

    if (UCP_FIELD(params, UCP_MEM_MAP_PARAM_FIELD_EXPORTED_MEMH_BUFFER, exported_memh_buffer,
                  NULL) != NULL) {
        return ucp_api_refuse_export();
    }
    if (!ucp_is_host_memory(type)) {
        return ucp_refuse_memory_type(type);
    }
    if (flaw != NULL) {
        ucs_error("ucp_mem_map: %s", flaw);
        return UCS_ERR_INVALID_PARAM;
    }

    if (!(flags & UCP_MEM_MAP_ALLOCATE) || (extent.length == 0)) {
        extent.address = (extent.length > 0) ? extent.address : 0;
        return ucp_region_register(&context->regions, &extent, memh_p);
    }
    return ((flags & UCP_MEM_MAP_FIXED) || (extent.address == 0))
               ? ucp_region_allocate(&context->regions, &extent, memh_p)
               : ucp_api_allocate_near(context, extent, memh_p);
}

ucs_status_t ucp_mem_unmap(ucp_context_h context, ucp_mem_h memh)
{
    /* In a forked child it is the parent's, and a thread that is not there may hold its locks. */
    if (context->fork_generation == ucs_fork_generation()) {
        ucp_region_destroy(memh);
    }
    return UCS_OK;
}

ucs_status_t ucp_mem_query(const ucp_mem_h memh, ucp_mem_attr_t *attr)
{
    if (attr->field_mask & UCP_MEM_ATTR_FIELD_ADDRESS) {
        attr->address = (void *)(uintptr_t)memh->extent.address;
    }
    if (attr->field_mask & UCP_MEM_ATTR_FIELD_LENGTH) {
        attr->length = memh->extent.length;
    }
    if (attr->field_mask & UCP_MEM_ATTR_FIELD_MEM_TYPE) {
        attr->mem_type = UCS_MEMORY_TYPE_HOST;
    }
    return UCS_OK;
}

ucs_status_t ucp_mem_advise(ucp_context_h context, ucp_mem_h memh, ucp_mem_advise_params_t *params)
{
    const uint64_t needed = UCP_MEM_ADVISE_PARAM_FIELD_ADDRESS | UCP_MEM_ADVISE_PARAM_FIELD_LENGTH |
                            UCP_MEM_ADVISE_PARAM_FIELD_ADVICE;
    size_t lead;

    if (((params->field_mask & needed) != needed) ||
        (ucp_extent_check(&memh->extent, (uintptr_t)params->address, params->length, 0) !=
         UCS_OK)) {
        ucs_error("ucp_mem_advise: the advice must be set, and so must an address and a length "
                  "within the region");
        return UCS_ERR_INVALID_PARAM;
    }

    /* It is only advice, so the kernel may refuse it. */
    lead = (uintptr_t)params->address % ucs_get_page_size();
    madvise((char *)params->address - lead, params->length + lead,
            (params->advice == UCP_MADV_WILLNEED) ? MADV_WILLNEED : MADV_NORMAL);
    return UCS_OK;
}

void ucp_mem_print_info(const char *mem_spec, ucp_context_h context, FILE *stream)
{
    ucp_extent_t  extent = {0};
    char          size[32], *type;
    size_t        length;
    ucp_region_t *region;

    ucs_strncpy_safe(size, mem_spec, sizeof(size));
    type = strchr(size, ',');
    if (type != NULL) {
        *type++ = '\0';
    }

    if ((ucs_str_to_memunits(size, &length) != UCS_OK) ||
        ((type != NULL) && (strcasecmp(type, ucs_memory_type_names[UCS_MEMORY_TYPE_HOST]) != 0))) {
        fprintf(stream, "# '%s' is not a size, optionally followed by \",host\"\n", mem_spec);
        return;
    }

    extent.length = length;
    if (ucp_region_allocate(&context->regions, &extent, &region) != UCS_OK) {
        fprintf(stream, "# %zu bytes cannot be allocated\n", length);
        return;
    }

    fprintf(stream,
            "#\n# UCP memory allocation\n#\n#  allocated %zu bytes at 0x%" PRIx64 ", %s\n#\n",
            length, region->extent.address,
            (region->kind == UCP_REGION_SHARED) ? "which local peers can map"
                                                : "which peers reach in software");
    ucp_region_destroy(region);
}

ucs_status_t ucp_memh_pack(ucp_mem_h memh, const ucp_memh_pack_params_t *params, void **buffer_p,
                           size_t *buffer_size_p)
{
    if (UCP_FIELD(params, UCP_MEMH_PACK_PARAM_FIELD_FLAGS, flags, 0) & UCP_MEMH_PACK_FLAG_EXPORT) {
        return ucp_api_refuse_export();
    }

    *buffer_p = malloc(UCP_RKEY_MAX_SIZE);
    if (*buffer_p == NULL) {
        return UCS_ERR_NO_MEMORY;
    }

    *buffer_size_p = ucp_rkey_write(memh, *buffer_p);
    return UCS_OK;
}

void ucp_memh_buffer_release(void *buffer, const ucp_memh_buffer_release_params_t *params)
{
    free(buffer);
}

ucs_status_t ucp_ep_rkey_unpack(ucp_ep_h ep, const void *rkey_buffer, ucp_rkey_h *rkey_p)
{
    ucp_rkey_t  *rkey = malloc(sizeof(*rkey));
    ucs_status_t status;

    if (rkey == NULL) {
        return UCS_ERR_NO_MEMORY;
    }

    ucp_worker_enter(ep->worker);
    status = ucp_lazy_ep_wake(ep);
    if (status == UCS_OK) {
        status = ucp_rma_unpack_key(ep, rkey_buffer, rkey);
    }
    ucp_worker_leave(ep->worker);
    if (status != UCS_OK) {
        free(rkey);
        return status;
    }

    *rkey_p = rkey;
    return UCS_OK;
}

ucs_status_t ucp_rkey_ptr(ucp_rkey_h rkey, uint64_t raddr, void **addr_p)
{
    if ((rkey->mapping.address == NULL) && (rkey->own == NULL)) {
        return UCS_ERR_UNREACHABLE;
    }
    if (ucp_extent_check(&rkey->extent, raddr, 1, 0) != UCS_OK) {
        return UCS_ERR_INVALID_ADDR;
    }

    *addr_p = (rkey->own != NULL) ? (void *)(uintptr_t)raddr : ucp_rkey_local(rkey, raddr);
    return UCS_OK;
}

ucs_status_t ucp_rkey_compare(ucp_worker_h worker, ucp_rkey_h rkey1, ucp_rkey_h rkey2,
                              const ucp_rkey_compare_params_t *params, int *result)
{
    if ((params == NULL) || (result == NULL)) {
        ucs_error("ucp_rkey_compare: the parameters and the result must not be NULL");
        return UCS_ERR_INVALID_PARAM;
    }

    *result = (rkey1->key > rkey2->key) - (rkey1->key < rkey2->key);
    return UCS_OK;
}

void ucp_rkey_destroy(ucp_rkey_h rkey)
{
    ucp_rkey_cleanup(rkey);
    free(rkey);
}
