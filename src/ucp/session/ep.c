/* Opens endpoints, tells them of their session's end, and closes them. */
#include "ep.h"

#include "loss.h"
#include "recv.h"
#include "reserve.h"
#include "send.h"

#include <stdlib.h>

#define UCP_EP_DRAIN_POLL     UCS_NSEC_PER_MSEC
#define UCP_EP_CLOSE_PATIENCE (10 * UCS_NSEC_PER_SEC)

enum { UCP_EP_DRAIN_LIMIT = 64 }; /* closes that one run of a session finishes */

static uint64_t ucp_ep_key(const ucp_session_t *session, uint64_t channel)
{
    return (uintptr_t)session + (channel << 32);
}

/* These two keep an endpoint where its state says that it can be found. */

static void ucp_ep_file(ucp_ep_t *ep)
{
    if (ep->state <= UCP_EP_FLUSHING) {
        ep->elem.key = ucp_ep_key(ep->session, ep->channel);
        ucs_hash_insert(&ep->worker->open_eps, &ep->elem);
    } else if (ep->state == UCP_EP_DRAINING) {
        ucs_list_add_tail(&ep->session->draining_eps, &ep->draining);
    }
}

static void ucp_ep_unfile(ucp_ep_t *ep)
{
    if (ep->state <= UCP_EP_FLUSHING) {
        ucs_hash_remove(&ep->worker->open_eps, &ep->elem);
    } else if (ep->state == UCP_EP_DRAINING) {
        ucs_list_del(&ep->draining);
    }
}

static void ucp_ep_set_state(ucp_ep_t *ep, ucp_ep_state_t state)
{
    if (ep->state != state) {
        ucp_ep_unfile(ep);
        ep->state = state;
        ucp_ep_file(ep);
    }
}

static void ucp_ep_attach(ucp_ep_t *ep, ucp_session_t *session, uint32_t channel)
{
    ep->session      = session;
    ep->channel      = channel;
    ep->peer_channel = ucp_channel_far_end(channel);
    ucs_list_add_tail(&session->eps, &ep->list);
    ucp_ep_file(ep);
    session->num_unclaimed_eps += !ep->is_claimed;
    session->rma.has_faults |= (ep->fault != UCS_OK);
    ucp_session_hold(session);
}

static void ucp_ep_detach(ucp_ep_t *ep)
{
    ucp_ep_unfile(ep);
    ucs_list_del(&ep->list);
    ucs_list_del_init(&ep->starving);
    ep->session->num_unclaimed_eps -= !ep->is_claimed;
    ucp_session_release(ep->session);
}

static ucp_ep_t *ucp_ep_new(ucp_session_t *session, uint32_t channel)
{
    ucp_ep_t *ep = calloc(1, sizeof(*ep));

    if (ep != NULL) {
        ep->worker = session->worker;
        ucs_list_head_init(&ep->ops);
        ucs_list_head_init(&ep->deferred);
        ucs_list_head_init(&ep->starving);
        ucs_list_head_init(&ep->stream.recvs);
        ucs_list_head_init(&ep->stream.backlog);
        ucs_list_head_init(&ep->stream.ready);
        ucp_ep_attach(ep, session, channel);
    }
    return ep;
}

static void ucp_ep_free(ucp_ep_t *ep)
{
    ucp_ep_detach(ep);
    free(ep->address);
    free(ep);
}

static uint32_t ucp_ep_take_channel(ucp_session_t *session, int pair_up)
{
    return (session->next_channel[pair_up]++ % (UCP_CHANNEL_PAIRED - 2)) |
           (pair_up ? UCP_CHANNEL_PAIRED : 0);
}

static ucp_ep_t *ucp_ep_find_in(ucp_session_t *session, uint64_t channel, ucp_ep_state_t state)
{
    ucs_hash_elem_t *elem = ucs_hash_find(&session->worker->open_eps, ucp_ep_key(session, channel));

    for (; elem != NULL; elem = ucs_hash_find_next(elem)) {
        ucp_ep_t *ep = ucs_container_of(elem, ucp_ep_t, elem);

        if ((ep->session == session) && (ep->channel == channel) && (ep->state == state)) {
            return ep;
        }
    }
    return NULL;
}

ucp_ep_t *ucp_ep_find(ucp_session_t *session, uint64_t channel)
{
    return ucp_ep_find_in(session, channel, UCP_EP_OPEN);
}

/* One that is closing is the older, if the channel has been taken again for replies. */
ucp_ep_t *ucp_ep_find_sender(ucp_session_t *session, uint64_t channel)
{
    return ucp_ep_find_in(session, channel, UCP_EP_FLUSHING) ?: ucp_ep_find(session, channel);
}

