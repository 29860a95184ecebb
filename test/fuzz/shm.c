/* Shared memory: the hello with its descriptors, the frames in a ring, and the words beside it.
 *
 * A peer with direct copy is trusted with all of this process's memory. So the script names no
 * address of its own, and claims only pieces that there are. */
#include "transports.h"

#include <uct/components.h>
#include <uct/shm/shm.h>
#include <ucs/memory/memfd.h>
#include <ucs/sys/fd.h>
#include <ucs/sys/math.h>
#include <ucs/sys/unix_sock.h>

#include <errno.h>
#include <sys/mman.h>
#include <sys/uio.h>
#include <unistd.h>

enum { FUZZ_GETS = UCT_SHM_NUM_COPIES + 2, FUZZ_PIECES = 16, FUZZ_HELP_SIZE = 44 };

enum { FUZZ_ID_ADDRESS = 8 }; /* in the peer's memory */

static struct {
    uint64_t       position; /* of the peer's next frame */
    int            error;    /* of direct copies */
    uct_transfer_t gets[FUZZ_GETS];
} shm;

static uct_shm_link_t *fuzz_shm_link(void)
{
    return uct_shm_link(fuzz_side.link);
}

/* The peer's memory. */

ssize_t __wrap_process_vm_writev(pid_t pid, const struct iovec *here, unsigned long count,
                                 const struct iovec *there, unsigned long there_count,
                                 unsigned long flags)
{
    errno = shm.error;
    return (shm.error != 0) ? -1 : (ssize_t)here->iov_len;
}

ssize_t __wrap_process_vm_readv(pid_t pid, const struct iovec *here, unsigned long count,
                                const struct iovec *there, unsigned long there_count,
                                unsigned long flags)
{
    uint8_t *bytes = here->iov_base;

    bytes[0] = bytes[here->iov_len - 1] = 0;
    if ((uintptr_t)there->iov_base == FUZZ_ID_ADDRESS) {
        memcpy(bytes, &fuzz_peer.id, sizeof(fuzz_peer.id));
    }
    return __wrap_process_vm_writev(pid, here, count, there, there_count, flags);
}

/* The hello. */

/* Mostly as it should be; or too short, or able to shrink. */
static int fuzz_make_file(unsigned kind, size_t size)
{
    int fd;

    if (kind == 7) {
        fd = ucs_fd_own(memfd_create("fuzz", 0));
        FUZZ_CHECK(ftruncate(fd, size) == 0);
    } else {
        FUZZ_CHECK(ucs_memfd_create("fuzz", size - (kind == 6), &fd) == UCS_OK);
    }
    return fd;
}

static void fuzz_greet(fuzz_input_t *input)
{
    unsigned         choice     = fuzz_number(input, 1);
    uct_hello_data_t hello_data = {.num_fds = (2 - fuzz_side.is_connector + choice / 64) % 3};

    hello_data.fds[0] = fuzz_make_file(choice % 8, sizeof(uct_shm_iface_segment_t));
    hello_data.fds[1] = fuzz_make_file(choice / 8 % 8, sizeof(uct_shm_pair_t));
    ucs_store_le64(hello_data.bytes, FUZZ_ID_ADDRESS);
    ucs_store_le16(hello_data.bytes + 8, fuzz_number(input, 2));
    fuzz_side_meet(input, &hello_data);
    ucs_fd_close(&hello_data.fds[0]);
    ucs_fd_close(&hello_data.fds[1]);
}

/* The peer's frames. */

/* A mapping has no margins that a sanitizer watches. */
static void fuzz_check_frame(const uint8_t *data, size_t length)
{
    const uct_shm_link_t *link    = fuzz_shm_link();
    size_t                in_ring = (uintptr_t)data - (uintptr_t)link->rx.ring->frames;
    size_t                in_pool = (uintptr_t)data - (uintptr_t)link->peer_segment->chunks;

    FUZZ_CHECK((in_ring <= sizeof(link->rx.ring->frames) - length) ||
               (in_pool <= sizeof(link->peer_segment->chunks) - length));
}

