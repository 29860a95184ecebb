/* An rdmacm endpoint: it maps the base class's messages to librdmacm's calls, and its events back.
 * Each has an event channel to itself, so that it can move to another worker's manager. */
#include "rdmacm.h"

#include <ucs/debug/log.h>
#include <ucs/sys/fd.h>
#include <ucs/sys/math.h>
#include <uct/cm/cm_ip.h>
#include <uct/md/peer.h>

#include <errno.h>
#include <limits.h>
#include <string.h>

enum {
    UCT_RDMACM_NO_SUCH_SERVICE = 8, /* InfiniBand's reason for a rejection where nothing listens */
    UCT_RDMACM_RETRIES         = 7
};

static const uint8_t uct_rdmacm_magic[] = {'W', 'f', UCT_WIRE_VERSION};

static uct_rdmacm_ep_t *uct_rdmacm_ep(uct_cm_ep_t *ep)
{
    return ucs_derived_of(ep, uct_rdmacm_ep_t);
}

static uint8_t uct_rdmacm_pack(const uct_cm_msg_t *msg, uint8_t bytes[UCT_RDMACM_MAX_ACCEPT])
{
    memcpy(bytes, uct_rdmacm_magic, sizeof(uct_rdmacm_magic));
    bytes[sizeof(uct_rdmacm_magic)] = msg->length;
    if (msg->length > 0) {
        memcpy(bytes + UCT_RDMACM_HEADER_SIZE, msg->data, msg->length);
    }
    return UCT_RDMACM_HEADER_SIZE + msg->length;
}

int uct_rdmacm_unpack(const uct_rdmacm_event_t *event, uct_cm_msg_t *msg)
{
    *msg = (uct_cm_msg_t){msg->type, event->data + UCT_RDMACM_HEADER_SIZE,
                          event->data[sizeof(uct_rdmacm_magic)]};

    return (memcmp(event->data, uct_rdmacm_magic, sizeof(uct_rdmacm_magic)) == 0) &&
           (UCT_RDMACM_HEADER_SIZE + msg->length <= event->length);
}

static void uct_rdmacm_ep_deliver(uct_rdmacm_ep_t *ep, uct_cm_msg_type_t type,
                                  const uct_rdmacm_event_t *event)
{
    uct_cm_msg_t msg = {.type = type};

    if (uct_rdmacm_unpack(event, &msg)) {
        uct_cm_ep_on_message(&ep->super, &msg);
        return;
    }

    if (type == UCT_CM_MSG_REQUEST) {
        /* This shows the client our version, so that it can say what is wrong. */
        uct_rdmacm_ep_send(&ep->super, &(uct_cm_msg_t){.type = UCT_CM_MSG_REJECT});
    }
    uct_cm_ep_on_loss(&ep->super, UCS_ERR_UNSUPPORTED,
                      "the peer does not speak version %d of Weft's connection protocol; check the "
                      "port, and run one release on both sides",
                      UCT_WIRE_VERSION);
}

static void uct_rdmacm_ep_lose_route(uct_rdmacm_ep_t *ep, int error)
{
    uct_cm_ep_on_loss(&ep->super, UCS_ERR_UNREACHABLE,
                      "RDMA has no route there (%s); use an address of the server's adapter, or "
                      "UCX_SOCKADDR_TLS_PRIORITY=tcp",
                      ucs_sys_strerror(error));
}

static int uct_rdmacm_timeout_ms(const uct_cm_t *cm)
{
    return (int)ucs_min(cm->config.connect_timeout * 1000 + 1, (double)INT_MAX);
}

static void uct_rdmacm_ep_on_rejected(uct_rdmacm_ep_t *ep, const uct_rdmacm_event_t *event)
{
    int is_connecting = (ep->super.state == UCT_CM_CONNECTING);

    /* The kernel rejects too, with no data, for a process that lets go of its id. */
    if (is_connecting && (event->data[0] != 0)) {
        uct_rdmacm_ep_deliver(ep, UCT_CM_MSG_REJECT, event);
    } else if (is_connecting && ((event->status == UCT_RDMACM_NO_SUCH_SERVICE) ||
                                 (event->status == -ECONNREFUSED))) {
        uct_cm_ip_lose(&ep->super, ECONNREFUSED);
    } else {
        uct_cm_ep_on_loss(&ep->super, UCS_ERR_CONNECTION_RESET,
                          "the peer closed it or exited, or its kernel refused it (reason %d)",
                          event->status);
    }
}