int ucp_ep_is_any_open(const ucp_session_t *session)
{
    const ucp_ep_t *ep;

    ucs_list_for_each (ep, &session->eps, list) {
        if (ep->state == UCP_EP_OPEN) {
            return 1;
        }
    }
    return 0;
}

int ucp_ep_was_closed(const ucp_session_t *session, uint32_t channel)
{
    return (channel & ~UCP_CHANNEL_PAIRED) <
           session->next_channel[!!(channel & UCP_CHANNEL_PAIRED)];
}

ucp_ep_t *ucp_ep_open_channel(ucp_session_t *session, uint32_t channel)
{
    ucp_ep_t *ep = (session->num_unclaimed_eps > 0) ? ucp_ep_find(session, channel) : NULL;

    if (ep == NULL) {
        ep = ucp_ep_new(session, channel);
    }
    if (ep == NULL) {
        ucp_session_schedule(session);
        return NULL;
    }

    ep->is_claimed = 1;
    --session->num_unclaimed_eps;
    ucs_list_del_init(&ep->stream.ready);
    ep->worker->ep_handlers->claimed(ep);
    if (session->state == UCP_SESSION_ENDED) {
        ucp_session_schedule(session); /* to tell it so */
    }
    if (ucp_session_is_local(session) && (session->refs == 1)) {
        session->worker->oversub = UCP_OVERSUB_UNKNOWN;
    }
    return ep;
}

ucp_ep_t *ucp_ep_open(ucp_session_t *session, int pair_up)
{
    return ucp_ep_open_channel(session, ucp_ep_take_channel(session, !!pair_up));
}

ucp_ep_t *ucp_ep_open_unclaimed(ucp_session_t *session, uint32_t channel)
{
    ucp_ep_t *ep = NULL;

    if ((session->num_unclaimed_eps >= UCP_MAX_UNCLAIMED_EPS) && (session->lane.link != NULL)) {
        ucp_recv_give_up(session, UCS_ERR_EXCEEDS_LIMIT,
                         "the peer has used too many endpoints that have no counterpart here; "
                         "make them on both sides");
    } else if (((ep = ucp_ep_new(session, channel)) == NULL) &&
               (!ucp_reserve_spend(session->worker) ||
                ((ep = ucp_ep_new(session, channel)) == NULL))) {
        ucp_recv_out_of_memory(session);
    }
    return ep;
}

static void ucp_ep_finish_close(ucp_ep_t *ep)
{
    ucp_session_t *session = ep->session;
    ucp_op_t      *op      = ep->close_op;
    ucs_status_t   status  = ep->close_status;

    /* One that the program has only been handed for replies leaves its channel to a later one. */
    uint32_t channel        = ep->peer_channel;
    int      leaves_channel = !ep->is_claimed;

    ucp_ep_free(ep);

    if (ucp_session_is_private(session)) {
        ucp_session_on_deserted(session);
    } else if (session->state != UCP_SESSION_IDLE) {
        ++session->closes.told;
        ucp_send_ctrl(session, UCP_CTRL_CLOSED, channel, ucs_list_is_empty(&session->eps),
                      leaves_channel);
    }
    if (op != NULL) {
        ucp_op_complete_unbound(op, status);
    }
}

static ucs_status_t ucp_ep_check_delivery(ucp_ep_t *ep)
{
    uct_link_t *link = ep->session->lane.link;

    if (link == NULL) {
        return ucp_loss_may_be_anyones(ep->session) ? ep->session->end.status : UCS_OK;
    }

    /* The session is about to end, and only then is it known what the peer had. */
    if (ucp_session_is_ending(ep->session)) {
        return UCS_INPROGRESS;
    }
    return (link->flags & UCT_LINK_CAN_CHECK_DELIVERY)
               ? link->ops->check_delivery(link, &ep->delivery)
               : UCS_OK;
}

static void ucp_ep_set_close_status(ucp_ep_t *ep, ucs_status_t delivery)
{
    ep->close_status = (delivery != UCS_OK)           ? delivery
                       : (ep->close_status != UCS_OK) ? ep->close_status
                                                      : ep->fault;
}

int ucp_ep_try_close(ucp_ep_t *ep)
{
    if (ep->state != UCP_EP_CLOSED) {
        ucs_status_t status = ucp_ep_check_delivery(ep);

        if (status == UCS_INPROGRESS) {
            ucp_ep_set_state(ep, UCP_EP_DRAINING);
            ucp_session_wake_in(ep->session, UCP_WAKE_DRAIN, UCP_EP_DRAIN_POLL);
            return 0;
        }
        ucp_ep_set_close_status(ep, status);
    }
    ucp_ep_finish_close(ep);
    return 1;
}

