/* Drives a link from within an agent, and reports each promise that it sees broken. */
#include "agent.h"

#include <uct/md/config.h>
#include <ucs/debug/log.h>
#include <ucs/sys/endian.h>

#include <stdlib.h>

#define CHECK_RECONNECT_DELAY (20 * UCS_NSEC_PER_MSEC)

static ucs_log_func_rc_t check_log_nothing(const char *file, unsigned line, const char *function,
                                           ucs_log_level_t                   level,
                                           const ucs_log_component_config_t *component,
                                           const char *format, va_list args)
{
    return UCS_LOG_FUNC_RC_STOP;
}

/* Each agent loads the add-ons anew, and the first has said what is wrong with them. */
const uct_component_t *check_component(check_agent_t *self)
{
    const uct_component_t *component;

    self->call = "loading the add-ons";
    ucs_log_push_handler(check_log_nothing);
    component = uct_component_find(check_subject.name);
    ucs_log_pop_handler();
    if (component == NULL) {
        check_fault(self, NULL, "it loaded once, but not a second time");
    }
    return component;
}

const char *check_node_enter(check_agent_t *self, const char *call)
{
    self->node.is_in_link = 1;
    return atomic_exchange(&self->call, call);
}

void check_node_leave(check_agent_t *self, const char *outer)
{
    self->node.is_in_link = 0;
    self->call            = outer;
}

check_agent_t *check_node_handle(uct_link_t *link)
{
    check_agent_t *self = link->iface->handlers_arg;

    if (self->node.is_in_link) {
        check_fault(self, "delivery", "a handler ran inside %s, not from progress", self->call);
    }
    if (link->state == UCT_LINK_CLOSED) {
        check_fault(self, "failure", "a handler ran for a link that was closed");
    }
    return self;
}

void check_node_note_sent(check_agent_t *self, ucs_status_t status)
{
    if ((status != UCS_OK) && (status != UCS_INPROGRESS)) {
        check_fault(self, NULL, "a send gave '%s'; a link must fail through uct_link_fail()",
                    ucs_status_string(status));
    }
    self->node.is_holding |= (status == UCS_INPROGRESS);
    ++self->events;
}

static int check_node_send_one(check_agent_t *self)
{
    static const uct_send_mode_t modes[] = {UCT_SEND_BURST, UCT_SEND_MORE, UCT_SEND_BURST,
                                            UCT_SEND_NOW, UCT_SEND_BURST};
    check_node_t                *node    = &self->node;
    uint32_t                     number  = node->sent;
    uct_send_mode_t              mode    = modes[number % ucs_static_array_size(modes)];
    size_t                       length  = check_frame_length(node->sizes, number, node->max_frame);
    const char                  *outer   = check_node_enter(self, "sending");
    uint8_t                     *frame   = uct_link_reserve(node->link, length);

    if (frame != NULL) {
        if ((mode == UCT_SEND_MORE) && (number + 1 == node->wanted)) {
            mode = UCT_SEND_BURST;
        }

        /* Counted first, as the peer checks its number against this. */
        node->sent = number + 1;
        node->bytes_sent += length;
        check_frame_fill(frame, length, number);
        check_node_note_sent(
            self, node->link->ops->commit(node->link, check_frame_type(number), length, mode));
    }
    check_node_leave(self, outer);
    return frame != NULL;
}

static void check_node_resume(check_agent_t *self)
{
    check_node_t *node = &self->node;

    while (node->is_open && !node->is_refused && (node->sent < node->wanted)) {
        node->is_refused = !check_node_send_one(self);
        if ((node->wanted == UINT32_MAX) && (node->bytes_sent > CHECK_FLOOD_BYTES)) {
            check_fault(self, "back-pressure",
                        "the link took %lu MiB that no one was reading, and never said it was full",
                        CHECK_FLOOD_BYTES >> 20);
        }
    }
}

void check_node_send(check_agent_t *self, long count)
{
    check_node_t *node = &self->node;

    node->bytes_sent = 0;
    node->wanted     = (count == CHECK_UNTIL_FULL) ? UINT32_MAX : (node->sent + count);
    check_node_resume(self);
}

static void check_node_on_writable(uct_link_t *link)
{
    check_agent_t *self = check_node_handle(link);

    self->node.is_refused = 0;
    self->node.is_holding = 0;
    self->node.resume(self);
}

