/* Finds the stream that a datagram belongs to. Only a datagram with a stream's random key can
 * touch that stream. Any other is counted, and gets at most one answer that is no longer than
 * itself. */
#include "udp_stack.h"

#include <errno.h>

#define UCT_UDP_CENSUS_PERIOD (64 * UCS_NSEC_PER_MSEC)

/* A half-open stream is kept at least this long. A real peer follows up well within that. */
#define UCT_UDP_HALF_OPEN_GRACE (1 * UCS_NSEC_PER_SEC)

enum {
    UCT_UDP_MAX_HALF_OPEN = 4096,
    UCT_UDP_BULK_BODY     = 512,
    UCT_UDP_MIN_QUOTA     = 16 * 1024,
    UCT_UDP_MAX_BUSY      = 1024 /* reads for which errors wait while the socket is never empty */
};

/* One datagram, and where it came in. */
typedef struct {
    uct_udp_port_t        *port;
    const uct_udp_route_t *route;
    uct_udp_header_t       header;
    const uint8_t         *body;
    ucs_time_t             now;
} uct_udp_input_t;

static uct_udp_stream_t *uct_udp_find(const uct_udp_stack_t *stack, uint64_t key)
{
    ucs_hash_elem_t *elem = ucs_hash_find(&stack->streams, key);

    return (elem != NULL) ? ucs_container_of(elem, uct_udp_stream_t, by_key) : NULL;
}

static uct_udp_stream_t *uct_udp_find_by_peer(const uct_udp_stack_t *stack, uint64_t key)
{
    ucs_hash_elem_t *elem = ucs_hash_find(&stack->streams_by_peer, key);

    return (elem != NULL) ? ucs_container_of(elem, uct_udp_stream_t, by_peer_key) : NULL;
}

/* An answer has the key of the datagram that it answers. For a CONNECT that is its sender's. */
static void uct_udp_answer(const uct_udp_input_t *input, uct_udp_kind_t kind,
                           const uct_udp_request_t *request)
{
    uct_udp_send_control(input->port->stack, &input->port->socket, input->route, kind,
                         input->header.key, request);
}

/* Each of these returns whether the datagram was of any use. */

static int uct_udp_can_accept(uct_udp_stack_t *stack, ucs_time_t now)
{
    uct_udp_stream_t *oldest;

    if (stack->num_half_open < UCT_UDP_MAX_HALF_OPEN) {
        return 1;
    }

    oldest = ucs_list_head(&stack->half_open, uct_udp_stream_t, queue);
    if (now < oldest->seen_at + UCT_UDP_HALF_OPEN_GRACE) {
        return 0;
    }

    uct_udp_stream_end(oldest, ETIMEDOUT);
    return 1;
}

static int uct_udp_take_connect(const uct_udp_input_t *input)
{
    uct_udp_stack_t  *stack  = input->port->stack;
    uct_udp_request_t answer = {.version = UCT_WIRE_VERSION}, request;
    uct_udp_stream_t *stream;

    if (!uct_udp_request_parse(&request, input->body, input->header.length)) {
        return 0;
    }
    if (!stack->is_listening || (request.version != UCT_WIRE_VERSION) ||
        !uct_secret_bytes_match(request.addressee.bytes, stack->params.identity.bytes,
                                UCT_ID_SIZE)) {
        uct_udp_answer(input, UCT_UDP_REFUSE, &answer);
        return 0;
    }

    stream = uct_udp_find_by_peer(stack, input->header.key);
    if ((stream == NULL) && uct_udp_can_accept(stack, input->now)) {
        stream = uct_udp_stream_accept(input->port, input->route, input->header.key, input->now);
    }
    if ((stream == NULL) || (stream->state != UCT_UDP_HALF_OPEN)) {
        return 0;
    }

    answer.key = stream->by_key.key;
    uct_udp_answer(input, UCT_UDP_ACCEPT, &answer);
    return 1;
}

