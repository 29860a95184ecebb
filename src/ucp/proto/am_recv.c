/* Hands active messages to their callbacks, and keeps what the user holds on to. */
#include "am.h"
#include "handover.h"

#include <ucp/session/recv.h>
#include <ucp/session/send.h>
#include <ucp/session/store.h>
#include <ucs/debug/log.h>
#include <ucs/sys/math.h>

/* No allocation is tried for more: sizes this large could wrap. */
#define UCP_AM_MAX_EAGER (SIZE_MAX / 4)

typedef struct {
    uint16_t       id;
    uint16_t       header_length;
    uint32_t       channel;
    const uint8_t *header;
    void          *data;
    size_t         length;
} ucp_am_message_t;

typedef enum {
    UCP_AM_IN_CALLBACK,
    UCP_AM_CONSUMED, /* in its callback, at whose end it is freed */
    UCP_AM_HELD
} ucp_am_state_t;

/* The record of a stored block, in which the header follows, and then the data. The word before the
 * data points back here. */
typedef struct {
    ucp_held_t       held;
    ucp_session_t   *session;
    size_t           block_length;
    ucp_am_message_t message;
    ucp_envelope_t   envelope; /* of a rendezvous, until its RTS is answered */
    ucp_am_state_t   state;
} ucp_am_record_t;

UCS_STATIC_ASSERT(sizeof(ucp_am_record_t) + sizeof(void *) <= UCP_STORE_RECORD)

ucs_status_t ucp_am_set_handler(ucp_worker_t *worker, unsigned id, const ucp_am_handler_t *handler)
{
    if (id >= worker->num_am_handlers) {
        unsigned          count    = ucs_align_up(id + 1, 16);
        ucp_am_handler_t *handlers = reallocarray(worker->am_handlers, count, sizeof(*handlers));

        if (handlers == NULL) {
            return UCS_ERR_NO_MEMORY;
        }
        memset(handlers + worker->num_am_handlers, 0,
               (count - worker->num_am_handlers) * sizeof(*handlers));
        worker->am_handlers     = handlers;
        worker->num_am_handlers = count;
    }

    worker->am_handlers[id] = *handler;
    return UCS_OK;
}

static UCS_F_NOINLINE void ucp_am_warn_unhandled(const ucp_session_t *session, unsigned id)
{
    char name[UCP_SESSION_NAME_MAX];

    ucs_warn("dropping an active message from %s, as id %u has no handler; set one with "
             "ucp_worker_set_am_recv_handler() before the first progress call",
             ucp_session_name(session, name, sizeof(name)), id);
}

static UCS_F_ALWAYS_INLINE const ucp_am_handler_t *ucp_am_find_handler(const ucp_session_t *session,
                                                                       unsigned             id)
{
    const ucp_worker_t *worker = session->worker;

    if (ucs_likely((id < worker->num_am_handlers) &&
                   ((worker->am_handlers[id].callback != NULL) ||
                    (worker->am_handlers[id].old_callback != NULL)))) {
        return &worker->am_handlers[id];
    }
    return NULL;
}

/* A program may set its handler only once it sees its own send complete, which it cannot before the
 * progress call that brings the answer has returned. So a message that has no handler waits for the
 * next call, and those after it wait too, to stay in order. */
static UCS_F_ALWAYS_INLINE int ucp_am_must_wait(const ucp_session_t    *session,
                                                const ucp_am_handler_t *handler)
{
    return (handler == NULL) || !ucs_list_is_empty(&session->worker->waiting_ams);
}

/* The endpoint for a channel that has none open, or NULL if the message is to be dropped. */
static UCS_F_NOINLINE ucp_ep_t *ucp_am_make_reply_ep(ucp_session_t *session, uint32_t channel)
{
    char name[UCP_SESSION_NAME_MAX];

    /* A private session has one endpoint. A second would keep it for ever. */
    if (ucp_session_is_private(session)) {
        return NULL;
    }
    if (!ucp_ep_is_shut(session, channel)) {
        return ucp_ep_open_unclaimed(session, channel);
    }

    ucs_log(session->rx.has_dropped ? UCS_LOG_LEVEL_DIAG : UCS_LOG_LEVEL_WARN,
            "dropping an active message from %s, as the endpoint for its reply has been closed "
            "here; have the sender close its own first",
            ucp_session_name(session, name, sizeof(name)));
    session->rx.has_dropped = 1;
    return NULL;
}

