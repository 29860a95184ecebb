/* Carries packets, and stalls and breaks connections. */
#include "network.h"

enum { SIM_MAX_SOCKETS = 4096 };

static struct {
    ucs_time_t latency;
    ucs_time_t last_activity;
    int        has_broken[SIM_MAX_NODES][SIM_MAX_NODES];
    unsigned   num_sockets;
    ucs_time_t cut_until[SIM_MAX_PATHS];

    const sim_shape_t *shape;                                    /* or NULL */
    ucs_time_t         busy_until[SIM_MAX_PATHS][SIM_MAX_NODES]; /* toward that node */
} sim_network;

static sim_socket_t sim_sockets[SIM_MAX_SOCKETS];

void sim_network_start(ucs_time_t latency)
{
    memset(&sim_network, 0, sizeof(sim_network));
    sim_network.latency = latency;
}

void sim_network_shape(const sim_shape_t *shape)
{
    sim_network.shape = shape;
}

void sim_network_finish(void)
{
    sim_packet_t *packet, *next;

    for (unsigned i = 0; i < sim_network.num_sockets; ++i) {
        SIM_CHECK(sim_sockets[i].link == NULL, "a link has outlived its worker");
        ucs_async_timer_stop(&sim_sockets[i].timer);
        ucs_list_for_each_safe (packet, next, &sim_sockets[i].inbox, list) {
            free(packet);
        }
    }
}

sim_packet_t *sim_packet_new(sim_packet_kind_t kind, size_t length)
{
    sim_packet_t *packet = sim_alloc(sizeof(*packet) + length);

    *packet = (sim_packet_t){.kind = kind, .length = length};
    return packet;
}

static sim_packet_t *sim_socket_first(sim_socket_t *socket)
{
    return ucs_list_is_empty(&socket->inbox) ? NULL
                                             : ucs_list_head(&socket->inbox, sim_packet_t, list);
}

static void sim_socket_set_timer(sim_socket_t *socket)
{
    const sim_packet_t *first = sim_socket_first(socket);

    if ((first == NULL) || socket->is_closed) {
        ucs_async_timer_stop(&socket->timer);
    } else {
        ucs_async_timer_start(&socket->timer, ucs_max(first->arrival, sim_now()) - sim_now());
    }
}

static void sim_socket_on_timer(ucs_async_timer_t *timer)
{
    sim_transport_on_arrival(ucs_container_of(timer, sim_socket_t, timer));
}

/* When a packet has passed something of that rate, which is busy until then. */
static ucs_time_t sim_pass(ucs_time_t *busy_until_p, size_t length, unsigned rate)
{
    *busy_until_p =
        ucs_max(*busy_until_p, sim_now()) + ((rate > 0) ? (length * SIM_USEC / rate) : 0);
    return *busy_until_p;
}

static ucs_time_t sim_socket_draw_arrival(sim_socket_t *socket, size_t length)
{
    const sim_shape_t *shape = sim_network.shape;
    ucs_time_t         on_path, on_connection;

    if (shape == NULL) {
        return ucs_max(sim_now(), socket->stalled_until) + sim_draw(socket->latency + 1);
    }

    on_path       = sim_pass(&sim_network.busy_until[socket->path][socket->node], length,
                             shape->path_rates[socket->path]);
    on_connection = sim_pass(&socket->busy_until, length, shape->connection_rate);
    return ucs_max(on_path, on_connection) + sim_network.latency;
}

static void sim_socket_enqueue(sim_socket_t *socket, sim_packet_t *packet)
{
    int        is_first = ucs_list_is_empty(&socket->inbox);
    ucs_time_t earliest = is_first ? 0 : ucs_list_tail(&socket->inbox, sim_packet_t, list)->arrival;

    packet->arrival = sim_socket_draw_arrival(socket, packet->length);
    packet->arrival = ucs_max(packet->arrival, earliest);
    ucs_list_add_tail(&socket->inbox, &packet->list);
    sim_network.last_activity = ucs_max(sim_network.last_activity, packet->arrival);
    if (is_first) {
        sim_socket_set_timer(socket);
    }
}

