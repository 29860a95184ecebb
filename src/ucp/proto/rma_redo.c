/* Chooses between a frame and a direct copy, and redoes the frames that a target leaves unread.
 * The link's ring is the only record of those, so a short put keeps nothing for this. */
#include "flush.h"
#include "rma_copy.h"

#include <ucp/session/patience.h>
#include <ucp/session/send.h>
#include <ucs/sys/math.h>

enum {
    /* Progress calls before the clock is first read, and between two readings. */
    UCP_COPY_FIRST_POLLS = 16,
    UCP_COPY_NEXT_POLLS  = 4,

    /* Accesses that are copied before a frame is tried again. Each redo doubles the run. */
    UCP_COPY_MIN_RUN = 4,
    UCP_COPY_MAX_RUN = 512,
    UCP_COPY_POLLED  = 1024 /* more frames, or KiB of long ones, than a link holds unread */
};

/* Between two looks at a target that gives no answer. It grows while the target is reading. */
#define UCP_COPY_MIN_PATIENCE (2 * UCS_NSEC_PER_USEC)
#define UCP_COPY_MAX_PATIENCE (64 * UCS_NSEC_PER_USEC)

/* A target that is polling may take this much longer over one frame of a long access. */
#define UCP_COPY_LONG_GRACE (8 * UCS_NSEC_PER_USEC)

/* To give up on a target that has only been interrupted leaves one core with all that is due. So
 * the initiator first waits once more, for about a sixth of the time that those bytes would take
 * it. */
#define UCP_COPY_MAX_RESPITE UCS_NSEC_PER_MSEC
enum { UCP_COPY_RESPITE_BYTES_PER_NSEC = 64, UCP_COPY_RESPITE_OPS = 64 };

/* How long the initiator stays awake for a target that is in the middle of applying a put. */
#define UCP_COPY_CONTEST_PATIENCE (2 * UCS_NSEC_PER_MSEC)

/* What an unread frame means to the accesses after it. */
typedef enum {
    UCP_UNREAD_OTHER,   /* nothing */
    UCP_UNREAD_MESSAGE, /* those that must follow messages wait for it */
    UCP_UNREAD_GET,
    UCP_UNREAD_PUT,   /* or a part of one, which can be withdrawn */
    UCP_UNREAD_SERVED /* a write that only the target can make */
} ucp_unread_kind_t;

typedef struct {
    uct_sent_frame_t  frame;
    ucp_unread_kind_t kind;
    const uint8_t    *head;
    size_t            length; /* from the head on */
    uint8_t           type;   /* of the head */
    unsigned          ext_flags;
} ucp_unread_t;

/* The last access up to which all writes are known to have landed. */
static uint64_t ucp_copy_applied(const ucp_session_t *session)
{
    return ucs_max(session->rma.confirmed, session->copy.applied);
}

/* The last access of which nothing is left to send. A long put may be between two frames. */
static uint64_t ucp_copy_last_whole(const ucp_session_t *session)
{
    const ucs_list_link_t *queue = &session->tx.queues[UCP_QUEUE_ACCESSES];
    const ucp_op_t        *op;

    queue = ucs_list_is_empty(queue) ? &session->tx.queues[UCP_QUEUE_MAIN] : queue;
    op    = ucs_list_is_empty(queue) ? NULL : ucs_list_head(queue, ucp_op_t, list);
    return session->rma.served -
           ((op != NULL) && op->proto->is_access && (op->rma.serial == session->rma.served));
}

static ucp_unread_kind_t ucp_copy_kind_of(const ucp_session_t *session, const ucp_unread_t *unread)
{
    size_t length = unread->length;

    switch (unread->type) {
    case UCP_FRAME_PUT_PART:
        return (unread->frame.length >= UCP_PART_PAYLOAD) ? UCP_UNREAD_PUT : UCP_UNREAD_SERVED;
    case UCP_FRAME_PUT_SHORT:
        return (length >= UCP_RMA_SHORT_HEAD) ? UCP_UNREAD_PUT : UCP_UNREAD_SERVED;
    case UCP_FRAME_GET:
        return (length >= UCP_RMA_HEAD) ? UCP_UNREAD_GET : UCP_UNREAD_SERVED;
    case UCP_FRAME_PUT:
    case UCP_FRAME_ATOMIC:
        return UCP_UNREAD_SERVED;
    case UCT_FRAME_BULK: /* its head may have been read, and may have been a put's */
        return (session->copy.last_in_pieces > ucp_copy_applied(session)) ? UCP_UNREAD_SERVED
                                                                          : UCP_UNREAD_MESSAGE;
    case UCP_FRAME_TAG_SHORT:
    case UCP_FRAME_TAG:
    case UCP_FRAME_TAG_RTS:
        return UCP_UNREAD_MESSAGE;
    default:
        return UCP_UNREAD_OTHER;
    }
}