/* `kind` is 0, or the attribute that marks data that may be kept, or a rendezvous. */
static UCS_F_ALWAYS_INLINE ucs_status_t ucp_am_invoke(ucp_session_t          *session,
                                                      const ucp_am_handler_t *handler,
                                                      const ucp_am_message_t *message,
                                                      uint64_t                kind)
{
    ucp_am_recv_param_t param = {.recv_attr = kind};

    if (message->channel != UCP_CHANNEL_NONE) {
        param.recv_attr |= UCP_AM_RECV_ATTR_FIELD_REPLY_EP;
        param.reply_ep = ucp_ep_find(session, message->channel)
                             ?: ucp_am_make_reply_ep(session, message->channel);
        if (param.reply_ep == NULL) {
            return UCS_ERR_CONNECTION_RESET;
        }
        param.reply_ep->was_reply_ep = 1;
    }

    if (ucs_likely(handler->callback != NULL)) {
        return handler->callback(handler->arg, message->header, message->header_length,
                                 message->data, message->length, &param);
    }
    return handler->old_callback(handler->arg, message->data, message->length, param.reply_ep,
                                 (kind != 0) ? UCP_CB_PARAM_FLAG_DATA : 0);
}

static ucp_am_record_t *ucp_am_record_of(void *data)
{
    return ((ucp_am_record_t **)data)[-1];
}

/* The sender's id, or 0 if the data is here or the RTS has been answered. */
static uint64_t ucp_am_rts_id(const ucp_am_record_t *record)
{
    return record->envelope.elem.key;
}

/* An RTS that has had no answer is answered with `status`. */
static void ucp_am_record_free(ucp_am_record_t *record, ucs_status_t status)
{
    ucp_session_t *session = record->session;

    if (ucp_am_rts_id(record) != 0) {
        --session->rx.num_rts;
        ucp_send_answer(session, ucp_am_rts_id(record), status);
        ucp_envelope_drop(session, &record->envelope);
    }
    ucs_list_del(&record->held.list);
    ucp_store_free(session, record, record->block_length);
}

static void ucp_am_record_recall(ucp_held_t *held)
{
    ucp_am_record_free(ucs_container_of(held, ucp_am_record_t, held), UCS_ERR_CANCELED);
}

/* Whether a payload is too long to be put together here. One that cannot be refused never is. */
static int ucp_am_is_too_long(const ucp_session_t *session, size_t length)
{
    return (length > UCP_AM_MAX_UNCONFIRMED) &&
           (length > ucs_min(session->worker->resources->config.settings->am_assembly_limit,
                             UCP_AM_MAX_EAGER));
}

/* Why ucp_am_record_new() has made no record with that much room. */
static ucs_status_t ucp_am_refusal(const ucp_session_t *session, size_t room)
{
    return ucp_am_is_too_long(session, room) ? UCS_ERR_EXCEEDS_LIMIT : UCS_ERR_NO_MEMORY;
}

/* Copies the header, and makes room for that much data; or returns NULL. */
static ucp_am_record_t *ucp_am_record_new(ucp_session_t *session, const ucp_am_message_t *message,
                                          size_t room)
{
    size_t           alignment = session->worker->options.am_alignment;
    size_t           front     = ucp_am_header_room(message->header_length) + sizeof(void *);
    size_t           length    = front + (alignment - sizeof(void *)) + room;
    ucp_am_record_t *record =
        ucp_am_is_too_long(session, room) ? NULL : ucp_store_alloc(session, length);
    uint8_t *header;

    if (record == NULL) {
        return NULL;
    }

    header  = memcpy(ucp_store_payload(record), message->header, message->header_length);
    *record = (ucp_am_record_t){.session = session, .block_length = length, .message = *message};
    record->message.header = header;
    record->message.data   = (void *)ucs_align_up((uintptr_t)header + front, alignment);
    ((ucp_am_record_t **)record->message.data)[-1] = record;
    ucp_held_add(session->worker, &record->held, ucp_am_record_recall);
    return record;
}

static void ucp_am_assembled(ucp_session_t *session, void *record, ucs_status_t status);

