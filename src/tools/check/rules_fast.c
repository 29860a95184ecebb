/* The rules for a link's optional fast paths, and the agents' part in them. */
#include "agent.h"

#include <tools/tool.h>
#include <ucs/sys/math.h>

/* An odd size, so that no piece ends on a boundary by luck. */
enum { CHECK_PAYLOAD = (4 << 20) + 333, CHECK_PLACE_ROOM = 100000, CHECK_BORROW_SIZE = 9001 };

static void check_fast_prepare(check_agent_t *self, long unused)
{
    self->node.memory = tool_alloc(2 * CHECK_PAYLOAD);
    self->node.epoch  = self->node.link->epoch;
    check_bytes_fill(self->node.memory, CHECK_PAYLOAD, 0);
}

static uint8_t *check_fast_inbox(const check_node_t *node)
{
    return node->memory + CHECK_PAYLOAD;
}

static void check_fast_connect(check_agent_t *a, check_agent_t *b)
{
    check_connect(a, b);
    check_order(a, check_fast_prepare, 0);
    if (b != a) {
        check_order(b, check_fast_prepare, 0);
    }
}

/* Offers the link up to `limit` more bytes of the payload. Returns whether it took any. */
static int check_bulk_send(check_agent_t *self, int is_borrowed, size_t limit)
{
    check_node_t *node    = &self->node;
    const char   *name    = is_borrowed ? "borrow" : "gather";
    size_t        offered = ucs_min(limit, CHECK_PAYLOAD - node->bulk_sent), length = offered;
    const char   *outer;
    ucs_status_t  status;

    if (!node->is_open || node->is_refused || (offered == 0)) {
        return 0;
    }

    outer  = check_node_enter(self, name);
    status = (is_borrowed ? node->link->ops->borrow : node->link->ops->gather)(
        node->link, node->memory + node->bulk_sent, &length);
    check_node_leave(self, outer);
    node->is_refused = (status == UCS_ERR_NO_RESOURCE);
    if (node->is_refused) {
        return 0;
    }
    if ((length == 0) || (length > offered)) {
        check_fault(self, NULL, "%s took %zu of %zu bytes", name, length, offered);
    }

    check_node_note_sent(self, status);
    node->bulk_sent += length;
    return 1;
}

/* Bytes that a call took are the caller's again, so they are wiped. */
static void check_gather_resume(check_agent_t *self)
{
    check_node_t *node = &self->node;

    for (size_t start = node->bulk_sent; check_bulk_send(self, 0, SIZE_MAX);
         start        = node->bulk_sent) {
        memset(node->memory + start, 0, node->bulk_sent - start);
    }
}

/* Lent bytes are wiped as soon as they have left, and the last once they are given back. */
static void check_borrow_resume(check_agent_t *self)
{
    check_node_t *node  = &self->node;
    size_t        start = node->bulk_sent;

    memset(node->memory, 0, start);
    while (check_bulk_send(self, 1, CHECK_BORROW_SIZE)) {
    }
    if ((start < CHECK_PAYLOAD) && (node->bulk_sent == CHECK_PAYLOAD)) {
        const char *outer = check_node_enter(self, "give_back");

        node->link->ops->give_back(node->link);
        check_node_leave(self, outer);
        memset(node->memory, 0, CHECK_PAYLOAD);
    }
}

static void check_bulk_start(check_agent_t *self, long is_borrowed)
{
    check_bytes_fill(self->node.memory, CHECK_PAYLOAD, 0);
    self->node.bulk_sent = 0;
    self->node.resume    = is_borrowed ? check_borrow_resume : check_gather_resume;
    self->node.resume(self);
}

static void check_gather_take(uct_link_t *link, const uint8_t *data, size_t length, uint8_t type)
{
    check_agent_t *self = check_node_handle(link);
    size_t         at   = self->node.bulk_received;

    if ((length > CHECK_PAYLOAD - at) || !check_bytes_are_intact(data, length, at)) {
        check_fault(self, NULL, "the %zu bytes from offset %zu arrived damaged", length, at);
    }
    self->node.bulk_received += length;
    self->events += (length > 0);
}

static void *check_gather_place(uct_link_t *link, size_t *room_p)
{
    check_node_t *node = &check_node_handle(link)->node;

    if (!node->is_placing || (node->bulk_received == CHECK_PAYLOAD)) {
        return NULL;
    }

    *room_p = ucs_min((size_t)CHECK_PLACE_ROOM, CHECK_PAYLOAD - node->bulk_received);
    return check_fast_inbox(node) + node->bulk_received;
}

static void check_gather_placed(uct_link_t *link, size_t length)
{
    const check_node_t *node = &check_node_handle(link)->node;

    check_gather_take(link, check_fast_inbox(node) + node->bulk_received, length, UCT_FRAME_BULK);
}

