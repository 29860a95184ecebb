/* Puts, gets and atomics. The program puts a fence before an access that may overlap an earlier
 * one, so the peer's memory must behave as if each access were applied when it was started. */
#include "program.h"

static size_t sim_target_size(void)
{
    /* Long accesses that lie apart are striped at once. */
    return sim_program.max_length * (sim_program.stripes ? 3 : 1) + sizeof(uint64_t);
}

static void sim_target_map(sim_ep_t *ep)
{
    size_t               size   = sim_target_size(), key_size;
    ucp_mem_map_params_t params = {.field_mask = UCP_MEM_MAP_PARAM_FIELD_ADDRESS |
                                                 UCP_MEM_MAP_PARAM_FIELD_LENGTH,
                                   .address = memset(sim_alloc(size), 0, size),
                                   .length  = size};
    void                *key;

    ep->target.memory   = params.address;
    ep->target.expected = memset(sim_alloc(size), 0, size);
    SIM_CHECK(
        (ucp_mem_map(sim_program.context, &params, &ep->target.memh) == UCS_OK) &&
            (ucp_rkey_pack(sim_program.context, ep->target.memh, &key, &key_size) == UCS_OK) &&
            (ucp_ep_rkey_unpack(ep->handle, key, &ep->target.rkey) == UCS_OK),
        "cannot give endpoint %04u a key", ep->id);
    ucp_rkey_buffer_release(key);
}

void sim_access_drop_key(sim_ep_t *ep)
{
    if (ep->target.rkey != NULL) {
        ucp_rkey_destroy(ep->target.rkey);
    }
}

void sim_access_unmap(sim_ep_t *ep)
{
    if (ep->target.memory != NULL) {
        ucp_mem_unmap(sim_program.context, ep->target.memh);
        free(ep->target.memory);
        free(ep->target.expected);
    }
}

/* Puts an access in order with the earlier ones, and returns its offset. */
static size_t sim_access_prepare_at(sim_ep_t *ep, size_t start, size_t length)
{
    if (ep->target.memory == NULL) {
        sim_target_map(ep);
    }

    if ((start < ep->target.unfenced_end) && (start + length > ep->target.unfenced_start)) {
        SIM_TRACE("node %u: fence", ep->node->id);
        SIM_CHECK(ucp_worker_fence(ep->node->worker) == UCS_OK, "a fence fails");
        ep->target.unfenced_end = 0;
    }

    ep->target.unfenced_start =
        (ep->target.unfenced_end == 0) ? start : ucs_min(start, ep->target.unfenced_start);
    ep->target.unfenced_end = ucs_max(start + length, ep->target.unfenced_end);
    return start;
}

static size_t sim_access_prepare(sim_ep_t *ep, size_t length)
{
    return sim_access_prepare_at(
        ep, ucs_align_down(sim_draw(sim_target_size() - length + 1), sizeof(uint64_t)), length);
}

static void sim_check_read(sim_op_t *op)
{
    SIM_CHECK((op->status != UCS_OK) || (memcmp(op->data, op->expected, op->length) == 0),
              "%s %u has read the wrong bytes", op->kind->name, op->id);
}

static sim_op_t *sim_read_new(const sim_op_kind_t *kind, sim_ep_t *ep, size_t offset, size_t length)
{
    sim_op_t *op = sim_op_new(kind, ep->node, ep, NULL, length);

    op->expected = memcpy(sim_alloc(length), ep->target.expected + offset, length);
    return op;
}

/* A write that fails as it starts has to say so at once, or a flush could seem to hide the loss. */
static sim_call_t sim_write_call(sim_op_t *op)
{
    sim_call_t call = sim_op_call(op);

    call.param.op_attr_mask &= ~UCP_OP_ATTR_FLAG_NO_IMM_CMPL;
    op->ep->target.last_write = op->id;
    return call;
}

static void sim_put_at(sim_ep_t *ep, size_t offset, size_t length)
{
    static const sim_op_kind_t kind = {.name = "put"};
    sim_op_t  *op   = sim_op_new(&kind, ep->node, ep, sim_noise() + sim_draw(SIM_MIB), length);
    sim_call_t call = sim_write_call(op);

    memcpy(ep->target.expected + offset, op->data, length);
    sim_op_started(op, ucp_put_nbx(ep->handle, call.buffer, call.count,
                                   (uintptr_t)ep->target.memory + offset, ep->target.rkey,
                                   &call.param));
}

static void sim_get_at(sim_ep_t *ep, size_t offset, size_t length)
{
    static const sim_op_kind_t kind = {.name = "get", .check = sim_check_read};
    sim_op_t                  *op   = sim_read_new(&kind, ep, offset, length);
    sim_call_t                 call = sim_op_call(op);

    sim_op_started(op, ucp_get_nbx(ep->handle, call.buffer, call.count,
                                   (uintptr_t)ep->target.memory + offset, ep->target.rkey,
                                   &call.param));
}

void sim_put(sim_ep_t *ep)
{
    size_t length = sim_draw_length();

    sim_put_at(ep, sim_access_prepare(ep, length), length);
}

void sim_get(sim_ep_t *ep)
{
    size_t length = sim_draw_length();

    sim_get_at(ep, sim_access_prepare(ep, length), length);
}

void sim_access_in_a_row(sim_ep_t *ep)
{
    size_t length = sim_program.max_length;
    int    is_put = sim_one_in(2);

    for (size_t offset = 0; offset + length <= sim_target_size(); offset += length) {
        (is_put ? sim_put_at : sim_get_at)(ep, sim_access_prepare_at(ep, offset, length), length);
    }
}

void sim_atomic(sim_ep_t *ep)
{
    static const sim_op_kind_t kind   = {.name = "atomic", .check = sim_check_read};
    size_t                     offset = sim_access_prepare(ep, sizeof(uint64_t));
    sim_op_t                  *op = sim_read_new(&kind, ep, offset, SIM_PICK(0, sizeof(uint64_t)));
    sim_call_t                 call = sim_write_call(op);

    op->operand = 1 + sim_draw(UINT32_MAX);
    *(uint64_t *)(ep->target.expected + offset) += op->operand;

    call.param.datatype     = ucp_dt_make_contig(sizeof(uint64_t));
    call.param.reply_buffer = op->data;
    call.param.op_attr_mask |= (op->length > 0) ? UCP_OP_ATTR_FIELD_REPLY_BUFFER : 0;
    sim_op_started(op, ucp_atomic_op_nbx(ep->handle, UCP_ATOMIC_OP_ADD, &op->operand, 1,
                                         (uintptr_t)ep->target.memory + offset, ep->target.rkey,
                                         &call.param));
}

/* A worker's flush reports a loss only once, and nothing of an endpoint that has been closed. */
void sim_access_check_applied(const sim_ep_t *ep, const sim_op_t *flush)
{
    if ((ep->target.memory == NULL) || (ep->target.last_write > flush->id) ||
        (ep->state == SIM_EP_FORCED) ||
        ((flush->ep == NULL) && sim_is_cut_off(ep->node, ep->peer))) {
        return;
    }

    /* A write that has failed has told of its own loss. */
    sim_for_each_op(op)
    {
        if ((op->ep == ep) && (op->id <= ep->target.last_write) && UCS_STATUS_IS_ERR(op->status) &&
            !op->is_cancellable) {
            return;
        }
    }

    SIM_CHECK(memcmp(ep->target.memory, ep->target.expected, sim_target_size()) == 0,
              "%s %u succeeds, but the writes of endpoint %04u have not all been applied",
              flush->kind->name, flush->id, ep->id);
}
