/* A flow is what one endpoint or transmit context has under way to one entry of its address vector.
 * It goes over a route, which is what the provider calls an endpoint of the engine (ucp_ep_t).
 * Several flows may share a session, so whatever concerns only one flow waits here and never in the
 * session's queue. Everything here is called inside the poller. */
#ifndef FAB_FLOW_H
#define FAB_FLOW_H

#include <fabric/ep/rx_contexts.h>

/* In a flow's `index`: it has left the endpoint's table of peers. */
#define FAB_FLOW_DETACHED SIZE_MAX

/* How long a close waits with nothing moving before it warns or gives up, and how long it pauses
 * when idle. The first is longer than the selection of a path may stall. */
#define FAB_CLOSE_PATIENCE (3 * UCS_NSEC_PER_SEC)
enum { FAB_CLOSE_PAUSE_USEC = 50 };

/* What the program has to read before it knows that a flow has lost something (loss.c). */
typedef struct {
    ucs_status_t   status;  /* UCS_OK if nothing is lost */
    uint64_t       entries; /* the queue's count of losses with the last entry; or 0 */
    fab_counter_t *counter; /* one of the endpoint's that has counted the error; or NULL */
    uint64_t       reads;   /* that counter's count of reads of its errors, at the time */
} fab_loss_t;

typedef struct fab_flow {
    ucs_list_link_t list; /* in the endpoint's flows, and then perhaps in its losses */
    fab_ep_t       *ep;   /* NULL if that has closed before the route did */
    ucp_ep_t       *route;
    size_t          index;
    ucp_name_t      name; /* of the peer; not set for a connection */

    size_t          num_active;   /* requests that the engine has */
    ucs_list_link_t backlog;      /* a fenced request and those after it, by their op.list */
    int             is_advancing; /* the backlog is being started */
    size_t          copied;       /* the charges of its requests */

    fab_loss_t loss;
    size_t     num_lost_injects;

    ucp_session_t *closing_in; /* held while the route closes gracefully; or NULL */
    ucp_op_t       close;
} fab_flow_t;

/* flow.c */

/* For the route in an endpoint's table at `index`. NULL without memory. */
fab_flow_t *fab_flow_new(fab_ep_t *ep, size_t index);

/* Whether there is room for a copy of `length` bytes; `is_message` unless it is for an access. */
int  fab_flow_can_copy(const fab_flow_t *flow, size_t length, int is_message);
void fab_flow_charge(fab_flow_t *flow, fab_request_t *request, size_t length);

/* Whether a read may be under way that the endpoint has promised not to let anything pass. */
static UCS_F_ALWAYS_INLINE int fab_flow_must_follow_reads(const fab_ep_t *ep, const ucp_ep_t *route)
{
    return ucs_unlikely(ucp_session_has_unfenced_gets(route->session)) &&
           (ep->tx_order & (FI_ORDER_WAR | FI_ORDER_SAR | FI_ORDER_RMA_WAR | FI_ORDER_ATOMIC_WAR));
}

/* Has the next transfer on the route wait for those reads, unless it is a read itself. That wait
 * needs only the peer's progress, so it may hold up the whole session. */
ucs_status_t fab_flow_follow_reads(const fab_ep_t *ep, uint64_t kind, ucp_ep_t *route);

/* Gives a request to the engine, now or once the fences before it allow. Its hook must end with
 * fab_flow_advance(). */
void fab_flow_submit(fab_flow_t *flow, fab_request_t *request, int is_fenced);

/* One of the flow's requests is over, so its backlog may move. */
void fab_flow_advance(fab_flow_t *flow);

/* As fab_request_finish(), for a request of the flow. */
void fab_flow_finish(fab_flow_t *flow, fab_request_t *request);

static inline int fab_request_is_in_backlog(const fab_request_t *request)
{
    return request->op.state == UCP_OP_LOOSE;
}

/* Cancels a request that is in its endpoint's transmit side, if that is still possible. */
void fab_flow_cancel(fab_request_t *request);

/* The flow's peer has been removed from the address vector. The flow's requests carry on. */
void fab_flow_forget(fab_flow_t *flow);

/* The error handler of a connectionless endpoint's routes. */
void fab_flow_on_end(void *flow, ucp_ep_t *route, ucs_status_t status);

/* Cancels all that an endpoint is sending, and ends its flows. A connection keeps its route. */
void fab_flow_close_all(fab_ep_t *ep);

/* peer.c */

/* The flow to an address, made on first use, and the context that the address names. */
int fab_peer_flow(fab_ep_t *ep, fi_addr_t address, fab_flow_t **flow_p, unsigned *context_p);

/* The key by which to match a source, or 0 if the address is not in the vector. */
uint64_t fab_peer_key(fab_ep_t *ep, fi_addr_t address);

void fab_peer_forget(fab_ep_t *ep, size_t index);

/* Frees the table of peers. An endpoint that has sent calls fab_send_stop() first. */
void fab_peer_forget_all(fab_ep_t *ep);

/* loss.c */

/* A request that is about to be reported has failed because its flow's session has ended. */
void fab_loss_record(fab_flow_t *flow, fab_request_t *request);

/* Tell the program that sends which had completed may be lost; the second does so only if the
 * session has ended with such a gap, which the engine has logged. `flow` may be NULL for a
 * connection. */
void fab_loss_post_gap(fab_ep_t *ep, fab_flow_t *flow, ucs_status_t status);
void fab_loss_report_gap(fab_ep_t *ep, fab_flow_t *flow, const ucp_session_t *session);

/* Takes over a flow whose route is gone, and frees it once the program knows of any loss. */
void fab_loss_keep(fab_flow_t *flow, const ucp_session_t *session);

/* Whether the endpoint may open a route to a name. -FI_EAGAIN: not until the program has read of a
 * loss. Any other error is that loss, which had nowhere else to be reported. */
int fab_loss_check(fab_ep_t *ep, const ucp_name_t *name);

void fab_loss_drop_all(fab_ep_t *ep);

/* drain.c */

/* An inject has just been submitted. If it could not leave, the poller's thread and the exit see to
 * it. */
void fab_drain_watch(fab_ep_t *ep);

/* Waits until what was injected has left. Other threads may enter the poller meanwhile. */
void fab_drain_wait(fab_ep_t *ep);

#endif
