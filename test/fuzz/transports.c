/* What each transport reads for itself, below a session's frames. This file is the owner of the
 * link under test. */
#include "transports.h"

#include <uct/md/config.h>
#include <ucs/sys/fd.h>
#include <ucs/sys/math.h>
#include <ucs/sys/unix_sock.h>

fuzz_side_t fuzz_side;

static ucs_status_t fuzz_probe_result;

static void fuzz_on_frame(uct_link_t *link, const uint8_t *data, size_t length, uint8_t type)
{
    const int is_gathered = (type == UCT_FRAME_BULK) && (link->flags & UCT_LINK_CAN_GATHER);

    FUZZ_CHECK((link->state == UCT_LINK_OPEN) && (is_gathered || (length <= link->max_frame)));
    if (fuzz_side.check_frame != NULL) {
        fuzz_side.check_frame(data, length);
    }
    fuzz_touch(data, length);
}

static void fuzz_ignore(uct_link_t *link)
{
}

static int fuzz_is_taken(void *arg, const uct_link_t *link)
{
    return 0;
}

static void *fuzz_admit(void *arg, uct_link_t *link)
{
    return &fuzz_side;
}

/* To close may be to wait for a peer that is still there. */
static void fuzz_on_closed(uct_link_t *link, ucs_status_t status, const char *reason)
{
    FUZZ_CHECK(UCS_STATUS_IS_ERR(status) && (*reason != '\0'));
    fuzz_side.link = NULL;
    fuzz_side_hang_up();
}

static ucs_status_t fuzz_probe(uct_link_t *link)
{
    return uct_link_explain(link, fuzz_probe_result, "the probe has failed");
}

void fuzz_side_open(fuzz_input_t *input, const uct_component_t *component)
{
    static const uct_link_handlers_t handlers = {
        .frame    = {[0] = fuzz_on_frame, [UCT_FRAME_BULK] = fuzz_on_frame},
        .writable = fuzz_ignore,
        .is_taken = fuzz_is_taken,
        .admit    = fuzz_admit,
        .opened   = fuzz_ignore,
        .closed   = fuzz_on_closed};
    static uct_base_worker_t *worker;
    unsigned                  choice = fuzz_number(input, 1);
    uct_link_iface_args_t     args   = {.component = component,
                                        .dev_name  = "memory",
                                        .flags     = UCT_IFACE_NO_LISTEN,
                                        .handlers  = &handlers};
    uct_peer_t                self;
    void                     *config;

    FUZZ_CHECK((worker != NULL) || (uct_base_worker_create(NULL, &worker) == UCS_OK));
    FUZZ_CHECK(uct_config_read(component->iface_config, NULL, &config) == UCS_OK);
    uct_peer_init(&self);
    args.worker = worker;
    args.config = config;
    args.self   = &self;
    args.flags |= (choice & 1) ? UCT_IFACE_CAN_SLEEP : 0;

    ucs_async_lock(worker->async);
    fuzz_now  = UCS_NSEC_PER_SEC;
    fuzz_side = (fuzz_side_t){.is_connector = !!(choice & 2), .peer_socket = -1};
    FUZZ_CHECK(component->iface_new(&args, &fuzz_side.iface) == UCS_OK);
    uct_config_release(config);

    /* Lower or higher than the peer's, which decides who gives the verdict. */
    fuzz_side.iface->self.id = (uct_id_t){{choice & 4, 1}};
}

void fuzz_side_close(void)
{
    uct_base_worker_t *worker = fuzz_side.iface->worker;

    fuzz_side_hang_up();
    fuzz_side.iface->ops->destroy(fuzz_side.iface);
    fuzz_now = 0;
    ucs_async_unlock(worker->async);
}