/* Finds the frame that starts at a position. Returns 0 past the last. */
static int ucp_copy_look_back(const ucp_session_t *session, uint64_t position, ucp_unread_t *unread)
{
    uct_link_t             *link  = session->lane.link;
    const uct_sent_frame_t *frame = &unread->frame;
    size_t                  skip;

    if (!uct_link_copy_ops(link)->look_back(link, position, &unread->frame)) {
        return 0;
    }

    skip =
        ((frame->type == UCP_FRAME_EXTENDED) && (frame->length >= UCP_EXT_SIZE)) ? UCP_EXT_SIZE : 0;
    unread->head      = frame->data + skip;
    unread->length    = frame->length - skip;
    unread->ext_flags = skip ? frame->data[UCP_EXT_FLAGS] : 0;
    unread->type      = skip ? frame->data[UCP_EXT_TYPE] : frame->type;
    unread->kind      = ucp_copy_kind_of(session, unread);
    return 1;
}

/* Whether a copy that is made now passes nothing that it must follow. */
static int ucp_copy_is_in_order(ucp_session_t *session, int follows_messages)
{
    uct_link_t  *link = session->lane.link;
    ucp_unread_t unread;
    uint64_t     position;

    if (session->rma.num_gets > 0) {
        return 0;
    }
    if (!follows_messages && (session->rma.served <= ucp_copy_applied(session))) {
        return 1;
    }

    position = uct_link_copy_ops(link)->tell_taken(link);
    for (position = ucs_max(position, session->copy.passed);
         ucp_copy_look_back(session, position, &unread); position = unread.frame.end) {
        if ((unread.kind >= UCP_UNREAD_PUT) ||
            ((unread.kind == UCP_UNREAD_MESSAGE) && follows_messages)) {
            return 0;
        }
    }

    session->copy.applied = ucp_copy_last_whole(session);
    session->copy.passed  = follows_messages ? position : session->copy.passed;
    return 1;
}

static ucp_copy_t ucp_copy_of(const ucp_op_t *op, int is_put)
{
    return (ucp_copy_t){op->rma.key, op->rma.address, (op->ext != NULL) ? op->ext->flags : 0,
                        is_put, op->rma.is_long ? &op->stamp : NULL};
}

/* Accesses that are copied from the start. */

/* Counts an access that has been copied in order. A flush need not ask about it. */
static void ucp_copy_count(ucp_session_t *session, uint64_t serial, int is_put)
{
    uct_link_t *link = session->lane.link;

    if (is_put) {
        uct_link_copy_ops(link)->announce(link);
    }
    if ((session->rma.served <= session->rma.confirmed) ||
        ((session->tx.num_questions == 0) && !uct_link_copy_ops(link)->has_unheard_refusal(link))) {
        session->rma.confirmed = serial;
    }
    session->rma.served = session->copy.applied = serial;
}

/* After its run, a frame is tried again only if the target has read those that were left. */
static void ucp_copy_count_run(ucp_session_t *session)
{
    uct_link_t *link = session->lane.link;

    if (--session->copy.num_preferred == 0) {
        session->copy.issued_then = session->rma.issued;
        session->copy.long_kib    = 0;
        if (uct_link_copy_ops(link)->tell_taken(link) < session->copy.redone_until) {
            session->copy.num_preferred = session->copy.run;
        }
    }
}

