/* A TCP link that resumes, against a peer that makes up its reports, claims and positions. Each
 * connection is a pair of Unix sockets, which the link is told are between two hosts. */
#include "transports.h"

#include <uct/tcp/tcp.h>
#include <ucs/sys/fd.h>
#include <ucs/sys/math.h>

enum {
    FUZZ_KEY        = UCT_HELLO_SIZE - UCT_HELLO_DATA_SIZE, /* offsets in a hello */
    FUZZ_GENERATION = FUZZ_KEY + UCT_ID_SIZE,
    FUZZ_POSITION   = FUZZ_GENERATION + sizeof(uint64_t)
};

static uint64_t fuzz_generation;

static int fuzz_tcp_locate(uct_link_t *link, struct sockaddr_storage *local,
                           struct sockaddr_storage *remote)
{
    *local = *remote = (struct sockaddr_storage){.ss_family = AF_INET};
    ((struct sockaddr_in *)remote)->sin_addr.s_addr = 1;
    return 1;
}

static uct_path_t *fuzz_tcp_list_paths(void *owner, unsigned *count_p)
{
    return NULL;
}

static int fuzz_tcp_is_patient(void *owner)
{
    return 1;
}

static void fuzz_tcp_on_departed(uct_link_t *link, uint64_t position)
{
    FUZZ_CHECK(position <= uct_tcp_link(link)->tx.written);
}

static void fuzz_tcp_say(int fd, const void *bytes, size_t length)
{
    send(fd, bytes, length, MSG_DONTWAIT | MSG_NOSIGNAL);
}

/* One near a position that is right, or any. */
static uint64_t fuzz_tcp_position(fuzz_input_t *input, uint64_t right)
{
    switch (fuzz_choose(input, 8)) {
    case 0:
        return fuzz_number(input, 8);
    case 1:
        return right + 1;
    case 2:
        return right;
    default:
        return right - ucs_min(right, (uint64_t)fuzz_length(input));
    }
}

/* The peer connects, and says a hello and a verdict. Returns its end. */
static int fuzz_tcp_connect(fuzz_input_t *input, uint64_t generation, uint64_t position)
{
    static uct_link_ops_t   ops;
    static uct_resume_ops_t resume_ops;
    uct_link_iface_t       *iface = fuzz_side.iface;
    uct_link_t             *link  = iface->ops->link_new(iface);
    fuzz_blob_t             hello = fuzz_hello(iface);
    int                     ends[2];

    FUZZ_CHECK((link != NULL) && (socketpair(AF_UNIX, SOCK_STREAM | SOCK_NONBLOCK, 0, ends) == 0));
    ops               = *link->ops;
    resume_ops        = uct_tcp_resume_ops;
    resume_ops.locate = fuzz_tcp_locate;
    ops.resume        = &resume_ops;
    link->ops         = &ops;
    link->fd          = ucs_fd_own(ends[0]);

    hello.bytes[FUZZ_KEY] = 1;
    ucs_store_le64(hello.bytes + FUZZ_GENERATION, generation);
    ucs_store_le64(hello.bytes + FUZZ_POSITION, position);
    if (generation == 0) {
        link->owner    = &fuzz_side;
        fuzz_side.link = link;
    } else {
        fuzz_damage(input, &hello);
    }
    fuzz_tcp_say(ends[1], hello.bytes, hello.length);
    free(hello.bytes);

    /* A claim is gone once its handshake has ended. */
    uct_handshake_start(link, 0, UCS_OK);
    uct_handshake_step(link);
    if ((ucs_list_tail(&iface->links, uct_link_t, list) == link) &&
        (link->handshake.state == UCT_HANDSHAKE_AWAIT_VERDICT)) {
        fuzz_tcp_say(ends[1], "Y", 1);
        uct_handshake_step(link);
    }
    return ucs_fd_own(ends[1]);
}

