/* The life of a session: finding or making it, choosing its link, and ending it. */
#include "credit.h"
#include "ep.h"
#include <ucp/proto/flush.h>
#include "loss.h"
#include "recv.h"
#include "reserve.h"
#include "retire.h"
#include "send.h"

#include <ucp/proto/rndv.h>
#include <ucp/wireup/account.h>
#include <ucp/wireup/call.h>
#include <ucp/wireup/lazy_ep.h>
#include <ucp/wireup/dial.h>
#include <ucp/wireup/door.h>
#include <ucs/debug/assert.h>
#include <ucs/debug/log.h>
#include <ucs/sys/math.h>
#include <ucs/sys/sock.h>

#include <stdlib.h>

const char *ucp_session_name(const ucp_session_t *session, char *buffer, size_t max)
{
    char address[UCS_SOCKADDR_STRING_LEN] = "";
    int  is_named                         = (session->peer.pid != 0);

    if (session->call != NULL) {
        ucs_sockaddr_str((const struct sockaddr *)&session->call->remote, address, sizeof(address));
    }
    ucs_snprintf_safe(buffer, max, "%s%s%s", is_named ? uct_peer_name(&session->peer).text : "",
                      (is_named && (session->call != NULL)) ? " at " : "", address);
    return buffer;
}

void ucp_session_schedule(ucp_session_t *session)
{
    uct_worker_post(session->worker->uct, &session->task);
}

void ucp_session_schedule_in(ucp_session_t *session, ucs_time_t delay)
{
    ucs_async_timer_start(&session->timer, delay);
}

static void ucp_session_expire(ucs_async_timer_t *timer)
{
    ucp_session_schedule(ucs_container_of(timer, ucp_session_t, timer));
}

void ucp_session_set_state(ucp_session_t *session, ucp_session_state_t state)
{
    session->state = state;
    ucp_send_update(session);
    if (state != UCP_SESSION_CONNECTING) {
        ucp_dial_stop(session);
        ucp_call_stop(session);
    }
    if (ucp_session_is_local(session)) {
        session->worker->oversub = UCP_OVERSUB_UNKNOWN;
    }
}

/* The table. All of this runs under the async lock. */

static const uct_id_t *ucp_session_key(const uct_peer_t *peer, const uct_id_t *conn_id)
{
    return uct_id_is_none(conn_id) ? &peer->id : conn_id;
}

static ucp_session_t *ucp_session_find(ucp_worker_t *worker, const uct_peer_t *peer,
                                       const uct_id_t *conn_id)
{
    uint64_t key = ucs_load_le64(ucp_session_key(peer, conn_id)->bytes);

    for (ucs_hash_elem_t *elem = ucs_hash_find(&worker->session_table, key); elem != NULL;
         elem                  = ucs_hash_find_next(elem)) {
        ucp_session_t *session = ucs_container_of(elem, ucp_session_t, elem);

        if ((uct_id_compare(&session->peer.id, &peer->id) == 0) &&
            (uct_id_compare(&session->conn_id, conn_id) == 0)) {
            return session;
        }
    }
    return NULL;
}

void ucp_session_unlist(ucp_session_t *session)
{
    if (session->is_listed) {
        ucs_hash_remove(&session->worker->session_table, &session->elem);
        session->is_listed = 0;
    }
}

static void ucp_session_enrol(ucp_session_t *session)
{
    if (ucp_session_is_local(session)) {
        ucs_list_add_head(&session->worker->sessions, &session->list);
    } else {
        ucs_list_add_tail(&session->worker->sessions, &session->list);
    }
}

static void ucp_session_run(uct_task_t *task);