/* `if_ending` is the outcome if the peer has left, but what it had is not known yet. */
static void ucp_ep_settle(ucp_ep_t *ep, ucs_status_t if_ending)
{
    ucp_op_t *op = ep->close_op;

    if ((op == NULL) || (ep->holds == 0)) {
        return;
    }

    if (ep->state != UCP_EP_CLOSED) {
        ucs_status_t status;

        if (!ucs_list_is_empty(&ep->ops)) {
            return;
        }
        status = ucp_ep_check_delivery(ep);
        if ((status == UCS_INPROGRESS) && ucp_session_is_ending(ep->session)) {
            status = if_ending;
        }
        if (status == UCS_INPROGRESS) {
            return;
        }
        ucp_ep_set_close_status(ep, status);
        ucp_ep_set_state(ep, UCP_EP_CLOSED);
    }

    ep->close_op = NULL;
    ucp_op_complete_unbound(op, ep->close_status);
}

void ucp_ep_settle_close(ucp_ep_t *ep)
{
    ucp_send_note_unflushed(ep->session); /* for progress inside the callback to find it */
    ucp_ep_settle(ep, UCS_INPROGRESS);
}

/* The session cannot end, and tell what the peer had, while a callback waits inside a transport. */
static void ucp_ep_settle_for_waiter(ucp_ep_t *ep)
{
    ucp_ep_settle(ep, UCS_ERR_CONNECTION_RESET);
}

void ucp_ep_watch_closes(ucp_session_t *session)
{
    ucp_session_wake_in(session, UCP_WAKE_LATE_CLOSE, UCP_EP_CLOSE_PATIENCE);
}

/* These are the sends that could not be handed over. A deadline would lose a message that a slow
 * peer is yet to receive, so there is only a warning. */
void ucp_ep_on_closes_late(ucp_session_t *session)
{
    char            name[UCP_SESSION_NAME_MAX];
    size_t          count = 0;
    const ucp_op_t *op;

    if (session->state == UCP_SESSION_CONNECTING) {
        ucp_ep_watch_closes(session);
    }
    ucs_list_for_each (op, &session->waiting, list) {
        count += (op->state == UCP_OP_AWAIT_MATCH) && (op->ep->state == UCP_EP_FLUSHING);
    }
    if (count > 0) {
        ucs_warn(
            "closing an endpoint has waited %g s for %s to receive %zu of its messages; still "
            "waiting. They are synchronous, or more than its UCX_UNEXPECTED_LIMIT lets it store. "
            "Receive them there, or cancel their sends before closing",
            ucs_time_to_sec(UCP_EP_CLOSE_PATIENCE), ucp_session_name(session, name, sizeof(name)),
            count);
    }
}

/* Without memory the channel is not shut, and a later message on it gets a new endpoint. */
static void ucp_ep_shut(const ucp_ep_t *ep)
{
    ucs_hash_elem_t *elem = malloc(sizeof(*elem));

    if (elem != NULL) {
        elem->key = ep->channel;
        ucs_hash_insert(&ep->session->shut_channels, elem);
    }
}

void ucp_ep_forget_shut(ucp_session_t *session)
{
    ucs_hash_elem_t *elem;

    ucs_hash_for_each (elem, &session->shut_channels) {
        free(elem);
    }
    ucs_hash_cleanup(&session->shut_channels);
}

void ucp_ep_close(ucp_ep_t *ep, int by_force, ucp_op_t *op)
{
    if (ep->was_reply_ep && ep->is_claimed) {
        ucp_ep_shut(ep);
    }

    ep->close_op = op;
    ucp_ep_set_state(ep, by_force ? UCP_EP_CLOSED : UCP_EP_FLUSHING);

    ucp_ep_hold(ep);
    ep->worker->ep_handlers->closing(ep);
    if (by_force) {
        ucp_send_purge(ep);
    } else if (ep->holds > 1) {
        ucp_ep_watch_closes(ep->session);
    }
    ucp_ep_release(ep);
}

/* Calls `visit` on each endpoint, with a hold on it, although its hooks may close any of them. */
static void ucp_ep_visit_all(ucp_session_t *session, void (*visit)(ucp_ep_t *))
{
    ucp_ep_t *ep = NULL, *previous;

    do {
        ucs_list_link_t *next = (ep == NULL) ? session->eps.next : ep->list.next;

        previous = ep;
        ep       = (next == &session->eps) ? NULL : ucs_container_of(next, ucp_ep_t, list);
        if (ep != NULL) {
            ucp_ep_hold(ep);
        }
        if (previous != NULL) {
            ucp_ep_release(previous);
        }
        if (ep != NULL) {
            visit(ep);
        }
    } while (ep != NULL);
}

void ucp_ep_settle_closes(ucp_session_t *session)
{
    ucp_ep_visit_all(session, ucp_ep_settle_for_waiter);
}

