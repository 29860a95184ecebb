/* The datagrams of UDP: requests, answers, data and acknowledgements, with their timers.
 *
 * A stack dials itself over a socket that is only a queue, and a script loses, reorders, repeats,
 * damages and forges what is in it. Until it has altered a byte, every stream must arrive intact.
 */
#include "fuzz.h"

#include <uct/udp/udp_stack.h>

#include <errno.h>

enum { FUZZ_STREAMS = 4, FUZZ_RING_SIZE = 64 * 1024, FUZZ_PERIOD = 251 };

typedef struct {
    uct_udp_stream_t *stream;
    size_t            sent, received;
} fuzz_end_t;

static struct {
    uct_udp_stack_t stack;
    fuzz_end_t      ends[FUZZ_STREAMS];
    fuzz_wire_t     wire;
    fuzz_blob_t     arriving;
    size_t          max_datagram;
    int             is_altered;
} net;

static uint8_t fuzz_pattern[FUZZ_PERIOD + UCT_UDP_MAX_DATAGRAM + FUZZ_RING_SIZE];

/* The socket. Other targets' stacks come here too, and send nothing. */

int __wrap_uct_udp_socket_send(uct_udp_socket_t *sock, const uct_udp_route_t *route,
                               const uct_udp_run_t *run)
{
    if (sock != &net.stack.ports[0].socket) {
        return -ENETUNREACH;
    }
    if (UCT_UDP_HEADER_SIZE + ucs_min(run->length, run->segment) > net.max_datagram) {
        return -EMSGSIZE;
    }
    if (fuzz_wire_is_full(&net.wire)) {
        return -EAGAIN;
    }

    for (unsigned i = 0; i < run->count; ++i) {
        uint8_t bytes[UCT_UDP_MAX_DATAGRAM];
        size_t  length = uct_udp_run_pack(run, i, bytes);

        if (length > 0) {
            memcpy(bytes + UCT_UDP_HEADER_SIZE, run->body + i * run->segment, length);
        }
        fuzz_wire_put(&net.wire, fuzz_copy(bytes, UCT_UDP_HEADER_SIZE + length));
    }
    return (int)run->count;
}

int __wrap_uct_udp_socket_receive(uct_udp_socket_t *sock, uct_udp_slot_t *slots, unsigned count)
{
    if ((sock != &net.stack.ports[0].socket) || (net.arriving.bytes == NULL)) {
        return 0;
    }

    slots[0] = (uct_udp_slot_t){.size         = net.arriving.length,
                                .stride       = net.arriving.length,
                                .route.remote = sock->address,
                                .bytes        = net.arriving.bytes};
    return 1;
}

/* The streams' users. */

static void fuzz_check_bytes(fuzz_end_t *end, const uint8_t *bytes, size_t length)
{
    FUZZ_CHECK((memcmp(bytes, fuzz_pattern + end->received % FUZZ_PERIOD, length) == 0) ||
               net.is_altered);
    end->received += length;
}

static fuzz_end_t *fuzz_free_end(void)
{
    for (fuzz_end_t *end = net.ends; end < net.ends + FUZZ_STREAMS; ++end) {
        if (end->stream == NULL) {
            *end = (fuzz_end_t){0};
            return end;
        }
    }
    return NULL;
}

static void fuzz_take_news(void)
{
    while (!ucs_list_is_empty(&net.stack.news)) {
        uct_udp_stream_t *stream = ucs_list_head(&net.stack.news, uct_udp_stream_t, queue);
        fuzz_end_t       *end    = (stream->user != NULL) ? stream->user : fuzz_free_end();

        ucs_list_del_init(&stream->queue);
        if (end == NULL) {
            uct_udp_stream_release(stream);
        } else {
            end->stream  = stream;
            stream->user = end;
        }
    }
}