static ucp_session_t *ucp_session_new(ucp_worker_t *worker, const uct_peer_t *peer,
                                      const uct_id_t *conn_id, int is_listed)
{
    ucp_session_t *session = malloc(sizeof(*session));

    if (session == NULL) {
        return NULL;
    }

    *session         = (ucp_session_t){.worker    = worker,
                                       .peer      = *peer,
                                       .conn_id   = *conn_id,
                                       .is_listed = is_listed,
                                       .elem.key  = ucs_load_le64(ucp_session_key(peer, conn_id)->bytes)};
    session->mailbox = worker->mailbox;
    ucp_send_init(session);
    ucp_credit_init(session);
    ucs_hash_init(&session->rx.envelopes);
    ucs_list_head_init(&session->waiting);
    ucs_list_head_init(&session->eps);
    ucs_list_head_init(&session->draining_eps);
    ucs_list_head_init(&session->unflushed);
    uct_task_init(&session->task, ucp_session_run);
    ucs_async_timer_init(&session->timer, worker->uct->async, ucp_session_expire);

    ucp_session_enrol(session);
    if (is_listed) {
        ucs_hash_insert(&worker->session_table, &session->elem);
    }
    return session;
}

ucp_session_t *ucp_session_get(ucp_worker_t *worker, const uct_peer_t *peer)
{
    const uct_id_t none = {{0}};
    ucp_session_t *session;

    ucs_async_lock(worker->uct->async);
    session = ucp_session_find(worker, peer, &none);
    if (session == NULL) {
        session = ucp_session_new(worker, peer, &none, 1);
    }
    ucs_async_unlock(worker->uct->async);
    return session;
}

int ucp_session_exists(ucp_worker_t *worker, const uct_peer_t *peer)
{
    int exists;

    ucs_async_lock(worker->uct->async);
    exists = (ucp_session_find(worker, peer, &(uct_id_t){{0}}) != NULL);
    ucs_async_unlock(worker->uct->async);
    return exists;
}

ucp_session_t *ucp_session_new_private(ucp_worker_t *worker, const uct_peer_t *peer,
                                       const uct_id_t *conn_id, int is_listed)
{
    ucp_session_t *session = NULL;

    ucs_async_lock(worker->uct->async);
    if (ucp_session_find(worker, peer, conn_id) == NULL) {
        session = ucp_session_new(worker, peer, conn_id, is_listed);
    }
    ucs_async_unlock(worker->uct->async);

    if (session != NULL) {
        /* A client's end must never take its server with it. */
        ucp_session_handle_errors(session);
        ucp_session_set_state(session, UCP_SESSION_CONNECTING);
    }
    return session;
}

ucp_session_t *ucp_session_new_interim(ucp_worker_t *worker)
{
    ucp_session_t *session;

    ucs_async_lock(worker->uct->async);
    session = ucp_session_new(worker, &(uct_peer_t){0}, &(uct_id_t){{0}}, 0);
    ucs_async_unlock(worker->uct->async);
    return session;
}

void ucp_session_set_peer(ucp_session_t *session, const uct_peer_t *peer)
{
    ucs_async_lock(session->worker->uct->async);
    session->peer = *peer;
    ucs_list_del(&session->list);
    ucp_session_enrol(session);
    ucs_async_unlock(session->worker->uct->async);
}

ucs_status_t ucp_session_set_name(ucp_session_t *session, const ucp_name_t *name)
{
    if ((session->name == NULL) && ((session->name = malloc(sizeof(*name))) == NULL)) {
        return UCS_ERR_NO_MEMORY;
    }

    *session->name  = *name;
    session->source = (session->mailbox->on_name != NULL)
                          ? session->mailbox->on_name(session, ucp_name_key(name))
                          : ucp_name_key(name);
    return UCS_OK;
}

static void ucp_session_free(ucp_session_t *session)
{
    ucs_async_timer_stop(&session->timer);
    uct_worker_cancel(session->worker->uct, &session->task);
    ucp_session_unlist(session);
    ucs_list_del(&session->list);
    ucs_list_del(&session->unflushed);
    ucs_hash_cleanup(&session->rx.envelopes);
    ucp_call_free(session->call);
    ucs_stats_node_destroy(session->stats);
    free(session->address);
    free(session->name);
    free(session->reason);
    free(session);
}

int ucp_session_is_taken(void *worker, const uct_link_t *link)
{
    const ucp_session_t *session = ucp_session_find(worker, &link->peer, &link->conn_id);

    return (session != NULL) && (session->chosen != NULL);
}

