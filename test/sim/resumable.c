/* Links that resume. Their frames are a stream of bytes, as TCP's are, and the real framing, replay
 * and resumption run on them. The host takes any number of bytes, so only what is kept makes such a
 * link full. */
#include "link.h"

#include <uct/link/framing.h>
#include <uct/link/replay.h>
#include <uct/link/resume.h>

#include <errno.h>

#define SIM_TICK        (30 * SIM_MSEC)
#define SIM_SILENT_TIME (400 * SIM_MSEC)

enum { SIM_REPORT_SIZE = UCT_FRAMING_HEADER_SIZE + UCT_REPLAY_POSITION_SIZE };

typedef struct {
    sim_link_t        super;
    uct_replay_t      replay;
    uct_replay_rx_t   received;
    uct_framing_t     framing;
    uint64_t          reported, departed;
    uint64_t          owed; /* once it is stopped */
    int               is_stopped;
    int               error; /* with which it was given up */
    ucs_async_timer_t tick;
    uint64_t          acknowledged; /* as the tick last saw it change, */
    ucs_time_t        heard_at;     /* and when */
} sim_resumable_t;

/* The last claim that has arrived and was taken. */
static struct {
    uint8_t  hello[UCT_HELLO_SIZE];
    unsigned from, to, path;
    int      is_known;
} sim_old_claim;

static sim_resumable_t *sim_resumable_of(uct_link_t *link)
{
    return ucs_container_of(link, sim_resumable_t, super.super);
}

static uint64_t sim_resumable_acknowledged(const sim_resumable_t *link)
{
    return ucs_max(sim_socket_acknowledged(link->super.socket), link->replay.confirmed);
}

static void sim_resumable_start_ticks(sim_resumable_t *link)
{
    if (!ucs_async_timer_is_running(&link->tick)) {
        link->heard_at = sim_now();
        ucs_async_timer_start(&link->tick, SIM_TICK);
    }
}

/* Sending. */

static void sim_resumable_send(sim_resumable_t *link, const void *bytes, size_t length,
                               uint64_t end)
{
    sim_packet_t *packet = sim_packet_new(SIM_PACKET_FRAME, length);

    memcpy(packet->data, bytes, length);
    packet->position = end;
    sim_socket_send(link->super.socket, packet);
    sim_resumable_start_ticks(link);
}

static void sim_resumable_write(sim_resumable_t *link, uint8_t type, const void *body,
                                size_t length, int is_lent)
{
    uint8_t header[UCT_FRAMING_HEADER_SIZE];

    uct_framing_store_header(header, type, length);
    uct_replay_keep(&link->replay, header, sizeof(header), 0);
    sim_resumable_send(link, header, sizeof(header), link->replay.end);
    if (length > 0) {
        uct_replay_keep(&link->replay, body, length, is_lent);
        sim_resumable_send(link, body, length, link->replay.end);
    }
}

static ucs_status_t sim_resumable_post(sim_resumable_t *link, uint8_t type, const void *body,
                                       size_t length, int is_lent)
{
    sim_resumable_write(link, type, body, length, is_lent);
    link->super.super.held_until = link->replay.end;
    link->super.owes_writable |= (link->replay.lent > 0);
    return (link->replay.lent > 0) ? UCS_INPROGRESS : UCS_OK;
}

static int sim_resumable_is_full(const sim_resumable_t *link)
{
    return uct_replay_size(&link->replay) >
           SIM_REPORT_SIZE + ucs_max(link->super.capacity, SIM_KIB);
}

static int sim_resumable_has_room(sim_resumable_t *link)
{
    const int has_room = !sim_resumable_is_full(link) || link->super.super.is_at_last_frame;

    link->super.owes_writable |= !has_room;
    return has_room;
}

static void *sim_resumable_reserve(uct_link_t *base, size_t size)
{
    sim_resumable_t *link = sim_resumable_of(base);

    if (!sim_resumable_has_room(link)) {
        return NULL;
    }

    link->super.reserved = sim_packet_new(SIM_PACKET_FRAME, size);
    return link->super.reserved->data;
}

static ucs_status_t sim_resumable_commit(uct_link_t *base, uint8_t type, size_t size,
                                         uct_send_mode_t mode)
{
    sim_resumable_t *link   = sim_resumable_of(base);
    ucs_status_t     status = sim_resumable_post(link, type, link->super.reserved->data, size, 0);

    free(link->super.reserved);
    link->super.reserved = NULL;
    return status;
}