/* A gap is either a loss or a change of order. Only the missing frame's arrival can tell. */
static void check_node_on_frame(uct_link_t *link, const uint8_t *frame, size_t length, uint8_t type)
{
    check_agent_t      *self   = check_node_handle(link);
    check_node_t       *node   = &self->node;
    const check_node_t *sender = &self->peer->node;
    uint32_t number = (length >= CHECK_NUMBER_SIZE) ? ucs_load_le32(frame) : node->received;

    if ((number >= sender->sent) || (type != check_frame_type(number)) ||
        (length != check_frame_length(sender->sizes, number, sender->max_frame)) ||
        !check_frame_is_intact(frame, length, number)) {
        check_fault(self, "delivery",
                    "where frame %u (type %u, %zu bytes) was due, a damaged one arrived (type %u, "
                    "%zu bytes)",
                    node->received, check_frame_type(node->received),
                    check_frame_length(sender->sizes, node->received, sender->max_frame), type,
                    length);
    }

    if (number < node->received) {
        check_fault(self, "delivery", "frame %u arrived twice", number);
    } else if (number > node->received) {
        node->overtaker = (node->overtaker != 0) ? node->overtaker : number;
    } else if (node->overtaker != 0) {
        check_fault(self, "ordering", "frame %u arrived before frame %u", node->overtaker, number);
    } else {
        ++node->received;
        ++self->events;
    }
}

static int check_node_is_taken(void *arg, const uct_link_t *link)
{
    return ((check_agent_t *)arg)->node.is_taken;
}

static void *check_node_admit(void *arg, uct_link_t *link)
{
    check_agent_t *self = arg;

    if (self->node.is_taken) {
        return NULL;
    }

    self->node.is_taken = 1;
    return self;
}

/* The abilities for which the link has every operation. It has to state each, except that it may
 * find at run time that it cannot get, or copy. */
static unsigned check_node_provided(const uct_link_t *link)
{
    const uct_link_ops_t     *ops = link->ops;
    const uct_one_sided_ops_t rma =
        (link->one_sided != NULL) ? *link->one_sided : (uct_one_sided_ops_t){0};

    return (ops->fill ? UCT_LINK_CAN_FILL : 0) | (ops->gather ? UCT_LINK_CAN_GATHER : 0) |
           ((ops->gather && ops->borrow && ops->give_back) ? UCT_LINK_CAN_BORROW : 0) |
           (ops->tell_left ? UCT_LINK_CAN_TELL_LEFT : 0) |
           (ops->check_delivery ? UCT_LINK_CAN_CHECK_DELIVERY : 0) |
           (ops->has_ended ? UCT_LINK_CAN_TELL_END : 0) | (ops->probe ? UCT_LINK_CAN_PROBE : 0) |
           (ops->limit_unsent ? UCT_LINK_CAN_STRIPE : 0) | (rma.copy ? UCT_LINK_CAN_COPY : 0) |
           (rma.rndv_get ? UCT_LINK_CAN_RNDV_GET : 0) |
           (rma.cancel_get ? UCT_LINK_CAN_CANCEL_GET : 0) | (rma.revoke ? UCT_LINK_CAN_REVOKE : 0) |
           ((rma.expose && rma.retract) ? UCT_LINK_CAN_EXPOSE : 0) |
           ((rma.put && rma.get && rma.put_short && rma.drop) ? UCT_LINK_CAN_PUT_GET : 0);
}

static void check_node_on_opened(uct_link_t *link)
{
    check_agent_t *self = check_node_handle(link);
    check_node_t  *node = &self->node;

    if (uct_id_compare(&link->peer.id, &self->peer->node.identity.id) != 0) {
        check_fault(self, "connect", "the link does not know its peer's identity");
    }
    if (link->max_frame < UCT_FRAME_MIN_LIMIT) {
        check_fault(self, "connect", "the link's max_frame is %u, but must be at least %d",
                    link->max_frame, UCT_FRAME_MIN_LIMIT);
    }
    if ((link->flags ^ check_node_provided(link)) &
        (link->flags | ~(UCT_LINK_CAN_RNDV_GET | UCT_LINK_CAN_COPY))) {
        check_fault(self, "connect",
                    "the link states the abilities 0x%x, but its operations are those of 0x%x; see "
                    "UCT_LINK_CAN_* in link.h",
                    link->flags, check_node_provided(link));
    }

    node->link      = link;
    node->max_frame = link->max_frame;
    node->flags     = link->flags;
    node->is_open   = 1;
    ++self->events;
}

static void check_node_on_closed(uct_link_t *link, ucs_status_t status, const char *reason)
{
    check_agent_t *self = check_node_handle(link);
    check_node_t  *node = &self->node;

    /* A candidate may lose to the peer's. */
    if ((link != node->link) && ((status == UCS_ERR_BUSY) || node->is_open)) {
        node->reconnect_at = ucs_time_now() + CHECK_RECONNECT_DELAY;
        return;
    }
    if (!node->may_end) {
        check_fault(self, NULL, "the link %s: %s", node->is_open ? "ended" : "did not open",
                    reason);
    }

    ucs_strncpy_safe(node->reason, reason, sizeof(node->reason));
    node->status        = status;
    node->heard_goodbye = link->said_goodbye;
    node->link          = NULL;
    node->is_open       = 0;
    node->has_ended     = 1;
    ++self->events;
}