void *ucp_session_admit(void *arg, uct_link_t *link)
{
    ucp_worker_t  *worker  = arg;
    ucp_session_t *session = link->owner;

    if (worker->is_closing) {
        return NULL;
    }

    if (session == NULL) {
        session = uct_id_is_none(&link->conn_id)
                      ? ucp_session_get(worker, &link->peer)
                      : ucp_session_find(worker, &link->peer, &link->conn_id);
    }
    if ((session == NULL) || (session->chosen != NULL)) {
        return NULL;
    }

    session->chosen = link;
    return session;
}

/* Opening. */

void ucp_session_connect(ucp_session_t *session)
{
    ucs_assert(session != session->worker->lazy);
    if (session->state == UCP_SESSION_IDLE) {
        ucp_session_set_state(session, UCP_SESSION_CONNECTING);
        if ((session->address == NULL) && (session->name != NULL)) {
            ucp_call_look_up(session);
        } else {
            ucp_dial_address(session);
        }
    }
}

void ucp_session_handle_errors(ucp_session_t *session)
{
    if (!session->handles_errors) {
        session->handles_errors = 1;
        ucp_send_ctrl(session, UCP_CTRL_HANDLES_ERRORS, 0, 0, 0);
    }
}

static size_t ucp_session_eager_limit(const ucp_session_t *session)
{
    const ucp_threshold_t *threshold = &session->worker->resources->config.settings->rndv_threshold;
    size_t limit = ucp_session_is_local(session) ? threshold->intra : threshold->inter;

    /* There is nothing to keep back of an empty message. */
    return (limit == UCS_MEMUNITS_AUTO) ? (session->link->eager_limit + 1) : ucs_max(limit, 1ul);
}

static void ucp_session_record_opening(ucp_session_t *session)
{
    session->stats = ucp_counters_of_session(session->link->stats);
    ucp_worker_count(session->worker, UCP_WORKER_STAT_SESSIONS);
    ucp_dial_report_choice(session);
    if (session->worker->resources->config.settings->proto_info) {
        ucp_account_print(session);
    }
}

void ucp_session_on_opened(uct_link_t *link)
{
    ucp_session_t *session = ucp_session_of(link);

    ucp_session_set_peer(session, &link->peer);
    if (!ucp_session_is_private(session)) {
        ucp_lazy_ep_on_opened(session);
    }

    session->link           = link;
    session->iface          = link->iface;
    session->inbox          = session->mailbox->queues[0];
    session->tx.eager_limit = ucp_session_eager_limit(session);
    session->tx.short_limit =
        ucs_min(session->tx.eager_limit, (size_t)link->best_frame - UCP_TAG_SHORT_HEAD + 1);
    ucp_reserve_cover(session->worker, session->worker->credit_lent);
    ucp_session_record_opening(session);
    ucp_door_introduce(session);
    ucp_session_set_state(session, UCP_SESSION_OPEN);
    ucp_send_run(session);
    ucp_ep_watch_closes(session);
    if (session->mailbox->on_open != NULL) {
        session->mailbox->on_open(session);
    }
}

/* Ending. */

static void ucp_session_drop_link(ucp_session_t *session)
{
    uct_link_t *link = session->link;

    if ((session->state == UCP_SESSION_OPEN) && (link->state == UCT_LINK_OPEN)) {
        ucp_loss_send_farewell(session, 0);
    }
    if ((link != NULL) && (link->ops->cancel_get != NULL)) {
        ucp_rndv_cancel_gets(session);
    }

    ucs_async_lock(session->worker->uct->async);
    ucp_session_unlist(session);
    ucp_session_set_state(session, UCP_SESSION_ENDED);
    link            = session->chosen;
    session->chosen = session->link = NULL;
    ucs_async_timer_stop(&session->timer);
    ucs_async_unlock(session->worker->uct->async);

    if (link != NULL) {
        uct_link_close(link);
    }
}

