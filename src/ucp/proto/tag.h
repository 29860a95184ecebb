/* Tagged messages. A short one is a single frame. A longer one follows its head at once if the
 * receiver has agreed to store it, and otherwise goes by rendezvous. */
#ifndef UCP_TAG_H
#define UCP_TAG_H

#include "rndv.h"

#include <ucp/session/ep.h>
#include <ucp/session/send.h>
#include <ucp/session/store.h>

BEGIN_C_DECLS

typedef enum {
    UCP_MESSAGE_STORED,
    UCP_MESSAGE_ARRIVING,
    UCP_MESSAGE_RNDV,
    UCP_MESSAGE_BROKEN /* its payload stopped short, after a probe had claimed it */
} UCS_S_PACKED ucp_message_state_t;

/* A message that has no receive yet: the record at the start of its stored block. */
typedef struct ucp_recv_desc {
    union {
        ucs_hash_elem_t envelope; /* in the session, while it is in the queue and has an id */
        ucp_held_t      held;     /* once a probe has claimed it */
    };
    ucp_match_message_t match;
    ucp_session_t      *session;
    size_t              length;
    uint64_t            id;        /* 0 if the sender waits for nothing */
    uint64_t            immediate; /* these three are its extended header, packed to fit */
    uint16_t            queue;
    uint8_t             flags;
    ucp_message_state_t state;  /* an RTS is kept where the payload would be */
    ucs_status_t        status; /* if broken */
    uint8_t             is_queued;
} ucp_message_t;

static inline ucp_ext_hdr_t ucp_message_ext(const ucp_message_t *message)
{
    return (ucp_ext_hdr_t){message->immediate, message->queue, message->flags};
}

/* Whether a contiguous message can go in one frame at once, if the link has room. */
static UCS_F_ALWAYS_INLINE int ucp_tag_can_send_short(const ucp_session_t *session, size_t length)
{
    return (session->tx.clear != NULL) && (length < session->tx.short_limit) &&
           (ucp_credit_charge(length) <= session->tx.credit);
}

/* Sends a frame that has its payload. Returns as a link's commit does. */
static UCS_F_ALWAYS_INLINE ucs_status_t ucp_tag_commit_short(ucp_session_t *session,
                                                             uct_link_t *link, uint8_t *frame,
                                                             uint64_t tag, size_t length,
                                                             uct_send_mode_t mode)
{
    ucs_store_le64(frame + UCP_TAG_TAG, tag);
    session->tx.credit -= ucp_credit_charge(length);
    return link->ops->commit(link, UCP_FRAME_TAG_SHORT, UCP_TAG_SHORT_HEAD + length, mode);
}

/* Sends a short, contiguous message without an operation. Returns as a link's commit does, or
 * UCS_ERR_NO_RESOURCE if it needs one. */
static UCS_F_ALWAYS_INLINE ucs_status_t ucp_tag_send_short(ucp_session_t *session, uint64_t tag,
                                                           const void *data, size_t length,
                                                           uct_send_mode_t mode)
{
    uct_link_t *link = session->tx.clear;
    uint8_t    *frame;

    if (!ucp_tag_can_send_short(session, length) ||
        ((frame = uct_link_reserve(link, UCP_TAG_SHORT_HEAD + length)) == NULL)) {
        return UCS_ERR_NO_RESOURCE;
    }

    uct_link_fill(link, frame + UCP_TAG_SHORT_HEAD, data, length);
    return ucp_tag_commit_short(session, link, frame, tag, length, mode);
}

/* The same with an extended header, which must not ask for a receipt. */
static UCS_F_ALWAYS_INLINE ucs_status_t ucp_tag_send_short_extended(ucp_session_t       *session,
                                                                    const ucp_ext_hdr_t *ext,
                                                                    uint64_t tag, const void *data,
                                                                    size_t          length,
                                                                    uct_send_mode_t mode)
{
    const size_t head = UCP_EXT_SIZE + UCP_TAG_SHORT_HEAD;
    uct_link_t  *link = session->tx.clear;
    uint8_t     *frame;

    if (!ucp_tag_can_send_short(session, length + UCP_EXT_SIZE) ||
        ((frame = uct_link_reserve(link, head + length)) == NULL)) {
        return UCS_ERR_NO_RESOURCE;
    }

    uct_link_fill(link, frame + head, data, length);
    ucp_ext_pack(frame, UCP_FRAME_TAG_SHORT, ext);
    ucs_store_le64(frame + UCP_EXT_SIZE + UCP_TAG_TAG, tag);
    session->tx.credit -= ucp_credit_charge(length);
    return link->ops->commit(link, UCP_FRAME_EXTENDED, head + length, mode);
}

