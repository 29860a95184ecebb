/* The life of a stream, from CONNECT to CLOSE, and all that it sends. */
#include "udp_stack.h"

#include <ucs/sys/fd.h>
#include <ucs/sys/sys.h>

#include <errno.h>
#include <stdlib.h>
#include <sys/mman.h>

#define UCT_UDP_FIRST_CONNECT_GAP (2 * UCS_NSEC_PER_MSEC)
#define UCT_UDP_FULL_PAUSE        (50 * UCS_NSEC_PER_USEC) /* when the kernel has no room */
#define UCT_UDP_PARTING_TIME      (100 * UCS_NSEC_PER_MSEC)
#define UCT_UDP_TRIM_AFTER        (100 * UCS_NSEC_PER_MSEC)

/* A route is in doubt after this long, and this many datagrams, with no answer. */
#define UCT_UDP_SILENT_TIME (400 * UCS_NSEC_PER_MSEC)

/* The two ends of a stream move one after the other, and meanwhile answer each other with resets.
 */
#define UCT_UDP_MOVING_TIME (200 * UCS_NSEC_PER_MSEC)

enum { UCT_UDP_TRIM_BYTES = 8 * 1024, UCT_UDP_SILENT_PROBES = 3 };

const char *uct_udp_strerror(int error)
{
    switch (error) {
    case 0:
    case ECONNRESET:
        return "the peer closed it or exited";
    case ECONNABORTED:
        return "the peer gave the connection up, having heard nothing from this process for too "
               "long (see UCX_UDP_SILENCE_TIMEOUT)";
    case EBADMSG:
        return "it could not be resumed without a gap";
    case ENXIO:
        return "a different worker listens there";
    case EPROTO:
        return "the peer speaks another version of Weft's wire format; use one release on both "
               "sides";
    case ETIMEDOUT:
        return "the peer's host has stopped answering, or its process is stopped (see "
               "UCX_UDP_SILENCE_TIMEOUT)";
    default:
        return ucs_sys_strerror(error);
    }
}

/* Memory. A connection and its rings are one mapping, whose pages are touched only when used. */

static size_t uct_udp_stream_head_size(void)
{
    return ucs_align_up(sizeof(uct_udp_conn_t), ucs_get_page_size());
}

static size_t uct_udp_stream_rings_size(const uct_udp_stack_t *stack)
{
    return 2 * stack->params.ring_size + stack->params.max_reserve;
}

static uct_udp_conn_t *uct_udp_stream_map(const uct_udp_stack_t *stack)
{
    size_t size   = uct_udp_stream_head_size() + uct_udp_stream_rings_size(stack);
    void  *memory = mmap(NULL, size, PROT_READ | PROT_WRITE,
                         MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE, -1, 0);

    if (memory == MAP_FAILED) {
        return NULL;
    }

    madvise(memory, size, MADV_NOHUGEPAGE);
    return memory;
}

/* Gives back the pages of a stream that has been busy and has fallen idle. Returns when to look
 * again. */
static ucs_time_t uct_udp_stream_trim(uct_udp_stream_t *stream, ucs_time_t now)
{
    const uct_udp_conn_t *conn  = stream->conn;
    uint64_t              bytes = conn->tx.tail + conn->rx.next - 2 * UCT_UDP_FIRST_POSITION;

    if (bytes - stream->trimmed_bytes < UCT_UDP_TRIM_BYTES) {
        return UCS_TIME_INFINITY;
    }
    if (bytes != stream->seen_bytes) {
        stream->seen_bytes = bytes;
        stream->seen_at    = now;
    }
    if (now < stream->seen_at + UCT_UDP_TRIM_AFTER) {
        return stream->seen_at + UCT_UDP_TRIM_AFTER;
    }

    if (!stream->is_reserved && (conn->tx.acked == conn->tx.tail) &&
        (conn->rx.read == conn->rx.next) && (conn->early.count == 0)) {
        madvise(conn->rx.ring.bytes, uct_udp_stream_rings_size(stream->stack), MADV_DONTNEED);
        stream->trimmed_bytes = bytes;
    }
    return UCS_TIME_INFINITY;
}

static void uct_udp_stream_free(uct_udp_stream_t *stream)
{
    if (stream->conn != NULL) {
        munmap(stream->conn, uct_udp_stream_head_size() + uct_udp_stream_rings_size(stream->stack));
    }
    free(stream);
}

/* States. */