static void ucp_session_fail_ops(ucp_session_t *session, ucs_list_link_t *ops)
{
    while (!ucs_list_is_empty(ops)) {
        ucp_op_t *op         = ucs_list_head(ops, ucp_op_t, list);
        int       is_closing = (op->ep != NULL) && (op->ep->state != UCP_EP_OPEN);

        /* A send that has only waited to leave has arrived, if the peer says so. */
        if ((op->state == UCP_OP_HELD) && op->proto->is_transfer &&
            (session->parting == UCP_PARTING_HAS_ALL)) {
            ucp_op_complete(op, UCS_OK);
            continue;
        }

        /* Two sides that both close owe each other nothing. */
        if (op->proto->is_transfer && !(session->ended_in_order && is_closing)) {
            ucp_loss_check_handled(session, session->status, session->reason);
        }
        if (op->proto->is_transfer && is_closing) {
            op->ep->close_status = session->status;
        }
        ucp_op_complete(op, session->status);
    }
}

static void ucp_session_fail_starved(ucp_session_t *session)
{
    ucp_send_resume_all(session);
    while (!ucs_list_is_empty(&session->tx.resumed)) {
        ucp_ep_t *ep = ucs_list_head(&session->tx.resumed, ucp_ep_t, starving);

        ucp_ep_hold(ep);
        ucp_session_fail_ops(session, &ep->starved);
        ucs_list_del_init(&ep->starving);
        ucp_ep_release(ep);
    }
}

void ucp_session_end(ucp_session_t *session, ucs_status_t status, const char *reason)
{
    if (session->state == UCP_SESSION_ENDED) {
        return;
    }

    session->status = status;
    session->reason = strdup(reason);
    ucp_session_drop_link(session);
    ucp_credit_close(session);
    ucp_loss_assess(session);

    ucp_send_drop_ctrl(session);
    ucp_recv_abort(session, status);
    ucp_session_fail_ops(session, &session->tx.held);
    ucp_session_fail_ops(session, &session->waiting);
    ucp_session_fail_ops(session, &session->tx.replies);
    ucp_session_fail_starved(session);
    ucp_session_fail_ops(session, &session->tx.queue);
    ucp_ep_fail_all(session);
    ucp_session_schedule(session);
}

void ucp_session_end_unopened(ucp_session_t *session)
{
    char name[UCP_SESSION_NAME_MAX];

    ucs_diag("%s went away while connecting", ucp_session_name(session, name, sizeof(name)));
    ucp_session_end(session, UCS_ERR_CONNECTION_RESET, "the peer went away while connecting");
}

/* A peer that exits without closing is common, so that alone draws a warning only for a program
 * that has asked for errors, and would want to know the cause of one. */
static void ucp_session_report_end(ucp_session_t *session, ucs_status_t status, const char *reason)
{
    int is_in_use = !ucs_list_is_empty(&session->eps);
    int is_of_note =
        session->has_gap || (!session->ended_in_order && is_in_use &&
                             (session->handles_errors || (status != UCS_ERR_CONNECTION_RESET)));
    char name[UCP_SESSION_NAME_MAX];

    ucs_log(is_of_note ? UCS_LOG_LEVEL_WARN : UCS_LOG_LEVEL_DIAG,
            "the %s connection to %s has ended: %s%s", session->link->iface->component->name,
            ucp_session_name(session, name, sizeof(name)), reason,
            session->has_gap ? "; messages that were sent on it may not have arrived" : "");
    if (session->has_gap && ucp_ep_is_any_open(session)) {
        ucp_loss_check_handled(session, status, reason);
    }
}

