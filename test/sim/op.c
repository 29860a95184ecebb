/* Operations: their buffers and datatypes, and what holds for the completion of any of them. */
#include "program.h"

sim_op_t sim_ops[SIM_MAX_OPS];

static ucp_datatype_t sim_generic_type;

const uint8_t *sim_noise(void)
{
    static uint32_t noise[SIM_NOISE_SIZE / sizeof(uint32_t)];

    /* Not from the seed, which must run the same whether or not it is the first. */
    if (noise[0] == 0) {
        for (uint32_t i = 0, bits = 1; i < ucs_static_array_size(noise); ++i) {
            bits ^= bits << 13;
            bits ^= bits >> 17;
            noise[i] = (bits ^= bits << 5);
        }
    }
    return (const uint8_t *)noise;
}

size_t sim_draw_length(void)
{
    size_t most = sim_program.max_length;

    if (sim_one_in(sim_program.stripes ? 2 : (most > SIM_MIB) ? 10 : 3)) {
        return most - sim_draw(most / 2);
    }

    most = SIM_PICK(8, 300, 10 * SIM_KIB, 70 * SIM_KIB);
    return sim_draw(ucs_min(most, sim_program.max_length));
}

/* The generic datatype, whose buffer and state are the operation. */

static void *sim_generic_start_unpack(void *context, void *buffer, size_t count)
{
    ++((sim_op_t *)buffer)->num_states;
    return buffer;
}

static void *sim_generic_start_pack(void *context, const void *buffer, size_t count)
{
    return sim_generic_start_unpack(context, (void *)buffer, count);
}

static size_t sim_generic_size(void *state)
{
    return ((const sim_op_t *)state)->length;
}

static uint8_t *sim_generic_locate(const sim_op_t *op, size_t offset, size_t length)
{
    SIM_CHECK((op->status == UCS_INPROGRESS) && (offset + length <= op->length),
              "the datatype of %s %u is used past its end", op->kind->name, op->id);
    return op->data + offset;
}

static size_t sim_generic_pack(void *state, size_t offset, void *to, size_t max)
{
    const sim_op_t *op     = state;
    size_t          length = ucs_min(max, op->length - offset);

    if ((length > 1) && sim_one_in(4)) {
        length -= sim_draw(length / 2 + 1);
    }
    memcpy(to, sim_generic_locate(op, offset, length), length);
    return length;
}

static ucs_status_t sim_generic_unpack(void *state, size_t offset, const void *from, size_t length)
{
    memcpy(sim_generic_locate(state, offset, length), from, length);
    return UCS_OK;
}

static void sim_generic_finish(void *state)
{
    --((sim_op_t *)state)->num_states;
}

void sim_ops_start(void)
{
    static const ucp_generic_dt_ops_t ops = {.start_pack   = sim_generic_start_pack,
                                             .start_unpack = sim_generic_start_unpack,
                                             .packed_size  = sim_generic_size,
                                             .pack         = sim_generic_pack,
                                             .unpack       = sim_generic_unpack,
                                             .finish       = sim_generic_finish};

    SIM_CHECK(ucp_dt_create_generic(&ops, NULL, &sim_generic_type) == UCS_OK,
              "cannot make a datatype");
}

void sim_ops_finish(void)
{
    ucp_dt_destroy(sim_generic_type);
}

/* Completion. */

static int sim_op_may_fail(const sim_op_t *op)
{
    if ((op->was_cancelled && (op->status == UCS_ERR_CANCELED)) ||
        ((op->kind->may_fail != NULL) && op->kind->may_fail(op))) {
        return 1;
    }
    if (op->ep != NULL) {
        return (op->ep->state == SIM_EP_FORCED) || sim_is_cut_off(op->node, op->ep->peer);
    }

    for (unsigned i = 0; i < sim_program.num_nodes; ++i) {
        if (sim_is_cut_off(op->node, &sim_program.nodes[i])) {
            return 1;
        }
    }
    return 0;
}

/* Spoils the buffer first, so that a late read of it shows without a sanitizer too. */
static void sim_op_free_buffers(sim_op_t *op)
{
    explicit_bzero(op->data, op->length);
    free(op->data);
    free(op->expected);
    op->data = op->expected = NULL;
}

static void sim_op_complete(sim_op_t *op, ucs_status_t status)
{
    SIM_TRACE("node %u: %s %u completes: %s", op->node->id, op->kind->name, op->id,
              ucs_status_string(status));
    SIM_CHECK(op->status == UCS_INPROGRESS, "%s %u completes twice", op->kind->name, op->id);
    SIM_CHECK(op->num_states == 0, "%s %u has not finished its datatype exactly once",
              op->kind->name, op->id);

    op->status = status;
    SIM_CHECK((status == UCS_OK) || sim_op_may_fail(op), "%s %u fails without a cause: %s",
              op->kind->name, op->id, ucs_status_string(status));
    if (op->kind->check != NULL) {
        op->kind->check(op);
    }
    sim_op_free_buffers(op);
}