static int uct_udp_take_answer(const uct_udp_input_t *input)
{
    uct_udp_stream_t *stream = uct_udp_find(input->port->stack, input->header.key);
    uct_udp_request_t answer;

    if ((stream == NULL) || (stream->state != UCT_UDP_CONNECTING) ||
        !uct_udp_request_parse(&answer, input->body, input->header.length)) {
        return 0;
    }

    if (answer.version != UCT_WIRE_VERSION) {
        uct_udp_stream_end(stream, EPROTO);
    } else if (input->header.kind == UCT_UDP_REFUSE) {
        uct_udp_stream_end(stream, ENXIO);
    } else {
        uct_udp_stream_open(stream, answer.key, input->header.window, input->now);
    }
    return 1;
}

static int uct_udp_take_close(const uct_udp_input_t *input)
{
    uct_udp_stream_t *stream = uct_udp_find(input->port->stack, input->header.key);

    uct_udp_answer(input, UCT_UDP_RESET, NULL);
    if (stream != NULL) {
        uct_udp_stream_end(stream, 0);
    }
    return stream != NULL;
}

static int uct_udp_take_reset(const uct_udp_input_t *input)
{
    uct_udp_stream_t *stream = uct_udp_find_by_peer(input->port->stack, input->header.key);

    if (stream != NULL) {
        uct_udp_stream_lose(stream,
                            (input->header.flags & UCT_UDP_GAVE_UP) ? ECONNABORTED : ECONNRESET);
    }
    return stream != NULL;
}

/* Divides the kernel's buffer among the peers that have lately sent in bulk, so that together they
 * do not overflow it, and none is crowded out. */
static UCS_F_NOINLINE void uct_udp_count_sender(uct_udp_stream_t *stream, uint64_t period)
{
    uct_udp_stack_t *stack = stream->stack;

    if (stack->census.period != period) {
        stack->census.last_count = (stack->census.period + 1 == period) ? stack->census.count : 0;
        stack->census.count      = 0;
        stack->census.period     = period;
    }

    stream->census = period;
    ++stack->census.count;
    stack->limits.quota =
        ucs_max(stream->socket->capacity / ucs_max(stack->census.count, stack->census.last_count),
                (size_t)UCT_UDP_MIN_QUOTA);
}

/* The stream for DATA or an ACK, which the first of them opens. */
static UCS_F_NOINLINE uct_udp_stream_t *uct_udp_admit(const uct_udp_input_t *input,
                                                      uct_udp_stream_t      *stream)
{
    if (stream == NULL) {
        uct_udp_answer(input, UCT_UDP_RESET, NULL);
        return NULL;
    }
    return ((stream->state == UCT_UDP_HALF_OPEN) &&
            uct_udp_stream_open(stream, stream->by_peer_key.key, input->header.window, input->now))
               ? stream
               : NULL;
}

static UCS_F_ALWAYS_INLINE int uct_udp_take_data(const uct_udp_input_t *input,
                                                 uct_udp_inbox_t       *inbox)
{
    uct_udp_stack_t  *stack  = input->port->stack;
    uct_udp_stream_t *stream = uct_udp_find(stack, input->header.key);
    uct_udp_fate_t    fate;

    if (ucs_unlikely((stream == NULL) || (stream->conn == NULL)) &&
        ((stream = uct_udp_admit(input, stream)) == NULL)) {
        return 0;
    }

    fate = uct_udp_conn_input(stream->conn, &input->header, input->body,
                              stream->is_polled && (stream->state == UCT_UDP_OPEN) &&
                                  (inbox->spans != NULL) && (inbox->num_spans < UCT_UDP_MAX_SPANS),
                              input->now);
    if (ucs_likely(fate == UCT_UDP_IN_PLACE)) {
        inbox->spans[inbox->num_spans++] =
            (uct_udp_span_t){stream->user, input->body, input->header.length};
    } else if (fate == UCT_UDP_REDUNDANT) {
        ucs_stats_add(stack->stats, UCT_UDP_STAT_DUPLICATES, 1);
    } else if (fate == UCT_UDP_INVALID) {
        return 0;
    }

    if ((input->header.length > UCT_UDP_BULK_BODY) &&
        (stream->census < input->now / UCT_UDP_CENSUS_PERIOD)) {
        uct_udp_count_sender(stream, input->now / UCT_UDP_CENSUS_PERIOD);
    }
    if (ucs_list_is_empty(&stream->touched)) {
        ucs_list_add_tail(&stack->touched, &stream->touched);
    }
    return fate != UCT_UDP_NO_ROOM;
}