ucs_status_t ucp_copy_try(ucp_op_t *op, int is_put, int is_short)
{
    ucp_session_t   *session = op->session;
    const ucp_copy_t access  = ucp_copy_of(op, is_put);
    ucp_listing_t    listing;
    ucs_status_t     status;

    if ((op->rma.is_long ? !ucp_copy_is_preferred(session) : (op->buffer.offset > 0)) ||
        ((status = ucp_copy_find(session, &access, op->buffer.length, &listing)) ==
         UCS_ERR_UNSUPPORTED)) {
        return UCS_ERR_UNSUPPORTED;
    }

    /* Even an access that will be refused has to be one that can be redone. */
    if (!is_short && !op->rma.is_long) {
        op->rma.is_long = 1;
        op->stamp       = (status == UCS_OK) ? listing.stamp : 0;
    }
    if (!ucp_copy_is_preferred(session) ||
        !ucp_copy_is_in_order(session, op->rma.follows_messages)) {
        return UCS_ERR_UNSUPPORTED;
    }

    if ((status == UCS_OK) &&
        ((status = ucp_copy_run(session, &access, &listing, &op->buffer)) == UCS_ERR_UNSUPPORTED)) {
        return status;
    }

    ucp_copy_count(session, op->rma.serial, is_put);
    ucp_copy_count_run(session);
    if ((status != UCS_OK) && (op->id == 0)) {
        ucp_flush_on_fault(session, op->ep->channel, status);
        status = UCS_OK;
    }

    ucp_op_drop_id(op);
    op->buffer.offset = op->buffer.length;
    return status;
}

static ucs_status_t ucp_copy_make(ucp_session_t *session, const ucp_copy_t *access,
                                  ucp_buffer_t *buffer)
{
    ucp_listing_t listing;
    ucs_status_t  status = ucp_copy_find(session, access, buffer->length, &listing);

    return (status == UCS_OK) ? ucp_copy_run(session, access, &listing, buffer) : status;
}

ucs_status_t ucp_copy_try_short(ucp_ep_t *ep, const ucp_copy_t *access, const void *data,
                                size_t length)
{
    ucp_session_t *session = ep->session;
    ucp_buffer_t   buffer;
    ucs_status_t   status;

    ucp_buffer_init(&buffer, data, length);
    if (!ucp_copy_is_in_order(session, 0) ||
        ((status = ucp_copy_make(session, access, &buffer)) == UCS_ERR_UNSUPPORTED)) {
        return UCS_ERR_UNSUPPORTED;
    }

    ep->last_access = ++session->rma.issued;
    ucp_send_note_unflushed(session);
    ucp_copy_count(session, ep->last_access, 1);
    ucp_copy_count_run(session);
    if (status != UCS_OK) {
        ucp_flush_on_fault(session, ep->channel, status);
    }
    return UCS_OK;
}

/* Redoing. No hook runs, and nothing is sent, until all frames have been looked at. */

typedef struct {
    ucp_session_t  *session;
    ucs_list_link_t over; /* operations, each with its outcome in its buffer's status */
    unsigned        num_redone;
    int             is_contested; /* the target has claimed a frame first */
} ucp_redo_t;

static void ucp_redo_settle(ucp_redo_t *redo, ucp_op_t *op, ucs_status_t status)
{
    op->buffer.status = (status != UCS_OK) ? status : op->buffer.status;
    ucs_list_del(&op->list);
    ucs_list_add_tail(&redo->over, &op->list);
}

/* For an access that has been sent. */
static int ucp_redo_is_possible(const ucp_op_t *op)
{
    return op->proto->is_access && (op->rma.is_short || op->rma.is_long);
}

/* Copies what has yet to arrive. A get changes nothing, so the target may serve it all the same:
 * the reply will find no operation. */
static int ucp_redo_get(ucp_redo_t *redo, ucp_op_t *op)
{
    const ucp_copy_t access = ucp_copy_of(op, 0);
    size_t           left   = ucp_buffer_left(&op->buffer);
    ucs_status_t     status = (ucp_redo_is_possible(op) && op->rma.is_in_flight)
                                  ? ucp_copy_make(redo->session, &access, &op->buffer)
                                  : UCS_ERR_UNSUPPORTED;

    if (status == UCS_ERR_UNSUPPORTED) {
        return 0;
    }

    if (op->state == UCP_OP_RECEIVING) {
        ucp_lane_redirect(&redo->session->lane, NULL, NULL, NULL);
        ucp_op_move(op, UCP_OP_AWAIT_DATA);
    }
    redo->session->copy.long_kib -= op->rma.is_long ? (left / UCS_KBYTE) : 0;
    ucp_redo_settle(redo, op, status);
    ++redo->num_redone;
    return 1;
}

/* Checks the put of a frame that has not been read, and gives the frame's own address and bytes.
 * Returns as ucp_copy_find() does. */
