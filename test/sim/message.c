/* Tagged and active messages. Each carries the id of its send, so whoever receives one knows what
 * it should hold and where it should have come. A tag is the endpoint's id above the send's. */
#include "program.h"

#define SIM_TAG_EP_MASK ((ucp_tag_t)UINT32_MAX << 32)

enum { SIM_AM_ID = 1 };

static void sim_check_send(sim_op_t *op)
{
    if (op->was_cancelled && (op->status == UCS_ERR_CANCELED)) {
        sim_reach(SIM_GOAL_CANCELLED_SEND);
    }
}

static const sim_op_kind_t sim_tag_send = {
    .name = "tagged send", .may_await_match = 1, .check = sim_check_send};

static int sim_am_may_be_dropped(const sim_op_t *op)
{
    return op->wants_reply && (op->ep->twin->state > SIM_EP_OPEN);
}

static const sim_op_kind_t sim_am_send = {.name            = "active message",
                                          .may_await_match = 1,
                                          .check           = sim_check_send,
                                          .may_fail        = sim_am_may_be_dropped};

static const uint8_t *sim_message_payload(unsigned id)
{
    return sim_noise() + ((size_t)id * 61);
}

static ucp_tag_t sim_message_tag(const sim_op_t *message)
{
    return ((ucp_tag_t)message->ep->id << 32) | message->id;
}

static sim_op_t *sim_message_new(const sim_op_kind_t *kind, sim_ep_t *ep)
{
    return sim_op_new(kind, ep->node, ep, sim_message_payload(sim_program.num_ops + 1),
                      sim_draw_length());
}

static sim_op_t *sim_message_find(const sim_op_kind_t *kind, const sim_node_t *node, unsigned id)
{
    SIM_CHECK((id > 0) && (id <= sim_program.num_ops) && (sim_ops[id].kind == kind) &&
                  (sim_ops[id].ep->peer == node),
              "node %u receives %s %u, which was not sent to it", node->id, kind->name, id);
    return &sim_ops[id];
}

/* `data` is NULL if the receive was too short for the payload. */
static void sim_message_arrive(sim_op_t *message, const void *data, size_t length)
{
    SIM_TRACE("%s %u arrives", message->kind->name, message->id);
    SIM_CHECK(!message->has_arrived, "%s %u arrives twice", message->kind->name, message->id);
    SIM_CHECK((data == NULL) || ((length == message->length) &&
                                 (memcmp(data, sim_message_payload(message->id), length) == 0)),
              "%s %u arrives damaged", message->kind->name, message->id);
    message->has_arrived = 1;
}

/* Tags. */

void sim_send_tag(sim_ep_t *ep)
{
    sim_op_t  *op   = sim_message_new(&sim_tag_send, ep);
    sim_call_t call = sim_op_call_with_datatype(op);

    op->is_cancellable = 1;
    call.param.op_attr_mask |= SIM_PICK(0, UCP_OP_ATTR_FLAG_FAST_CMPL);
    sim_op_started(op, (sim_one_in(8) ? ucp_tag_send_sync_nbx : ucp_tag_send_nbx)(
                           ep->handle, call.buffer, call.count, sim_message_tag(op), &call.param));
}

static void sim_check_tag_receive(sim_op_t *op)
{
    sim_op_t *message;

    if ((op->status != UCS_OK) && (op->status != UCS_ERR_MESSAGE_TRUNCATED)) {
        return;
    }

    message = sim_message_find(&sim_tag_send, op->node, (uint32_t)op->info.sender_tag);
    SIM_CHECK((op->status == UCS_OK) == (message->length <= op->length),
              "receive %u is wrong about truncating message %u", op->id, message->id);
    sim_message_arrive(message, (op->status == UCS_OK) ? op->data : NULL, op->info.length);
    message->receive = op;
}

static int sim_receive_may_fail(const sim_op_t *op)
{
    return (op->status == UCS_ERR_MESSAGE_TRUNCATED) || op->node->may_miss_payload;
}

static const sim_op_kind_t sim_tag_receive = {.name            = "tagged receive",
                                              .may_stay_posted = 1,
                                              .check           = sim_check_tag_receive,
                                              .may_fail        = sim_receive_may_fail};

static void sim_post_receive(sim_node_t *node, ucp_tag_t tag, ucp_tag_t mask, size_t length)
{
    sim_op_t  *op   = sim_op_new(&sim_tag_receive, node, NULL, NULL, length);
    sim_call_t call = sim_op_call_with_datatype(op);

    SIM_TRACE("  for the tag %#lx under the mask %#lx", tag, mask);
    op->is_cancellable = 1;
    op->is_wildcard    = ((uint32_t)mask == 0);
    sim_call_expect_tag(&call);
    sim_op_started(op,
                   ucp_tag_recv_nbx(node->worker, call.buffer, call.count, tag, mask, &call.param));
}