static void ucp_am_received_data(ucp_op_t *op, ucs_status_t status)
{
    ucp_am_record_t *record = ucp_am_record_of(op->buffer.base);

    ucp_op_free(op, status);
    ucp_am_assembled(record->session, record,
                     (record->session->state == UCP_SESSION_ENDED) ? record->session->end.status
                                                                   : status);
}

/* An old-style callback knows no rendezvous, so the data is first received into a new record. */
static void ucp_am_recv_data_first(ucp_am_record_t *exposure)
{
    ucp_session_t   *session = exposure->session;
    ucp_am_record_t *record =
        ucp_am_record_new(session, &exposure->message, exposure->message.length);
    ucp_op_t *op = (record != NULL) ? ucp_op_new(session->worker) : NULL;

    if (op == NULL) {
        if (record != NULL) {
            ucp_am_record_free(record, UCS_OK);
        }
        ucp_recv_refuse(session, ucp_am_rts_id(exposure), exposure->message.length,
                        ucp_am_refusal(session, exposure->message.length));
        ucp_envelope_drop(session, &exposure->envelope);
        --session->rx.num_rts;
        return;
    }

    op->hook = ucp_am_received_data;
    ucp_buffer_init(&op->buffer, record->message.data, record->message.length);
    ucp_am_recv_data(exposure->message.data, op);
}

/* The callback may have moved or replaced its handler, which is therefore looked up afresh. */
static void ucp_am_end_trial(const ucp_am_record_t *record, int is_kept)
{
    ucp_am_handler_t *handler = &record->session->worker->am_handlers[record->message.id];

    if (is_kept) {
        handler->num_trials = 0;
    } else if ((handler->num_trials > 0) && (--handler->num_trials == 0)) {
        handler->copy_from = SIZE_MAX;
    }
}

static void ucp_am_deliver_record(ucp_am_record_t *record)
{
    const ucp_am_handler_t *handler = ucp_am_find_handler(record->session, record->message.id);
    ucs_status_t            status;

    if (handler == NULL) {
        ucp_am_warn_unhandled(record->session, record->message.id);
        status = UCS_ERR_INVALID_PARAM;
    } else if ((handler->callback == NULL) && (ucp_am_rts_id(record) != 0)) {
        ucp_am_recv_data_first(record);
        status = UCS_OK;
    } else if (ucp_am_rts_id(record) != 0) {
        status =
            ucp_am_invoke(record->session, handler, &record->message, UCP_AM_RECV_ATTR_FLAG_RNDV);
    } else {
        status =
            ucp_am_invoke(record->session, handler, &record->message, UCP_AM_RECV_ATTR_FLAG_DATA);
        ucp_am_end_trial(record,
                         (status == UCS_INPROGRESS) && (record->state == UCP_AM_IN_CALLBACK));
    }

    if ((status == UCS_INPROGRESS) && (record->state == UCP_AM_IN_CALLBACK)) {
        record->state = UCP_AM_HELD;
    } else {
        ucp_am_record_free(record, UCS_STATUS_IS_ERR(status) ? status : UCS_OK);
    }
}

static void ucp_am_admit(ucp_am_record_t *record)
{
    ucp_session_t *session = record->session;

    if (ucp_am_must_wait(session, ucp_am_find_handler(session, record->message.id))) {
        ucs_list_del(&record->held.list);
        ucs_list_add_tail(&session->worker->waiting_ams, &record->held.list);
        uct_worker_post(session->worker->uct, &session->worker->am_task);
    } else {
        ucp_am_deliver_record(record);
    }
}

int ucp_am_is_rndv(void *data)
{
    return ucp_am_rts_id(ucp_am_record_of(data)) != 0;
}

void ucp_am_release(void *data)
{
    ucp_am_record_t *record = ucp_am_record_of(data);

    if (record->state == UCP_AM_HELD) {
        ucp_am_record_free(record, UCS_OK);
    } else {
        record->state = UCP_AM_CONSUMED;
    }
}

