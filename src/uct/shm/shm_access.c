/* Access to a local peer's memory, for direct copy: whether the kernel allows it, and asking for
 * it. Process numbers differ between namespaces and policy may refuse, so only a trial tells.
 *
 * Yama refuses it between siblings, unless the target has named its tracer. A process can name only
 * one, so it has to allow any, and does that only when a peer's hello says that it was refused.
 * The connector tries before it sends its hello, and again when it has the answer. The acceptor's
 * hello comes last, so it tries again when a frame shows that the connector has read that hello. */
#include "shm.h"

#include <ucs/debug/log.h>
#include <ucs/sys/error.h>

#include <errno.h>
#include <link.h>
#include <sys/prctl.h>
#include <sys/uio.h>
#include <unistd.h>

int uct_shm_move(pid_t pid, int is_write, uint64_t local, uint64_t remote, size_t length)
{
    while (length > 0) {
        struct iovec here  = {(void *)(uintptr_t)local, length};
        struct iovec there = {(void *)(uintptr_t)remote, length};
        ssize_t      moved = is_write ? process_vm_writev(pid, &here, 1, &there, 1, 0)
                                      : process_vm_readv(pid, &here, 1, &there, 1, 0);

        if (moved <= 0) {
            return (moved < 0) ? errno : EFAULT;
        }
        local += moved;
        remote += moved;
        length -= moved;
    }
    return 0;
}

void uct_shm_give_up_direct(uct_shm_link_t *link, const char *obstacle, int error)
{
    link->super.flags &= ~UCT_LINK_CAN_RNDV_GET;
    link->super.get_obstacle = obstacle;
    link->super.get_error    = error;
    ucs_diag("long messages to and from %s are copied twice, and puts and gets wait for its "
             "progress, as %s: %s",
             uct_peer_name(&link->super.peer).text, obstacle, ucs_sys_strerror(error));
}

/* The kernel checks the permission before the address, so this needs no valid one. */
static int uct_shm_is_refused(pid_t pid)
{
    uint8_t byte;

    return uct_shm_move(pid, 0, (uintptr_t)&byte, 0, 1) == EPERM;
}

/* Whether a refusal is one that no peer can mend: seccomp refuses a process its own memory too. */
static int uct_shm_is_filtered(void)
{
    return uct_shm_is_refused(getpid());
}

/* Returns an errno value, or 0. */
static int uct_shm_read_identity(const uct_shm_link_t *link)
{
    uct_id_t id;
    int      error =
        uct_shm_move(link->direct.pid, 0, (uintptr_t)&id, link->direct.id_address, sizeof(id));

    return ((error == 0) && (uct_id_compare(&id, &link->super.peer.id) != 0)) ? ESRCH : error;
}

static void uct_shm_conclude_trial(uct_shm_link_t *link, int error)
{
    if (error == 0) {
        link->super.flags |= UCT_LINK_CAN_RNDV_GET;
        link->direct.can_help = uct_shm_iface_of(link)->shares_copies;
    } else {
        uct_shm_give_up_direct(link, "a trial of process_vm_readv failed", error);
    }
}

void uct_shm_access_prepare(uct_shm_link_t *link)
{
    link->direct.is_asking = uct_shm_iface_of(link)->allows_direct &&
                             uct_shm_is_refused(link->direct.pid) && !uct_shm_is_filtered();
}

void uct_shm_access_try(uct_shm_link_t *link, uint64_t id_address, int peer_asks)
{
    int error;

    if (!uct_shm_iface_of(link)->allows_direct || (id_address == 0)) {
        link->super.get_obstacle =
            "UCX_TLS or UCX_POSIX_DIRECT_COPY on one side rules out direct copy";
        return;
    }

    link->super.flags |= UCT_LINK_CAN_COPY;

    /* This fails without Yama, where something else has refused the peer. */
    if (peer_asks && (prctl(PR_SET_PTRACER, PR_SET_PTRACER_ANY, 0, 0, 0) == 0)) {
        ucs_debug("this user's processes may now ptrace this one, as %s was refused direct copy",
                  uct_peer_name(&link->super.peer).text);
    }

    link->direct.id_address = id_address;
    error                   = uct_shm_read_identity(link);
    if ((error == EPERM) && !link->super.handshake.is_connector && !uct_shm_is_filtered()) {
        link->super.flags |= UCT_LINK_CAN_RNDV_GET;
        link->direct.is_asking = link->direct.is_unconfirmed = 1;
    } else {
        uct_shm_conclude_trial(link, error);
    }
}

void uct_shm_access_confirm(uct_shm_link_t *link)
{
    if (ucs_unlikely(link->direct.is_unconfirmed)) {
        link->direct.is_unconfirmed = 0;
        uct_shm_conclude_trial(link, uct_shm_read_identity(link));
    }
}

int uct_shm_access_is_proven(uct_shm_link_t *link)
{
    if (link->direct.is_unconfirmed && (uct_shm_read_identity(link) == EPERM)) {
        return 0; /* the peer may not have read this side's hello yet */
    }

    uct_shm_access_confirm(link);
    return !!(link->super.flags & UCT_LINK_CAN_RNDV_GET);
}

static int uct_shm_is_memcheck(struct dl_phdr_info *library, size_t size, void *arg)
{
    return strstr(library->dlpi_name, "/vgpreload_memcheck") != NULL;
}

/* Told by the library that Valgrind preloads, so that it holds in a build without its headers. */
int uct_shm_is_under_memcheck(void)
{
    return dl_iterate_phdr(uct_shm_is_memcheck, NULL);
}
