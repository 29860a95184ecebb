/* The host's side of GPU-initiated communication. Weft does not support GPU memory. These calls
 * exist so that programs which mention them still load; each logs an error and refuses. */

#ifndef UCP_API_DEVICE_UCP_HOST_H
#define UCP_API_DEVICE_UCP_HOST_H

#include <ucp/api/ucp_def.h>

BEGIN_C_DECLS

enum ucp_device_mem_list_elem_field {
    UCP_DEVICE_MEM_LIST_ELEM_FIELD_MEMH        = UCS_BIT(0),
    UCP_DEVICE_MEM_LIST_ELEM_FIELD_RKEY        = UCS_BIT(1),
    UCP_DEVICE_MEM_LIST_ELEM_FIELD_LOCAL_ADDR  = UCS_BIT(2),
    UCP_DEVICE_MEM_LIST_ELEM_FIELD_REMOTE_ADDR = UCS_BIT(3),
    UCP_DEVICE_MEM_LIST_ELEM_FIELD_LENGTH      = UCS_BIT(4),
    UCP_DEVICE_MEM_LIST_ELEM_FIELD_EP          = UCS_BIT(5)
};

typedef struct ucp_device_mem_list_elem {
    uint64_t   field_mask;
    ucp_mem_h  memh;
    void      *local_addr;
    size_t     length;
    uint64_t   remote_addr;
    ucp_rkey_h rkey;
    ucp_ep_h   ep;
} ucp_device_mem_list_elem_t;

enum ucp_device_mem_list_params_field {
    UCP_DEVICE_MEM_LIST_PARAMS_FIELD_ELEMENTS     = UCS_BIT(0),
    UCP_DEVICE_MEM_LIST_PARAMS_FIELD_ELEMENT_SIZE = UCS_BIT(1),
    UCP_DEVICE_MEM_LIST_PARAMS_FIELD_NUM_ELEMENTS = UCS_BIT(2),
    UCP_DEVICE_MEM_LIST_PARAMS_FIELD_WORKER       = UCS_BIT(3)
};

typedef struct ucp_device_mem_list_params {
    uint64_t                          field_mask;
    size_t                            element_size;
    size_t                            num_elements;
    ucp_worker_h                      worker;
    const ucp_device_mem_list_elem_t *elements;
} ucp_device_mem_list_params_t;

enum ucp_device_counter_params_field {
    UCP_DEVICE_COUNTER_PARAMS_FIELD_MEM_TYPE = UCS_BIT(0),
    UCP_DEVICE_COUNTER_PARAMS_FIELD_MEMH     = UCS_BIT(1)
};

typedef struct ucp_device_counter_params {
    uint64_t          field_mask;
    ucs_memory_type_t mem_type;
    ucp_mem_h         memh;
} ucp_device_counter_params_t;

/* These return UCS_ERR_UNSUPPORTED. */
ucs_status_t ucp_device_local_mem_list_create(const ucp_device_mem_list_params_t *params,
                                              ucp_device_local_mem_list_h        *mem_list_h);
ucs_status_t ucp_device_remote_mem_list_create(const ucp_device_mem_list_params_t *params,
                                               ucp_device_remote_mem_list_h       *mem_list_h);
ucs_status_t ucp_device_counter_init(ucp_worker_h worker, const ucp_device_counter_params_t *params,
                                     void *counter_ptr);

/* No list or counter can exist, so these touch nothing, and any result is 0. */
uint32_t ucp_device_get_mem_list_length(const void *mem_list_h);
uint64_t ucp_device_counter_read(ucp_worker_h worker, const ucp_device_counter_params_t *params,
                                 void *counter_ptr);
void     ucp_device_mem_list_release(void *mem_list_h);

END_C_DECLS

#endif