/* Bytes arrive in order, so while the oldest has to wait the others do. One that is held goes on
 * when it is released, and is looked at again then. */
void ucp_ep_advance_closes(ucp_session_t *session)
{
    for (unsigned count = 0; !ucs_list_is_empty(&session->draining_eps); ++count) {
        ucp_ep_t *ep = ucs_list_head(&session->draining_eps, ucp_ep_t, draining);

        if (count == UCP_EP_DRAIN_LIMIT) {
            ucp_session_schedule(session);
            return;
        }
        if (ep->holds > 0) {
            ucp_ep_set_state(ep, UCP_EP_FLUSHING);
        } else if (!ucp_ep_try_close(ep)) {
            return;
        }
    }
}

void ucp_ep_on_peer_closed(ucp_session_t *session, uint64_t channel, int was_claimed)
{
    ucs_hash_elem_t *shut = ucs_hash_find(&session->shut_channels, channel);
    ucp_ep_t        *ep   = ucp_ep_find(session, channel);

    ++session->closes.heard;
    if (shut != NULL) {
        ucs_hash_remove(&session->shut_channels, shut);
        free(shut);
    }
    if (ep != NULL) {
        ep->was_reply_ep = 0;
    }
    if ((ep != NULL) && was_claimed) {
        ep->worker->ep_handlers->peer_done(ep, UCS_ERR_CONNECTION_RESET);
    }
}

static void ucp_ep_fail(ucp_ep_t *ep)
{
    const ucp_session_t *session = ep->session;

    if (ep->knows_end) {
        return;
    }

    ep->knows_end = ep->is_claimed || (ep->stream.backlog_length == 0);
    ep->worker->ep_handlers->peer_done(ep, session->end.status);

    if ((ep->state == UCP_EP_OPEN) && (ep->on_error.cb != NULL) && !ep->worker->is_closing) {
        int guard = ucp_worker_lift_guard(ep->worker);

        ep->on_error.cb(ep->on_error.arg, ep, session->end.status);
        ucp_worker_restore_guard(ep->worker, guard);
    } else if ((ep->state == UCP_EP_DRAINING) && ucp_session_handles_errors(session) &&
               !session->end.is_orderly) {
        ep->close_status = session->end.status;
    }
}

void ucp_ep_fail_all(ucp_session_t *session)
{
    ucp_ep_visit_all(session, ucp_ep_fail);
}

void ucp_ep_list_orphans(ucp_session_t *session)
{
    ucp_ep_t *ep;

    ucs_list_for_each (ep, &session->eps, list) {
        if (!ep->is_claimed && (ep->stream.backlog_length > 0)) {
            ucs_list_add_tail(&ep->worker->orphans, &ep->stream.ready);
        }
    }
}

ucp_session_t *ucp_ep_find_orphaned(ucp_worker_t *worker, const uct_peer_t *peer, uint32_t channel)
{
    ucp_ep_t *ep;

    ucs_list_for_each (ep, &worker->orphans, stream.ready) {
        if ((uct_id_compare(&ep->session->peer.id, &peer->id) == 0) &&
            !ucp_session_is_private(ep->session) && (ep->channel == channel)) {
            return ep->session;
        }
    }
    return NULL;
}

static void ucp_ep_move_to_channel(ucp_ep_t *ep, ucp_session_t *to, uint32_t channel)
{
    ucp_op_t *op;

    ucp_ep_detach(ep);
    ucp_ep_attach(ep, to, channel);
    ucs_list_for_each (op, &ep->stream.recvs, list) {
        op->session = to;
    }
}

void ucp_ep_move(ucp_ep_t *ep, ucp_session_t *to)
{
    ucp_ep_move_to_channel(ep, to, ucp_ep_take_channel(to, 0));
}

void ucp_ep_move_all(ucp_session_t *from, ucp_session_t *to)
{
    int       had_peer = (from->kind == UCP_SESSION_SHARED);
    ucp_ep_t *ep, *next;

    if (had_peer) {
        memcpy(to->next_channel, from->next_channel, sizeof(to->next_channel));
    }

    /* Those that the peer made belong to channels that it has closed. */
    ucs_list_for_each_safe (ep, next, &from->eps, list) {
        if (ep->is_claimed) {
            ucp_ep_move_to_channel(ep, to, had_peer ? ep->channel : ucp_ep_take_channel(to, 0));
        }
    }
}

void ucp_ep_destroy_all(ucp_session_t *session)
{
    ucp_ep_t *ep, *next;

    ucs_list_for_each_safe (ep, next, &session->eps, list) {
        ucp_ep_set_state(ep, UCP_EP_CLOSED);
        ucp_ep_hold(ep);
        ep->worker->ep_handlers->closing(ep);
        ucp_ep_free(ep);
    }
}
