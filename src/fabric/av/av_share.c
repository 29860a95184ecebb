/* The name is an abstract Unix socket. Whoever connects to it is sent the memory, and also the
 * listening socket itself, so every holder's service thread answers and none is special. */
#include "av_share.h"

#include <fabric/base/provider.h>
#include <ucs/memory/memfd.h>
#include <ucs/sys/fd.h>
#include <ucs/sys/unix_sock.h>
#include <uct/link/handshake.h>

#include <poll.h>
#include <stdio.h>
#include <string.h>
#include <sys/mman.h>
#include <unistd.h>

enum {
    FAB_SHARE_NAME_MAX   = 80, /* which leaves room in a socket's address for the prefix */
    FAB_SHARE_TIMEOUT_MS = 10000,
    FAB_SHARE_ATTEMPTS   = 100
};

static int fab_share_is_own_user(int fd)
{
    struct ucred peer;

    return (ucs_unix_peer_cred(fd, &peer) == UCS_OK) && (peer.uid == geteuid());
}

static void fab_share_answer(ucs_async_watch_t *watch, uint32_t events)
{
    fab_share_t *share = ucs_container_of(watch, fab_share_t, watch);
    const int    fds[] = {share->memory_fd, share->listen_fd};
    int          fd;

    while (ucs_unix_accept(share->listen_fd, &fd) == UCS_OK) {
        if (fab_share_is_own_user(fd)) {
            ucs_unix_send(fd, "", 1, fds, ucs_static_array_size(fds));
        }
        ucs_fd_close(&fd);
    }
}

static int fab_share_receive(fab_share_t *share, int fd)
{
    struct pollfd ready = {.fd = fd, .events = POLLIN};
    int           fds[UCS_UNIX_MAX_FDS], result;
    unsigned      count;
    size_t        length;
    char          byte;
    ucs_status_t  status;

    if (!fab_share_is_own_user(fd)) {
        return -FI_EACCES;
    }

    result = poll(&ready, 1, FAB_SHARE_TIMEOUT_MS);
    if (result <= 0) {
        return (result == 0) ? -FI_ETIMEDOUT : -FI_EAGAIN;
    }

    status = ucs_unix_recv(fd, &byte, 1, &length, fds, &count);
    if (status != UCS_OK) {
        /* The holder that accepted the connection may have closed since. */
        return (status == UCS_ERR_CONNECTION_RESET) ? -FI_EAGAIN : -FI_EMFILE;
    }

    if (count != 2) {
        while (count > 0) {
            ucs_fd_close(&fds[--count]);
        }
        return -FI_EINVAL;
    }

    share->memory_fd = fds[0];
    share->listen_fd = fds[1];
    return (ucs_memfd_map(share->memory_fd, share->size, &share->memory) == UCS_OK) ? 0
                                                                                    : -FI_ENOMEM;
}

static int fab_share_join(fab_share_t *share, const char *address)
{
    int          fd, result;
    ucs_status_t status = ucs_unix_connect(NULL, address, &fd);

    if (status == UCS_ERR_UNREACHABLE) {
        return -FI_ENOENT;
    }
    if (status != UCS_OK) {
        return (status == UCS_ERR_NO_RESOURCE) ? -FI_EAGAIN : -errno;
    }

    result = fab_share_receive(share, fd);
    ucs_fd_close(&fd);
    return result;
}

static int fab_share_create(fab_share_t *share, const char *address, void (*init)(void *))
{
    ucs_status_t status = ucs_unix_listen(NULL, address, &share->listen_fd);

    if (status == UCS_ERR_BUSY) {
        return -FI_EAGAIN; /* another process was quicker */
    }
    if ((status != UCS_OK) ||
        (ucs_memfd_create("weft-av", share->size, &share->memory_fd) != UCS_OK) ||
        (ucs_memfd_map(share->memory_fd, share->size, &share->memory) != UCS_OK)) {
        return -errno;
    }

    init(share->memory);
    return 0;
}

static int fab_share_obtain(fab_share_t *share, const char *name, void (*init)(void *))
{
    char address[FAB_SHARE_NAME_MAX + 32];
    int  result = -FI_EAGAIN;

    if (strlen(name) > FAB_SHARE_NAME_MAX) {
        fab_warn(FI_LOG_AV, "the name of an address vector is at most %d bytes",
                 FAB_SHARE_NAME_MAX);
        return -FI_EINVAL;
    }

    snprintf(address, sizeof(address), "weft-av%d-%u-%s", UCT_WIRE_VERSION, geteuid(), name);
    for (int i = 0; (i < FAB_SHARE_ATTEMPTS) && (result == -FI_EAGAIN); ++i) {
        poll(NULL, 0, i); /* the creator may be between its bind and its listen */
        result = fab_share_join(share, address);
        if ((result == -FI_ENOENT) && (init != NULL)) {
            result = fab_share_create(share, address, init);
        }
    }
    return result;
}

static int fab_share_serve(fab_share_t *share)
{
    if (ucs_async_context_create(UCS_ASYNC_MODE_THREAD_MUTEX, &share->async) != UCS_OK) {
        return -FI_ENOMEM;
    }

    /* By edges, so that a caller that cannot be accepted does not keep the thread spinning. */
    ucs_async_watch_init(&share->watch, share->async, fab_share_answer);
    return (ucs_async_watch_start(&share->watch, share->listen_fd, EPOLLIN | EPOLLET) == UCS_OK)
               ? 0
               : -FI_ENOMEM;
}

int fab_share_open(fab_share_t *share, const char *name, size_t size, void (*init)(void *memory))
{
    int result;

    *share = (fab_share_t){.size = size, .memory_fd = -1, .listen_fd = -1};
    result = fab_share_obtain(share, name, init);
    if (result == 0) {
        result = fab_share_serve(share);
    }

    if (result != 0) {
        fab_warn(FI_LOG_AV, "cannot open the address vector '%s': %s", name,
                 (result == -FI_ENOENT) ? "no process has it open, and FI_READ does not create it"
                                        : fi_strerror(-result));
        fab_share_close(share);
    }
    return result;
}

void fab_share_close(fab_share_t *share)
{
    if (share->async != NULL) {
        ucs_async_watch_stop(&share->watch);
        ucs_async_context_destroy(share->async);
    }
    if (share->memory != NULL) {
        munmap(share->memory, share->size);
    }
    ucs_fd_close(&share->listen_fd);
    ucs_fd_close(&share->memory_fd);
}
