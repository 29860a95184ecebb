/* Usage: incast SENDERS SECONDS
 * Each sender streams tagged messages to one receiver, which prints the bytes a second that it got
 * from each. The receiver has one core and the senders another, where a lone one polls and several
 * sleep while they wait. Every message carries a serial number that is checked. */
#define _GNU_SOURCE
#include "link.h"

#include <ucp/api/ucp.h>

#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/prctl.h>
#include <unistd.h>

enum { MAX_SENDERS = 64, DEPTH = 8, WORDS = 128 * 1024 / 8, MAX_ADDRESS = 4096 };

static const double WARM_UP = 0.3;

typedef struct {
    uint64_t *buffers;
    void     *requests[DEPTH];
    uint64_t  done, counted;
} flow_t;

static const ucp_request_param_t plain;
static ucp_worker_h              worker;

static void check(ucs_status_t status, const char *what)
{
    if (status != UCS_OK) {
        fail("%s: %s", what, ucs_status_string(status));
    }
}

static void open_worker(int can_sleep)
{
    ucp_params_t        params = {.field_mask = UCP_PARAM_FIELD_FEATURES,
                                  .features = UCP_FEATURE_TAG | (can_sleep ? UCP_FEATURE_WAKEUP : 0)};
    ucp_worker_params_t none   = {0};
    ucp_context_h       context;

    check(ucp_init(&params, NULL, &context), "ucp_init");
    check(ucp_worker_create(context, &none, &worker), "ucp_worker_create");
}

static uint64_t *message(flow_t *flow, uint64_t serial)
{
    if (flow->buffers == NULL && (flow->buffers = calloc((size_t)DEPTH * WORDS, 8)) == NULL) {
        fail("out of memory");
    }
    return flow->buffers + serial % DEPTH * WORDS;
}

/* Frees the request if it is over. */
static int is_over(void *request)
{
    ucs_status_t status =
        UCS_PTR_IS_PTR(request) ? ucp_request_check_status(request) : UCS_PTR_STATUS(request);

    if (status == UCS_INPROGRESS) {
        return 0;
    }

    check(status, "a transfer");
    if (UCS_PTR_IS_PTR(request)) {
        ucp_request_free(request);
    }
    return 1;
}

/* Ends with the receiver. */
static _Noreturn void send_all(int from_receiver, ucp_tag_t tag, int can_sleep)
{
    static char     address[MAX_ADDRESS];
    ucp_ep_params_t params = {.field_mask = UCP_EP_PARAM_FIELD_REMOTE_ADDRESS,
                              .address    = (const ucp_address_t *)address};
    flow_t          flow   = {0};
    ucp_ep_h        ep;

    prctl(PR_SET_PDEATHSIG, SIGKILL);
    if (read(from_receiver, address, sizeof(address)) != sizeof(address)) {
        fail("the receiver is gone");
    }
    open_worker(can_sleep);
    check(ucp_ep_create(worker, &params, &ep), "ucp_ep_create");

    for (uint64_t serial = 0;; serial++) {
        uint64_t *words = message(&flow, serial);

        while (!is_over(flow.requests[serial % DEPTH])) {
            if (ucp_worker_progress(worker) == 0 && can_sleep) {
                ucp_worker_wait(worker);
            }
        }
        words[0] = words[WORDS - 1]   = serial;
        flow.requests[serial % DEPTH] = ucp_tag_send_nbx(ep, words, WORDS * 8ul, tag, &plain);
    }
}

static void post(flow_t *flow, ucp_tag_t tag, uint64_t serial)
{
    flow->requests[serial % DEPTH] =
        ucp_tag_recv_nbx(worker, message(flow, serial), WORDS * 8ul, tag, ~(ucp_tag_t)0, &plain);
}

static void receive_for(flow_t *flows, int count, double seconds)
{
    for (double end = now() + seconds; now() < end; ucp_worker_progress(worker)) {
        for (flow_t *flow = flows; flow < flows + count; flow++) {
            for (; is_over(flow->requests[flow->done % DEPTH]); flow->done++, flow->counted++) {
                const uint64_t *words = message(flow, flow->done);

                if (words[0] != flow->done || words[WORDS - 1] != flow->done) {
                    fail("message %lu arrived with the wrong contents", (unsigned long)flow->done);
                }
                post(flow, flow - flows, flow->done + DEPTH);
            }
        }
    }
}

static void receive_all(int to_senders, int count, double seconds)
{
    static flow_t  flows[MAX_SENDERS];
    static char    copy[MAX_ADDRESS];
    ucp_address_t *address;
    size_t         length;

    open_worker(0);
    check(ucp_worker_get_address(worker, &address, &length), "ucp_worker_get_address");
    memcpy(copy, address, length);
    for (int i = 0; i < count; i++) {
        for (int serial = 0; serial < DEPTH; serial++) {
            post(&flows[i], i, serial);
        }
        if (write(to_senders, copy, sizeof(copy)) != sizeof(copy)) {
            fail("cannot reach the senders: %m");
        }
    }

    receive_for(flows, count, WARM_UP);
    for (int i = 0; i < count; i++) {
        flows[i].counted = 0;
    }
    receive_for(flows, count, seconds);
    for (int i = 0; i < count; i++) {
        printf("%.0f\n", (double)flows[i].counted * WORDS * 8 / seconds);
    }
    fflush(stdout);
}

int main(int argc, char **argv)
{
    long   count   = argc == 3 ? strtol(argv[1], NULL, 10) : 0;
    double seconds = argc == 3 ? strtod(argv[2], NULL) : 0;
    int    ends[2];

    if (count < 1 || count > MAX_SENDERS || !(seconds > 0) || pipe(ends) != 0) {
        fail("usage: %s SENDERS SECONDS, with 1 to %d senders", argv[0], MAX_SENDERS);
    }

    for (int i = 0; i < count; i++) {
        pid_t child = fork();

        if (child < 0) {
            fail("cannot start a sender: %m");
        } else if (child == 0) {
            pair_pin(1);
            send_all(ends[0], i, count > 1);
        }
    }

    pair_pin(0);
    receive_all(ends[1], (int)count, seconds);
    _exit(0); /* in mid-transfer, so with no wait for the senders */
}