static void sim_op_on_done(void *request, ucs_status_t status, void *arg)
{
    sim_op_t *op = arg;

    SIM_CHECK(op->request == request, "%s %u calls back too early, or again", op->kind->name,
              op->id);
    op->request = NULL;
    sim_op_complete(op, status);
    ucp_request_free(request);
    sim_program_react(op->node);
}

static void sim_op_on_tag(void *request, ucs_status_t status, const ucp_tag_recv_info_t *info,
                          void *arg)
{
    ((sim_op_t *)arg)->info = *info;
    sim_op_on_done(request, status, arg);
}

static void sim_op_on_length(void *request, ucs_status_t status, size_t length, void *arg)
{
    ((sim_op_t *)arg)->info.length = length;
    sim_op_on_done(request, status, arg);
}

/* Starting. */

sim_op_t *sim_op_new(const sim_op_kind_t *kind, sim_node_t *node, sim_ep_t *ep, const void *data,
                     size_t length)
{
    sim_op_t *op;

    SIM_CHECK(sim_program.num_ops + 1 < SIM_MAX_OPS, "the program has too many operations");
    op  = &sim_ops[++sim_program.num_ops];
    *op = (sim_op_t){.kind   = kind,
                     .id     = sim_program.num_ops,
                     .node   = node,
                     .ep     = ep,
                     .status = UCS_INPROGRESS,
                     .data   = sim_alloc(length),
                     .length = length};
    if (data != NULL) {
        memcpy(op->data, data, length);
    }

    SIM_TRACE("node %u: %s %u starts, with %zu bytes, on endpoint %04u", node->id, kind->name,
              op->id, length, (ep != NULL) ? ep->id : 0);
    return op;
}

sim_call_t sim_op_call(sim_op_t *op)
{
    return (sim_call_t){
        .buffer = op->data,
        .count  = op->length,
        .param  = {.op_attr_mask = UCP_OP_ATTR_FIELD_CALLBACK | UCP_OP_ATTR_FIELD_USER_DATA |
                                   UCP_OP_ATTR_FIELD_DATATYPE | UCP_OP_ATTR_FIELD_FLAGS |
                                   (sim_one_in(8) ? UCP_OP_ATTR_FLAG_NO_IMM_CMPL : 0),
                   .cb.send   = sim_op_on_done,
                   .datatype  = ucp_dt_make_contig(1),
                   .user_data = op}};
}

sim_call_t sim_op_call_with_datatype(sim_op_t *op)
{
    sim_call_t call   = sim_op_call(op);
    size_t     offset = 0;

    if (sim_one_in(6)) {
        call.buffer         = op;
        call.count          = 1;
        call.param.datatype = sim_generic_type;
    } else if (sim_one_in(5)) {
        for (unsigned i = 0; i < SIM_IOV_COUNT; offset += op->iov[i++].length) {
            size_t left = op->length - offset;

            op->iov[i].buffer = op->data + offset;
            op->iov[i].length = (i + 1 < SIM_IOV_COUNT) ? sim_draw(left + 1) : left;
        }
        call.buffer         = op->iov;
        call.count          = SIM_IOV_COUNT;
        call.param.datatype = ucp_dt_make_iov();
    }
    return call;
}

void sim_call_expect_tag(sim_call_t *call)
{
    call->param.op_attr_mask |= UCP_OP_ATTR_FIELD_RECV_INFO;
    call->param.cb.recv            = sim_op_on_tag;
    call->param.recv_info.tag_info = &((sim_op_t *)call->param.user_data)->info;
}

void sim_call_expect_length(sim_call_t *call)
{
    call->param.op_attr_mask |= UCP_OP_ATTR_FIELD_RECV_INFO;
    call->param.cb.recv_stream   = sim_op_on_length;
    call->param.recv_info.length = &((sim_op_t *)call->param.user_data)->info.length;
}

void sim_op_started(sim_op_t *op, ucs_status_ptr_t result)
{
    if (UCS_PTR_IS_PTR(result)) {
        op->request = result;
    } else {
        sim_op_complete(op, UCS_PTR_STATUS(result));
    }
}

/* Giving up. */

void sim_op_cancel(sim_op_t *op)
{
    SIM_TRACE("node %u: %s %u is cancelled", op->node->id, op->kind->name, op->id);
    op->was_cancelled = 1;
    ucp_request_cancel(op->node->worker, op->request);
}

void sim_cancel_any(sim_node_t *node)
{
    sim_op_t *choice = NULL;
    unsigned  count  = 0;

    sim_for_each_op(op)
    {
        if ((op->node == node) && (op->request != NULL) && op->is_cancellable &&
            sim_one_in(++count)) {
            choice = op;
        }
    }
    if (choice != NULL) {
        sim_op_cancel(choice);
    }
}

void sim_ops_release_requests(const sim_node_t *node)
{
    sim_for_each_op(op)
    {
        if ((op->node == node) && (op->request != NULL)) {
            ucp_request_free(op->request);
            op->request = NULL;
        }
    }
}

void sim_ops_abandon(const sim_node_t *node)
{
    sim_for_each_op(op)
    {
        if ((op->node == node) && (op->status == UCS_INPROGRESS)) {
            op->status = UCS_ERR_NOT_CONNECTED;
            sim_op_free_buffers(op);
        }
    }
}