static ucs_status_t sim_resumable_send_bulk(uct_link_t *base, const void *data, size_t *length_p,
                                            int is_lent)
{
    const size_t limit = SIM_PICK(16 * SIM_KIB, 128 * SIM_KIB, SIM_MIB);

    if (!sim_resumable_has_room(sim_resumable_of(base))) {
        return UCS_ERR_NO_RESOURCE;
    }

    *length_p = ucs_min(*length_p, limit);
    return sim_resumable_post(sim_resumable_of(base), UCT_FRAME_BULK, data, *length_p, is_lent);
}

static ucs_status_t sim_resumable_gather(uct_link_t *link, const void *data, size_t *length_p)
{
    return sim_resumable_send_bulk(link, data, length_p, 0);
}

static ucs_status_t sim_resumable_borrow(uct_link_t *link, const void *data, size_t *length_p)
{
    return sim_resumable_send_bulk(link, data, length_p, 1);
}

static void sim_resumable_give_back(uct_link_t *link)
{
    uct_replay_give_back(&sim_resumable_of(link)->replay);
}

static uint64_t sim_resumable_tell_left(uct_link_t *link)
{
    sim_resumable_give_back(link);
    return sim_resumable_of(link)->replay.end;
}

static ucs_status_t sim_resumable_check_delivery(uct_link_t *link, uct_delivery_mark_t *mark)
{
    if (mark->deadline == 0) {
        *mark = (uct_delivery_mark_t){.position = link->held_until, .deadline = UCS_TIME_INFINITY};
    }
    return (sim_resumable_acknowledged(sim_resumable_of(link)) >= mark->position) ? UCS_OK
                                                                                  : UCS_INPROGRESS;
}

static void sim_resumable_report(sim_resumable_t *link)
{
    uint8_t position[UCT_REPLAY_POSITION_SIZE];

    if (link->received.position > link->reported + SIM_REPORT_SIZE) {
        link->reported = link->received.position;
        ucs_store_le64(position, link->reported);
        sim_resumable_write(link, UCT_FRAMING_REPORT, position, sizeof(position), 0);
    }
}

/* Receiving. */

static void sim_resumable_read(sim_resumable_t *link, sim_packet_t *packet)
{
    const uint8_t *bytes = packet->data + packet->offset;
    size_t         size = packet->length - packet->offset, skipped = 0;

    size = sim_one_in(3) ? (1 + sim_draw(size)) : size;
    if (link->received.to_skip != 0) {
        sim_reach_if(link->received.missing == 0, SIM_GOAL_REPEATED_BYTES);
        SIM_CHECK(uct_replay_rx_skip(&link->received, bytes, size, &skipped),
                  "a new connection leaves a gap");
    }

    uct_replay_rx_count(&link->received, size - skipped);
    uct_framing_read(&link->framing, &link->super.super, bytes + skipped, size - skipped);
    packet->offset += size;
    if (packet->offset == packet->length) {
        sim_socket_pop(link->super.socket);
    }

    sim_resumable_start_ticks(link);
    if (sim_one_in(4)) {
        sim_resumable_report(link);
    }
}

/* Returns whether the owner has been told anything. */
static int sim_resumable_tell_of_room(sim_resumable_t *link)
{
    uct_link_t *base = &link->super.super;
    uint64_t    position;

    if (sim_one_in(16)) {
        uct_replay_give_back(&link->replay);
    }

    position = ucs_min(uct_replay_first_lent(&link->replay), link->replay.end);
    if ((link->replay.lent == 0) && !sim_resumable_is_full(link)) {
        link->super.owes_writable = 0;
        base->handlers->writable(base);
    } else if (position != link->departed) {
        link->departed = position;
        base->handlers->departed(base, position);
    }
    return !link->super.owes_writable || (link->replay.lent > 0);
}

unsigned sim_resumable_progress(uct_link_t *base)
{
    sim_resumable_t *link   = sim_resumable_of(base);
    const size_t     budget = SIM_PICK(1, 4, 64);
    unsigned         count  = 0;
    sim_packet_t    *packet;

    for (; (count < budget) && (base->state == UCT_LINK_OPEN) &&
           ((packet = sim_socket_peek(link->super.socket)) != NULL) &&
           (packet->kind == SIM_PACKET_FRAME);
         ++count) {
        sim_resumable_read(link, packet);
    }

    if ((count == 0) && (link->error != 0)) {
        uct_link_break(base, sim_resumable_acknowledged(link),
                       (link->error == ETIMEDOUT) ? UCS_ERR_ENDPOINT_TIMEOUT
                                                  : UCS_ERR_CONNECTION_RESET,
                       "it could not be resumed");
        return 1;
    }
    if (sim_socket_has_ended(link->super.socket)) {
        uct_resume_report(base, UCT_TROUBLE_RESET);
    }
    if ((base->state == UCT_LINK_OPEN) && link->super.owes_writable) {
        count += sim_resumable_tell_of_room(link);
    }
    return count;
}