/* As RDMA's handshake has, so that the proof is read too. */
static void fuzz_add_probe(uct_link_t *link, unsigned choice)
{
    static const ucs_status_t results[] = {UCS_OK, UCS_INPROGRESS, UCS_ERR_UNREACHABLE};
    static uct_link_ops_t     ops;

    ops       = *link->ops;
    ops.probe = fuzz_probe;
    link->flags |= UCT_LINK_CAN_PROBE;
    link->ops         = &ops;
    fuzz_probe_result = results[choice];
}

static void fuzz_say_hello(fuzz_input_t *input, const uct_hello_data_t *greeting)
{
    fuzz_blob_t hello = fuzz_hello(fuzz_side.iface);

    memcpy(hello.bytes + UCT_HELLO_SIZE - UCT_HELLO_DATA_SIZE, greeting->bytes,
           UCT_HELLO_DATA_SIZE);
    fuzz_damage(input, &hello);
    ucs_unix_send(fuzz_side.peer_socket, hello.bytes, hello.length, greeting->fds,
                  greeting->num_fds);
    free(hello.bytes);
}

void fuzz_side_meet(fuzz_input_t *input, const uct_hello_data_t *greeting)
{
    static const char *const last_words[] = {"Y", "", "PY", "P", "N", "YP"};
    const char *word  = last_words[fuzz_choose(input, ucs_static_array_size(last_words))];
    unsigned    probe = fuzz_choose(input, 8);
    int         ends[2];

    FUZZ_CHECK(socketpair(AF_UNIX, SOCK_SEQPACKET | SOCK_NONBLOCK, 0, ends) == 0);
    fuzz_side.peer_socket = ucs_fd_own(ends[1]);
    fuzz_side.link =
        uct_link_adopt(fuzz_side.iface, ucs_fd_own(ends[0]), fuzz_side.is_connector,
                       fuzz_side.is_connector ? &fuzz_peer : &(uct_peer_t){0}, NULL, &fuzz_side);
    FUZZ_CHECK(fuzz_side.link != NULL);
    if (probe >= 5) {
        fuzz_add_probe(fuzz_side.link, probe - 5);
    }

    fuzz_say_hello(input, greeting);
    uct_handshake_step(fuzz_side.link);
    for (; *word != '\0'; ++word) {
        ucs_unix_send(fuzz_side.peer_socket, word, 1, NULL, 0);
        uct_handshake_step(fuzz_side.link);
    }
    fuzz_side_settle();
}

void fuzz_side_send(fuzz_input_t *input)
{
    static const uint8_t payload[UINT16_MAX + 1];
    uct_link_t          *link   = fuzz_side.link;
    size_t               length = 1 + fuzz_length(input);
    unsigned             choice = fuzz_number(input, 1);

    for (unsigned count = 0; count <= choice / 4; ++count) {
        size_t   size = ucs_min(length, (size_t)link->max_frame);
        uint8_t *room;

        if ((choice & 1) && (link->flags & UCT_LINK_CAN_GATHER)) {
            link->ops->gather(link, payload, &size);
        } else if ((room = uct_link_reserve(link, size)) != NULL) {
            memset(room, 0xff, size);
            link->ops->commit(link, 0, size, UCT_SEND_NOW);
        }
    }
}

void fuzz_side_hang_up(void)
{
    ucs_fd_close(&fuzz_side.peer_socket);
}

void fuzz_side_settle(void)
{
    for (int rounds = 0; uct_worker_poll(fuzz_side.iface->worker) > 0; ++rounds) {
        FUZZ_CHECK(rounds < 1000);
    }
}

void fuzz_transports(fuzz_input_t *input)
{
    switch (fuzz_choose(input, 8)) {
    case 1:
    case 4:
        fuzz_addon_link(input);
        break;
    case 2:
        fuzz_addon_file(input);
        break;
    case 7:
        fuzz_tcp(input);
        break;
    case 5:
#ifdef HAVE_RDMA
        fuzz_rdma(input);
#endif
        break;
    default:
        fuzz_shm(input);
    }
}