static void fuzz_write_help(fuzz_input_t *input, uint8_t *body)
{
    static const uint8_t source[FUZZ_PIECES * UCT_SHM_MAX_GATHER];
    unsigned             choice = fuzz_number(input, 1), slot = choice % UCT_SHM_NUM_COPIES;
    uint64_t             generation = fuzz_number(input, 1);
    fuzz_blob_t          help       = {0};

    fuzz_resize(&help, FUZZ_HELP_SIZE);
    ucs_store_le64(help.bytes + 16, 4 * fuzz_length(input));
    ucs_store_le64(help.bytes + 24, fuzz_length(input));
    ucs_store_le32(help.bytes + 32, generation);
    ucs_store_le32(help.bytes + 36, fuzz_side.link->epoch);
    ucs_store_le16(help.bytes + 40, slot);
    ucs_store_le16(help.bytes + 42, choice / 128);
    fuzz_damage(input, &help);
    fuzz_resize(&help, FUZZ_HELP_SIZE);
    ucs_store_le64(help.bytes, (uintptr_t)source);
    memcpy(body, help.bytes, FUZZ_HELP_SIZE);
    free(help.bytes);

    fuzz_shm_link()->tx.ring->copies[slot].claim =
        (generation << 32) | fuzz_choose(input, FUZZ_PIECES + 1);
}

static void fuzz_post(fuzz_input_t *input, uint8_t type, unsigned place, size_t length)
{
    uct_shm_link_t *link  = fuzz_shm_link();
    uint64_t       *word  = uct_shm_word(link->rx.ring, shm.position);
    unsigned        chunk = place % UCT_SHM_PLACE_TRIAL - UCT_SHM_PLACE_CHUNK;

    if ((type == UCT_SHM_FRAME_HELP) &&
        ((place == UCT_SHM_PLACE_NEAR) || (place == UCT_SHM_PLACE_FAR))) {
        fuzz_write_help(input, (uint8_t *)word + place);
    } else if ((chunk < UCT_SHM_NUM_CHUNKS) && (length - 1 < UCT_SHM_MAX_FRAME)) {
        link->peer_segment->chunks[chunk][length - 1] = fuzz_number(input, 1); /* a piece's slot */
    }

    *word = uct_shm_stamp(shm.position) | ((uint64_t)place << 24) | ((uint64_t)type << 16) | length;
    shm.position                               = uct_shm_next(shm.position, place, length);
    *uct_shm_word(link->rx.ring, shm.position) = 0;
    uct_shm_iface_of(link)->segment->doorbell |=
        link->rx.ring->is_cold ? UCS_BIT(link->rx.bell) : 0;
}

static void fuzz_post_any(fuzz_input_t *input, unsigned detail)
{
    static const uint8_t types[] = {0, UCT_FRAME_BULK, UCT_SHM_FRAME_HELP, UCT_SHM_FRAME_PIECE};
    unsigned             choice  = fuzz_number(input, 1);
    uint8_t              type    = (detail & 4) ? fuzz_number(input, 1) : types[detail % 4];
    unsigned             place   = (choice % 4 == 0)   ? UCT_SHM_PLACE_NEAR
                                   : (choice % 4 == 1) ? UCT_SHM_PLACE_FAR
                                   : (choice % 4 == 2) ? UCT_SHM_PLACE_CHUNK + choice
                                                       : fuzz_number(input, 2);
    size_t               length  = (choice & 4)                   ? fuzz_length(input)
                                   : (type == UCT_SHM_FRAME_HELP) ? FUZZ_HELP_SIZE
                                                                  : UCT_SHM_MAX_GATHER + 1;

    /* Only now may the peer overwrite the oldest. */
    if (shm.position - fuzz_shm_link()->rx.position > UCT_SHM_LINE * 64) {
        fuzz_side_settle();
    }
    if (fuzz_side_is_open()) {
        fuzz_post(input, type, place, length);
    }
}

/* The words beside the rings. */

static void fuzz_take_piece(fuzz_input_t *input)
{
    unsigned        choice = fuzz_number(input, 1);
    uct_shm_copy_t *copy   = &fuzz_shm_link()->rx.ring->copies[choice % UCT_SHM_NUM_COPIES];

    copy->claim -= (copy->claim & 0xffff) > ((copy->claim >> 16) & 0xffff);
    copy->helped += !!(choice & 16);
    copy->help_failed = (choice >= 224);
}