/* The service thread's part. */

static void sim_resumable_on_tick(ucs_async_timer_t *timer)
{
    sim_resumable_t *link         = ucs_container_of(timer, sim_resumable_t, tick);
    uct_link_t      *base         = &link->super.super;
    const uint64_t   acknowledged = sim_resumable_acknowledged(link);
    const int        has_ended    = sim_socket_has_ended(link->super.socket);

    if ((acknowledged != link->acknowledged) || (acknowledged == link->replay.end)) {
        link->acknowledged = acknowledged;
        link->heard_at     = sim_now();
    }
    uct_resume_report(base, has_ended                                        ? UCT_TROUBLE_RESET
                            : (sim_now() > link->heard_at + SIM_SILENT_TIME) ? UCT_TROUBLE_SILENT
                                                                             : UCT_TROUBLE_NONE);

    if (!link->is_stopped) {
        sim_resumable_report(link);
    } else if (!uct_resume_is_on(base) ||
               ((acknowledged >= link->owed) && !uct_resume_holds_close(base))) {
        uct_link_release(base);
        return;
    }

    if (link->is_stopped ||
        (uct_resume_is_on(base) && !has_ended && (acknowledged < link->replay.end))) {
        ucs_async_timer_start(timer, SIM_TICK);
    } else {
        uct_replay_trim(&link->replay);
    }
}

void sim_resumable_on_arrival(uct_link_t *link)
{
    if (sim_socket_has_ended(sim_resumable_of(link)->super.socket)) {
        uct_resume_report(link, UCT_TROUBLE_RESET);
    }
}

/* Resumption's table. */

static int sim_resumable_locate(uct_link_t *link, struct sockaddr_storage *local,
                                struct sockaddr_storage *remote)
{
    const sim_socket_t *socket = sim_resumable_of(link)->super.socket;

    *local  = sim_address(socket->node, socket->path);
    *remote = sim_address(socket->peer->node, socket->path);
    return 1;
}

static uint64_t sim_resumable_tell_received(uct_link_t *link)
{
    return sim_resumable_of(link)->received.position;
}

static void sim_resumable_note_claim(const sim_resumable_t *link, const uct_link_t *claim,
                                     const sim_socket_t *socket)
{
    SIM_TRACE("node %u moves from connection %u to %u", socket->node, link->super.socket->id,
              socket->id);
    SIM_CHECK(!socket->peer->is_impostor, "a stale or forged claim has been taken");
    sim_reach(SIM_GOAL_RESUMPTION);
    sim_reach_if(socket->path != link->super.socket->path, SIM_GOAL_FAILOVER);
    sim_reach_if(link->is_stopped, SIM_GOAL_RESUMED_DRAIN);
    sim_reach_if(link->super.super.handshake.state != UCT_HANDSHAKE_CHOSEN, SIM_GOAL_LOST_VERDICT);
    if (!claim->handshake.is_connector) {
        memcpy(sim_old_claim.hello, claim->handshake.hello, UCT_HELLO_SIZE);
        sim_old_claim.from     = socket->peer->node;
        sim_old_claim.to       = socket->node;
        sim_old_claim.path     = socket->path;
        sim_old_claim.is_known = 1;
    }
}

/* The claim gets the old connection, and closes that when it is destroyed. */
static int sim_resumable_take_over(uct_link_t *base, uct_link_t *claim, uint64_t position)
{
    sim_resumable_t *link   = sim_resumable_of(base);
    sim_socket_t    *socket = sim_resumable_of(claim)->super.socket;
    uint8_t          start[UCT_REPLAY_POSITION_SIZE];
    struct iovec     part;

    sim_resumable_note_claim(link, claim, socket);
    SIM_CHECK(uct_replay_confirm(&link->replay, position) &&
                  uct_replay_rewind(&link->replay, start),
              "a position cannot be honoured");

    sim_link_attach(claim, link->super.socket);
    sim_link_attach(base, socket);
    uct_replay_rx_restart(&link->received);
    link->heard_at = sim_now();

    sim_resumable_send(link, start, sizeof(start), 0);
    while (uct_replay_is_due(&link->replay) && (uct_replay_peek(&link->replay, &part, 1) == 1)) {
        sim_resumable_send(link, part.iov_base, part.iov_len, link->replay.next + part.iov_len);
        uct_replay_advance(&link->replay, part.iov_len);
    }
    return 1;
}

static void sim_resumable_give_up(uct_link_t *link, int error)
{
    SIM_TRACE("node %u gives connection %u up: %s", sim_resumable_of(link)->super.socket->node,
              sim_resumable_of(link)->super.socket->id, strerror(error));
    sim_resumable_of(link)->error = error;
}

