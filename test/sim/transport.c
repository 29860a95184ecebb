/* The simulator's transport. Its links run the real handshake, take each liberty that link.h gives
 * a transport, and check that the engine keeps to its own side of link.h. */
#include "link.h"

#include <netinet/in.h>
#include <stdio.h>

enum { SIM_FRAME_OVERHEAD = 8 };

typedef enum { SIM_PATH_WORKS, SIM_PATH_REFUSES, SIM_PATH_IS_SILENT, SIM_PATH_FATES } sim_fate_t;

typedef struct {
    uct_link_iface_t super;
    unsigned         node;
} sim_iface_t;

static struct {
    sim_iface_t   *ifaces[SIM_MAX_NODES]; /* NULL once destroyed */
    unsigned       num_nodes;
    unsigned       num_paths;
    sim_fate_t     fates[SIM_MAX_PATHS];
    uct_link_ops_t ops;
    int            holds;    /* links hold frames, as TCP's do */
    size_t         capacity; /* of a link that the engine has not limited */
    size_t         max_frame, best_frame, eager_limit;
} sim_transport;

static sim_link_t *sim_link_of(uct_link_t *link)
{
    return ucs_derived_of(link, sim_link_t);
}

/* Sending. */

static int sim_link_is_full(const sim_link_t *link)
{
    return link->written - link->socket->peer->read_position >= link->capacity;
}

static int sim_link_has_room(sim_link_t *link)
{
    SIM_CHECK(link->is_started && (link->super.state != UCT_LINK_CLOSED),
              "the engine sends on a link that is not open");
    SIM_CHECK(link->reserved == NULL, "the engine has reserved a frame, and not committed it");
    if (sim_link_is_full(link) && !link->super.is_at_last_frame) {
        sim_reach(SIM_GOAL_FULL_LINK);
        link->owes_writable = 1;
        return 0;
    }
    return 1;
}

static void sim_link_give_back(uct_link_t *base)
{
    sim_packet_t *frame;

    ucs_list_for_each (frame, &sim_link_of(base)->held, list) {
        if (frame->borrowed != NULL) {
            memcpy(frame->data, frame->borrowed, frame->length);
            frame->borrowed = NULL;
        }
    }
}

static void sim_link_depart(sim_link_t *link)
{
    sim_link_give_back(&link->super);
    while (!ucs_list_is_empty(&link->held)) {
        sim_socket_send(link->socket, ucs_list_extract_head(&link->held, sim_packet_t, list));
    }
    link->left = link->written;
    ucs_async_timer_stop(&link->departure);
}

static void sim_link_on_departure(ucs_async_timer_t *timer)
{
    sim_link_depart(ucs_container_of(timer, sim_link_t, departure));
}

static ucs_status_t sim_link_post(sim_link_t *link, sim_packet_t *frame, uct_send_mode_t mode)
{
    link->written += SIM_FRAME_OVERHEAD + frame->length;
    frame->position = link->written;
    sim_inspect_sent(link->socket, frame);
    ucs_list_add_tail(&link->held, &frame->list);
    if (sim_transport.holds) {
        link->super.held_until = link->written;
    }

    if (!sim_transport.holds ||
        ((mode == UCT_SEND_NOW) ? !sim_link_is_full(link) : sim_one_in(3))) {
        sim_link_depart(link);
        return UCS_OK;
    }

    sim_reach(SIM_GOAL_HELD_FRAME);
    link->owes_writable = 1;
    if (!ucs_async_timer_is_running(&link->departure)) {
        ucs_async_timer_start(&link->departure, SIM_MSEC / 2);
    }
    return UCS_INPROGRESS;
}

static void *sim_link_reserve(uct_link_t *base, size_t size)
{
    sim_link_t *link = sim_link_of(base);

    SIM_CHECK(size <= base->max_frame, "the engine reserves %zu bytes, over the limit", size);
    if (!sim_link_has_room(link)) {
        return NULL;
    }

    link->reserved = sim_packet_new(SIM_PACKET_FRAME, size);
    return link->reserved->data;
}

static ucs_status_t sim_link_commit(uct_link_t *base, uint8_t type, size_t size,
                                    uct_send_mode_t mode)
{
    sim_link_t   *link  = sim_link_of(base);
    sim_packet_t *frame = link->reserved;

    SIM_CHECK((frame != NULL) && (size <= frame->length),
              "the engine commits more than it reserved");
    link->reserved = NULL;
    frame->type    = type;
    frame->length  = size;
    return sim_link_post(link, frame, mode);
}

