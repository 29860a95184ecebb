/* Decides whether an idle worker should yield its core. It goes by the local processes that the
 * worker knows of, and the CPUs that they may use, so it needs no system call. */
#include "worker.h"

#include <ucp/session/ep.h>
#include <ucp/wireup/address.h>

#include <sched.h>
#include <unistd.h>

#define UCP_OVERSUB_SPIN      (3 * UCS_NSEC_PER_USEC) /* a call and a yield, if no one else runs */
#define UCP_OVERSUB_LONG_WAIT (500 * UCS_NSEC_PER_USEC)
#define UCP_OVERSUB_MEMORY    (100 * UCS_NSEC_PER_MSEC)

enum { UCP_OVERSUB_FUTILE_YIELDS = 8 };

/* How a thread's recent yields went. */
typedef struct {
    ucs_time_t last_return, contended_until;
    unsigned   futile_yields;
} ucp_oversub_history_t;

/* Counts distinct random numbers. */
typedef struct {
    uint64_t seen[2 * CPU_SETSIZE];
    unsigned count;
} ucp_census_t;

static void ucp_census_add(ucp_census_t *census, cpu_set_t *cpus, const uct_peer_t *peer)
{
    size_t slot = peer->process_id % ucs_static_array_size(census->seen);

    while ((census->seen[slot] != 0) && (census->seen[slot] != peer->process_id)) {
        slot = (slot + 1) % ucs_static_array_size(census->seen);
    }
    if ((census->seen[slot] == 0) && (peer->process_id != 0) && (census->count <= CPU_SETSIZE)) {
        census->seen[slot] = peer->process_id;
        ++census->count;
    }

    for (unsigned cpu = peer->first_cpu; (cpu <= peer->last_cpu) && (cpu < CPU_SETSIZE); ++cpu) {
        CPU_SET(cpu, cpus);
    }
}

static void ucp_census_add_lazy(ucp_census_t *census, cpu_set_t *cpus, ucp_worker_t *worker)
{
    ucp_ep_t *ep;

    ucs_list_for_each (ep, &worker->lazy->eps, list) {
        const uct_peer_t peer = ucp_address_peer(ep->address);

        if (peer.host_id != worker->self.host_id) {
            break;
        }
        ucp_census_add(census, cpus, &peer);
    }
}

static int ucp_worker_is_oversubscribed(ucp_worker_t *worker)
{
    ucp_census_t   census = {0};
    ucp_session_t *session;
    cpu_set_t      cpus;

    if ((worker->options.local_processes > 1) &&
        (worker->options.local_processes > (size_t)sysconf(_SC_NPROCESSORS_ONLN))) {
        return 1;
    }

    CPU_ZERO(&cpus);
    ucp_census_add(&census, &cpus, &worker->self);
    if (worker->lazy != NULL) {
        ucp_census_add_lazy(&census, &cpus, worker);
    }

    ucs_async_lock(worker->uct->async);
    ucs_list_for_each (session, &worker->sessions, list) {
        if (!ucp_session_is_local(session)) {
            break;
        }
        if ((session->state != UCP_SESSION_ENDED) && (session->peer.process_id != 0)) {
            ucp_census_add(&census, &cpus, &session->peer);
        }
    }
    ucs_async_unlock(worker->uct->async);
    return census.count > (unsigned)CPU_COUNT(&cpus);
}

/* A yield passes the core only within the thread's scheduling group, and a launcher that gives each
 * rank a session may give it a group too. A thread then spins out its time slice, so one that has
 * lately lost the core for long, and whose yields now come straight back, takes a nap instead. */
static void ucp_oversub_give_way(ucp_oversub_history_t *self)
{
    ucs_time_t start = ucs_time_now(), now;

    sched_yield();
    now = ucs_time_now();
    if (now - start > UCP_OVERSUB_LONG_WAIT) {
        self->contended_until = now + UCP_OVERSUB_MEMORY;
    }

    /* A caller that works between its calls is not waiting. */
    self->futile_yields =
        (now - self->last_return < UCP_OVERSUB_SPIN) ? (self->futile_yields + 1) : 0;
    if ((self->futile_yields >= UCP_OVERSUB_FUTILE_YIELDS) && (now < self->contended_until)) {
        usleep(1);
        self->futile_yields = 0;
    }
}

unsigned ucp_worker_yield_if_oversubscribed(ucp_worker_t *worker)
{
    static __thread ucp_oversub_history_t history;
    unsigned                              count;

    if (worker->oversub == UCP_OVERSUB_UNKNOWN) {
        worker->oversub = ucp_worker_is_oversubscribed(worker) ? UCP_OVERSUB_YES : UCP_OVERSUB_NO;
    }
    if (worker->oversub == UCP_OVERSUB_NO) {
        return 0;
    }

    ucp_worker_count(worker, UCP_WORKER_STAT_YIELDS);
    ucp_worker_leave(worker);
    ucp_oversub_give_way(&history);
    ucp_worker_enter(worker);

    /* A caller that yields too, as MPICH 5 does, would pass this turn on without having looked. */
    count = ucp_worker_poll_entered(worker);
    if (count == 0) {
        history.last_return = ucs_time_now();
    }
    return count;
}