static void fuzz_dial(void)
{
    uct_udp_port_t *port = &net.stack.ports[0];
    fuzz_end_t     *end  = fuzz_free_end();

    if (end != NULL) {
        end->stream = uct_udp_stream_connect(port, &port->socket.address.any,
                                             &net.stack.params.identity, end);
    }
}

static void fuzz_use(fuzz_input_t *input, unsigned kind, fuzz_end_t *end)
{
    static uint8_t bytes[FUZZ_RING_SIZE];
    size_t         length = fuzz_length(input);

    if (kind < 4) {
        if (uct_udp_stream_send(end->stream, fuzz_pattern + end->sent % FUZZ_PERIOD, length) == 0) {
            end->sent += length;
        }
    } else if ((kind < 6) && (end->stream->state == UCT_UDP_OPEN)) {
        length = uct_udp_stream_copy(end->stream, bytes, length);
        fuzz_check_bytes(end, bytes, length);
        uct_udp_stream_consume(end->stream, length);
    } else if ((kind == 6) && (end->stream->state == UCT_UDP_OPEN)) {
        end->stream->is_polled = 1;
    } else if (kind == 7) {
        uct_udp_stream_release(end->stream);
        end->stream = NULL;
    }
}

/* The network. */

static void fuzz_arrive(fuzz_blob_t datagram)
{
    static uct_udp_span_t spans[UCT_UDP_MAX_SPANS];
    uct_udp_inbox_t       inbox = {.spans = spans};

    net.arriving = datagram;
    uct_udp_port_receive(&net.stack.ports[0], &inbox, 1, fuzz_now);
    for (unsigned i = 0; i < inbox.num_spans; ++i) {
        fuzz_check_bytes(spans[i].user, spans[i].bytes, spans[i].length);
    }

    net.arriving = (fuzz_blob_t){0};
    free(datagram.bytes);
    fuzz_take_news();
}

static void fuzz_mistreat(fuzz_input_t *input, unsigned kind)
{
    fuzz_blob_t datagram = fuzz_wire_get(&net.wire, fuzz_choose(input, net.wire.count));

    if (kind == 0) {
        free(datagram.bytes);
        return;
    }

    if (kind & 1) {
        fuzz_wire_put(&net.wire, fuzz_copy(datagram.bytes, datagram.length));
    }
    if ((kind & 4) && (fuzz_damage(input, &datagram) > 0)) {
        net.is_altered = 1;
        if ((kind & 2) && (datagram.length >= UCT_UDP_HEADER_SIZE)) {
            ucs_store_le16(datagram.bytes + 2, datagram.length - UCT_UDP_HEADER_SIZE);
        }
    }
    fuzz_arrive(datagram);
}

/* A datagram whose numbers lie near those that the stream expects. */
static void fuzz_forge(fuzz_input_t *input, const uct_udp_stream_t *stream)
{
    const uct_udp_conn_t *conn     = stream->conn;
    uct_udp_header_t      header   = {.key = stream->by_key.key};
    unsigned              choice   = fuzz_number(input, 1);
    fuzz_blob_t           datagram = {0};
    uint32_t              edge;

    header.kind   = (choice & 1) ? UCT_UDP_ACK : UCT_UDP_DATA;
    header.flags  = choice & (UCT_UDP_URGENT | UCT_UDP_GAPS);
    header.delay  = fuzz_number(input, 1);
    header.serial = conn->rx.serial + (int8_t)fuzz_number(input, 1);
    header.echo   = conn->tx.serial - fuzz_choose(input, 32);
    header.offset = conn->rx.next + fuzz_length(input) * ((choice & 2) ? -1 : 1);
    header.ack    = conn->tx.acked + fuzz_length(input) * ((choice & 4) ? -1 : 1);
    header.window = fuzz_length(input) << ((choice & 8) ? 16 : 1);
    header.length = (choice & 1) ? (UCT_UDP_RANGE_SIZE * fuzz_choose(input, UCT_UDP_MAX_RANGES + 2))
                                 : fuzz_length(input);

    fuzz_resize(&datagram, UCT_UDP_HEADER_SIZE + header.length);
    uct_udp_header_pack(&header, datagram.bytes);
    edge = header.ack;
    for (size_t at = UCT_UDP_HEADER_SIZE; (choice & 1) && (at < datagram.length); at += 4) {
        edge += (1 + fuzz_number(input, 1)) << (choice >> 6);
        ucs_store_le32(datagram.bytes + at, edge);
    }

    net.is_altered = 1;
    fuzz_arrive(datagram);
}

