/* Maps, grows and gives up a worker's reserve. */
#include "reserve.h"

#include "credit.h"

#include <ucs/debug/log.h>
#include <ucs/sys/math.h>

#include <sys/mman.h>

/* The kernel is asked again whenever the loans have grown by this much. The first step holds a busy
 * session's whole window, besides what takes no loan, so that such a session makes no system call.
 */
#define UCP_RESERVE_STEP ((size_t)8 << 20)

/* What is on loan is mostly stored already, so the reserve need only hold a few windows. */
#define UCP_RESERVE_MAX_SIZE (2 * UCP_RESERVE_STEP)

void ucp_reserve_cleanup(ucp_worker_t *worker)
{
    if (worker->reserve.size > 0) {
        munmap(worker->reserve.address, worker->reserve.size);
        worker->reserve.size = 0;
    }
}

static void ucp_reserve_warn(ucp_worker_t *worker)
{
    if (!worker->reserve.has_warned) {
        worker->reserve.has_warned = 1;
        ucs_warn(
            "this process is short of memory, with %zu MiB set aside for messages that have no "
            "receive yet; further ones stay with their senders until they are received",
            worker->credit_lent >> 20);
    }
}

int ucp_reserve_cover(ucp_worker_t *worker, size_t lent)
{
    size_t   covered = ucs_align_up(lent + 1, UCP_RESERVE_STEP);
    size_t   size    = ucs_min(covered, UCP_RESERVE_MAX_SIZE);
    uint8_t *address;

    /* Memory that was there for an earlier backlog may have been put to other use since. */
    if ((worker->reserve.size > 0) && (lent <= worker->reserve.covered)) {
        worker->reserve.covered = ucs_min(worker->reserve.covered, covered + UCP_RESERVE_STEP);
        return 1;
    }

    address =
        mmap(NULL, size + covered, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    if (address == MAP_FAILED) {
        ucp_reserve_warn(worker);
        return 0;
    }

    munmap(address + size, covered);
    ucp_reserve_cleanup(worker);
    worker->reserve.address = address;
    worker->reserve.size    = size;
    worker->reserve.covered = covered;
    return 1;
}

int ucp_reserve_spend(ucp_worker_t *worker)
{
    if (worker->reserve.size == 0) {
        return 0;
    }

    ucp_reserve_cleanup(worker);
    ucp_reserve_warn(worker);
    ucp_credit_recall_all(worker);
    return 1;
}