/* Takes the oldest message that is waiting, if there is one. */
static int sim_probe_and_receive(sim_node_t *node)
{
    ucp_tag_recv_info_t info;
    ucp_tag_message_h   message = ucp_tag_probe_nb(node->worker, 0, 0, 1, &info);
    sim_op_t           *op;
    sim_call_t          call;

    if (message == NULL) {
        return 0;
    }

    op              = sim_op_new(&sim_tag_receive, node, NULL, NULL, info.length);
    op->is_wildcard = 1;
    call            = sim_op_call_with_datatype(op);
    sim_call_expect_tag(&call);
    sim_op_started(
        op, ucp_tag_msg_recv_nbx(node->worker, call.buffer, call.count, message, &call.param));
    return 1;
}

void sim_receive_tag(sim_node_t *node)
{
    const sim_op_t *choice = NULL;
    unsigned        count  = 0;

    if (sim_one_in(4) && sim_probe_and_receive(node)) {
        return;
    }

    sim_for_each_op(op)
    {
        if ((op->kind == &sim_tag_send) && (op->ep->peer == node) && !op->has_arrived &&
            sim_one_in(++count)) {
            choice = op;
        }
    }

    if (choice == NULL) {
        sim_post_receive(node, 0, 0, sim_draw_length());
    } else if (sim_one_in(2)) {
        sim_post_receive(node, sim_message_tag(choice), UINT64_MAX, choice->length);
    } else {
        sim_post_receive(node, sim_message_tag(choice), SIM_PICK(0, SIM_TAG_EP_MASK),
                         ucs_max(choice->length, ucs_min(sim_program.max_length, SIM_MIB)));
    }
}

const sim_op_t *sim_receive_newest_tag(sim_node_t *node)
{
    for (const sim_op_t *op = &sim_ops[sim_program.num_ops]; op > sim_ops; --op) {
        if ((op->kind == &sim_tag_send) && (op->ep->peer == node) && !op->has_arrived) {
            sim_post_receive(node, sim_message_tag(op), UINT64_MAX, op->length);
            return op;
        }
    }
    return NULL;
}

/* Active messages. */

void sim_send_am(sim_ep_t *ep)
{
    sim_op_t  *op   = sim_message_new(&sim_am_send, ep);
    sim_call_t call = sim_op_call_with_datatype(op);

    call.param.flags = SIM_PICK(0, 0, UCP_AM_SEND_FLAG_EAGER, UCP_AM_SEND_FLAG_RNDV);

    /* If a session ended before the peer had made its endpoint, the peer could not tell whether to
     * close the one that it was handed for replies. */
    if (!sim_program.has_faults || (ep->twin->state != SIM_EP_UNMADE)) {
        call.param.flags |= SIM_PICK(0, UCP_AM_SEND_FLAG_REPLY);
    }
    op->wants_reply = !!(call.param.flags & UCP_AM_SEND_FLAG_REPLY);
    sim_op_started(op, ucp_am_send_nbx(ep->handle, SIM_AM_ID, &op->id, sizeof(op->id), call.buffer,
                                       call.count, &call.param));
}

static void sim_check_am_receive(sim_op_t *op)
{
    if (op->status == UCS_OK) {
        sim_message_arrive(op->message, op->data, op->info.length);
    }
}

static void sim_receive_am(sim_node_t *node, sim_op_t *message)
{
    static const sim_op_kind_t kind       = {.name     = "active message's receive",
                                             .check    = sim_check_am_receive,
                                             .may_fail = sim_receive_may_fail};
    sim_op_t                  *op         = sim_op_new(&kind, node, NULL, NULL, message->length);
    sim_call_t                 call       = sim_op_call_with_datatype(op);
    void                      *descriptor = message->descriptor;

    op->message         = message;
    message->descriptor = NULL;
    sim_call_expect_length(&call);
    sim_op_started(
        op, ucp_am_recv_data_nbx(node->worker, descriptor, call.buffer, call.count, &call.param));
}

/* The endpoint for replies is the sender's twin, or becomes it. If the twin is gone, the program is
 * handed a new endpoint, which keeps the session until it is closed. */
static void sim_take_reply_ep(sim_ep_t *twin, ucp_ep_h handle)
{
    const ucp_request_param_t param = {0};
    ucs_status_ptr_t          request;

    if (twin->state == SIM_EP_UNMADE) {
        twin->handle = handle;
    } else if ((twin->state != SIM_EP_OPEN) || (handle != twin->handle)) {
        SIM_CHECK((twin->state != SIM_EP_OPEN) || sim_is_cut_off(twin->node, twin->peer),
                  "the endpoint for replies is not %04u", twin->id);
        request = ucp_ep_close_nbx(handle, &param);
        if (UCS_PTR_IS_PTR(request)) {
            ucp_request_free(request);
        }
    }
}