static ucs_status_t ucp_redo_find_put(ucp_session_t *session, const ucp_unread_t *unread,
                                      ucp_copy_t *access, ucp_listing_t *listing,
                                      ucp_buffer_t *buffer, int *is_last_p)
{
    const uint8_t *head = unread->head;
    uint64_t       total, offset, stamp;
    ucp_copy_t     whole;

    *access = (ucp_copy_t){ucs_load_le64(head + UCP_RMA_KEY), ucs_load_le64(head + UCP_RMA_ADDRESS),
                           unread->ext_flags, .is_put = 1};
    if (unread->type == UCP_FRAME_PUT_SHORT) {
        *is_last_p = 1;
        ucp_buffer_init(buffer, head + UCP_RMA_SHORT_HEAD, unread->length - UCP_RMA_SHORT_HEAD);
        return ucp_copy_find(session, access, buffer->length, listing);
    }

    total  = ucs_load_le64(head + UCP_RMA_LENGTH);
    offset = ucs_load_le64(head + UCP_PART_OFFSET);
    stamp  = ucs_load_le64(head + UCP_PART_STAMP);
    ucp_buffer_init(buffer, unread->frame.data + UCP_PART_PAYLOAD,
                    unread->frame.length - UCP_PART_PAYLOAD);
    *is_last_p  = (offset + buffer->length == total);
    whole       = *access;
    whole.stamp = &stamp;
    access->address += offset;
    return ucp_copy_find(session, &whole, total, listing);
}

/* `op` is NULL for a put that asks for no answer, or that has been cancelled. */
static int ucp_redo_put(ucp_redo_t *redo, ucp_unread_t *unread, ucp_op_t *op)
{
    ucp_session_t *session = redo->session;
    uct_link_t    *link    = session->lane.link;
    uint64_t       source  = ucs_load_le64(unread->head + UCP_RMA_SOURCE);
    ucp_copy_t     access;
    ucp_listing_t  listing;
    ucp_buffer_t   buffer;
    int            is_last;
    ucs_status_t status = ucp_redo_find_put(session, unread, &access, &listing, &buffer, &is_last);

    if (status == UCS_ERR_UNSUPPORTED) {
        return 0;
    }
    if (!uct_link_copy_ops(link)->withdraw(link, &unread->frame)) {
        redo->is_contested = 1;
        return 0;
    }

    status = (status == UCS_OK) ? ucp_copy_run(session, &access, &listing, &buffer) : status;
    uct_link_copy_ops(link)->end_withdrawal(link, &unread->frame, status != UCS_ERR_UNSUPPORTED);
    if (status == UCS_ERR_UNSUPPORTED) {
        return 0;
    }

    ++redo->num_redone;
    session->copy.long_kib -=
        (unread->type == UCP_FRAME_PUT_PART) ? (buffer.length / UCS_KBYTE) : 0;
    if (!is_last) {
        return 1; /* if this part was refused, the last will be too */
    }

    if (op != NULL) {
        ucp_redo_settle(redo, op, status);
    } else if (!(unread->ext_flags & UCP_EXT_RECEIPT)) {
        --session->tx.num_uncharged; /* the target will not count it */
        if (status != UCS_OK) {
            ucp_flush_on_fault(session, source, status);
        }
    }
    return 1;
}

/* The target has read these, but may have found no room for their answers. Returns 0 if a get is
 * left for it to answer, which no later access may pass. */
static int ucp_redo_taken(ucp_redo_t *redo, uint64_t taken, int has_unheard_refusal)
{
    ucp_op_t *op, *next;

    ucs_list_for_each_safe (op, next, &redo->session->waiting, list) {
        if (!op->proto->is_access) {
            continue;
        }

        if (op->rma.is_in_flight) {
            if ((op->held_until <= taken) && !ucp_redo_get(redo, op)) {
                return 0;
            }
        } else if (ucp_redo_is_possible(op) && (op->held_until <= taken) && !has_unheard_refusal) {
            ucp_redo_settle(redo, op, UCS_OK);
        }
    }
    return 1;
}

