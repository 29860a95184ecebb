/* The API's endpoint: a link of its own to a peer's interface, on which it only sends. ep.c has its
 * life, and ep_send.c its messages. Any callback may destroy it. */
#ifndef UCT_EP_H
#define UCT_EP_H

#include "iface.h"

#include <uct/link/address.h>
#include <ucs/datastruct/queue.h>

BEGIN_C_DECLS

typedef enum {
    UCT_EP_CONNECTING,
    UCT_EP_READY,
    UCT_EP_FULL, /* until the link is writable */
    UCT_EP_ENDED /* it has no link any more; `status` says why */
} uct_ep_state_t;

typedef struct {
    uct_ep_t       super;
    uct_link_t    *link;
    uct_ep_state_t state;
    ucs_status_t   status;

    ucs_queue_head_t pending;
    int              is_retrying; /* the head of `pending` is running, and may send */
    uct_task_t       retry;

    /* A message is unsettled as long as the link holds it or, on a link that leads back to itself,
     * until it is delivered. */
    int              is_loop;
    uint64_t         num_issued;
    uint64_t         num_settled;
    ucs_queue_head_t flushes;

    /* Calls that are running callbacks, and so keep it from being freed. */
    unsigned        busy;
    int             is_destroyed;
    ucs_list_link_t list;

    ucs_async_timer_t reconnect; /* posts `retry` */
    uct_route_t       route;
    unsigned          path_index;
    char              reasons[UCT_IFACE_PATHS_MAX * (UCT_PATH_NAME_MAX + UCT_LINK_REASON_MAX + 4)];
} uct_am_ep_t;

static inline uct_am_ep_t *uct_am_ep(uct_ep_h ep)
{
    return ucs_derived_of(ep, uct_am_ep_t);
}

/* UCS_ERR_NO_RESOURCE also where a send would overtake pending requests. */
static inline ucs_status_t uct_am_ep_send_status(const uct_am_ep_t *ep)
{
    if (ucs_likely((ep->state == UCT_EP_READY) &&
                   (ucs_queue_is_empty(&ep->pending) || ep->is_retrying))) {
        return UCS_OK;
    }
    return (ep->state == UCT_EP_ENDED) ? ep->status : UCS_ERR_NO_RESOURCE;
}

/* These two fill in their share of an interface's operations. */
void uct_am_ep_set_ops(uct_iface_ops_t *ops);
void uct_am_ep_set_send_ops(uct_iface_ops_t *ops);

/* Events of an endpoint's link. */
void uct_am_ep_writable(uct_am_ep_t *ep);
void uct_am_ep_looped(uct_am_ep_t *ep);
void uct_am_ep_closed(uct_am_ep_t *ep, ucs_status_t status, const char *reason);

/* Frees an endpoint whose interface is closing. */
void uct_am_ep_discard(uct_am_ep_t *ep);

END_C_DECLS

#endif