void ucp_am_recv_data(void *data, ucp_op_t *op)
{
    ucp_am_record_t *record  = ucp_am_record_of(data);
    ucp_session_t   *session = record->session;
    ucp_rts_t        rts;

    op->recv.length = record->message.length;
    if (ucp_am_rts_id(record) == 0) {
        ucp_buffer_unpack(&op->buffer, data, op->recv.length);
        ucp_am_release(data);
        ucp_op_complete_unbound(op, ucp_recv_status(op));
        return;
    }

    /* To receive nothing is to decline the payload. */
    if (op->buffer.length == 0) {
        op->recv.length = 0;
        ucp_am_release(data);
        ucp_op_complete_unbound(op, UCS_OK);
        return;
    }

    rts = ucp_envelope_open(session, &record->envelope, record->message.length);
    --session->rx.num_rts;
    ucp_am_release(data);
    ucp_rndv_accept(session, &rts, op);
}

void ucp_am_recv_in_place(const ucp_worker_t *worker, ucp_op_t *op)
{
    op->recv.length = worker->am_in_place.length;
    ucp_buffer_unpack(&op->buffer, worker->am_in_place.data, op->recv.length);
    ucp_op_complete_unbound(op, ucp_recv_status(op));
}

static void ucp_am_assembled(ucp_session_t *session, void *record, ucs_status_t status)
{
    if (status == UCS_OK) {
        ucp_am_admit(record);
    } else {
        ucp_am_record_free(record, status);
    }
}

/* Returns the length of the head, with the user's header at `offset`; or 0 if it is cut. */
static UCS_F_ALWAYS_INLINE size_t ucp_am_unpack_head(const uint8_t *frame, size_t length,
                                                     size_t offset, ucp_am_message_t *message)
{
    if (length < offset) {
        return 0;
    }

    message->id            = ucs_load_le16(frame + UCP_AM_ID);
    message->header_length = ucs_load_le16(frame + UCP_AM_HEADER_LENGTH);
    message->channel       = ucs_load_le32(frame + UCP_AM_CHANNEL);
    message->header        = frame + offset;
    message->length        = (offset > UCP_AM_WORD)
                                 ? ucs_load_le64(frame + UCP_AM_LENGTH)
                                 : (length - offset - ucp_am_header_room(message->header_length));
    offset += ucp_am_header_room(message->header_length);
    return (offset <= length) ? offset : 0;
}

/* A send's callback comes before that of its answer: MPICH keeps the state of both in one place.
 * Returns whether the link is still open. */
static UCS_F_ALWAYS_INLINE int ucp_am_complete_sends(uct_link_t *link)
{
    if (ucs_likely(ucs_list_is_empty(&ucp_session_of(link)->lane.tx.held))) {
        return 1;
    }

    ucp_send_complete_departed(link);
    return link->state == UCT_LINK_OPEN;
}

/* The ends of an eager payload. The sender takes no answer before it has sent all of it. */

static void ucp_am_send_receipt(ucp_session_t *session, ucs_status_t status)
{
    if (session->lane.rx.receipt_id != 0) {
        ucp_send_answer(session, session->lane.rx.receipt_id, status);
    }
}

static void ucp_am_arrived(ucp_lane_t *lane, void *record, ucs_status_t status)
{
    ucp_am_send_receipt(lane->session, status);
    ucp_am_assembled(lane->session, record, status);
}

static void ucp_am_dropped(ucp_lane_t *lane, void *arg, ucs_status_t status)
{
    ucp_am_send_receipt(lane->session, UCS_OK);
}

static void ucp_am_refused(ucp_lane_t *lane, void *length, ucs_status_t status)
{
    ucp_recv_refuse(lane->session, lane->rx.receipt_id, (uintptr_t)length,
                    ucp_am_refusal(lane->session, (uintptr_t)length));
}

/* Puts together a message that cannot be handed over where it lies. */
static void ucp_am_assemble(ucp_session_t *session, const ucp_am_message_t *message, size_t present,
                            int has_handler)
{
    ucp_sink_done_t  done   = ucp_am_arrived;
    ucp_am_record_t *record = NULL;

    if (!has_handler && (message->length > session->tx.eager_limit)) {
        ucp_am_warn_unhandled(session, message->id);
        done = ucp_am_dropped;
    } else if ((record = ucp_am_record_new(session, message, message->length)) == NULL) {
        if (session->lane.rx.receipt_id == 0) {
            ucp_recv_out_of_memory(session);
            return;
        }
        done = ucp_am_refused;
    }

    if (record != NULL) {
        ucp_buffer_init(&session->lane.rx.scratch, record->message.data, message->length);
    }
    ucp_lane_expect(&session->lane, (record != NULL) ? &session->lane.rx.scratch : NULL,
                    message->length, message->data, present, done,
                    (record != NULL) ? (void *)record : (void *)(uintptr_t)message->length);
}