static void fuzz_poke(fuzz_input_t *input, unsigned detail)
{
    uct_shm_link_t *link = fuzz_shm_link();
    uct_shm_ring_t *ring = (detail & 1) ? link->rx.ring : link->tx.ring;

    if (detail < 2) {
        size_t index = fuzz_choose(input, ucs_offsetof(uct_shm_ring_t, copies) / sizeof(uint64_t));

        ucs_store_le64((uint8_t *)ring + index * sizeof(uint64_t), fuzz_number(input, 8));
    } else if (detail < 4) {
        link->tx.ring->consumed = link->tx.position - ((detail & 1) ? fuzz_length(input) : 0);
    } else if (detail == 4) {
        uct_shm_iface_of(link)->segment->doorbell = fuzz_number(input, 8);
    } else if (detail == 5) {
        link->peer_segment->sleep = 1;
        link->tx.ring->is_heard   = 1;
        link->rx.ring->wants_room = 1;
    } else {
        fuzz_take_piece(input);
    }
}

/* The owner. */

static void fuzz_on_get_done(uct_transfer_t *get, ucs_status_t status)
{
    FUZZ_CHECK(get->local != NULL);
    free(get->local);
    get->local = NULL;
}

static void fuzz_get(fuzz_input_t *input, unsigned detail)
{
    size_t length = (detail & 1) ? (1 + fuzz_length(input))
                                 : ((size_t)UCT_SHM_MAX_GATHER << fuzz_choose(input, 8));

    fuzz_shm_link()->direct.feeding.way = !!(detail & 2);
    for (uct_transfer_t *get = shm.gets; get < shm.gets + FUZZ_GETS; ++get) {
        if ((get->local == NULL) && (fuzz_side.link->flags & UCT_LINK_CAN_RNDV_GET)) {
            *get = (uct_transfer_t){malloc(length), UINT32_MAX, length, .done = fuzz_on_get_done};
            fuzz_side.link->one_sided->rndv_get(fuzz_side.link, get);
            if (!(detail & 4)) {
                return;
            }
        }
    }
}

static void fuzz_idle(void)
{
    fuzz_now += UCS_NSEC_PER_SEC;
    for (int calls = 0; calls < 512; ++calls) {
        uct_worker_poll(fuzz_side.iface->worker);
    }
}

static void fuzz_happen(fuzz_input_t *input, unsigned detail)
{
    static const int errors[] = {0, EFAULT, EPERM};
    uct_shm_link_t  *link     = fuzz_shm_link();

    if (detail < 2) {
        fuzz_idle();
    } else if (detail == 2) {
        fuzz_now += UCS_NSEC_PER_MSEC;
    } else if (detail == 3) {
        shm.error = errors[fuzz_choose(input, ucs_static_array_size(errors))];
    } else if (detail == 4) {
        ucs_unix_send(fuzz_side.peer_socket, "??", 1 + fuzz_choose(input, 2), NULL, 0);
    } else if ((detail == 5) && (fuzz_side.iface->flags & UCT_IFACE_CAN_SLEEP)) {
        fuzz_side.iface->ops->arm(fuzz_side.iface);
    } else if (detail == 6) {
        link->super.one_sided->revoke(&link->super);
    } else if (detail == 7) {
        fuzz_side_hang_up();
        link->hangup_watch.cb(&link->hangup_watch, EPOLLRDHUP);
    }
}

void fuzz_shm(fuzz_input_t *input)
{
    memset(&shm, 0, sizeof(shm));
    fuzz_side_open(input, uct_component_find("posix"));
    fuzz_side.check_frame = fuzz_check_frame;
    fuzz_greet(input);

    for (int steps = 0; fuzz_side_is_open() && (input->left > 0) && (steps < 128); ++steps) {
        unsigned step = fuzz_number(input, 1), kind = step % 8, detail = step / 8 % 8;

        if (kind < 3) {
            fuzz_post_any(input, detail);
        } else if (kind < 5) {
            fuzz_poke(input, detail);
        } else if (kind == 5) {
            (step & 64) ? fuzz_side_send(input) : fuzz_get(input, detail);
        } else if (kind == 6) {
            fuzz_happen(input, detail);
        }
        if (!(step & 128)) {
            fuzz_side_settle();
        }
    }

    fuzz_side_close();
    for (uct_transfer_t *get = shm.gets; get < shm.gets + FUZZ_GETS; ++get) {
        free(get->local);
    }
}