static ucs_status_t sim_link_borrow(uct_link_t *base, const void *data, size_t *length_p)
{
    sim_link_t   *link = sim_link_of(base);
    sim_packet_t *frame;
    size_t        limit;

    if (!sim_link_has_room(link)) {
        return UCS_ERR_NO_RESOURCE;
    }

    limit           = SIM_PICK(16 * SIM_KIB, 128 * SIM_KIB, SIM_MIB);
    *length_p       = ucs_min(*length_p, limit);
    frame           = sim_packet_new(SIM_PACKET_GATHERED, *length_p);
    frame->type     = UCT_FRAME_BULK;
    frame->borrowed = data;
    return sim_link_post(link, frame, UCT_SEND_BURST);
}

static ucs_status_t sim_link_gather(uct_link_t *link, const void *data, size_t *length_p)
{
    ucs_status_t status = sim_link_borrow(link, data, length_p);

    if (status == UCS_INPROGRESS) {
        sim_packet_t *frame = ucs_list_tail(&sim_link_of(link)->held, sim_packet_t, list);

        memcpy(frame->data, data, frame->length);
        frame->borrowed = NULL;
    }
    return status;
}

static uint64_t sim_link_tell_left(uct_link_t *link)
{
    return sim_link_of(link)->left;
}

static ucs_status_t sim_link_check_delivery(uct_link_t *base, uct_delivery_mark_t *mark)
{
    sim_link_t *link = sim_link_of(base);

    if (mark->deadline == 0) {
        *mark = (uct_delivery_mark_t){.position = link->left, .deadline = UCS_TIME_INFINITY};
    }
    return (sim_socket_acknowledged(link->socket) >= mark->position) ? UCS_OK : UCS_INPROGRESS;
}

static void sim_link_limit_unsent(uct_link_t *link, size_t bytes)
{
    sim_link_of(link)->capacity = ucs_min(bytes ?: SIZE_MAX, sim_transport.capacity);
}

static int sim_link_has_ended(uct_link_t *link)
{
    return sim_socket_has_ended(sim_link_of(link)->socket);
}

/* Direct copies. */

static void sim_link_get(uct_link_t *link, uct_transfer_t *get)
{
    SIM_CHECK((link->flags & UCT_LINK_CAN_RNDV_GET) && (get->length > 0),
              "the engine starts a get that it may not");
    ucs_list_add_tail(&sim_link_of(link)->gets, &get->list);
}

static void sim_link_revoke(uct_link_t *link)
{
    ++link->epoch;
}

static void sim_link_finish_get(sim_link_t *link)
{
    uct_transfer_t     *get  = ucs_list_extract_head(&link->gets, uct_transfer_t, list);
    const sim_socket_t *peer = link->socket->peer;

    if (peer->is_closed || (peer->link->super.epoch != get->epoch) || sim_one_in(8)) {
        get->done(get, UCS_ERR_CANCELED);
        return;
    }

    sim_reach(SIM_GOAL_DIRECT_GET);
    memcpy(get->local, (const void *)(uintptr_t)get->remote, get->length);
    get->done(get, UCS_OK);
}

/* Receiving. */

static void sim_link_deliver_part(uct_link_t *link, sim_packet_t *frame)
{
    const uint8_t *data   = frame->data + frame->offset;
    size_t         length = frame->length - frame->offset;
    size_t         room;
    void          *place;

    if ((length > UCT_FRAME_GRAIN) && sim_one_in(2)) {
        sim_reach(SIM_GOAL_CUT_PAYLOAD);
        length = UCT_FRAME_GRAIN * (1 + sim_draw(length / UCT_FRAME_GRAIN));
    }

    place = sim_one_in(4) ? NULL : link->handlers->place(link, &room);
    if (place == NULL) {
        frame->offset += length;
        uct_link_deliver(link, UCT_FRAME_BULK, data, length);
        return;
    }

    length = sim_one_in(8) ? 0 : ucs_min(length, room);
    frame->offset += length;
    memcpy(place, data, length);
    link->handlers->placed(link, length);
}