/* A flush may have taken the old connection's end for the session's. */
static void sim_resumable_follow(uct_link_t *link)
{
    sim_resumable_of(link)->super.owes_writable = 1;
}

static int sim_resumable_confirm(uct_link_t *link, uint64_t position)
{
    return uct_replay_confirm(&sim_resumable_of(link)->replay, position);
}

const uct_resume_ops_t sim_resume_ops = {.locate        = sim_resumable_locate,
                                         .tell_received = sim_resumable_tell_received,
                                         .take_over     = sim_resumable_take_over,
                                         .give_up       = sim_resumable_give_up,
                                         .follow        = sim_resumable_follow,
                                         .confirm       = sim_resumable_confirm,
                                         .loses_verdict = 1};

/* A link's life. */

sim_link_t *sim_resumable_new(ucs_async_context_t *async)
{
    sim_resumable_t *link = sim_alloc(sizeof(*link));

    *link = (sim_resumable_t){0};
    uct_replay_init(&link->replay);
    ucs_async_timer_init(&link->tick, async, sim_resumable_on_tick);
    return &link->super;
}

void sim_resumable_cleanup(uct_link_t *base)
{
    sim_resumable_t *link = sim_resumable_of(base);

    ucs_async_timer_stop(&link->tick);
    uct_replay_drop(&link->replay);
    uct_framing_cleanup(&link->framing);
}

static void sim_resumable_stop(uct_link_t *base)
{
    sim_resumable_t *link = sim_resumable_of(base);

    uct_replay_give_back(&link->replay);
    link->owed       = base->held_until;
    link->is_stopped = 1;
    sim_resumable_write(link, UCT_FRAMING_GOODBYE, NULL, 0, 0);
}

void sim_resumable_start(uct_link_t *base)
{
    static uct_link_ops_t ops;

    ops                = *base->ops;
    ops.reserve        = sim_resumable_reserve;
    ops.commit         = sim_resumable_commit;
    ops.gather         = sim_resumable_gather;
    ops.borrow         = sim_resumable_borrow;
    ops.give_back      = sim_resumable_give_back;
    ops.tell_left      = sim_resumable_tell_left;
    ops.check_delivery = sim_resumable_check_delivery;
    ops.stop           = sim_resumable_stop;

    base->ops = &ops;
    base->flags |= UCT_LINK_CAN_GATHER | UCT_LINK_CAN_BORROW | UCT_LINK_CAN_TELL_LEFT;
    base->flags &= ~(UCT_LINK_CAN_RNDV_GET | UCT_LINK_CAN_REVOKE);
    base->max_frame  = ucs_min(base->max_frame, (uint32_t)UCT_FRAMING_MAX_FRAME);
    base->best_frame = ucs_min(base->best_frame, base->max_frame);
}

/* Impostors. */

void sim_resumable_forget_claims(void)
{
    sim_old_claim.is_known = 0;
}

void sim_resumable_repeat_claim(void)
{
    enum { KEY = UCT_HELLO_SIZE - UCT_HELLO_DATA_SIZE, GENERATION = KEY + UCT_ID_SIZE };
    sim_packet_t *hello, *verdict;
    sim_socket_t *socket;

    if (!sim_old_claim.is_known) {
        return;
    }

    hello            = sim_packet_new(SIM_PACKET_HANDSHAKE, UCT_HELLO_SIZE);
    verdict          = sim_packet_new(SIM_PACKET_HANDSHAKE, 1);
    verdict->data[0] = 'Y';
    memcpy(hello->data, sim_old_claim.hello, UCT_HELLO_SIZE);
    if (sim_one_in(2)) {
        hello->data[KEY + sim_draw(UCT_ID_SIZE)] ^= 1;
        ++hello->data[GENERATION];
    }

    sim_reach(SIM_GOAL_STALE_CLAIM);
    socket = sim_network_connect(sim_old_claim.from, sim_old_claim.to, sim_old_claim.path, 0);
    socket->is_impostor = 1;
    sim_socket_send(socket, sim_packet_new(SIM_PACKET_CONNECT, 0));
    sim_socket_send(socket, hello);
    sim_socket_send(socket, verdict);
}

/* A worker that is destroyed waits for its links, and the network goes on meanwhile. */
int __wrap_usleep(unsigned microseconds)
{
    sim_advance_to(sim_now() + SIM_TICK);
    return 0;
}

/* No simulated address is this host's. */
ucs_status_t __wrap_ucs_netdev_name_of(const struct sockaddr *address, char *name, size_t max)
{
    return UCS_ERR_NO_DEVICE;
}