/* Returns the position up to which no access is left to the target. */
static uint64_t ucp_redo_unread(ucp_redo_t *redo, uint64_t position)
{
    uct_link_t  *link               = redo->session->lane.link;
    int          has_passed_message = 0;
    ucp_unread_t unread;

    for (; ucp_copy_look_back(redo->session, position, &unread); position = unread.frame.end) {
        int       is_put = (unread.kind == UCP_UNREAD_PUT);
        int       has_id = !is_put || (unread.ext_flags & UCP_EXT_RECEIPT);
        ucp_op_t *op;

        has_passed_message |= (unread.kind == UCP_UNREAD_MESSAGE);
        if (unread.kind == UCP_UNREAD_SERVED) {
            break;
        }
        if (unread.kind < UCP_UNREAD_GET) {
            continue;
        }

        op = has_id ? ucp_op_lookup(redo->session, ucs_load_le64(unread.head + UCP_RMA_SOURCE))
                    : NULL;
        if ((op == NULL) && !is_put) {
            continue;
        }
        if ((has_id && has_passed_message && ((op == NULL) || op->rma.follows_messages)) ||
            !(is_put ? ucp_redo_put(redo, &unread, op) : ucp_redo_get(redo, op))) {
            break;
        }
        if (!is_put) {
            uct_link_copy_ops(link)->annul(link, &unread.frame);
        }
    }
    return position;
}

/* Answers the flushes that lie before a position, as far as their accesses are over. Returns
 * whether no access is left waiting. */
static int ucp_redo_flushes(ucp_redo_t *redo, uint64_t position)
{
    uint64_t  oldest = UINT64_MAX;
    ucp_op_t *op, *next;

    ucs_list_for_each (op, &redo->session->waiting, list) {
        oldest = op->proto->is_access ? ucs_min(oldest, op->rma.serial) : oldest;
    }
    ucs_list_for_each_safe (op, next, &redo->session->waiting, list) {
        if (op->proto->is_flush && (op->held_until <= position) && (op->flush.covers < oldest)) {
            ucp_redo_settle(redo, op, UCS_OK);
        }
    }
    return oldest == UINT64_MAX;
}

static void ucp_redo_prefer_copies(ucp_session_t *session, uint64_t sent)
{
    /* A target that has read many frames since the last run has only been interrupted. */
    int was_polling =
        ((int64_t)(session->rma.issued - session->copy.issued_then) + session->copy.long_kib >
         UCP_COPY_POLLED);

    session->copy.run =
        was_polling ? UCP_COPY_MIN_RUN
                    : ucs_min(2 * session->copy.run + UCP_COPY_MIN_RUN, (unsigned)UCP_COPY_MAX_RUN);
    session->copy.num_preferred = session->copy.run;
    session->copy.redone_until  = sent;
}

/* A target that has just claimed a frame may yet stop before it has read the rest. */
static void ucp_redo_watch_contest(const ucp_redo_t *redo)
{
    ucp_session_t *session = redo->session;

    if (!redo->is_contested) {
        session->copy.contested_since = 0;
        return;
    }

    session->copy.contested_since = session->copy.contested_since ?: ucs_time_now();
    if (ucs_time_now() - session->copy.contested_since < UCP_COPY_CONTEST_PATIENCE) {
        ucp_patience_watch(session);
    } else {
        session->copy.contested_since = 0;
    }
}

/* Does what the target has left undone, as far as that is possible. Returns how much. */
static unsigned ucp_redo(ucp_session_t *session, uint64_t taken)
{
    uct_link_t *link                = session->lane.link;
    int         has_unheard_refusal = uct_link_copy_ops(link)->has_unheard_refusal(link);
    uint64_t    sent                = uct_link_copy_ops(link)->tell_sent(link);
    ucp_redo_t  redo                = {.session = session};
    unsigned    count               = 0;
    ucp_op_t   *op;

    ucs_list_head_init(&redo.over);
    if (ucp_redo_taken(&redo, taken, has_unheard_refusal)) {
        uint64_t position = ucp_redo_unread(&redo, taken);
        int      is_over  = !has_unheard_refusal && ucp_redo_flushes(&redo, position);

        if (position >= sent) {
            session->copy.applied = ucp_copy_last_whole(session);
            if (is_over) {
                session->rma.confirmed = ucs_max(session->rma.confirmed, session->copy.applied);
            }
            if ((redo.num_redone > 0) || ((taken < sent) && ucp_send_has_backlog(session))) {
                ucp_redo_prefer_copies(session, sent);
            }
        }
    }

    ucp_redo_watch_contest(&redo);
    ucs_list_for_each (op, &redo.over, list) {
        if (op->proto->is_access && op->rma.is_long && op->rma.is_in_flight) {
            ucp_send_ctrl(session, UCP_CTRL_CANCEL, op->id, 1, 0);
        }
        ucp_op_drop_id(op); /* this is no answer of the target's, which would vouch for more */
    }
    for (; !ucs_list_is_empty(&redo.over); ++count) {
        op = ucs_list_head(&redo.over, ucp_op_t, list);
        ucp_op_complete(op, op->buffer.status);
    }
    return count + redo.num_redone;
}