static void fuzz_deliver_some(unsigned count)
{
    for (; (count > 0) && (net.wire.count > 0); --count) {
        fuzz_arrive(fuzz_wire_get(&net.wire, 0));
    }
}

static void fuzz_step(fuzz_input_t *input)
{
    unsigned    step = fuzz_number(input, 1), kind = step % 8, detail = (step >> 3) % 8;
    fuzz_end_t *end = &net.ends[step >> 6];

    if ((kind < 2) && (end->stream != NULL)) {
        fuzz_use(input, detail, end);
    } else if (kind < 2) {
        fuzz_dial();
    } else if (kind < 4) {
        fuzz_deliver_some(1u << detail);
    } else if ((kind < 6) && (net.wire.count > 0)) {
        fuzz_mistreat(input, detail);
    } else if ((kind == 6) && (end->stream != NULL) && (end->stream->conn != NULL)) {
        fuzz_forge(input, end->stream);
    } else if (kind == 7) {
        fuzz_now += (10 * UCS_NSEC_PER_USEC) << (3 * detail);
    }

    fuzz_now += UCS_NSEC_PER_USEC;
    uct_udp_stack_expire(&net.stack, fuzz_now);
    fuzz_take_news();
}

static void fuzz_stack_open(ucs_async_context_t *async)
{
    static const uct_udp_stack_ops_t ops;
    const uct_udp_stack_params_t     params  = {.ops         = &ops,
                                                .async       = async,
                                                .identity    = {{1}},
                                                .ring_size   = FUZZ_RING_SIZE,
                                                .max_reserve = 4096,
                                                .keepalive   = 1,
                                                .silence     = 30,
                                                .drain       = 1};
    const struct sockaddr_in         address = {AF_INET, 1, {htonl(INADDR_LOOPBACK)}, {0}};

    FUZZ_CHECK(uct_udp_stack_init(&net.stack, &params) == UCS_OK);
    net.stack.is_listening = 1;
    net.stack.ports[0] =
        (uct_udp_port_t){.stack  = &net.stack,
                         .socket = {.fd = -1, .capacity = FUZZ_RING_SIZE, .address.v4 = address}};
}

void fuzz_datagrams(fuzz_input_t *input)
{
    static const size_t       limits[] = {1472, UCT_UDP_MIN_DATAGRAM, 8972, UCT_UDP_MAX_DATAGRAM};
    static uct_base_worker_t *worker;

    if (worker == NULL) {
        FUZZ_CHECK(uct_base_worker_create(NULL, &worker) == UCS_OK);
        for (size_t i = 0; i < sizeof(fuzz_pattern); ++i) {
            fuzz_pattern[i] = i % FUZZ_PERIOD;
        }
    }

    memset(&net, 0, sizeof(net));
    net.max_datagram = limits[fuzz_choose(input, 4)];
    fuzz_now         = UCS_NSEC_PER_SEC;
    fuzz_stack_open(worker->async);
    fuzz_dial();
    fuzz_deliver_some(fuzz_choose(input, 8));

    for (int steps = 0; (input->left > 0) && (steps < 256); ++steps) {
        fuzz_step(input);
    }

    for (fuzz_end_t *end = net.ends; end < net.ends + FUZZ_STREAMS; ++end) {
        if (end->stream != NULL) {
            uct_udp_stream_release(end->stream);
        }
    }
    uct_udp_stack_cleanup(&net.stack);
    fuzz_wire_clear(&net.wire);
    fuzz_now = 0;
}
