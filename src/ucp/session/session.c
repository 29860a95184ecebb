/* Finds or makes a session, gives it its link, runs its deferred work and frees it. */
#include "bundle.h"
#include "credit.h"
#include "ep.h"
#include "patience.h"
#include "reserve.h"
#include "retire.h"
#include "send.h"

#include <ucs/sys/math.h>

#include <stdlib.h>

static void ucp_session_expire(ucs_async_timer_t *timer)
{
    ucp_session_schedule(ucs_container_of(timer, ucp_session_t, timer));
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

static ucp_session_t *ucp_session_new(ucp_worker_t *worker, ucp_session_kind_t kind,
                                      const uct_peer_t *peer, const uct_id_t *conn_id,
                                      int is_listed)
{
    ucp_session_t *session = malloc(sizeof(*session));

    if (session == NULL) {
        return NULL;
    }

    *session         = (ucp_session_t){.worker    = worker,
                                       .kind      = kind,
                                       .peer      = *peer,
                                       .conn_id   = *conn_id,
                                       .is_listed = is_listed,
                                       .elem.key  = ucs_load_le64(ucp_session_key(peer, conn_id)->bytes)};
    session->mailbox = worker->mailbox;
    ucp_send_init(session);
    ucp_credit_init(session);
    ucs_hash_init(&session->rx.envelopes);
    ucs_hash_init(&session->rx.rendezvous);
    ucs_hash_init(&session->shut_channels);
    ucs_list_head_init(&session->handover.list);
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
        session = ucp_session_new(worker, UCP_SESSION_SHARED, peer, &none, 1);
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
        session = ucp_session_new(worker, UCP_SESSION_PRIVATE, peer, conn_id, is_listed);
    }
    ucs_async_unlock(worker->uct->async);

    if (session != NULL) {
        /* A client's end must never take its server with it. */
        ucp_session_handle_errors(session);
        ucp_session_step(session, UCP_SESSION_CONNECT);
    }
    return session;
}

ucp_session_t *ucp_session_new_peerless(ucp_worker_t *worker, ucp_session_kind_t kind)
{
    ucp_session_t *session;

    ucs_async_lock(worker->uct->async);
    session = ucp_session_new(worker, kind, &(uct_peer_t){0}, &(uct_id_t){{0}}, 0);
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
    if ((session->wireup.name == NULL) &&
        ((session->wireup.name = malloc(sizeof(*name))) == NULL)) {
        return UCS_ERR_NO_MEMORY;
    }

    *session->wireup.name = *name;
    session->source       = (session->mailbox->on_name != NULL)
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
    ucs_list_del(&session->handover.list);
    ucs_hash_cleanup(&session->rx.envelopes);
    ucs_hash_cleanup(&session->rx.rendezvous);
    ucp_directory_detach(&session->copy.directory);
    ucp_ep_forget_shut(session);
    session->worker->wireup->cleanup(session);
    if (session->bundle != NULL) {
        ucp_bundle_free(session->bundle);
    }
    ucs_stats_node_destroy(session->stats);
    free(session->wireup.address);
    free(session->wireup.name);
    free(session->wireup.paths);
    free(session->end.reason);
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
    if (session == NULL) {
        return ucp_bundle_admit(worker, link);
    }
    if (session->chosen != NULL) {
        return NULL;
    }

    session->chosen = link;
    return session;
}

/* Opening. */

void ucp_session_connect(ucp_session_t *session)
{
    if (ucp_session_step(session, UCP_SESSION_CONNECT)) {
        session->worker->wireup->connect(session);
    }
}

void ucp_session_open_if_chosen(ucp_session_t *session)
{
    uct_base_worker_t *uct = session->worker->uct;
    uct_link_t        *link;

    if ((session->state != UCP_SESSION_IDLE) && (session->state != UCP_SESSION_CONNECTING)) {
        return;
    }

    ucs_async_lock(uct->async);
    link = session->chosen;
    ucs_async_unlock(uct->async);
    if ((link != NULL) && (link->state == UCT_LINK_CANDIDATE)) {
        uct_worker_cancel(uct, &link->task);
        link->task.run(&link->task);
    }
}

