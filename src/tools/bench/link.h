/* One side of a benchmark: its UCP objects, its buffers, and its count of operations in flight. */

#ifndef TOOLS_BENCH_LINK_H
#define TOOLS_BENCH_LINK_H

#include "control.h"
#include "timer.h"

#include <tools/library.h>

typedef enum { BENCH_INITIATOR, BENCH_RESPONDER } bench_side_t;

typedef struct {
    bench_control_t *control;
    bench_side_t     side;
    int              shares_cpu; /* with the peer, which runs only when this side yields */
    unsigned         spins;
    uint64_t         next_look; /* when to look at the control socket again */

    ucp_context_h context;
    ucp_worker_h  worker;
    ucp_ep_h      ep;

    /* The current case. Each box has room for num_slots messages. */
    size_t     size;
    long       window;
    size_t     num_slots;
    uint8_t   *outbox, *inbox;
    ucp_mem_h  memh; /* NULL unless the boxes are open to the peer */
    ucp_rkey_h rkey;
    uint64_t   remote_outbox, remote_inbox;

    /* The current batch. Message i lies at i * step, so a step of 0 reuses one slot. */
    uint64_t count;
    size_t   step;
    uint64_t am_arrived;

    /* In flight. A completion may come before its operation was counted, hence the sign. */
    long sends, recvs;

    ucp_request_param_t send_param; /* completes into sends */
    bench_timer_t       timer;
} bench_link_t;

/* Both sides make each of these calls together. */
bench_link_t *bench_link_open(bench_control_t *control, bench_side_t side, uint64_t features,
                              int shares_cpu);
void          bench_link_close(bench_link_t *link);
void bench_link_alloc_boxes(bench_link_t *link, size_t size, long window, int remote_access);
void bench_link_free_boxes(bench_link_t *link);
void bench_link_barrier(bench_link_t *link);

/* Calls progress until a control message comes, which it may notice a millisecond late. */
void bench_link_serve(bench_link_t *link);

/* Waits until everything that this side started has taken effect at the peer. */
void bench_link_flush(bench_link_t *link);

/* For completion callbacks. */
void bench_link_complete(void *request, ucs_status_t status, long *in_flight);

void bench_link_watch_peer(bench_link_t *link);

/* Counts what a UCP call returned. */
static inline void bench_link_count(ucs_status_ptr_t request, long *in_flight)
{
    if (ucs_unlikely(UCS_PTR_IS_ERR(request))) {
        tool_library_check(UCS_PTR_STATUS(request), "start an operation");
    }
    *in_flight += (request != NULL);
}

static inline void bench_link_progress(bench_link_t *link)
{
    tool_ucp.worker_progress(link->worker);
    if (ucs_unlikely(((++link->spins % 256) == 0) || link->shares_cpu)) {
        bench_link_watch_peer(link);
    }
}

/* Calls progress only while more than the limit are in flight. */
static inline void bench_link_wait(bench_link_t *link, const long *in_flight, long limit)
{
    while (*in_flight > limit) {
        bench_link_progress(link);
    }
}

#endif