/* Most calls put the deadline off, and cost nothing: the timer then just runs early. */
static void uct_udp_stream_schedule(uct_udp_stream_t *stream, ucs_time_t deadline)
{
    if (deadline < stream->timer.key) {
        ucs_heap_remove(&stream->stack->timers, &stream->timer);
        stream->timer.key = deadline;
        ucs_heap_insert(&stream->stack->timers, &stream->timer);
    }
}

void uct_udp_stream_defer(uct_udp_stream_t *stream)
{
    if (stream->state != UCT_UDP_ENDED) {
        uct_udp_stream_schedule(stream, 0);
    }
}

static int uct_udp_state_is_closing(uct_udp_state_t state)
{
    return (state == UCT_UDP_DRAINING) || (state == UCT_UDP_PARTING);
}

/* Only a probe finds the death of an idle peer. A few streams can each afford one a second. */
static ucs_time_t uct_udp_stack_keepalive(const uct_udp_stack_t *stack)
{
    double seconds =
        (double)(stack->streams.count - stack->num_half_open) / UCT_UDP_PROBES_PER_SECOND;

    seconds = ucs_max(seconds, 1.0);
    return ucs_time_from_sec(ucs_min(seconds, stack->params.keepalive));
}

/* The one place where the state changes. */
static void uct_udp_stream_set_state(uct_udp_stream_t *stream, uct_udp_state_t state)
{
    uct_udp_stack_t *stack = stream->stack;

    if (stream->state == UCT_UDP_HALF_OPEN) {
        ucs_list_del_init(&stream->queue);
        --stack->num_half_open;
    } else if (state == UCT_UDP_HALF_OPEN) {
        ucs_list_add_tail(&stack->half_open, &stream->queue);
        ++stack->num_half_open;
    }
    stack->num_closing += uct_udp_state_is_closing(state) - uct_udp_state_is_closing(stream->state);
    stack->limits.keepalive = uct_udp_stack_keepalive(stack);
    stream->state           = state;
}

void uct_udp_stream_notify(uct_udp_stream_t *stream)
{
    if (ucs_list_is_empty(&stream->queue)) {
        ucs_list_add_tail(stream->is_polled ? &stream->stack->ready : &stream->stack->news,
                          &stream->queue);
    }
}

static uct_udp_stream_t *uct_udp_stream_new(uct_udp_port_t *port, const uct_udp_route_t *route)
{
    uct_udp_stack_t  *stack  = port->stack;
    uct_udp_stream_t *stream = malloc(sizeof(*stream));

    if (stream == NULL) {
        return NULL;
    }

    *stream = (uct_udp_stream_t){
        .stack = stack, .socket = &port->socket, .route = *route, .timer.key = UCS_TIME_INFINITY};
    ucs_random_bytes(&stream->by_key.key, sizeof(stream->by_key.key));
    ucs_list_head_init(&stream->touched);
    ucs_list_head_init(&stream->queue);
    ucs_hash_insert(&stack->streams, &stream->by_key);
    ucs_heap_insert(&stack->timers, &stream->timer);
    return stream;
}

static void uct_udp_stream_set_peer(uct_udp_stream_t *stream, uint64_t peer_key)
{
    stream->by_peer_key.key = peer_key;
    ucs_hash_insert(&stream->stack->streams_by_peer, &stream->by_peer_key);
}

uct_udp_stream_t *uct_udp_stream_connect(uct_udp_port_t *port, const struct sockaddr *remote,
                                         const uct_id_t *addressee, void *user)
{
    uct_udp_route_t   route = {0};
    uct_udp_stream_t *stream;

    memcpy(&route.remote, remote, ucs_inet_length(remote));
    stream = uct_udp_stream_new(port, &route);
    if (stream != NULL) {
        stream->user      = user;
        stream->addressee = *addressee;
        stream->retry_gap = UCT_UDP_FIRST_CONNECT_GAP;
        uct_udp_stream_transmit(stream, ucs_time_now());
    }
    return stream;
}

uct_udp_stream_t *uct_udp_stream_accept(uct_udp_port_t *port, const uct_udp_route_t *route,
                                        uint64_t peer_key, ucs_time_t now)
{
    uct_udp_stream_t *stream = uct_udp_stream_new(port, route);

    if (stream != NULL) {
        stream->is_released = 1;
        stream->seen_at     = now;
        stream->give_up_at  = now + port->stack->limits.silence;
        uct_udp_stream_set_peer(stream, peer_key);
        uct_udp_stream_set_state(stream, UCT_UDP_HALF_OPEN);
        uct_udp_stream_schedule(stream, stream->give_up_at);
    }
    return stream;
}

