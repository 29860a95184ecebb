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

    /* Short accesses that are copied before a frame is tried again. Each redo doubles the run. */
    UCP_COPY_MIN_RUN = 4,
    UCP_COPY_MAX_RUN = 512,
    UCP_COPY_POLLED  = 1024 /* more frames than a link holds unread */
};

/* Between two looks at a target that gives no answer. It grows while the target is reading. */
#define UCP_COPY_MIN_PATIENCE (2 * UCS_NSEC_PER_USEC)
#define UCP_COPY_MAX_PATIENCE (64 * UCS_NSEC_PER_USEC)

/* What an unread frame means to the accesses after it. */
typedef enum {
    UCP_UNREAD_OTHER,   /* nothing */
    UCP_UNREAD_MESSAGE, /* those that must follow messages wait for it */
    UCP_UNREAD_GET,
    UCP_UNREAD_PUT,   /* in one frame, which can be withdrawn */
    UCP_UNREAD_SERVED /* a write that only the target can make */
} ucp_unread_kind_t;

typedef struct {
    uct_sent_frame_t  frame;
    ucp_unread_kind_t kind;
    const uint8_t    *head;
    size_t            length; /* from the head on */
    unsigned          ext_flags;
} ucp_unread_t;

/* The last access up to which all writes are known to have landed. */
static uint64_t ucp_copy_applied(const ucp_session_t *session)
{
    return ucs_max(session->rma.confirmed, session->copy.applied);
}

static ucp_unread_kind_t ucp_copy_kind_of(const ucp_session_t *session, uint8_t type, size_t length)
{
    switch (type) {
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
    unread->kind =
        ucp_copy_kind_of(session, skip ? frame->data[UCP_EXT_TYPE] : frame->type, unread->length);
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

    session->copy.applied = session->rma.served;
    session->copy.passed  = follows_messages ? position : session->copy.passed;
    return 1;
}

static ucp_copy_t ucp_copy_of(const ucp_op_t *op, int is_put)
{
    return (ucp_copy_t){op->rma.key, op->rma.address, (op->ext != NULL) ? op->ext->flags : 0,
                        is_put};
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
static void ucp_copy_count_short(ucp_session_t *session)
{
    uct_link_t *link = session->lane.link;

    if (--session->copy.num_preferred == 0) {
        session->copy.issued_then = session->rma.issued;
        if (uct_link_copy_ops(link)->tell_taken(link) < session->copy.redone_until) {
            session->copy.num_preferred = session->copy.run;
        }
    }
}

/* The answer to a flush that no operation waits for has the queue run again, even if this worker
 * is asleep by the time that the target has caught up. */
static ucs_status_t ucp_copy_await_target(const ucp_op_t *op)
{
    ucp_session_t *session = op->session;

    if ((session->copy.last_awaited != op->rma.serial) &&
        (ucp_send_try_ctrl(session->lane.link, UCP_CTRL_FLUSH, 0, 0, 0) != UCS_ERR_NO_RESOURCE)) {
        session->copy.last_awaited = op->rma.serial;
        ucp_patience_watch(session);
    }
    return UCS_ERR_NO_RESOURCE;
}

ucs_status_t ucp_copy_try(ucp_op_t *op, int is_put, int is_short)
{
    ucp_session_t   *session = op->session;
    const ucp_copy_t access  = ucp_copy_of(op, is_put);
    ucp_listing_t    listing;
    ucs_status_t     status;

    if ((op->buffer.offset > 0) || ((status = ucp_copy_find(session, &access, op->buffer.length,
                                                            &listing)) == UCS_ERR_UNSUPPORTED)) {
        return UCS_ERR_UNSUPPORTED;
    }
    if (!ucp_copy_is_in_order(session, op->rma.follows_messages)) {
        return is_short ? UCS_ERR_UNSUPPORTED : ucp_copy_await_target(op);
    }

    if ((status == UCS_OK) &&
        ((status = ucp_copy_run(session, &access, &listing, &op->buffer)) == UCS_ERR_UNSUPPORTED)) {
        return status;
    }

    ucp_copy_count(session, op->rma.serial, is_put);
    if (is_short) {
        ucp_copy_count_short(session);
    }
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
    ucp_copy_count_short(session);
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
} ucp_redo_t;

static void ucp_redo_settle(ucp_redo_t *redo, ucp_op_t *op, ucs_status_t status)
{
    op->buffer.status = (status != UCS_OK) ? status : op->buffer.status;
    ucp_op_drop_id(op); /* this is no answer of the target's, which would vouch for more */
    ucs_list_del(&op->list);
    ucs_list_add_tail(&redo->over, &op->list);
}

static int ucp_redo_is_short_access(const ucp_op_t *op, ucp_op_state_t state)
{
    return (op->state == state) && op->proto->is_access && op->rma.is_short;
}

/* A get changes nothing, so its frame may stay: the reply will find no operation. */
static int ucp_redo_get(ucp_redo_t *redo, ucp_op_t *op)
{
    const ucp_copy_t access = ucp_copy_of(op, 0);
    ucs_status_t     status = ucp_redo_is_short_access(op, UCP_OP_AWAIT_DATA)
                                  ? ucp_copy_make(redo->session, &access, &op->buffer)
                                  : UCS_ERR_UNSUPPORTED;

    if (status == UCS_ERR_UNSUPPORTED) {
        return 0;
    }

    ucp_redo_settle(redo, op, status);
    ++redo->num_redone;
    return 1;
}

/* `op` is NULL for a put that asks for no answer, or that has been cancelled. */
static int ucp_redo_put(ucp_redo_t *redo, ucp_unread_t *unread, ucp_op_t *op)
{
    ucp_session_t   *session = redo->session;
    uct_link_t      *link    = session->lane.link;
    const ucp_copy_t access  = {ucs_load_le64(unread->head + UCP_RMA_KEY),
                                ucs_load_le64(unread->head + UCP_RMA_ADDRESS), unread->ext_flags, 1};
    uint64_t         source  = ucs_load_le64(unread->head + UCP_RMA_SOURCE);
    ucp_listing_t    listing;
    ucp_buffer_t     buffer;
    ucs_status_t     status;

    ucp_buffer_init(&buffer, unread->head + UCP_RMA_SHORT_HEAD,
                    unread->length - UCP_RMA_SHORT_HEAD);
    status = ucp_copy_find(session, &access, buffer.length, &listing);
    if ((status == UCS_ERR_UNSUPPORTED) ||
        !uct_link_copy_ops(link)->withdraw(link, &unread->frame)) {
        return 0;
    }

    status = (status == UCS_OK) ? ucp_copy_run(session, &access, &listing, &buffer) : status;
    uct_link_copy_ops(link)->end_withdrawal(link, &unread->frame, status != UCS_ERR_UNSUPPORTED);
    if (status == UCS_ERR_UNSUPPORTED) {
        return 0;
    }

    if (op != NULL) {
        ucp_redo_settle(redo, op, status);
    } else if (!(unread->ext_flags & UCP_EXT_RECEIPT)) {
        --session->tx.num_uncharged; /* the target will not count it */
        if (status != UCS_OK) {
            ucp_flush_on_fault(session, source, status);
        }
    }
    ++redo->num_redone;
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
        } else if (ucp_redo_is_short_access(op, UCP_OP_AWAIT_ANSWER) && (op->held_until <= taken) &&
                   !has_unheard_refusal) {
            ucp_redo_settle(redo, op, UCS_OK);
        }
    }
    return 1;
}