static void sim_link_receive(sim_link_t *link, sim_packet_t *packet)
{
    uct_link_t *base = &link->super;

    switch (packet->kind) {
    case SIM_PACKET_GOODBYE:
        base->said_goodbye = 1;
        uct_link_lose_peer(base);
        return;
    case SIM_PACKET_RESET:
        uct_link_break(base, sim_transport.holds ? sim_socket_acknowledged(link->socket) : 0,
                       UCS_ERR_CONNECTION_RESET, "the network reset it");
        return;
    case SIM_PACKET_GATHERED:
        sim_link_deliver_part(base, packet);
        break;
    default:
        sim_inspect_received(link->socket, packet);
        packet->offset = packet->length;
        uct_link_deliver(base, packet->type, packet->data, packet->length);
        break;
    }

    if (packet->offset == packet->length) {
        sim_socket_pop(link->socket);
    }
}

/* Does some of what the link has to do. Returns 0 only if there was nothing. */
static unsigned sim_link_progress(sim_link_t *link)
{
    uct_link_t   *base   = &link->super;
    size_t        budget = SIM_PICK(1, 4, 64);
    unsigned      count  = 0;
    sim_packet_t *packet;

    for (; (count < budget) && (base->state == UCT_LINK_OPEN) &&
           ((packet = sim_socket_peek(link->socket)) != NULL);
         ++count) {
        sim_link_receive(link, packet);
    }

    if ((base->state == UCT_LINK_OPEN) && !ucs_list_is_empty(&link->gets)) {
        ++count;
        if (sim_one_in(2)) {
            sim_link_finish_get(link);
        }
    }

    if ((base->state == UCT_LINK_OPEN) && link->owes_writable && !sim_link_is_full(link)) {
        ++count;
        if (!sim_one_in(4)) {
            sim_link_depart(link);
            link->owes_writable = 0;
            base->handlers->writable(base);
        }
    }
    return count;
}

/* The handshake's bytes. */

static int sim_link_was_reset(const sim_link_t *link)
{
    return (sim_transport.ops.resume != NULL) && link->socket->is_broken;
}

static ucs_status_t sim_handshake_check(uct_link_t *base)
{
    sim_link_t *link = sim_link_of(base);

    if (sim_socket_peek(link->socket)->kind != SIM_PACKET_ACCEPT) {
        base->handshake.may_pass = sim_link_was_reset(link);
        return uct_link_explain(
            base, base->handshake.may_pass ? UCS_ERR_CONNECTION_RESET : UCS_ERR_UNREACHABLE,
            "nothing listens there");
    }

    link->is_accepted = 1;
    sim_socket_pop(link->socket);
    return UCS_OK;
}

static ucs_status_t sim_handshake_send(uct_link_t *link, const void *bytes, size_t length,
                                       const int *fds, unsigned num_fds)
{
    sim_packet_t *packet = sim_packet_new(SIM_PACKET_HANDSHAKE, length);

    memcpy(packet->data, bytes, length);
    sim_socket_send(sim_link_of(link)->socket, packet);
    return UCS_OK;
}

/* Whether the connector gave this connection up before its hello was read. The handshake drops such
 * a hello if the hang-up has arrived too. The simulator always does: were the hang-up still on its
 * way after the link that won had retired, the acceptor would choose this dead one. */
static int sim_link_is_stale(const sim_link_t *link)
{
    return !link->is_accepted && link->socket->peer->is_closed &&
           !link->socket->peer->is_impostor &&
           (link->super.handshake.state == UCT_HANDSHAKE_AWAIT_HELLO);
}

static ucs_status_t sim_handshake_recv(uct_link_t *link, void *bytes, size_t *length_p, int *fds,
                                       unsigned *num_fds_p)
{
    sim_socket_t *socket = sim_link_of(link)->socket;
    sim_packet_t *packet = sim_socket_peek(socket);

    if (packet == NULL) {
        return UCS_ERR_NO_MESSAGE;
    }
    if ((packet->kind != SIM_PACKET_HANDSHAKE) || sim_link_is_stale(sim_link_of(link))) {
        link->handshake.may_pass = sim_link_was_reset(sim_link_of(link));
        return UCS_ERR_CONNECTION_RESET;
    }

    SIM_CHECK(packet->length <= *length_p, "the handshake reads less than was sent at once");
    *length_p = packet->length;
    memcpy(bytes, packet->data, packet->length);
    sim_socket_pop(socket);
    return UCS_OK;
}

static int sim_handshake_is_stalled(const uct_link_t *link)
{
    return !ucs_derived_of(link, const sim_link_t)->is_accepted;
}