int uct_udp_stream_open(uct_udp_stream_t *stream, uint64_t peer_key, size_t peer_window,
                        ucs_time_t now)
{
    uct_udp_stack_t *stack = stream->stack;

    stream->conn = uct_udp_stream_map(stack);
    if (stream->conn == NULL) {
        uct_udp_stream_end(stream, ENOMEM);
        return 0;
    }

    if (stream->state == UCT_UDP_CONNECTING) {
        uct_udp_stream_set_peer(stream, peer_key);
    }
    uct_udp_conn_init(stream->conn, &stack->limits,
                      (uint8_t *)stream->conn + uct_udp_stream_head_size(), stack->params.ring_size,
                      peer_window, now);
    stream->is_released = 0;
    stream->give_up_at  = 0;
    uct_udp_stream_set_state(stream, UCT_UDP_OPEN);
    uct_udp_stream_schedule(stream, uct_udp_conn_deadline(stream->conn));
    uct_udp_stream_notify(stream);
    return 1;
}

void uct_udp_stream_end(uct_udp_stream_t *stream, int error)
{
    uct_udp_stack_t *stack = stream->stack;
    uct_udp_state_t  state = stream->state;

    if (state != UCT_UDP_CONNECTING) {
        ucs_hash_remove(&stack->streams_by_peer, &stream->by_peer_key);
    }
    ucs_hash_remove(&stack->streams, &stream->by_key);
    ucs_heap_remove(&stack->timers, &stream->timer);
    ucs_list_del_init(&stream->touched);
    uct_udp_stream_set_state(stream, UCT_UDP_ENDED);
    stream->error = error;
    if (stream->alert != NULL) {
        ucs_async_timer_post(stream->alert);
    }

    if (stream->is_released) {
        ucs_list_del(&stream->queue);
        uct_udp_stream_free(stream);
    } else if (!uct_udp_state_is_closing(state)) {
        uct_udp_stream_notify(stream);
    }
}

void uct_udp_stream_set_trouble(uct_udp_stream_t *stream, uct_trouble_t trouble, int error)
{
    stream->lost_by = error;
    if (trouble != stream->trouble) {
        stream->trouble = trouble;
        ucs_async_timer_post(stream->alert);
    }
}

void uct_udp_stream_set_alert(uct_udp_stream_t *stream, ucs_async_timer_t *alert)
{
    stream->alert   = alert;
    stream->trouble = UCT_TROUBLE_NONE;
    if (stream->conn != NULL) {
        stream->conn->bears_silence = (alert != NULL);
    }
    if ((stream->lost_by != 0) && (stream->state != UCT_UDP_ENDED)) {
        uct_udp_stream_end(stream, stream->lost_by);
    }
}

void uct_udp_stream_lose(uct_udp_stream_t *stream, int error)
{
    if ((stream->moved_at != 0) && (stream->state != UCT_UDP_PARTING) &&
        (ucs_time_now() < stream->moved_at + UCT_UDP_MOVING_TIME)) {
        return;
    }

    if ((stream->alert == NULL) || (stream->state == UCT_UDP_PARTING)) {
        uct_udp_stream_end(stream, error);
    } else {
        /* A worker that still answers may have moved its end, and this side not have heard. */
        uct_udp_stream_set_trouble(
            stream, (error == ECONNREFUSED) ? UCT_TROUBLE_HUNG_UP : UCT_TROUBLE_RESET, error);
    }
}

void uct_udp_stream_move(uct_udp_stream_t *stream, const uct_udp_stream_t *guide)
{
    uct_udp_stack_t *from = stream->stack, *to = guide->stack;
    uct_udp_conn_t  *conn = stream->conn;

    ucs_hash_remove(&from->streams, &stream->by_key);
    ucs_hash_remove(&from->streams_by_peer, &stream->by_peer_key);
    ucs_heap_remove(&from->timers, &stream->timer);
    ucs_list_del_init(&stream->queue);
    from->num_closing -= uct_udp_state_is_closing(stream->state);
    from->has_moved_out |= (from != to);

    ucs_store_relaxed(&stream->stack, to);
    ucs_hash_insert(&to->streams, &stream->by_key);
    ucs_hash_insert(&to->streams_by_peer, &stream->by_peer_key);
    ucs_heap_insert(&to->timers, &stream->timer);
    to->num_closing += uct_udp_state_is_closing(stream->state);

    stream->socket   = guide->socket;
    stream->route    = guide->route;
    stream->moved_at = ucs_time_now();
    stream->trouble  = UCT_TROUBLE_NONE;
    stream->lost_by  = 0;

    /* The answer to the probe shows what the old route has lost. */
    conn->limits       = &to->limits;
    conn->tx.num_asked = conn->tx.backoff = 0;
    uct_udp_path_init(&conn->path);
    uct_udp_conn_probe(conn);
    uct_udp_stream_defer(stream);
    if (stream->state == UCT_UDP_OPEN) {
        uct_udp_stream_notify(stream);
    }
}

