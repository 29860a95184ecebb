/* Sets up and takes down one side of a benchmark, through the public UCP API only. */

#include "link.h"

#include <tools/tool.h>

#include <sched.h>
#include <stdlib.h>

enum {
    BENCH_LINK_LOOK_NSEC  = 1000000,
    BENCH_LINK_PAGE       = 4096,
    BENCH_LINK_MAX_SLOTS  = 256,
    BENCH_LINK_SLOT_BYTES = 4 << 20 /* in all the slots of a box, unless one is larger */
};

/* Says whether it is time for a system call on the control socket; they are kept rare, so that they
 * stay out of the 99th percentile. */
static int bench_link_should_look(bench_link_t *link)
{
    uint64_t now = ucs_time_now();

    if (now < link->next_look) {
        return 0;
    }
    link->next_look = now + BENCH_LINK_LOOK_NSEC;
    return 1;
}

static void bench_link_yield(const bench_link_t *link)
{
    if (link->shares_cpu) {
        sched_yield();
    }
}

void bench_link_watch_peer(bench_link_t *link)
{
    bench_link_yield(link);
    if (bench_link_should_look(link)) {
        bench_control_check_alive(link->control);
    }
}

void bench_link_serve(bench_link_t *link)
{
    do {
        for (int i = 0; i < 256; ++i) {
            tool_ucp.worker_progress(link->worker);
            bench_link_yield(link);
        }
    } while (!bench_link_should_look(link) || !bench_control_is_readable(link->control));
}

void bench_link_barrier(bench_link_t *link)
{
    bench_control_send(link->control, BENCH_OP_SYNC, 0, 0);
    while (!bench_control_is_readable(link->control)) {
        tool_ucp.worker_progress(link->worker);
        bench_link_yield(link);
    }
    bench_control_expect(link->control, BENCH_OP_SYNC);
}

void bench_link_complete(void *request, ucs_status_t status, long *in_flight)
{
    if (ucs_unlikely(status != UCS_OK)) {
        tool_library_check(status, "complete an operation");
    }
    --*in_flight;
    tool_ucp.request_free(request);
}

static void bench_link_sent(void *request, ucs_status_t status, void *arg)
{
    bench_link_t *link = arg;

    bench_link_complete(request, status, &link->sends);
}

void bench_link_flush(bench_link_t *link)
{
    bench_link_count(tool_ucp.ep_flush_nbx(link->ep, &link->send_param), &link->sends);
    bench_link_wait(link, &link->sends, 0);
}

/* The endpoint asks for no error handling, for which UCX would give up shared memory. */
static void bench_link_connect(bench_link_t *link)
{
    ucp_ep_params_t params = {.field_mask = UCP_EP_PARAM_FIELD_REMOTE_ADDRESS};
    uint64_t        unused = 0;
    ucp_address_t  *mine, *theirs;
    size_t          length;

    tool_library_check(tool_ucp.worker_get_address(link->worker, &mine, &length),
                       "get the worker's address");
    theirs = bench_control_swap(link->control, mine, length, &unused);
    tool_ucp.worker_release_address(link->worker, mine);

    params.address = theirs;
    tool_library_check(tool_ucp.ep_create(link->worker, &params, &link->ep), "reach the peer");
    free(theirs);
}

bench_link_t *bench_link_open(bench_control_t *control, bench_side_t side, uint64_t features,
                              int shares_cpu)
{
    ucp_worker_params_t params = {.field_mask  = UCP_WORKER_PARAM_FIELD_THREAD_MODE,
                                  .thread_mode = UCS_THREAD_MODE_SINGLE};
    bench_link_t       *link   = tool_alloc(sizeof(*link));

    link->control    = control;
    link->side       = side;
    link->shares_cpu = shares_cpu;
    link->send_param = (ucp_request_param_t){
        .op_attr_mask = UCP_OP_ATTR_FIELD_CALLBACK | UCP_OP_ATTR_FIELD_USER_DATA,
        .cb.send      = bench_link_sent,
        .user_data    = link,
    };

    link->context = tool_library_open_context(features);
    tool_library_check(tool_ucp.worker_create(link->context, &params, &link->worker),
                       "create a worker");
    bench_link_connect(link);

    /* Finish connecting now: later steps block on the control socket, without progress. */
    bench_link_flush(link);
    bench_link_barrier(link);
    return link;
}

void bench_link_close(bench_link_t *link)
{
    bench_link_count(tool_ucp.ep_close_nbx(link->ep, &link->send_param), &link->sends);
    bench_link_wait(link, &link->sends, 0);
    bench_link_barrier(link);
    tool_ucp.worker_destroy(link->worker);
    tool_ucp.cleanup(link->context);
    free(link);
}

/* The library allocates the memory, so that it can choose some that a local peer may map. */
static void bench_link_map(bench_link_t *link, size_t length)
{
    ucp_mem_map_params_t params = {
        .field_mask = UCP_MEM_MAP_PARAM_FIELD_LENGTH | UCP_MEM_MAP_PARAM_FIELD_FLAGS,
        .length     = length,
        .flags      = UCP_MEM_MAP_ALLOCATE,
    };
    ucp_mem_attr_t attr = {.field_mask = UCP_MEM_ATTR_FIELD_ADDRESS};
    void          *mine, *theirs;
    size_t         key_length;

    tool_library_check(tool_ucp.mem_map(link->context, &params, &link->memh),
                       "allocate memory for remote access");
    tool_library_check(tool_ucp.mem_query(link->memh, &attr), "find the allocated memory");
    link->outbox = attr.address;

    tool_library_check(tool_ucp.rkey_pack(link->context, link->memh, &mine, &key_length),
                       "pack a remote key");
    link->remote_outbox = (uintptr_t)link->outbox;
    theirs              = bench_control_swap(link->control, mine, key_length, &link->remote_outbox);
    tool_library_check(tool_ucp.ep_rkey_unpack(link->ep, theirs, &link->rkey),
                       "unpack the peer's key");
    tool_ucp.rkey_buffer_release(mine);
    free(theirs);
}

void bench_link_alloc_boxes(bench_link_t *link, size_t size, long window, int remote_access)
{
    size_t box_length;

    link->size      = size;
    link->window    = window;
    link->num_slots = BENCH_LINK_MAX_SLOTS;
    while ((link->num_slots > 1) && ((link->num_slots * size) > BENCH_LINK_SLOT_BYTES)) {
        link->num_slots /= 2;
    }
    box_length = (((link->num_slots * size) / BENCH_LINK_PAGE) + 1) * BENCH_LINK_PAGE;

    if (remote_access) {
        bench_link_map(link, 2 * box_length);
    } else {
        link->outbox = aligned_alloc(BENCH_LINK_PAGE, 2 * box_length);
        if (link->outbox == NULL) {
            tool_fail("cannot allocate %zu bytes of buffers; choose a smaller size",
                      2 * box_length);
        }
    }
    link->inbox        = link->outbox + box_length;
    link->remote_inbox = link->remote_outbox + box_length;
}

void bench_link_free_boxes(bench_link_t *link)
{
    if (link->memh == NULL) {
        free(link->outbox);
        return;
    }

    tool_ucp.rkey_destroy(link->rkey);
    bench_link_barrier(link);
    tool_library_check(tool_ucp.mem_unmap(link->context, link->memh), "release memory");
    link->memh = NULL;
}