static void check_gather_expect(check_agent_t *self, long is_placing)
{
    self->node.handlers.frame[UCT_FRAME_BULK] = check_gather_take;
    self->node.handlers.place                 = check_gather_place;
    self->node.handlers.placed                = check_gather_placed;
    self->node.is_placing                     = is_placing;
    self->node.bulk_received                  = 0;
}

static const char *check_bulk(check_agent_t *a, check_agent_t *b, int is_borrowed)
{
    check_fast_connect(a, b);
    if (!(a->node.flags & (is_borrowed ? UCT_LINK_CAN_BORROW : UCT_LINK_CAN_GATHER))) {
        return is_borrowed ? "it does not borrow" : "it has no gather";
    }

    for (int is_placing = 0; is_placing <= 1; ++is_placing) {
        check_order(b, check_gather_expect, is_placing);
        check_order(a, check_bulk_start, is_borrowed);
        CHECK_AWAIT(b->node.bulk_received == CHECK_PAYLOAD, NULL, "only %lu of %d bytes arrived",
                    b->node.bulk_received, CHECK_PAYLOAD);
    }
    return NULL;
}

const char *check_rule_gather(check_agent_t *a, check_agent_t *b)
{
    return check_bulk(a, b, 0);
}

const char *check_rule_borrow(check_agent_t *a, check_agent_t *b)
{
    return check_bulk(a, b, 1);
}

/* A get has no argument of its own, and an agent is the only one in its process. */
static check_agent_t *check_getter;

static void check_get_done(uct_transfer_t *get, ucs_status_t status)
{
    check_agent_t *self   = check_node_handle(check_getter->node.link);
    size_t         offset = (uint8_t *)get->local - check_fast_inbox(&self->node);

    if (self->peer->node.is_revoked) {
        if (status == UCS_OK) {
            check_fault(self, NULL, "a get succeeded after its memory was revoked");
        }
    } else if (status != UCS_OK) {
        check_fault(self, NULL, "a get of %zu bytes failed: %s", get->length,
                    ucs_status_string(status));
    } else if (!check_bytes_are_intact(get->local, get->length, offset)) {
        check_fault(self, NULL, "a get of %zu bytes copied the wrong ones", get->length);
    }
    ++self->node.gets_done;
    ++self->events;
}

/* Closing the link retracts the exposure. */
static void check_get_expose(check_agent_t *self, long unused)
{
    uct_link_t     *link  = self->node.link;
    const char     *outer = check_node_enter(self, "expose");
    uct_exposure_t *exposure;

    if (link->flags & UCT_LINK_CAN_EXPOSE) {
        exposure       = link->one_sided->expose(link, self->node.memory, CHECK_PAYLOAD);
        self->node.key = (exposure != NULL) ? exposure->key : 0;
        self->node.flags &= (exposure != NULL) ? ~0 : ~UCT_LINK_CAN_RNDV_GET;
    }
    check_node_leave(self, outer);
}

static void check_get_start(check_agent_t *self, long unused)
{
    static const size_t bounds[CHECK_GETS + 1] = {0, 1, 70001, CHECK_PAYLOAD};
    check_node_t       *node                   = &self->node;
    const char         *outer                  = check_node_enter(self, "rndv_get");

    check_getter    = self;
    node->gets_done = 0;
    for (unsigned i = 0; i < CHECK_GETS; ++i) {
        node->gets[i] = (uct_transfer_t){.local  = check_fast_inbox(node) + bounds[i],
                                         .remote = (uintptr_t)self->peer->node.memory + bounds[i],
                                         .length = bounds[i + 1] - bounds[i],
                                         .epoch  = self->peer->node.epoch,
                                         .key    = self->peer->node.key,
                                         .done   = check_get_done};
        node->link->one_sided->rndv_get(node->link, &node->gets[i]);
    }
    check_node_leave(self, outer);
}

static void check_get_revoke(check_agent_t *self, long unused)
{
    const char *outer = check_node_enter(self, "revoke");

    self->node.link->one_sided->revoke(self->node.link);
    self->node.is_revoked = 1;
    check_node_leave(self, outer);
}

const char *check_rule_get(check_agent_t *a, check_agent_t *b)
{
    check_fast_connect(a, b);
    check_order(a, check_get_expose, 0);
    if (!(a->node.flags & UCT_LINK_CAN_RNDV_GET) || !(b->node.flags & UCT_LINK_CAN_RNDV_GET)) {
        return "it has no direct copy here";
    }

    check_order(b, check_get_start, 0);
    CHECK_AWAIT(b->node.gets_done == CHECK_GETS, NULL, "a get never finished");
    if (a->node.flags & UCT_LINK_CAN_REVOKE) {
        check_order(a, check_get_revoke, 0);
        check_order(b, check_get_start, 0);
        CHECK_AWAIT(b->node.gets_done == CHECK_GETS, NULL,
                    "a get of revoked memory never finished");
    }
    return NULL;
}