static void fuzz_tcp_claim(fuzz_input_t *input)
{
    const uct_tcp_link_t *link       = uct_tcp_link(fuzz_side.link);
    const ucs_time_t      since      = link->kept.since;
    const uint64_t        generation = fuzz_generation + fuzz_choose(input, 4) / 3;
    const uint64_t        position   = fuzz_tcp_position(input, link->tx.written);
    uint8_t               start[UCT_REPLAY_POSITION_SIZE];
    int                   fd;

    ++fuzz_now;
    fd = fuzz_tcp_connect(input, generation, position);
    if (link->kept.since == since) {
        ucs_fd_close(&fd);
        return;
    }

    fuzz_generation = generation + 1;
    fuzz_side_hang_up();
    fuzz_side.peer_socket = fd;
    ucs_store_le64(start, fuzz_tcp_position(input, link->received.position));
    fuzz_tcp_say(fd, start, sizeof(start));
}

static void fuzz_tcp_send_frame(fuzz_input_t *input)
{
    static const uint8_t types[] = {0,
                                    0,
                                    UCT_FRAME_BULK,
                                    UCT_FRAMING_REPORT,
                                    UCT_FRAMING_REPORT,
                                    UCT_FRAMING_REPORT,
                                    UCT_FRAMING_PADDING,
                                    UCT_FRAMING_EXIT};
    const uint8_t        type    = types[fuzz_choose(input, ucs_static_array_size(types))];
    const size_t         length =
        (type == UCT_FRAMING_REPORT) ? UCT_REPLAY_POSITION_SIZE : fuzz_length(input);
    fuzz_blob_t frame = {0};

    fuzz_resize(&frame, UCT_FRAMING_HEADER_SIZE + length);
    uct_framing_store_header(frame.bytes, type, length);
    if (type == UCT_FRAMING_REPORT) {
        ucs_store_le64(frame.bytes + UCT_FRAMING_HEADER_SIZE,
                       fuzz_tcp_position(input, uct_tcp_link(fuzz_side.link)->tx.written));
    }
    fuzz_damage(input, &frame);
    fuzz_tcp_say(fuzz_side.peer_socket, frame.bytes, frame.length);
    free(frame.bytes);
}

static void fuzz_tcp_step(fuzz_input_t *input)
{
    static const uint8_t payload[256 * 1024];
    static uint8_t       scrap[256 * 1024];
    size_t               length = sizeof(payload);

    switch (fuzz_choose(input, 8)) {
    case 0:
        fuzz_tcp_claim(input);
        break;
    case 1:
        fuzz_side_send(input);
        break;
    case 2:
        fuzz_side.link->ops->borrow(fuzz_side.link, payload, &length);
        break;
    case 3:
        recv(fuzz_side.peer_socket, scrap, sizeof(scrap), MSG_DONTWAIT);
        break;
    case 4:
        fuzz_now += fuzz_length(input) * UCS_NSEC_PER_USEC;
        fuzz_side_settle();
        break;
    default:
        fuzz_tcp_send_frame(input);
    }
}

void fuzz_tcp(fuzz_input_t *input)
{
    extern uct_component_t     uct_tcp_component;
    static uct_link_handlers_t handlers;
    uct_link_t                *link;

    fuzz_side_open(input, &uct_tcp_component);
    handlers                  = *fuzz_side.iface->handlers;
    handlers.list_paths       = fuzz_tcp_list_paths;
    handlers.is_patient       = fuzz_tcp_is_patient;
    handlers.departed         = fuzz_tcp_on_departed;
    fuzz_side.iface->handlers = &handlers;

    fuzz_generation       = 1;
    fuzz_side.peer_socket = fuzz_tcp_connect(input, 0, 0);
    fuzz_side_settle();
    FUZZ_CHECK(fuzz_side_is_open() && uct_resume_is_on(fuzz_side.link));

    for (unsigned steps = 0; (steps < 64) && (input->left > 0) && fuzz_side_is_open(); ++steps) {
        fuzz_tcp_step(input);
    }
    fuzz_side_settle();

    /* No service thread runs, so a close must not wait for a claim. */
    ucs_list_for_each (link, &fuzz_side.iface->links, list) {
        uct_resume_end(link);
    }
    fuzz_side_close();
}