static void uct_udp_stream_part(uct_udp_stream_t *stream, ucs_time_t now);

void uct_udp_stream_close(uct_udp_stream_t *stream, int matters)
{
    ucs_time_t now;

    if (stream->state == UCT_UDP_CONNECTING) {
        uct_udp_stream_end(stream, 0);
    } else if (stream->state == UCT_UDP_OPEN) {
        now                = ucs_time_now();
        stream->give_up_at = uct_drain_deadline(&stream->stack->terms);
        if (!matters) {
            stream->give_up_at = ucs_min(stream->give_up_at, now + UCT_UDP_BRIEF_DRAIN);
        } else if (stream->more_end == stream->conn->tx.tail) {
            stream->owed = stream->more_start;
        } else {
            stream->owed = stream->conn->tx.tail;
        }
        uct_udp_stream_set_state(stream, UCT_UDP_DRAINING);
        uct_udp_conn_discard_input(stream->conn);
        uct_udp_conn_hasten_ack(stream->conn);
        uct_udp_conn_urge(stream->conn);
        if (stream->is_expendable) {
            uct_udp_stream_part(stream, now);
        }
        uct_udp_stream_transmit(stream, now);
    }
    ucs_list_del_init(&stream->queue);
}

void uct_udp_stream_release(uct_udp_stream_t *stream)
{
    uct_udp_stream_close(stream, 0);
    stream->is_released = 1;
    if (stream->state == UCT_UDP_ENDED) {
        uct_udp_stream_free(stream);
    }
}

int uct_udp_stream_may_wait(uct_udp_stream_t *stream, ucs_time_t deadline, uint64_t position)
{
    return uct_drain_may_wait(&stream->stack->terms, deadline, stream->peer_name.text,
                              position - stream->conn->tx.acked, &stream->has_warned);
}

/* Sending. */

int uct_udp_send_control(uct_udp_stack_t *stack, uct_udp_socket_t *sock,
                         const uct_udp_route_t *route, uct_udp_kind_t kind, uint64_t key,
                         const uct_udp_request_t *request)
{
    uct_udp_run_t run = {.header = {.kind = kind, .key = key}, .body = run.ranges, .count = 1};

    if ((kind == UCT_UDP_RESET) && stack->has_given_up) {
        run.header.flags = UCT_UDP_GAVE_UP;
    }
    if (request != NULL) {
        run.header.window = ucs_min(stack->params.ring_size, stack->limits.quota);
        run.length = run.segment = UCT_UDP_REQUEST_SIZE;
        uct_udp_request_pack(request, run.ranges);
    }
    ucs_stats_add(stack->stats, UCT_UDP_STAT_TX_DATAGRAMS, 1);
    return uct_udp_socket_send(sock, route, &run);
}

/* Sends a CONNECT or a CLOSE again if it is time. Returns as a socket does. */
static int uct_udp_stream_repeat(uct_udp_stream_t *stream, uct_udp_kind_t kind, uint64_t key,
                                 const uct_udp_request_t *request, ucs_time_t now)
{
    int result = 0;

    if (now >= stream->retry_at) {
        result =
            uct_udp_send_control(stream->stack, stream->socket, &stream->route, kind, key, request);
        stream->retry_at  = now + stream->retry_gap;
        stream->retry_gap = ucs_min(2 * stream->retry_gap, UCT_UDP_MAX_PROBE_GAP);
    }
    uct_udp_stream_schedule(stream, stream->retry_at);
    return result;
}

static void uct_udp_stream_send_request(uct_udp_stream_t *stream, ucs_time_t now)
{
    const uct_udp_request_t request = {UCT_WIRE_VERSION, stream->by_key.key, stream->addressee};
    int result = uct_udp_stream_repeat(stream, UCT_UDP_CONNECT, request.key, &request, now);

    /* The rest are losses like any other, or belong to some other datagram. */
    if ((result == -ENETUNREACH) || (result == -EADDRNOTAVAIL) || (result == -EACCES) ||
        (result == -EINVAL)) {
        uct_udp_stream_end(stream, -result);
    } else if (stream->give_up_at != 0) {
        uct_udp_stream_schedule(stream, stream->give_up_at);
    }
}