void ucp_session_on_closed(uct_link_t *link, ucs_status_t status, const char *reason)
{
    ucp_session_t *session = ucp_session_of(link);

    if (link != session->link) {
        ucp_dial_on_failed(session, link, status, reason);
        return;
    }
    if (session->state == UCP_SESSION_RETIRING) {
        ucp_session_retire(session);
        return;
    }

    /* Only an end that has opened can say goodbye. */
    if (ucp_session_is_private(session) && !session->is_heard && !link->said_goodbye &&
        (status == UCS_ERR_CONNECTION_RESET)) {
        ucp_session_end_unopened(session);
        return;
    }

    /* A link that has failed in none of the peer's ways was given up here. */
    if (!link->is_broken && !link->said_goodbye && (status != UCS_ERR_CONNECTION_RESET)) {
        ucp_loss_send_farewell(session, 1);
    }

    session->ended_in_order = link->said_goodbye && (session->parting != UCP_PARTING_GAVE_UP);
    if (!session->ended_in_order) {
        ucp_worker_count(session->worker, UCP_WORKER_STAT_LOST);
    }
    ucp_loss_find_gap(session);
    ucp_session_report_end(session, status, reason);
    ucp_session_end(session, status, reason);
}

static void ucp_session_end_deserted(ucp_session_t *session)
{
    if (session->is_deserted) {
        ucp_session_end(session, UCS_ERR_CANCELED, "the endpoint was closed");
    }
}

void ucp_session_on_deserted(ucp_session_t *session)
{
    session->is_deserted = 1;
    if (session->worker->in_progress) {
        ucp_session_schedule(session);
    } else {
        ucp_session_end_deserted(session);
    }
}

void ucp_session_release_last(ucp_session_t *session)
{
    if ((session->state == UCP_SESSION_IDLE) || (session->state == UCP_SESSION_ENDED) ||
        session->owes_retire) {
        ucp_session_schedule(session);
    }
}

static void ucp_session_run(uct_task_t *task)
{
    ucp_session_t       *session = ucs_container_of(task, ucp_session_t, task);
    ucs_async_context_t *async   = session->worker->uct->async;

    ucp_session_end_deserted(session);
    ucp_call_advance(session);
    if (session->state == UCP_SESSION_CONNECTING) {
        ucp_dial_advance(session);
    } else if (session->state == UCP_SESSION_OPEN) {
        ucp_send_run(session);
    } else if (session->state == UCP_SESSION_ENDED) {
        ucp_ep_fail_all(session);
    }
    ucp_ep_advance_closes(session);
    if (session->owes_retire) {
        ucp_session_on_peer_deserted(session);
    }
    ucp_ep_watch_closes(session);

    ucs_async_lock(async);
    if ((session->refs == 0) && (session->chosen == NULL) &&
        ((session->state == UCP_SESSION_IDLE) || (session->state == UCP_SESSION_ENDED))) {
        ucp_send_drop_ctrl(session);
        ucp_session_free(session);
    }
    ucs_async_unlock(async);
}

void ucp_session_init_all(ucp_worker_t *worker)
{
    ucs_hash_init(&worker->session_table);
    ucs_hash_init(&worker->open_eps);
    ucs_hash_init(&worker->ep_counts);
    ucs_list_head_init(&worker->borrowers);
    ucs_list_head_init(&worker->sessions);
    ucs_list_head_init(&worker->unflushed);
    ucs_list_head_init(&worker->ready_streams);
    ucs_list_head_init(&worker->orphans);
    ucs_list_head_init(&worker->stranded);
}

void ucp_session_end_all(ucp_worker_t *worker)
{
    ucp_session_t *session;

    /* From here on the service thread adds none. */
    ucs_async_lock(worker->uct->async);
    worker->is_closing = 1;
    ucs_async_unlock(worker->uct->async);

    ucs_list_for_each (session, &worker->sessions, list) {
        ucp_session_end(session, UCS_ERR_CANCELED, "the worker was destroyed");
    }

    /* A stranded receive's hook may still use an endpoint. */
    ucp_rndv_await_stranded(worker);
    ucs_list_for_each (session, &worker->sessions, list) {
        ucp_ep_destroy_all(session);
    }
}

void ucp_session_free_all(ucp_worker_t *worker)
{
    ucp_session_t *session, *next;

    ucs_async_lock(worker->uct->async);
    ucs_list_for_each_safe (session, next, &worker->sessions, list) {
        ucp_session_free(session);
    }
    ucs_async_unlock(worker->uct->async);
    ucp_lazy_ep_free_all(worker);
}