static void check_node_expect(check_agent_t *self, ucs_status_t status, const char *step)
{
    if (status != UCS_OK) {
        check_fault(self, NULL, "cannot %s: %s", step, ucs_status_string(status));
    }
}

void check_node_open(check_agent_t *self, long flags)
{
    check_node_t         *node = &self->node;
    uct_link_iface_args_t args = {.component    = check_component(self),
                                  .dev_name     = check_subject.device,
                                  .self         = &node->identity,
                                  .flags        = flags,
                                  .handlers     = &node->handlers,
                                  .handlers_arg = self};

    node->resume   = check_node_resume;
    node->handlers = (uct_link_handlers_t){.writable = check_node_on_writable,
                                           .is_taken = check_node_is_taken,
                                           .admit    = check_node_admit,
                                           .opened   = check_node_on_opened,
                                           .closed   = check_node_on_closed};
    for (unsigned type = 0; type < UCT_FRAME_OWNER_TYPES; ++type) {
        node->handlers.frame[type] = check_node_on_frame;
    }

    self->call = "opening the interface";
    uct_peer_init(&node->identity);
    check_node_expect(self, uct_base_worker_create(NULL, &node->worker), "create a worker");
    check_node_expect(self, uct_config_read(args.component->iface_config, NULL, &node->config),
                      "read its settings");
    args.worker = node->worker;
    args.config = node->config;
    check_node_expect(self, args.component->iface_new(&args, &node->iface), "open an interface");
    node->address_length = node->iface->ops->pack_address(node->iface, node->address);
    self->call           = NULL;
}

void check_node_connect(check_agent_t *self, long unused)
{
    const check_node_t *peer                       = &self->peer->node;
    uct_link_iface_t   *iface                      = self->node.iface;
    uct_path_t          paths[UCT_IFACE_PATHS_MAX] = {0};
    const char         *outer                      = check_node_enter(self, "connecting");

    if (iface->ops->list_paths(iface, &peer->identity, peer->address, peer->address_length,
                               paths) == 0) {
        check_fault(self, "connect", "it finds no path to another process on the same device");
    }
    if (uct_link_connect(&paths[0], &peer->identity, NULL, self) == NULL) {
        check_fault(self, "connect", "it cannot make a link");
    }
    check_node_leave(self, outer);
}

void check_node_confirm(check_agent_t *self, long unused)
{
    self->node.is_confirming = 1;
}

static void check_node_ask_delivery(check_agent_t *self)
{
    check_node_t *node   = &self->node;
    ucs_status_t  status = (node->link->flags & UCT_LINK_CAN_CHECK_DELIVERY)
                               ? node->link->ops->check_delivery(node->link, &node->mark)
                               : UCS_OK;

    if (status != UCS_INPROGRESS) {
        check_node_expect(self, status, "confirm that frames reached the peer's host");
        node->is_confirming = 0;
        node->is_confirmed  = 1;
    }
}

unsigned check_node_progress(check_agent_t *self)
{
    check_node_t *node = &self->node;
    unsigned      count;

    if ((node->reconnect_at != 0) && (ucs_time_now() > node->reconnect_at)) {
        node->reconnect_at = 0;
        if (!node->is_open && !node->has_ended) {
            check_node_connect(self, 0);
        }
    }

    self->call = "progress";
    if (node->is_confirming && node->is_open) {
        check_node_ask_delivery(self);
    }
    count      = uct_worker_poll(node->worker);
    self->call = NULL;
    return count;
}

int check_node_arm(check_agent_t *self)
{
    check_node_t *node = &self->node;
    int           may_sleep;

    self->call = "arming";
    may_sleep  = (node->reconnect_at == 0) && (uct_worker_arm(node->worker) == UCS_OK) &&
                (node->iface->ops->arm(node->iface) == UCS_OK);
    self->call = NULL;
    return may_sleep;
}

void check_node_close_link(check_agent_t *self, long unused)
{
    check_node_t *node  = &self->node;
    const char   *outer = check_node_enter(self, "closing the link");

    if (node->link != NULL) {
        uct_link_close(node->link);
        node->link    = NULL;
        node->is_open = 0;
    }
    check_node_leave(self, outer);
}

void check_node_close(check_agent_t *self, long unused)
{
    check_node_t *node = &self->node;

    if (node->iface == NULL) {
        return;
    }

    self->mode = CHECK_STILL;
    check_node_close_link(self, 0);
    self->call = "closing the interface";
    node->iface->ops->destroy(node->iface);
    node->iface = NULL;
    uct_config_release(node->config);
    uct_worker_destroy(&node->worker->super);
    free(node->memory);
    self->call = NULL;
}