/* Watching. */

void ucp_copy_note_long(ucp_session_t *session, size_t length)
{
    session->copy.long_kib += length / UCS_KBYTE;
    session->copy.grace = UCP_COPY_LONG_GRACE;
}

static void ucp_copy_end_watch(ucp_session_t *session, uct_link_t *link)
{
    session->copy.is_watched  = 0;
    session->copy.polls       = 0;
    session->copy.look_at     = 0;
    session->copy.patience    = 0;
    session->copy.grace       = 0;
    session->copy.had_respite = 0;
    uct_link_copy_ops(link)->watch(link, 0);
}

/* Returns whether it is time to look at the target's position. */
static int ucp_copy_is_out_of_patience(ucp_session_t *session)
{
    uint64_t   answers = session->rma.num_answered + session->rma.confirmed + session->lane.rx.left;
    ucs_time_t now;

    if (answers != session->copy.answers_seen) {
        session->copy.answers_seen = answers;
        session->copy.had_respite  = 0;
        session->copy.look_at      = 0;
        session->copy.polls        = 0;
        return 0;
    }

    now                 = ucs_time_now();
    session->copy.polls = UCP_COPY_FIRST_POLLS - UCP_COPY_NEXT_POLLS;
    session->copy.look_at =
        session->copy.look_at ?: (now + UCP_COPY_MIN_PATIENCE + session->copy.grace);
    if (now < session->copy.look_at) {
        return 0;
    }

    session->copy.patience = ucs_min(2 * session->copy.patience + UCP_COPY_MIN_PATIENCE,
                                     (ucs_time_t)UCP_COPY_MAX_PATIENCE);
    session->copy.look_at  = now + session->copy.patience + session->copy.grace;
    return 1;
}

/* The bytes that the first few accesses in a list have yet to move. */
static size_t ucp_copy_bytes_due(const ucs_list_link_t *ops)
{
    unsigned        count = 0;
    size_t          bytes = 0;
    const ucp_op_t *op;

    ucs_list_for_each (op, ops, list) {
        if (++count > UCP_COPY_RESPITE_OPS) {
            break;
        }
        bytes += op->proto->is_access ? ucp_buffer_left(&op->buffer) : 0;
    }
    return bytes;
}

static ucs_time_t ucp_copy_respite(const ucp_session_t *session)
{
    size_t bytes = ucp_copy_bytes_due(&session->waiting) +
                   ucp_copy_bytes_due(&session->tx.queues[UCP_QUEUE_ACCESSES]) +
                   ucp_copy_bytes_due(&session->tx.queues[UCP_QUEUE_MAIN]);

    return ucs_min(bytes / UCP_COPY_RESPITE_BYTES_PER_NSEC, (size_t)UCP_COPY_MAX_RESPITE);
}

static UCS_F_NOINLINE unsigned ucp_copy_check(ucp_session_t *session, uct_link_t *link)
{
    uint64_t taken;
    unsigned count;

    if ((session->rma.confirmed == session->rma.issued) && !ucp_send_has_backlog(session) &&
        (session->tx.num_questions == 0)) {
        ucp_copy_end_watch(session, link);
        return 0;
    }
    if (!ucp_copy_is_out_of_patience(session)) {
        return 0;
    }

    taken = uct_link_copy_ops(link)->tell_taken(link);
    if ((taken != session->copy.taken_seen) && (taken < uct_link_copy_ops(link)->tell_sent(link))) {
        session->copy.taken_seen  = taken;
        session->copy.had_respite = 0;
        return 0;
    }
    if ((session->copy.grace > 0) && !session->copy.had_respite) {
        session->copy.had_respite = 1;
        session->copy.look_at     = ucs_time_now() + ucp_copy_respite(session);
        return 0;
    }

    /* What is left after this needs the target, and the worker may sleep. */
    ucp_copy_end_watch(session, link);
    count = ucp_redo(session, taken);
    ucp_send_retry(session);
    return count;
}

unsigned ucp_copy_on_watched(uct_link_t *link)
{
    ucp_session_t *session = ucp_session_of(link);

    return (++session->copy.polls < UCP_COPY_FIRST_POLLS) ? 0 : ucp_copy_check(session, link);
}