/* Returns the position up to which no access is left to the target. */
static uint64_t ucp_redo_unread(ucp_redo_t *redo, uint64_t position)
{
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
    int was_polling = (session->rma.issued - session->copy.issued_then > UCP_COPY_POLLED);

    session->copy.run =
        was_polling ? UCP_COPY_MIN_RUN
                    : ucs_min(2 * session->copy.run + UCP_COPY_MIN_RUN, (unsigned)UCP_COPY_MAX_RUN);
    session->copy.num_preferred = session->copy.run;
    session->copy.redone_until  = sent;
}

/* Does what the target has left undone, as far as that is possible. Returns how much. */
static unsigned ucp_redo(ucp_session_t *session, uint64_t taken)
{
    uct_link_t *link                = session->lane.link;
    int         has_unheard_refusal = uct_link_copy_ops(link)->has_unheard_refusal(link);
    uint64_t    sent                = uct_link_copy_ops(link)->tell_sent(link);
    ucp_redo_t  redo                = {.session = session};
    unsigned    count               = 0;

    ucs_list_head_init(&redo.over);
    if (ucp_redo_taken(&redo, taken, has_unheard_refusal)) {
        uint64_t position = ucp_redo_unread(&redo, taken);
        int      is_over  = !has_unheard_refusal && ucp_redo_flushes(&redo, position);

        if (position >= sent) {
            session->copy.applied = session->rma.served;
            if (is_over) {
                session->rma.confirmed = ucs_max(session->rma.confirmed, session->rma.served);
            }
            if ((redo.num_redone > 0) || ((taken < sent) && ucp_send_has_backlog(session))) {
                ucp_redo_prefer_copies(session, sent);
            }
        }
    }

    for (; !ucs_list_is_empty(&redo.over); ++count) {
        ucp_op_t *op = ucs_list_head(&redo.over, ucp_op_t, list);

        ucp_op_complete(op, op->buffer.status);
    }
    return count + redo.num_redone;
}

/* Watching. */

static void ucp_copy_end_watch(ucp_session_t *session, uct_link_t *link)
{
    session->copy.is_watched = 0;
    session->copy.polls      = 0;
    session->copy.look_at    = 0;
    session->copy.patience   = 0;
    uct_link_copy_ops(link)->watch(link, 0);
}

/* Returns whether it is time to look at the target's position. */
static int ucp_copy_is_out_of_patience(ucp_session_t *session)
{
    uint64_t   answers = session->rma.num_answered + session->rma.confirmed;
    ucs_time_t now;

    if (answers != session->copy.answers_seen) {
        session->copy.answers_seen = answers;
        session->copy.look_at      = 0;
        session->copy.polls        = 0;
        return 0;
    }

    now                   = ucs_time_now();
    session->copy.polls   = UCP_COPY_FIRST_POLLS - UCP_COPY_NEXT_POLLS;
    session->copy.look_at = session->copy.look_at ?: (now + UCP_COPY_MIN_PATIENCE);
    if (now < session->copy.look_at) {
        return 0;
    }

    session->copy.patience = ucs_min(2 * session->copy.patience + UCP_COPY_MIN_PATIENCE,
                                     (ucs_time_t)UCP_COPY_MAX_PATIENCE);
    session->copy.look_at  = now + session->copy.patience;
    return 1;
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
        session->copy.taken_seen = taken;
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