static void uct_udp_stream_shorten(uct_udp_stream_t *stream, size_t refused, ucs_time_t now)
{
    struct sockaddr_storage source;
    size_t                  size;

    if ((uct_udp_find_route(&stream->route.remote.any, &size, &source) != 0) || (size >= refused)) {
        size = uct_udp_path_smaller_datagram(refused);
    }
    uct_udp_path_limit_datagram(&stream->conn->path, size, now);
}

static void uct_udp_stream_count_run(uct_udp_stack_t *stack, const uct_udp_run_t *run,
                                     unsigned count)
{
    ucs_stats_add(stack->stats, UCT_UDP_STAT_TX_DATAGRAMS, count);
    if (run->header.kind != UCT_UDP_DATA) {
        return;
    }

    stack->num_runs += (run->length > 0);
    if (run->is_repair) {
        ucs_stats_add(stack->stats, UCT_UDP_STAT_RETRANSMITS, count);
    } else if (run->length == 0) {
        ucs_stats_add(stack->stats, UCT_UDP_STAT_PROBES, 1);
    }
}

/* Returns when the connection next needs a call. */
static ucs_time_t uct_udp_stream_send_runs(uct_udp_stream_t *stream, ucs_time_t now)
{
    uct_udp_run_t run;

    while (uct_udp_conn_plan(stream->conn, now, &run)) {
        size_t longest = UCT_UDP_HEADER_SIZE + ucs_min(run.length, run.segment);
        int    count;

        run.header.key = stream->by_peer_key.key;

        stream->stack->is_in_kernel = 1;
        count                       = uct_udp_socket_send(stream->socket, &stream->route, &run);
        stream->stack->is_in_kernel = 0;
        __atomic_signal_fence(__ATOMIC_SEQ_CST);

        if (ucs_unlikely(count == -EAGAIN)) {
            return now + UCT_UDP_FULL_PAUSE;
        }
        if (ucs_unlikely(count == -EMSGSIZE) && (longest > UCT_UDP_MIN_DATAGRAM)) {
            uct_udp_stream_shorten(stream, longest, now);
            continue;
        }

        /* Whatever else went wrong is a loss. */
        count = (count < 0) ? (int)run.count : count;
        uct_udp_conn_sent(stream->conn, &run, count, now);
        uct_udp_stream_count_run(stream->stack, &run, count);
    }
    return uct_udp_conn_deadline(stream->conn);
}

/* The peer has every byte that matters, so its answer to CLOSE is worth only a short wait. */
static void uct_udp_stream_part(uct_udp_stream_t *stream, ucs_time_t now)
{
    if (stream->state == UCT_UDP_DRAINING) {
        uct_udp_stream_set_state(stream, UCT_UDP_PARTING);
        stream->retry_at = now;
        stream->retry_gap =
            ucs_min(uct_udp_path_timeout(&stream->conn->path), UCT_UDP_PARTING_TIME);
        stream->give_up_at = now + UCT_UDP_PARTING_TIME + 4 * stream->retry_gap;
    }
    uct_udp_stream_repeat(stream, UCT_UDP_CLOSE, stream->by_peer_key.key, NULL, now);
}

void uct_udp_stream_transmit(uct_udp_stream_t *stream, ucs_time_t now)
{
    switch (stream->state) {
    case UCT_UDP_OPEN:
        uct_udp_stream_schedule(stream, uct_udp_stream_send_runs(stream, now));
        if (stream->wants_room && uct_udp_stream_has_room(stream)) {
            uct_udp_stream_notify(stream);
        }
        return;
    case UCT_UDP_CONNECTING:
        uct_udp_stream_send_request(stream, now);
        return;
    case UCT_UDP_DRAINING:
    case UCT_UDP_PARTING:
        uct_udp_stream_schedule(stream, uct_udp_stream_send_runs(stream, now));
        if ((stream->conn->tx.acked == stream->conn->tx.tail) ||
            (stream->state == UCT_UDP_PARTING)) {
            uct_udp_stream_part(stream, now);
        } else if ((stream->owed != 0) && !uct_udp_stream_owes(stream)) {
            stream->give_up_at = ucs_min(stream->give_up_at, now + UCT_UDP_PARTING_TIME);
        }
        break;
    case UCT_UDP_HALF_OPEN:
        break;
    case UCT_UDP_ENDED:
        return;
    }
    uct_udp_stream_schedule(stream, stream->give_up_at);
}

