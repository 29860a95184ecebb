/* What a front end may ask of a session, whose fields are the engine's alone. Only the worker's
 * owner calls these. */
#ifndef UCP_SESSION_QUERY_H
#define UCP_SESSION_QUERY_H

#include "session.h"

/* Whose it is. */

static inline ucp_worker_t *ucp_session_worker(const ucp_session_t *session)
{
    return session->worker;
}

/* Its open endpoints, by their member `list`. */
static inline const ucs_list_link_t *ucp_session_eps(const ucp_session_t *session)
{
    return &session->eps;
}

/* The front end's mailbox to which the session delivers; NULL for the worker's built-in one. */
static inline ucp_mailbox_t *ucp_session_mailbox(const ucp_session_t *session)
{
    return (session->mailbox != &session->worker->own_mailbox) ? session->mailbox : NULL;
}

/* Gives a private session a mailbox before it opens. NULL takes that back, at any time. */
static inline void ucp_session_set_mailbox(ucp_session_t *session, ucp_mailbox_t *mailbox)
{
    session->mailbox = mailbox ?: session->worker->mailbox;
}

/* The peer. */

/* The source by which the peer's messages are matched, or 0 if it has no endpoint name. */
static inline uint64_t ucp_session_source(const ucp_session_t *session)
{
    return session->source;
}

static inline int ucp_session_knows_peer(const ucp_session_t *session)
{
    return !uct_id_is_none(&session->peer.id);
}

static inline int ucp_session_is_with_self(const ucp_session_t *session)
{
    return uct_id_compare(&session->peer.id, &session->worker->self.id) == 0;
}

static inline int ucp_session_is_in_process(const ucp_session_t *session)
{
    return ucp_session_is_local(session) && (session->peer.pid == session->worker->self.pid);
}

/* A server learns its client's process only with the link. */
static inline int ucp_session_may_be_in_process(const ucp_session_t *session)
{
    return ucp_session_is_in_process(session) ||
           (ucp_session_is_local(session) && (session->peer.pid == 0));
}

/* Sending. */

static inline int ucp_session_has_link(const ucp_session_t *session)
{
    return session->lane.link != NULL;
}

/* Whether the link is open and nothing is queued for it. */
static inline int ucp_session_is_clear(const ucp_session_t *session)
{
    return session->tx.clear != NULL;
}

/* Whether a message can go in one frame as soon as the peer has read what it has been sent. */
static inline int ucp_session_can_send_soon(const ucp_session_t *session, size_t length)
{
    return ucp_session_is_clear(session) && (length < session->tx.short_limit) &&
           (session->tx.credit_state == UCP_CREDIT_FLOWING);
}

/* Whether the peer is sure to store a message that is sent now. `charge` is ucp_credit_charge(). */
static inline int ucp_session_has_credit(const ucp_session_t *session, size_t charge)
{
    return ucp_session_is_clear(session) && (charge <= session->tx.credit);
}

/* Whether the peer is sure to store injects of that total charge, whenever they are sent. */
static inline int ucp_session_has_overdraft(const ucp_session_t *session, size_t charge)
{
    return charge <= session->tx.overdraft;
}

/* Whether a frame that has left is at the peer, as in shared memory. */
static inline int ucp_session_delivers_at_once(const ucp_session_t *session)
{
    return ucp_session_has_link(session) &&
           !(session->lane.link->flags & UCT_LINK_CAN_CHECK_DELIVERY);
}

/* Whether what is sent next could pass a get, unless ucp_fence_reads() comes between. */
static UCS_F_ALWAYS_INLINE int ucp_session_has_unfenced_gets(const ucp_session_t *session)
{
    return session->rma.has_bare_reads;
}

/* Whether some message waits for the peer to post a receive. */
static inline int ucp_session_awaits_match(const ucp_session_t *session)
{
    return session->tx.num_unmatched > 0;
}

/* Whether so many messages wait for a receive that later ones are held back. */
static inline int ucp_session_is_at_envelope_limit(const ucp_session_t *session)
{
    return session->tx.num_unmatched >= session->worker->resources->config.settings->envelope_limit;
}

/* How it has ended. */

static inline int ucp_session_was_opened(const ucp_session_t *session)
{
    return session->iface != NULL;
}

/* Whether the peer has closed on purpose. */
static inline int ucp_session_ended_in_order(const ucp_session_t *session)
{
    return session->end.is_orderly;
}

static inline const char *ucp_session_end_reason(const ucp_session_t *session)
{
    return session->end.reason ?: ucs_status_string(session->end.status);
}

/* Why a peer that may live on could lack sends that had completed; UCS_OK if it cannot. */
static inline ucs_status_t ucp_session_gap(const ucp_session_t *session)
{
    return session->end.has_gap ? session->end.status : UCS_OK;
}

#endif