/* The same for a message that fits the room which the link has ready, and so cannot fail. */
static UCS_F_ALWAYS_INLINE int ucp_tag_can_send_tiny(const ucp_session_t *session, size_t length)
{
    return (length <= UCS_COPY_SHORT) && ucp_tag_can_send_short(session, length) &&
           (UCP_TAG_SHORT_HEAD + length <= session->tx.clear->ready_size);
}

static UCS_F_ALWAYS_INLINE void ucp_tag_send_tiny(ucp_session_t *session, uint64_t tag,
                                                  const void *data, size_t length)
{
    uct_link_t *link  = session->tx.clear;
    uint8_t    *frame = link->ready;

    ucs_copy_short(frame + UCP_TAG_SHORT_HEAD, data, length);
    ucp_tag_commit_short(session, link, frame, tag, length, UCT_SEND_NOW);
}

/* Sends the operation's buffer as op->tag says. The extended header, which may be NULL, must last
 * as long as the operation. */
void ucp_tag_send(ucp_ep_t *ep, ucp_op_t *op, const ucp_ext_hdr_t *ext);

/* The same for a short message that should not wait for its receive. If the peer refuses credit, it
 * is charged to the session's overdraft, and goes by rendezvous if that is spent too. */
void ucp_tag_inject(ucp_ep_t *ep, ucp_op_t *op, const ucp_ext_hdr_t *ext);

/* Keeps a message from every receive but the one that takes it by name. */
void ucp_tag_claim(ucp_message_t *message);

/* Receives a message, claimed or not, into the operation's buffer. */
void ucp_tag_take(ucp_message_t *message, ucp_op_t *op);

/* Whether a message is all here, and its sender waits for nothing. */
static inline int ucp_tag_is_settled(const ucp_message_t *message)
{
    return (message->state == UCP_MESSAGE_STORED) && (message->id == 0);
}

/* Receives such a message without an operation, into memory that has room for it. */
void ucp_tag_copy_out(ucp_message_t *message, void *to);

/* The oldest message that matches, or NULL. */
static UCS_F_ALWAYS_INLINE ucp_message_t *ucp_tag_find(ucp_match_queue_t *queue,
                                                       ucp_match_bits_t bits, ucp_match_bits_t mask)
{
    ucp_match_message_t *found = ucp_match_find_message(queue, bits, mask);

    return (found != NULL) ? ucs_container_of(found, ucp_message_t, match) : NULL;
}

/* Posts a receive that no message matches. It will report its message in op->recv. */
static UCS_F_ALWAYS_INLINE void ucp_tag_post(ucp_match_queue_t *queue, ucp_op_t *op,
                                             ucp_match_bits_t bits, ucp_match_bits_t mask)
{
    op->state = UCP_OP_POSTED;
    ucp_match_post(queue, &op->recv.match, bits, mask);
}

/* Drops the messages in a mailbox that came to a worker: all, or those of one session. Their
 * sessions must have ended. */
void ucp_tag_drop(const ucp_mailbox_t *mailbox, const ucp_worker_t *worker,
                  const ucp_session_t *session);

/* Fails the send of an extended frame whose queue is not here. Returns 0 unless the frame is a
 * message whose sender waits for an answer; only the session's end can report any other. */
int ucp_tag_refuse_misaddressed(ucp_session_t *session, uint8_t type, const uint8_t *data,
                                size_t length);

void ucp_tag_on_short(uct_link_t *link, const uint8_t *data, size_t length, uint8_t type);
void ucp_tag_on_extended_short(uct_link_t *link, const uint8_t *data, size_t length, uint8_t type);
void ucp_tag_on_eager(uct_link_t *link, const uint8_t *data, size_t length, uint8_t type);
void ucp_tag_on_rts(uct_link_t *link, const uint8_t *data, size_t length, uint8_t type);
void ucp_tag_on_cancel(ucp_session_t *session, uint64_t id);

END_C_DECLS

#endif