static void sim_handshake_hang_up(uct_link_t *link)
{
    sim_socket_close(sim_link_of(link)->socket, SIM_PACKET_RESET);
}

static ucs_status_t sim_link_pass_hello(uct_link_t *link, uct_hello_data_t *hello_data)
{
    return UCS_OK;
}

/* A link's life. */

static uct_link_t *sim_link_new(uct_link_iface_t *iface)
{
    static const uct_handshake_io_t io   = {.check      = sim_handshake_check,
                                            .send       = sim_handshake_send,
                                            .recv       = sim_handshake_recv,
                                            .is_stalled = sim_handshake_is_stalled,
                                            .hang_up    = sim_handshake_hang_up};
    sim_link_t                     *link = sim_resumable_new(iface->worker->async);

    link->capacity = sim_transport.capacity;
    uct_link_init(&link->super, iface, &sim_transport.ops);
    link->super.handshake.io = &io;
    ucs_list_head_init(&link->held);
    ucs_list_head_init(&link->gets);
    ucs_async_timer_init(&link->departure, NULL, sim_link_on_departure);
    return &link->super;
}

void sim_link_attach(uct_link_t *link, sim_socket_t *socket)
{
    sim_link_of(link)->socket = socket;
    socket->link              = sim_link_of(link);
}

/* An address ends with the number of its path, and then its node's. */
struct sockaddr_storage sim_address(unsigned node, unsigned path)
{
    struct sockaddr_storage address = {.ss_family = AF_INET};

    memcpy(&((struct sockaddr_in *)&address)->sin_addr, (uint8_t[]){198, 18, path, node}, 4);
    return address;
}

static ucs_status_t sim_link_connect(uct_link_t *link, const uct_path_t *path)
{
    const uint8_t *ip = (const uint8_t *)&((const struct sockaddr_in *)&path->address)->sin_addr;
    const unsigned to = ip[3], number = ip[2];
    unsigned       from   = ucs_derived_of(link->iface, sim_iface_t)->node;
    sim_fate_t     fate   = sim_transport.fates[number];
    sim_socket_t  *socket = sim_network_connect(from, to, number, !uct_id_is_none(&link->conn_id));

    SIM_TRACE("node %u starts connection %u on %s", from, socket->id, path->name);
    sim_link_attach(link, socket);
    if (fate == SIM_PATH_WORKS) {
        sim_socket_send(socket, sim_packet_new(SIM_PACKET_CONNECT, 0));
    } else if (fate == SIM_PATH_REFUSES) {
        sim_reach(SIM_GOAL_FAILED_PATH);
        sim_socket_close(socket->peer, SIM_PACKET_RESET);
    }
    if ((fate == SIM_PATH_WORKS) && sim_network_is_connecting(to, from)) {
        sim_reach(SIM_GOAL_CROSSED_CONNECT);
    }
    return UCS_INPROGRESS;
}

static void sim_link_accept(sim_iface_t *iface, sim_socket_t *socket)
{
    uct_link_t *link = sim_link_new(&iface->super);

    sim_link_attach(link, socket);
    sim_socket_pop(socket);
    sim_socket_send(socket, sim_packet_new(SIM_PACKET_ACCEPT, 0));
    uct_handshake_start(link, 0, UCS_OK);
}

/* This is the service thread's work. An open link's packets wait for progress. */
void sim_transport_on_arrival(sim_socket_t *socket)
{
    sim_iface_t *iface = sim_transport.ifaces[socket->node];

    if ((iface == NULL) ||
        ((socket->link == NULL) && (sim_socket_peek(socket)->kind != SIM_PACKET_CONNECT))) {
        sim_socket_close(socket, SIM_PACKET_RESET);
        return;
    }

    ucs_async_lock(iface->super.worker->async);
    if (socket->link == NULL) {
        sim_link_accept(iface, socket);
    } else if (!socket->link->is_started) {
        uct_handshake_step(&socket->link->super);
    } else {
        sim_resumable_on_arrival(&socket->link->super);
    }
    ucs_async_unlock(iface->super.worker->async);
}

static void sim_link_start(uct_link_t *base)
{
    sim_link_t *link = sim_link_of(base);

    SIM_TRACE("node %u opens connection %u", link->socket->node, link->socket->id);
    link->is_started  = 1;
    base->max_frame   = sim_transport.max_frame;
    base->best_frame  = sim_transport.best_frame;
    base->min_gather  = SIM_KIB;
    base->eager_limit = sim_transport.eager_limit;
    if (base->resume != NULL) {
        sim_resumable_start(base);
    }
}

