/* Tagged messages. A short one is a single frame. A longer one follows its head at once if the
 * receiver has agreed to store it, and is otherwise only offered. */
#ifndef UCP_TAG_H
#define UCP_TAG_H

#include <ucp/core/ep.h>
#include <ucp/rndv/rndv.h>

BEGIN_C_DECLS

typedef enum {
    UCP_MESSAGE_STORED,
    UCP_MESSAGE_ARRIVING,
    UCP_MESSAGE_OFFERED,
    UCP_MESSAGE_BROKEN /* its payload stopped short, after a probe had claimed it */
} UCS_S_PACKED ucp_message_state_t;

/* A message that has no receive yet: the record at the start of its stored block. */
typedef struct ucp_recv_desc {
    ucp_match_message_t match;
    ucp_session_t      *session;
    ucp_offer_t         offer;    /* its id is 0 if the sender waits for nothing */
    ucs_hash_elem_t     envelope; /* in the session, if it has an id and is in the queue */
    ucp_message_state_t state;
    ucs_status_t        status;    /* if broken */
    uint8_t             is_queued; /* else a probe has claimed it */
} ucp_message_t;

/* Sends a short, contiguous message without an operation. Returns as a link's commit does, or
 * UCS_ERR_NO_RESOURCE if it needs one. */
static UCS_F_ALWAYS_INLINE ucs_status_t ucp_tag_send_short(ucp_ep_t *ep, uint64_t tag,
                                                           const void *data, size_t length,
                                                           uct_send_mode_t mode)
{
    ucp_session_t *session = ep->session;
    uct_link_t    *link    = session->tx.clear;
    size_t         charge  = ucp_credit_charge(length);
    uint8_t       *frame;

    if (ucs_unlikely((link == NULL) || (length >= session->tx.short_limit) ||
                     (charge > session->tx.credit))) {
        return UCS_ERR_NO_RESOURCE;
    }

    frame = (uint8_t *)link->ops->reserve(link, UCP_TAG_SHORT_HEAD + length);
    if (ucs_unlikely(frame == NULL)) {
        return UCS_ERR_NO_RESOURCE;
    }

    session->tx.credit -= charge;
    ucp_copy(frame + UCP_TAG_SHORT_HEAD, data, length);
    ucs_store_le64(frame + UCP_TAG_TAG, tag);
    return link->ops->commit(link, UCP_FRAME_TAG_SHORT, UCP_TAG_SHORT_HEAD + length, mode);
}

/* Sends the operation's buffer as op->tag says. */
void ucp_tag_send(ucp_ep_t *ep, ucp_op_t *op);

/* The oldest message that matches, or NULL. One that is claimed waits for ucp_tag_take(). */
ucp_message_t *ucp_tag_probe(ucp_worker_t *worker, uint64_t tag, uint64_t mask, int claim);

/* Receives a message, claimed or not, into the operation's buffer. */
void ucp_tag_take(ucp_message_t *message, ucp_op_t *op);

/* Receives into the operation's buffer, and reports the message in op->recv. */
static UCS_F_ALWAYS_INLINE void ucp_tag_recv(ucp_worker_t *worker, ucp_op_t *op, uint64_t tag,
                                             uint64_t mask)
{
    ucp_match_message_t *found = ucp_match_find_message(&worker->match_queue, tag, mask);

    if (found != NULL) {
        ucp_tag_take(ucs_container_of(found, ucp_message_t, match), op);
        return;
    }

    op->state       = UCP_OP_POSTED;
    op->recv.tag    = 0;
    op->recv.length = 0;
    ucp_match_post(&worker->match_queue, &op->recv.match, tag, mask);
}

void ucp_tag_drop_all(ucp_worker_t *worker);

void ucp_tag_on_short(uct_link_t *link, const uint8_t *data, size_t length, uint8_t type);
void ucp_tag_on_eager(uct_link_t *link, const uint8_t *data, size_t length, uint8_t type);
void ucp_tag_on_offer(uct_link_t *link, const uint8_t *data, size_t length, uint8_t type);
void ucp_tag_on_cancel(ucp_session_t *session, uint64_t id);

END_C_DECLS

#endif