static UCS_F_NOINLINE int uct_udp_take_control(const uct_udp_input_t *input)
{
    switch (input->header.kind) {
    case UCT_UDP_CONNECT:
        return uct_udp_take_connect(input);
    case UCT_UDP_ACCEPT:
    case UCT_UDP_REFUSE:
        return uct_udp_take_answer(input);
    case UCT_UDP_CLOSE:
        return uct_udp_take_close(input);
    case UCT_UDP_RESET:
        return uct_udp_take_reset(input);
    default:
        return 0;
    }
}

static void uct_udp_take_slot(uct_udp_port_t *port, const uct_udp_slot_t *slot,
                              uct_udp_inbox_t *inbox, ucs_time_t now)
{
    uct_udp_input_t input = {.port = port, .route = &slot->route, .now = now};
    size_t          at    = 0;

    do {
        size_t size    = ucs_min(slot->stride, slot->size - at);
        int    is_used = uct_udp_header_parse(&input.header, slot->bytes + at, size);

        input.body = slot->bytes + at + UCT_UDP_HEADER_SIZE;
        if (ucs_likely(is_used)) {
            is_used = ((input.header.kind == UCT_UDP_DATA) || (input.header.kind == UCT_UDP_ACK))
                          ? uct_udp_take_data(&input, inbox)
                          : uct_udp_take_control(&input);
        }
        ucs_stats_add(port->stack->stats, is_used ? UCT_UDP_STAT_RX_DATAGRAMS : UCT_UDP_STAT_DROPS,
                      1);
        at += size;
    } while (at < slot->size);
}

/* A refused port is the peer's death. Other trouble may pass, once a stream has opened. */
static void uct_udp_take_errors(uct_udp_port_t *port)
{
    uct_udp_header_t  sent;
    uct_udp_stream_t *stream;
    int               error;

    while ((error = uct_udp_socket_take_error(&port->socket, &sent)) != 0) {
        if (sent.kind == UCT_UDP_CONNECT) {
            stream = uct_udp_find(port->stack, sent.key);
            if ((stream != NULL) && (stream->state == UCT_UDP_CONNECTING)) {
                uct_udp_stream_end(stream, error);
            }
        } else if ((error == ECONNREFUSED) && (sent.kind != UCT_UDP_RESET) &&
                   (sent.kind != UCT_UDP_REFUSE) &&
                   ((stream = uct_udp_find_by_peer(port->stack, sent.key)) != NULL)) {
            uct_udp_stream_lose(stream, error);
        }
    }
}

static void uct_udp_answer_touched(uct_udp_stack_t *stack, ucs_time_t now)
{
    while (!ucs_list_is_empty(&stack->touched)) {
        uct_udp_stream_t *stream = ucs_list_head(&stack->touched, uct_udp_stream_t, touched);

        ucs_list_del_init(&stream->touched);
        if (ucs_unlikely(stream->trouble != UCT_TROUBLE_NONE)) {
            uct_udp_stream_set_trouble(stream, UCT_TROUBLE_NONE, 0);
        }
        if (stream->conn->rx.read < stream->conn->rx.next) {
            uct_udp_stream_notify(stream);
        }
        uct_udp_stream_transmit(stream, now);
    }
}

unsigned uct_udp_port_receive(uct_udp_port_t *port, uct_udp_inbox_t *inbox, unsigned count,
                              ucs_time_t now)
{
    int filled;

    port->stack->is_in_kernel = 1;
    filled                    = uct_udp_socket_receive(&port->socket, inbox->slots, count);
    port->stack->is_in_kernel = 0;
    __atomic_signal_fence(__ATOMIC_SEQ_CST);

    for (int i = 0; i < filled; ++i) {
        uct_udp_take_slot(port, &inbox->slots[i], inbox, now);
    }
    uct_udp_answer_touched(port->stack, now);

    /* The kernel reports a peer's death ahead of the datagrams that the peer sent before it. */
    if (ucs_unlikely(port->socket.has_errors) &&
        ((filled == 0) || (++port->num_busy_reads >= UCT_UDP_MAX_BUSY))) {
        port->num_busy_reads = 0;
        uct_udp_take_errors(port);
    }
    return (filled < 0) ? 1 : filled;
}