static ucs_status_t sim_on_am(void *arg, const void *header, size_t header_length, void *data,
                              size_t length, const ucp_am_recv_param_t *param)
{
    sim_node_t *node = arg;
    sim_op_t   *message;
    sim_ep_t   *ep;
    unsigned    id;

    SIM_CHECK(header_length == sizeof(id), "an active message has the wrong header");
    memcpy(&id, header, sizeof(id));
    message = sim_message_find(&sim_am_send, node, id);
    ep      = message->ep;

    SIM_CHECK(id > ep->last_am, "active message %u comes after %u", id, ep->last_am);
    ep->last_am = id;
    if (param->recv_attr & UCP_AM_RECV_ATTR_FIELD_REPLY_EP) {
        sim_take_reply_ep(ep->twin, param->reply_ep);
    }

    if (!(param->recv_attr & UCP_AM_RECV_ATTR_FLAG_RNDV)) {
        sim_message_arrive(message, (length > 0) ? data : "", length);
        sim_program_react(node);
        return UCS_OK;
    }

    message->descriptor = data;
    if (sim_one_in(2)) {
        sim_receive_am(node, message);
    }
    return UCS_INPROGRESS;
}

void sim_receive_kept_ams(sim_node_t *node)
{
    sim_for_each_op(op)
    {
        if ((op->descriptor != NULL) && (op->ep->peer == node)) {
            sim_receive_am(node, op);
        }
    }
}

void sim_messages_init(sim_node_t *node)
{
    const ucp_am_handler_param_t param = {.field_mask = UCP_AM_HANDLER_PARAM_FIELD_ID |
                                                        UCP_AM_HANDLER_PARAM_FIELD_CB |
                                                        UCP_AM_HANDLER_PARAM_FIELD_ARG,
                                          .id  = SIM_AM_ID,
                                          .cb  = sim_on_am,
                                          .arg = node};

    SIM_CHECK(ucp_worker_set_am_recv_handler(node->worker, &param) == UCS_OK,
              "cannot set a handler");
}

/* Both. */

int sim_messages_drain(sim_node_t *node)
{
    unsigned before = sim_program.num_ops;

    sim_receive_kept_ams(node);
    while (sim_probe_and_receive(node)) {
    }
    return sim_program.num_ops > before;
}

size_t sim_messages_unreceived(const sim_node_t *node)
{
    size_t bytes = 0;

    sim_for_each_op(op)
    {
        if ((op->kind == &sim_tag_receive) && (op->node == node) && (op->request != NULL)) {
            return 0;
        }
        if ((op->kind == &sim_tag_send) && (op->ep->peer == node) && (op->status == UCS_OK) &&
            !op->has_arrived) {
            bytes += op->length;
        }
    }
    return bytes;
}

/* A send that has succeeded may be lost only with its receiver or the endpoint for its reply, or by
 * a break. After a break, the close of its endpoint has to fail. */
static void sim_message_check_loss(const sim_op_t *message)
{
    const sim_ep_t *ep = message->ep;

    if ((ep->peer->worker == NULL) || sim_am_may_be_dropped(message)) {
        return;
    }

    SIM_CHECK(sim_network_has_broken(ep->node->id, ep->peer->id), "%s %u never arrives",
              message->kind->name, message->id);
    SIM_CHECK(!ep->has_closed_well, "%s %u is lost, yet the close of its endpoint succeeds",
              message->kind->name, message->id);
    if (ep->state == SIM_EP_CLOSED) {
        sim_reach(SIM_GOAL_REPORTED_LOSS);
    }
}

/* A receive that matches all of an endpoint's messages takes the oldest that is left. */
static void sim_message_check_order(const sim_op_t *message)
{
    for (const sim_op_t *older = &sim_ops[1]; older < message; ++older) {
        SIM_CHECK((older->ep != message->ep) || (older->receive == NULL) ||
                      (older->receive < message->receive),
                  "tagged send %u passes %u", message->id, older->id);
    }
}

void sim_messages_check(void)
{
    sim_for_each_op(op)
    {
        if ((op->kind != &sim_tag_send) && (op->kind != &sim_am_send)) {
            continue;
        }

        if ((op->status == UCS_OK) && !op->has_arrived) {
            sim_message_check_loss(op);
        }
        SIM_CHECK(!op->has_arrived || (op->status != UCS_ERR_CANCELED) ||
                      (op->ep->state == SIM_EP_FORCED),
                  "%s %u arrives although it was cancelled", op->kind->name, op->id);
        if ((op->receive != NULL) && op->receive->is_wildcard) {
            sim_message_check_order(op);
        }
    }
}