static void uct_rdmacm_ep_take_event(uct_rdmacm_ep_t *ep, const uct_rdmacm_event_t *event)
{
    switch (event->type) {
    case RDMA_CM_EVENT_ADDR_RESOLVED:
        if (ep->id->verbs->device->transport_type != IBV_TRANSPORT_IB) {
            uct_cm_ep_on_loss(&ep->super, UCS_ERR_UNREACHABLE,
                              "the adapter that leads there is neither InfiniBand nor RoCE; use "
                              "UCX_SOCKADDR_TLS_PRIORITY=tcp");
        } else if (rdma_resolve_route(ep->id, uct_rdmacm_timeout_ms(uct_cm_of(&ep->super))) != 0) {
            uct_rdmacm_ep_lose_route(ep, errno);
        }
        break;
    case RDMA_CM_EVENT_ROUTE_RESOLVED:
        ep->super.local = ep->id->route.addr.src_storage;
        uct_cm_ep_on_route(&ep->super);
        break;
    case RDMA_CM_EVENT_ADDR_ERROR:
    case RDMA_CM_EVENT_ROUTE_ERROR:
        uct_rdmacm_ep_lose_route(ep, -event->status);
        break;
    case RDMA_CM_EVENT_CONNECT_RESPONSE:
        uct_rdmacm_ep_deliver(ep, UCT_CM_MSG_ACCEPT, event);
        break;
    case RDMA_CM_EVENT_REJECTED:
        uct_rdmacm_ep_on_rejected(ep, event);
        break;
    case RDMA_CM_EVENT_ESTABLISHED:
        uct_cm_ep_on_message(&ep->super, &(uct_cm_msg_t){.type = UCT_CM_MSG_NOTIFY});
        break;
    case RDMA_CM_EVENT_DISCONNECTED:
        uct_cm_ep_on_message(&ep->super, &(uct_cm_msg_t){.type = UCT_CM_MSG_DISCONNECT});
        break;
    case RDMA_CM_EVENT_UNREACHABLE:
        uct_cm_ep_on_loss(&ep->super, UCS_ERR_UNREACHABLE,
                          "timed out, as the peer does not answer over RDMA");
        break;
    case RDMA_CM_EVENT_CONNECT_ERROR:
    case RDMA_CM_EVENT_DEVICE_REMOVAL:
        uct_cm_ep_on_loss(&ep->super, UCS_ERR_IO_ERROR, "librdmacm reports %s, with status %d",
                          rdma_event_str(event->type), event->status);
        break;
    default:
        break;
    }
}

/* One event for each call, as a callback may destroy the endpoint. */
static void uct_rdmacm_ep_on_events(ucs_async_watch_t *watch, uint32_t events)
{
    uct_rdmacm_ep_t   *ep = ucs_container_of(watch, uct_rdmacm_ep_t, watch);
    uct_rdmacm_event_t event;

    if (uct_rdmacm_next_event(ep->id->channel, &event)) {
        uct_rdmacm_ep_take_event(ep, &event);
    }
}

static void uct_rdmacm_ep_report_failure(ucs_async_timer_t *timer)
{
    uct_rdmacm_ep_t *ep = ucs_container_of(timer, uct_rdmacm_ep_t, failure);

    if (ep->super.state != UCT_CM_RESOLVING) {
        uct_cm_ep_on_loss(&ep->super, UCS_ERR_CONNECTION_RESET, "it cannot go on: %s",
                          ucs_sys_strerror(ep->error));
    } else {
        uct_rdmacm_ep_lose_route(ep, ep->error);
    }
}

/* No operation may report an event before it returns. */
static ucs_status_t uct_rdmacm_ep_fail_soon(uct_rdmacm_ep_t *ep, int error)
{
    ep->error = error;
    ucs_async_timer_start(&ep->failure, 0);
    return UCS_ERR_CONNECTION_RESET;
}

void uct_rdmacm_ep_suspend(uct_cm_ep_t *base)
{
    ucs_async_watch_stop(&uct_rdmacm_ep(base)->watch);
    ucs_async_timer_stop(&uct_rdmacm_ep(base)->failure);
}

ucs_status_t uct_rdmacm_ep_resume(uct_cm_ep_t *base)
{
    uct_rdmacm_ep_t *ep = uct_rdmacm_ep(base);

    ucs_async_timer_init(&ep->failure, uct_cm_of(base)->async, uct_rdmacm_ep_report_failure);
    ucs_async_watch_init(&ep->watch, uct_cm_of(base)->async, uct_rdmacm_ep_on_events);
    return ucs_async_watch_start(&ep->watch, ep->id->channel->fd, EPOLLIN);
}

ucs_status_t uct_rdmacm_ep_connect(uct_cm_ep_t *base, const struct sockaddr_storage *local)
{
    uct_rdmacm_ep_t *ep     = uct_rdmacm_ep(base);
    ucs_status_t     status = uct_rdmacm_id_open(uct_cm_of(base), local, &ep->id);

    if (status != UCS_OK) {
        return status;
    }

    status = uct_rdmacm_ep_resume(base);
    if (status != UCS_OK) {
        uct_rdmacm_id_close(ep->id);
    } else if (rdma_resolve_addr(ep->id, NULL, (struct sockaddr *)&base->remote,
                                 uct_rdmacm_timeout_ms(uct_cm_of(base))) != 0) {
        uct_rdmacm_ep_fail_soon(ep, errno);
    }
    return status;
}