void sim_socket_send(sim_socket_t *socket, sim_packet_t *packet)
{
    if (socket->is_broken) {
        free(packet);
    } else {
        sim_socket_enqueue(socket->peer, packet);
    }
}

sim_packet_t *sim_socket_peek(sim_socket_t *socket)
{
    sim_packet_t *first = sim_socket_first(socket);

    return ((first != NULL) && (first->arrival <= sim_now())) ? first : NULL;
}

void sim_socket_pop(sim_socket_t *socket)
{
    sim_packet_t *packet = ucs_list_extract_head(&socket->inbox, sim_packet_t, list);

    socket->read_position     = ucs_max(socket->read_position, packet->position);
    sim_network.last_activity = ucs_max(sim_network.last_activity, sim_now());
    free(packet);
    sim_socket_set_timer(socket);
}

uint64_t sim_socket_acknowledged(const sim_socket_t *socket)
{
    uint64_t            position = socket->peer->read_position;
    const sim_packet_t *packet;

    ucs_list_for_each (packet, &socket->peer->inbox, list) {
        if (packet->arrival <= sim_now()) {
            position = ucs_max(position, packet->position);
        }
    }
    return position;
}

int sim_socket_has_ended(const sim_socket_t *socket)
{
    const sim_packet_t *last;

    if (ucs_list_is_empty(&socket->inbox)) {
        return 0;
    }

    last = ucs_list_tail(&socket->inbox, sim_packet_t, list);
    return (last->kind >= SIM_PACKET_GOODBYE) && (last->arrival <= sim_now());
}

void sim_socket_close(sim_socket_t *socket, sim_packet_kind_t kind)
{
    if (!socket->is_closed) {
        SIM_TRACE("node %u closes connection %u", socket->node, socket->id);
        socket->is_closed = 1;
        sim_socket_set_timer(socket);
        sim_socket_send(socket, sim_packet_new(kind, 0));
    }
}

sim_socket_t *sim_network_connect(unsigned from, unsigned to, unsigned path, int is_further_lane)
{
    sim_socket_t *ends    = &sim_sockets[sim_network.num_sockets];
    ucs_time_t    latency = sim_one_in(8) ? (80 * SIM_MSEC) : sim_network.latency;

    SIM_CHECK(sim_network.num_sockets < SIM_MAX_SOCKETS, "the workers connect without end");
    for (unsigned i = 0; i < 2; ++i) {
        ends[i] = (sim_socket_t){.peer            = &ends[1 - i],
                                 .node            = (i == 0) ? from : to,
                                 .id              = sim_network.num_sockets / 2,
                                 .path            = path,
                                 .is_further_lane = is_further_lane,
                                 .latency         = latency,
                                 .stalled_until   = sim_network.cut_until[path]};
        ucs_list_head_init(&ends[i].inbox);
        ucs_async_timer_init(&ends[i].timer, NULL, sim_socket_on_timer);
    }
    sim_network.num_sockets += 2;
    return ends;
}

int sim_network_is_connecting(unsigned from, unsigned to)
{
    for (unsigned i = 0; i < sim_network.num_sockets; i += 2) {
        const sim_packet_t *first = sim_socket_first(&sim_sockets[i + 1]);

        if ((sim_sockets[i].node == from) && (sim_sockets[i + 1].node == to) && (first != NULL) &&
            (first->kind == SIM_PACKET_CONNECT)) {
            return 1;
        }
    }
    return 0;
}

/* An end that is still in use, or NULL. */
static sim_socket_t *sim_network_pick(int only_further_lanes)
{
    sim_socket_t *choice = NULL;
    unsigned      count  = 0;

    for (unsigned i = 0; i < sim_network.num_sockets; ++i) {
        sim_socket_t *socket = &sim_sockets[i];

        if ((socket->link != NULL) && !socket->is_closed && !socket->is_broken &&
            (socket->is_further_lane || !only_further_lanes) && sim_one_in(++count)) {
            choice = socket;
        }
    }
    return choice;
}

