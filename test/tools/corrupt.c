/* A libucp that passes every call on to the real one, but spoils one kind of operation, so that a
 * test can see `weft bench` notice. CORRUPT in the environment names the kind. */

#define _GNU_SOURCE
#include <ucp/api/ucp.h>

#include <dlfcn.h>
#include <stdlib.h>
#include <string.h>

#define REAL(_name) ((__typeof__(&_name))dlsym(RTLD_NEXT, #_name))

static int is_corrupt(const char *kind)
{
    return strcmp(getenv("CORRUPT"), kind) == 0;
}

/* The benchmark requires this symbol to come from the file that it asked for. */
ucs_status_t ucp_init_version(unsigned major, unsigned minor, const ucp_params_t *params,
                              const ucp_config_t *config, ucp_context_h *context)
{
    return REAL(ucp_init_version)(major, minor, params, config, context);
}

/* Flips one bit of the 100th message, which only the check of every message can see. */
ucs_status_ptr_t ucp_tag_send_nbx(ucp_ep_h ep, const void *buffer, size_t count, ucp_tag_t tag,
                                  const ucp_request_param_t *param)
{
    static int sent;

    if (is_corrupt("bit") && (++sent == 100)) {
        ((char *)buffer)[count / 2] ^= 4;
    }
    return REAL(ucp_tag_send_nbx)(ep, buffer, count, tag, param);
}

ucs_status_ptr_t ucp_put_nbx(ucp_ep_h ep, const void *buffer, size_t count, uint64_t address,
                             ucp_rkey_h rkey, const ucp_request_param_t *param)
{
    return REAL(ucp_put_nbx)(ep, buffer, count - is_corrupt("short"), address, rkey, param);
}

ucs_status_ptr_t ucp_atomic_op_nbx(ucp_ep_h ep, ucp_atomic_op_t op, const void *buffer,
                                   size_t count, uint64_t address, ucp_rkey_h rkey,
                                   const ucp_request_param_t *param)
{
    static int started;

    if (is_corrupt("lost") && (++started == 100)) {
        return NULL;
    }
    return REAL(ucp_atomic_op_nbx)(ep, op, buffer, count, address, rkey, param);
}
