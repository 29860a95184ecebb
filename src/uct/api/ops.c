/* The API calls that only go through an interface's table, and that table's defaults. Interfaces
 * and connection managers both have one. */
#include "ops.h"

#include <uct/cm/cm.h>
#include <ucs/debug/log.h>

#include <string.h>

static ucs_status_t uct_refuse(void)
{
    return UCS_ERR_UNSUPPORTED;
}

static ssize_t uct_refuse_size(void)
{
    return UCS_ERR_UNSUPPORTED;
}

static ucs_status_ptr_t uct_refuse_ptr(void)
{
    return UCS_STATUS_PTR(UCS_ERR_UNSUPPORTED);
}

static unsigned uct_zero(void)
{
    return 0;
}

static void uct_ignore(void)
{
}

/* Every Linux calling convention lets a function ignore its arguments, so there is one default for
 * each type of result. */
#define UCT_SET_OP(_name, _func) ops->_name = (ucs_typeof(ops->_name))(void (*)(void))(_func)

void uct_iface_ops_init(uct_iface_ops_t *ops)
{
    ucs_status_t (*const refuse)(void) = uct_refuse;

    /* Every member is a function, and all but those below return a status. */
    for (size_t offset = 0; offset < sizeof(*ops); offset += sizeof(refuse)) {
        memcpy(UCS_PTR_BYTE_OFFSET(ops, offset), &refuse, sizeof(refuse));
    }

    UCT_SET_OP(ep_put_bcopy, uct_refuse_size);
    UCT_SET_OP(ep_am_bcopy, uct_refuse_size);
    UCT_SET_OP(ep_tag_eager_bcopy, uct_refuse_size);
    UCT_SET_OP(ep_tag_rndv_zcopy, uct_refuse_ptr);
    UCT_SET_OP(ep_pending_purge, uct_ignore);
    UCT_SET_OP(ep_destroy, uct_ignore);
    UCT_SET_OP(iface_progress_enable, uct_ignore);
    UCT_SET_OP(iface_progress_disable, uct_ignore);
    UCT_SET_OP(iface_progress, uct_zero);
    UCT_SET_OP(iface_close, uct_ignore);
    UCT_SET_OP(iface_is_reachable, uct_zero);
}

ucs_status_t uct_ep_create(const uct_ep_params_t *params, uct_ep_h *ep_p)
{
    const uint64_t cm_fields =
        UCT_EP_PARAM_FIELD_CM | UCT_EP_PARAM_FIELD_SOCKADDR | UCT_EP_PARAM_FIELD_CONN_REQUEST;

    if ((params->field_mask & UCT_EP_PARAM_FIELD_IFACE) && (params->iface != NULL)) {
        return params->iface->ops.ep_create(params, ep_p);
    }
    if (params->field_mask & cm_fields) {
        return uct_cm_ep_create(params, ep_p);
    }

    ucs_error("an endpoint needs an interface or a connection manager; set "
              "UCT_EP_PARAM_FIELD_IFACE or UCT_EP_PARAM_FIELD_CM");
    return UCS_ERR_INVALID_PARAM;
}

void uct_ep_destroy(uct_ep_h ep)
{
    ep->iface->ops.ep_destroy(ep);
}

ucs_status_t uct_ep_connect(uct_ep_h ep, const uct_ep_connect_params_t *params)
{
    return ep->iface->ops.ep_connect(ep, params);
}

ucs_status_t uct_ep_disconnect(uct_ep_h ep, unsigned flags)
{
    return ep->iface->ops.ep_disconnect(ep, flags);
}

ucs_status_t uct_ep_get_address(uct_ep_h ep, uct_ep_addr_t *addr)
{
    return ep->iface->ops.ep_get_address(ep, addr);
}

ucs_status_t uct_ep_connect_to_ep(uct_ep_h ep, const uct_device_addr_t *dev_addr,
                                  const uct_ep_addr_t *ep_addr)
{
    return ep->iface->ops.ep_connect_to_ep(ep, dev_addr, ep_addr);
}

ucs_status_t uct_ep_check(const uct_ep_h ep, unsigned flags, uct_completion_t *comp)
{
    return ep->iface->ops.ep_check(ep, flags, comp);
}

void uct_iface_close(uct_iface_h iface)
{
    iface->ops.iface_close(iface);
}

ucs_status_t uct_iface_query(uct_iface_h iface, uct_iface_attr_t *attr)
{
    return iface->ops.iface_query(iface, attr);
}

ucs_status_t uct_iface_get_device_address(uct_iface_h iface, uct_device_addr_t *addr)
{
    return iface->ops.iface_get_device_address(iface, addr);
}

ucs_status_t uct_iface_get_address(uct_iface_h iface, uct_iface_addr_t *addr)
{
    return iface->ops.iface_get_address(iface, addr);
}

int uct_iface_is_reachable(const uct_iface_h iface, const uct_device_addr_t *dev_addr,
                           const uct_iface_addr_t *iface_addr)
{
    return iface->ops.iface_is_reachable(iface, dev_addr, iface_addr);
}

ucs_status_t uct_iface_event_fd_get(uct_iface_h iface, int *fd_p)
{
    return iface->ops.iface_event_fd_get(iface, fd_p);
}

ucs_status_t uct_iface_event_arm(uct_iface_h iface, unsigned events)
{
    return iface->ops.iface_event_arm(iface, events);
}

ucs_status_t uct_iface_accept(uct_iface_h iface, uct_conn_request_h conn_request)
{
    return iface->ops.iface_accept(iface, conn_request);
}

ucs_status_t uct_iface_reject(uct_iface_h iface, uct_conn_request_h conn_request)
{
    return iface->ops.iface_reject(iface, conn_request);
}