static void sim_socket_stall(sim_socket_t *socket, ucs_time_t duration)
{
    sim_packet_t *packet;

    SIM_TRACE("connection %u stalls toward node %u", socket->id, socket->node);
    socket->stalled_until = ucs_max(socket->stalled_until, sim_now() + duration);
    ucs_list_for_each (packet, &socket->inbox, list) {
        if (packet->arrival > sim_now()) {
            packet->arrival = ucs_max(packet->arrival, socket->stalled_until);
        }
    }
    sim_network.last_activity = ucs_max(sim_network.last_activity, socket->stalled_until);
    sim_socket_set_timer(socket);
}

void sim_network_stall(void)
{
    sim_socket_t *socket = sim_network_pick(0);

    if (socket != NULL) {
        sim_socket_stall(socket, SIM_PICK(10 * sim_network.latency, 300 * SIM_MSEC));
    }
}

static void sim_socket_break(sim_socket_t *socket)
{
    sim_packet_t *packet, *next;

    ucs_list_for_each_safe (packet, next, &socket->inbox, list) {
        if (packet->arrival > sim_now()) {
            if (packet->position > 0) {
                sim_reach(socket->is_further_lane ? SIM_GOAL_LOST_PIECE : SIM_GOAL_LOST_FRAME);
            }
            ucs_list_del(&packet->list);
            free(packet);
        }
    }

    socket->is_broken = 1;
    sim_network.has_broken[socket->node][socket->peer->node] |= !socket->is_further_lane;
    sim_socket_enqueue(socket, sim_packet_new(SIM_PACKET_RESET, 0));
}

static void sim_connection_break(sim_socket_t *socket)
{
    if (socket != NULL) {
        SIM_TRACE("connection %u breaks", socket->id);
        sim_socket_break(socket);
        sim_socket_break(socket->peer);
    }
}

void sim_network_break(void)
{
    sim_connection_break(sim_network_pick(0));
}

void sim_network_spoil_lane(void)
{
    sim_socket_t *socket = sim_network_pick(1);

    if ((socket != NULL) && sim_one_in(3)) {
        sim_socket_stall(socket, 3 * UCS_NSEC_PER_SEC);
    } else {
        sim_connection_break(socket);
    }
}

void sim_network_reset(void)
{
    int has_broken[SIM_MAX_NODES][SIM_MAX_NODES];

    memcpy(has_broken, sim_network.has_broken, sizeof(has_broken));
    sim_network_break();
    memcpy(sim_network.has_broken, has_broken, sizeof(has_broken));
}

/* A longer cut, or one soon after another, could outlast the wait of a side that cannot dial. */
void sim_network_cut(void)
{
    const sim_socket_t *used     = sim_network_pick(0);
    const ucs_time_t    duration = 700 * SIM_MSEC;

    if ((used == NULL) || (sim_now() < sim_network.cut_until[used->path] + UCS_NSEC_PER_SEC)) {
        return;
    }

    sim_network.cut_until[used->path] = sim_now() + duration;
    for (unsigned i = 0; i < sim_network.num_sockets; ++i) {
        if ((sim_sockets[i].path == used->path) && !sim_sockets[i].is_closed) {
            sim_socket_stall(&sim_sockets[i], duration);
        }
    }
}

int sim_network_has_broken(unsigned node, unsigned other)
{
    return sim_network.has_broken[node][other];
}

unsigned sim_network_count_open(void)
{
    unsigned count = 0;

    for (unsigned i = 0; i < sim_network.num_sockets; ++i) {
        count += (sim_sockets[i].link != NULL);
    }
    return count;
}

ucs_time_t sim_network_last_activity(void)
{
    return sim_network.last_activity;
}