static void sim_link_stop(uct_link_t *base)
{
    sim_link_t *link = sim_link_of(base);

    SIM_CHECK(base->is_expendable == link->socket->is_further_lane,
              "a link is expendable that is no further lane, or the other way round");
    while (base->is_expendable && !ucs_list_is_empty(&link->held)) {
        free(ucs_list_extract_head(&link->held, sim_packet_t, list));
    }
    sim_link_depart(link);
    ucs_list_head_init(&link->gets);
    sim_socket_close(link->socket, base->is_expendable ? SIM_PACKET_RESET : SIM_PACKET_GOODBYE);
    uct_link_release(base);
}

static void sim_link_destroy(uct_link_t *base)
{
    sim_link_t *link = sim_link_of(base);

    sim_handshake_hang_up(base);
    sim_resumable_cleanup(base);
    link->socket->link = NULL;
    free(link);
}

/* The interface. */

static size_t sim_iface_pack_address(uct_link_iface_t *iface, uint8_t *address)
{
    address[0] = ucs_derived_of(iface, sim_iface_t)->node;
    return 1;
}

static unsigned sim_iface_list_paths(uct_link_iface_t *iface, const uct_peer_t *peer,
                                     const uint8_t *address, size_t length, uct_path_t *paths)
{
    for (unsigned i = 0; i < sim_transport.num_paths; ++i) {
        paths[i].iface = iface;
        paths[i].rank  = (sim_transport.ops.flags & UCT_LINK_CAN_STRIPE) ? 0 : i;
        snprintf(paths[i].device, sizeof(paths[i].device), "sim%c", '0' + i);
        strcpy(paths[i].remote_device, paths[i].device);
        paths[i].address = sim_address(address[0], i);
        snprintf(paths[i].name, sizeof(paths[i].name), "path %u to node %u", i, address[0]);
    }
    return sim_transport.num_paths;
}

static unsigned sim_iface_progress(void *arg)
{
    uct_link_iface_t *iface = arg;
    unsigned          count = 0;
    uct_link_t       *link;

    ucs_list_for_each (link, &iface->links, list) {
        if (link->state == UCT_LINK_OPEN) {
            count += (link->resume != NULL) ? sim_resumable_progress(link)
                                            : sim_link_progress(sim_link_of(link));
        }
    }
    return count;
}

static void sim_iface_destroy(uct_link_iface_t *iface);

static const uct_link_iface_ops_t sim_iface_ops = {.pack_address = sim_iface_pack_address,
                                                   .list_paths   = sim_iface_list_paths,
                                                   .link_new     = sim_link_new,
                                                   .connect      = sim_link_connect,
                                                   .progress     = sim_iface_progress,
                                                   .destroy      = sim_iface_destroy};

static UCS_CLASS_INIT_FUNC(sim_iface_t, const uct_link_iface_args_t *args)
{
    UCS_CLASS_CALL_SUPER_INIT(uct_link_iface_t, &sim_iface_ops, args);
    self->super.connect_timeout      = 2 * UCS_NSEC_PER_SEC;
    self->super.silence              = 30 * UCS_NSEC_PER_SEC;
    self->super.silence_setting      = "no setting";
    self->node                       = sim_transport.num_nodes++;
    sim_transport.ifaces[self->node] = self;
    uct_link_iface_set_polled(&self->super, 1);
    return UCS_OK;
}

static UCS_CLASS_CLEANUP_FUNC(sim_iface_t)
{
    sim_transport.ifaces[self->node] = NULL;
    uct_link_iface_close_links(&self->super);
    uct_link_iface_destroy_links(&self->super);
}

UCS_CLASS_DEFINE(sim_iface_t, uct_link_iface_t);
static UCS_CLASS_DEFINE_NAMED_NEW_FUNC(sim_iface_new, sim_iface_t, uct_link_iface_t,
                                       const uct_link_iface_args_t *);
static UCS_CLASS_DEFINE_NAMED_DELETE_FUNC(sim_iface_destroy, sim_iface_t, uct_link_iface_t);

