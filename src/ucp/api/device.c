/* The calls for GPU-initiated communication, all of which refuse. They keep no state and do not
 * read their arguments, so any thread may make them. */

#include <ucp/api/device/ucp_host.h>
#include <ucs/debug/log.h>

static ucs_status_t ucp_device_refuse(const char *call)
{
    ucs_error("%s: Weft does not support GPU memory or GPU-initiated operations; "
              "copy the data to host memory and communicate from the CPU",
              call);
    return UCS_ERR_UNSUPPORTED;
}

ucs_status_t ucp_device_local_mem_list_create(const ucp_device_mem_list_params_t *params,
                                              ucp_device_local_mem_list_h        *mem_list_h)
{
    return ucp_device_refuse(__func__);
}

ucs_status_t ucp_device_remote_mem_list_create(const ucp_device_mem_list_params_t *params,
                                               ucp_device_remote_mem_list_h       *mem_list_h)
{
    return ucp_device_refuse(__func__);
}

uint32_t ucp_device_get_mem_list_length(const void *mem_list_h)
{
    ucp_device_refuse(__func__);
    return 0;
}

void ucp_device_mem_list_release(void *mem_list_h)
{
    ucp_device_refuse(__func__);
}

ucs_status_t ucp_device_counter_init(ucp_worker_h worker, const ucp_device_counter_params_t *params,
                                     void *counter_ptr)
{
    return ucp_device_refuse(__func__);
}

uint64_t ucp_device_counter_read(ucp_worker_h worker, const ucp_device_counter_params_t *params,
                                 void *counter_ptr)
{
    ucp_device_refuse(__func__);
    return 0;
}