void ucp_am_on_eager(uct_link_t *link, const uint8_t *data, size_t length, uint8_t type)
{
    ucp_session_t   *session = ucp_session_of(link);
    ucp_am_message_t message;
    size_t           head_length = ucp_am_unpack_head(
                  data, length, (type == UCP_FRAME_AM_SHORT) ? UCP_AM_WORD : UCP_AM_HEAD, &message);
    size_t                  present = length - head_length;
    const ucp_am_handler_t *handler;

    if (ucs_unlikely((head_length == 0) ||
                     !ucp_lane_can_expect(&session->lane, message.length, present))) {
        uct_link_reject_frame(link, type, length);
        return;
    }

    if (ucs_unlikely(!ucp_am_complete_sends(link))) {
        return;
    }

    ++session->rx.num_uncharged;
    handler      = ucp_am_find_handler(session, message.id);
    message.data = ucs_const_cast(uint8_t *, data + head_length);
    if (ucs_likely((present == message.length) && !ucp_am_must_wait(session, handler) &&
                   (message.length < handler->copy_from) &&
                   !((uintptr_t)message.data & (session->worker->options.am_alignment - 1)))) {
        ucp_worker_t *worker = session->worker;

        worker->am_in_place.data   = message.data;
        worker->am_in_place.length = message.length;
        ucp_am_invoke(session, handler, &message, 0);
        worker->am_in_place.data = NULL;
        return;
    }

    session->lane.rx.receipt_id =
        (type == UCP_FRAME_AM) ? ucs_load_le64(data + UCP_AM_RECEIPT_ID) : 0;
    if ((session->lane.rx.receipt_id != 0) != (message.length > UCP_AM_MAX_UNCONFIRMED)) {
        uct_link_reject_frame(link, type, length);
        return;
    }
    ucp_am_assemble(session, &message, present, handler != NULL);
}

void ucp_am_on_rts(uct_link_t *link, const uint8_t *data, size_t length, uint8_t type)
{
    ucp_session_t   *session = ucp_session_of(link);
    ucp_am_message_t message = {0};
    ucp_am_record_t *record;
    ucp_rts_t        rts;

    if ((ucp_am_unpack_head(data, length, UCP_AM_WORD + UCP_RTS_SIZE, &message) == 0) ||
        !ucp_rndv_unpack_rts(session, data + UCP_AM_WORD, &rts)) {
        uct_link_reject_frame(link, type, length);
        return;
    }

    if (!ucp_am_complete_sends(link)) {
        return;
    }

    record = ucp_am_record_new(session, &message, 0);
    if (record == NULL) {
        ucp_recv_refuse(session, rts.id, rts.length, UCS_ERR_NO_MEMORY);
        return;
    }

    ucp_envelope_keep(session, &record->envelope, &rts);
    ++session->rx.num_rts;
    ucp_am_admit(record);
}

/* The program has had its turn to set a handler. */
static void ucp_am_deliver_waiting(uct_task_t *task)
{
    ucp_worker_t *worker = ucs_container_of(task, ucp_worker_t, am_task);

    while (!ucs_list_is_empty(&worker->waiting_ams) && !worker->is_closing) {
        ucp_am_record_t *record = ucs_list_head(&worker->waiting_ams, ucp_am_record_t, held.list);

        ucs_list_del(&record->held.list);
        ucp_held_add(worker, &record->held, ucp_am_record_recall);
        ucp_am_deliver_record(record);
    }
}

void ucp_am_init(ucp_worker_t *worker)
{
    ucs_list_head_init(&worker->waiting_ams);
    uct_task_init(&worker->am_task, ucp_am_deliver_waiting);
}

void ucp_am_cleanup(ucp_worker_t *worker)
{
    uct_worker_cancel(worker->uct, &worker->am_task);
    while (!ucs_list_is_empty(&worker->waiting_ams)) {
        ucp_am_record_recall(ucs_list_head(&worker->waiting_ams, ucp_held_t, list));
    }
}