uct_component_t *const *__wrap_uct_components(void)
{
    static ucs_config_field_t             no_fields[] = {{0}};
    static ucs_config_global_list_entry_t config      = {
             .name = "Simulated transport", .prefix = "SIM_", .table = no_fields, .size = 1};
    static uct_component_t        component = {.name          = "sim",
                                               .wire_id       = UCT_WIRE_ID_NAMED,
                                               .dev_type      = UCT_DEVICE_TYPE_NET,
                                               .query_devices = uct_component_query_memory,
                                               .iface_config  = &config,
                                               .iface_new     = sim_iface_new};
    static uct_component_t *const list[]    = {&component, NULL};

    return list;
}

/* Each worker is on a host of its own. */
uint64_t __wrap_ucs_sys_net_id(void)
{
    return sim_transport.num_nodes;
}

/* An operation whose flag is not drawn stays NULL, so that a call of it shows. */
static void sim_transport_draw_abilities(uct_link_ops_t *ops, int can_stripe)
{
    static const uct_one_sided_ops_t one_sided = {.rndv_get = sim_link_get,
                                                  .revoke   = sim_link_revoke};

    sim_transport.holds = sim_one_in(2);
    if (sim_transport.holds) {
        ops->flags |= UCT_LINK_CAN_TELL_LEFT;
        ops->tell_left = sim_link_tell_left;
    }
    if (!sim_one_in(3)) {
        ops->flags |= UCT_LINK_CAN_GATHER;
        ops->gather = sim_link_gather;
    }
    if ((ops->flags & UCT_LINK_CAN_GATHER) && sim_one_in(2)) {
        ops->flags |= UCT_LINK_CAN_BORROW;
        ops->borrow    = sim_link_borrow;
        ops->give_back = sim_link_give_back;
    }
    if (can_stripe) {
        ops->flags |= UCT_LINK_CAN_STRIPE;
        ops->limit_unsent = sim_link_limit_unsent;
    }
    if (sim_one_in(can_stripe ? 10 : 3)) {
        ops->flags |= UCT_LINK_CAN_RNDV_GET | UCT_LINK_CAN_REVOKE;
        ops->one_sided = &one_sided;
    }
}

void sim_transport_start(int can_stripe)
{
    memset(&sim_transport, 0, sizeof(sim_transport));
    sim_transport.ops =
        (uct_link_ops_t){.flags          = UCT_LINK_CAN_CHECK_DELIVERY | UCT_LINK_CAN_TELL_END,
                         .reserve        = sim_link_reserve,
                         .commit         = sim_link_commit,
                         .check_delivery = sim_link_check_delivery,
                         .has_ended      = sim_link_has_ended,
                         .pack_hello     = sim_link_pass_hello,
                         .unpack_hello   = sim_link_pass_hello,
                         .start          = sim_link_start,
                         .stop           = sim_link_stop,
                         .destroy        = sim_link_destroy};
    sim_transport_draw_abilities(&sim_transport.ops, can_stripe);

    sim_transport.capacity    = SIM_PICK(1, 100, 32 * SIM_KIB, 256 * SIM_KIB, 8 * SIM_MIB);
    sim_transport.max_frame   = SIM_PICK(UCT_FRAME_MIN_LIMIT, 64 * SIM_KIB);
    sim_transport.best_frame  = SIM_PICK(2 * SIM_KIB, sim_transport.max_frame);
    sim_transport.eager_limit = SIM_PICK(32 * SIM_KIB, 256 * SIM_KIB);

    sim_transport.num_paths = 1 + sim_draw(SIM_MAX_PATHS);
    for (unsigned i = 0; i < sim_transport.num_paths; ++i) {
        sim_transport.fates[i] = sim_draw(SIM_PATH_FATES);
    }
    sim_transport.fates[sim_draw(sim_transport.num_paths)] = SIM_PATH_WORKS;
}

void sim_transport_let_resume(void)
{
    sim_transport.ops.resume = &sim_resume_ops;
    sim_resumable_forget_claims();
}

void sim_transport_start_shaped(const sim_shape_t *shape)
{
    sim_transport_start(1);
    sim_network_shape(shape);
    sim_transport.ops.flags &= ~(UCT_LINK_CAN_RNDV_GET | UCT_LINK_CAN_REVOKE);
    sim_transport.capacity  = 4 * SIM_MIB;
    sim_transport.num_paths = shape->num_paths;
    for (unsigned i = 0; i < shape->num_paths; ++i) {
        sim_transport.fates[i] = (shape->path_rates[i] > 0) ? SIM_PATH_WORKS : SIM_PATH_IS_SILENT;
    }
}