int uct_udp_stream_send(uct_udp_stream_t *stream, const void *bytes, size_t length)
{
    if (stream->state != UCT_UDP_OPEN) {
        return (stream->error != 0) ? stream->error : EPIPE;
    }
    if (uct_udp_conn_room(stream->conn) < length) {
        return ENOBUFS;
    }

    uct_udp_conn_write(stream->conn, bytes, length);
    uct_udp_stream_transmit(stream, ucs_time_now());
    return 0;
}

/* Reading. */

size_t uct_udp_stream_copy(const uct_udp_stream_t *stream, void *bytes, size_t max)
{
    const uct_udp_conn_t *conn = stream->conn;
    const uint8_t        *first;
    size_t                length, span;

    if (conn == NULL) {
        return 0;
    }

    length = ucs_min((size_t)(conn->rx.next - conn->rx.read), max);
    span   = ucs_min(uct_udp_conn_peek(conn, &first), length);
    memcpy(bytes, first, span);
    memcpy((uint8_t *)bytes + span, conn->rx.ring.bytes, length - span);
    return length;
}

void uct_udp_stream_consume(uct_udp_stream_t *stream, size_t length)
{
    uct_udp_conn_consume(stream->conn, length);
    if (stream->conn->rx.ack_at == 0) {
        uct_udp_stream_transmit(stream, ucs_time_now());
    }
}

/* Timers. */

/* Whether the stream has been in its state for too long. */
static int uct_udp_stream_is_late(uct_udp_stream_t *stream, ucs_time_t now)
{
    if (uct_udp_stream_owes(stream)) {
        return !uct_udp_stream_may_wait(stream, stream->give_up_at, stream->owed);
    }
    return (stream->state != UCT_UDP_OPEN) && (stream->give_up_at != 0) &&
           (now >= stream->give_up_at);
}

static void uct_udp_stream_give_up(uct_udp_stream_t *stream)
{
    stream->stack->has_given_up |= (stream->state == UCT_UDP_OPEN) || uct_udp_stream_owes(stream);
    uct_udp_stream_end(stream, ETIMEDOUT);
}

void uct_udp_stream_time_out(uct_udp_stream_t *stream)
{
    if (uct_udp_stream_owes(stream)) {
        uct_drain_warn_silent(&stream->stack->terms, stream->peer_name.text,
                              stream->owed - stream->conn->tx.acked);
    }
    uct_udp_stream_give_up(stream);
}

static int uct_udp_stream_is_silent(const uct_udp_stream_t *stream, ucs_time_t now)
{
    const uct_udp_conn_t *conn = stream->conn;

    return (conn->tx.num_asked >= UCT_UDP_SILENT_PROBES) &&
           (now >= conn->tx.asked_at + UCT_UDP_SILENT_TIME + 2 * uct_udp_path_timeout(&conn->path));
}

static void uct_udp_stream_expire(uct_udp_stream_t *stream, ucs_time_t now)
{
    if ((stream->alert != NULL) && (stream->trouble == UCT_TROUBLE_NONE) &&
        uct_udp_stream_is_silent(stream, now)) {
        uct_udp_stream_set_trouble(stream, UCT_TROUBLE_SILENT, 0);
    }

    if ((stream->conn != NULL) && (uct_udp_conn_expire(stream->conn, now) != UCS_OK)) {
        uct_udp_stream_time_out(stream);
    } else if (!uct_udp_stream_is_late(stream, now)) {
        if (stream->state == UCT_UDP_OPEN) {
            uct_udp_stream_schedule(stream, uct_udp_stream_trim(stream, now));
        }
        uct_udp_stream_transmit(stream, now);
    } else if ((stream->state == UCT_UDP_DRAINING) && (stream->owed != 0) &&
               !uct_udp_stream_owes(stream)) {
        uct_udp_stream_part(stream, now);
    } else {
        uct_udp_stream_give_up(stream);
    }
}

void uct_udp_stack_expire(uct_udp_stack_t *stack, ucs_time_t now)
{
    while (uct_udp_stack_is_due(stack, now)) {
        uct_udp_stream_t *stream = ucs_container_of(stack->timers.min, uct_udp_stream_t, timer);

        ucs_heap_remove(&stack->timers, &stream->timer);
        stream->timer.key = UCS_TIME_INFINITY;
        ucs_heap_insert(&stack->timers, &stream->timer);
        uct_udp_stream_expire(stream, now);
    }
}