void ucp_session_handle_errors(ucp_session_t *session)
{
    if (!ucp_session_handles_errors(session)) {
        session->errors = UCP_ERRORS_HANDLED_HERE;
        ucp_send_ctrl(session, UCP_CTRL_HANDLES_ERRORS, 0, 0, 0);
    }
}

static size_t ucp_session_eager_limit(const ucp_session_t *session)
{
    const ucp_threshold_t *threshold = &session->worker->resources->config.settings->rndv_threshold;
    size_t limit = ucp_session_is_local(session) ? threshold->intra : threshold->inter;

    /* There is nothing to keep back of an empty message. */
    return (limit == UCS_MEMUNITS_AUTO) ? (session->lane.link->eager_limit + 1)
                                        : ucs_max(limit, 1ul);
}

void ucp_session_on_opened(uct_link_t *link)
{
    ucp_session_t *session = ucp_session_of(link);

    ucp_session_set_peer(session, &link->peer);
    session->lane.link      = link;
    session->iface          = link->iface;
    session->inbox          = session->mailbox->queues[0];
    session->tx.eager_limit = ucp_session_eager_limit(session);
    session->tx.short_limit =
        ucs_min(session->tx.eager_limit, (size_t)link->best_frame - UCP_TAG_SHORT_HEAD + 1);
    ucp_reserve_cover(session->worker, session->worker->credit_lent);
    session->stats = ucp_counters_of_session(link->stats);
    ucp_worker_count(session->worker, UCP_WORKER_STAT_SESSIONS);
    session->worker->wireup->opening(session);
    ucp_session_step(session, UCP_SESSION_LINK);
    ucp_send_run(session);
    if (session->mailbox->on_open != NULL) {
        session->mailbox->on_open(session);
    }
}

void ucp_session_release_last(ucp_session_t *session)
{
    if ((session->state == UCP_SESSION_IDLE) || (session->state == UCP_SESSION_ENDED)) {
        ucp_session_schedule(session);
    } else if (session->deadlines[UCP_WAKE_RETIRE] != 0) {
        session->deadlines[UCP_WAKE_RETIRE] = ucs_time_now();
        ucp_session_schedule(session);
    }
}

static void ucp_session_run(uct_task_t *task)
{
    ucp_session_t       *session = ucs_container_of(task, ucp_session_t, task);
    ucs_async_context_t *async   = session->worker->uct->async;
    unsigned             due     = ucp_session_take_due(session);

    ucp_session_end_if_deserted(session);
    session->worker->wireup->advance(session);
    if (ucp_session_is_ended(session)) {
        ucp_ep_fail_all(session);
    }
    if (session->bundle != NULL) {
        ucp_bundle_run(session->bundle, !!(due & UCS_BIT(UCP_WAKE_LANES)));
    }
    ucp_send_run(session);
    ucp_ep_advance_closes(session);
    if (due & UCS_BIT(UCP_WAKE_RETIRE)) {
        ucp_session_on_peer_deserted(session);
    }
    if (due & UCS_BIT(UCP_WAKE_LATE_CLOSE)) {
        ucp_ep_on_closes_late(session);
    }
    if (due & UCS_BIT(UCP_WAKE_LATE_ACCESS)) {
        ucp_patience_on_late_access(session);
    }
    if (due & UCS_BIT(UCP_WAKE_REFUSAL)) {
        ucp_patience_release_refusals(session);
    }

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
    ucs_list_head_init(&worker->awaited_lanes);
}

void ucp_session_free_all(ucp_worker_t *worker)
{
    ucp_session_t *session, *next;

    ucs_async_lock(worker->uct->async);
    ucs_list_for_each_safe (session, next, &worker->sessions, list) {
        ucp_session_free(session);
    }
    ucs_async_unlock(worker->uct->async);
}