void uct_rdmacm_ep_arrive(uct_cm_listener_t *listener, const uct_rdmacm_event_t *request)
{
    struct rdma_event_channel *channel = uct_rdmacm_channel_open();
    struct rdma_cm_id         *id      = request->id;
    uct_cm_ep_t               *ep;

    if ((channel == NULL) || (rdma_migrate_id(id, channel) != 0) ||
        ((ep = uct_cm_ep_new_arrival(listener)) == NULL)) {
        ucs_warn("an rdmacm listener turns a client away: %s", ucs_sys_strerror(errno));
        rdma_destroy_id(id);
        if (channel != NULL) {
            uct_rdmacm_channel_close(channel);
        }
        return;
    }

    uct_rdmacm_ep(ep)->id = id;
    ep->local             = id->route.addr.src_storage;
    ep->remote            = id->route.addr.dst_storage;
    if (uct_rdmacm_ep_resume(ep) == UCS_OK) {
        uct_rdmacm_ep_deliver(uct_rdmacm_ep(ep), UCT_CM_MSG_REQUEST, request);
    } else {
        uct_cm_ip_lose(ep, EIO);
    }
}

/* The kernel tells connections apart by their queue pairs, and refuses a number that is in use.
 * This queue pair only reserves a number. It is kept from the id, which would otherwise answer the
 * server's acceptance by itself. */
static int uct_rdmacm_ep_reserve_qp(uct_rdmacm_ep_t *ep)
{
    struct ibv_qp_init_attr attr = {
        .cap     = {.max_send_wr = 1, .max_recv_wr = 1, .max_send_sge = 1, .max_recv_sge = 1},
        .qp_type = IBV_QPT_RC};

    ep->cq       = ibv_create_cq(ep->id->verbs, 1, NULL, NULL, 0);
    attr.send_cq = attr.recv_cq = ep->cq;
    return (ep->cq != NULL) && ((ep->qp = ibv_create_qp(ep->id->pd, &attr)) != NULL);
}

/* These two return as librdmacm does. */

static int uct_rdmacm_ep_send_private_data(uct_rdmacm_ep_t *ep, const uct_cm_msg_t *msg)
{
    uint8_t                bytes[UCT_RDMACM_MAX_ACCEPT];
    struct rdma_conn_param param = {.private_data     = bytes,
                                    .private_data_len = uct_rdmacm_pack(msg, bytes),
                                    .retry_count      = UCT_RDMACM_RETRIES,
                                    .rnr_retry_count  = UCT_RDMACM_RETRIES};

    if (!uct_rdmacm_ep_reserve_qp(ep)) {
        return -1;
    }

    param.qp_num = ep->qp->qp_num;
    return ep->super.is_client ? rdma_connect(ep->id, &param) : rdma_accept(ep->id, &param);
}

static int uct_rdmacm_ep_disconnect(uct_rdmacm_ep_t *ep)
{
    if (ep->super.state != UCT_CM_ANSWERED) {
        return rdma_disconnect(ep->id);
    }

    /* There is no connection yet to take down, and no answer comes to a rejection. */
    rdma_reject(ep->id, NULL, 0);
    errno = ECONNABORTED;
    return -1;
}

ucs_status_t uct_rdmacm_ep_send(uct_cm_ep_t *base, const uct_cm_msg_t *msg)
{
    uct_rdmacm_ep_t *ep = uct_rdmacm_ep(base);
    uint8_t          bytes[UCT_RDMACM_MAX_ACCEPT];
    int              result = -1;

    if (ep->id == NULL) {
        return UCS_ERR_NOT_CONNECTED;
    }

    switch (msg->type) {
    case UCT_CM_MSG_REQUEST:
    case UCT_CM_MSG_ACCEPT:
        result = uct_rdmacm_ep_send_private_data(ep, msg);
        break;
    case UCT_CM_MSG_REJECT:
        result = rdma_reject(ep->id, bytes, uct_rdmacm_pack(msg, bytes));
        break;
    case UCT_CM_MSG_NOTIFY:
        result = rdma_establish(ep->id);
        break;
    case UCT_CM_MSG_DISCONNECT:
        result = uct_rdmacm_ep_disconnect(ep);
        break;
    }
    return (result == 0) ? UCS_OK : uct_rdmacm_ep_fail_soon(ep, errno);
}

void uct_rdmacm_ep_close(uct_cm_ep_t *base)
{
    uct_rdmacm_ep_t *ep = uct_rdmacm_ep(base);

    if (ep->id == NULL) {
        return;
    }

    /* The id goes last, since its adapter's protection domain may go with it. */
    uct_rdmacm_ep_suspend(base);
    if (ep->qp != NULL) {
        ibv_destroy_qp(ep->qp);
    }
    if (ep->cq != NULL) {
        ibv_destroy_cq(ep->cq);
    }
    uct_rdmacm_id_close(ep->id);
    ep->id = NULL;
}
