/* The rate of raw datagrams between two pinned processes over loopback, through any provider that
 * speaks FI_PROTO_UDP. Only datagrams that arrive are counted: the receiver acknowledges each
 * window, and the sender keeps two in flight, which no socket buffer overflows with.
 *
 * Build: cc -O2 datagram_rate.c -lfabric
 * Usage: a.out PROVIDER SIZE send|inject */
#ifndef _GNU_SOURCE
#define _GNU_SOURCE
#endif

#include <rdma/fi_cm.h>
#include <rdma/fi_domain.h>
#include <rdma/fi_endpoint.h>

#include <sched.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/socket.h>
#include <sys/wait.h>
#include <time.h>
#include <unistd.h>

enum { WINDOW = 32, WINDOWS = 3000, MAX_SIZE = 1472, TIME_LIMIT_SEC = 20 };

static struct fid_ep *ep;
static struct fid_cq *cq;
static fi_addr_t      peer;
static char           buffers[2 * WINDOW][MAX_SIZE];
static size_t         received;

#define CHECK(_call) check(_call, #_call)

static ssize_t check(ssize_t result, const char *call)
{
    if ((result < 0) && (result != -FI_EAGAIN)) {
        fprintf(stderr, "%s: %s\n", call, fi_strerror((int)-result));
        exit(1);
    }
    return result;
}

static void post_receive(void *buffer)
{
    CHECK(fi_recv(ep, buffer, MAX_SIZE, NULL, FI_ADDR_UNSPEC, buffer));
}

static void open_endpoint(const char *provider, int control)
{
    struct fi_info    *hints   = fi_allocinfo(), *info;
    struct fi_cq_attr  cq_attr = {.format = FI_CQ_FORMAT_CONTEXT};
    struct fi_av_attr  av_attr = {.type = FI_AV_TABLE};
    struct fid_fabric *fabric;
    struct fid_domain *domain;
    struct fid_av     *av;
    char               name[FI_NAME_MAX];
    size_t             length = sizeof(name);

    hints->caps                   = FI_MSG;
    hints->ep_attr->type          = FI_EP_DGRAM;
    hints->ep_attr->protocol      = FI_PROTO_UDP;
    hints->fabric_attr->prov_name = strdup(provider);
    CHECK(fi_getinfo(FI_VERSION(1, 17), "127.0.0.1", NULL, FI_SOURCE, hints, &info));
    CHECK(fi_fabric(info->fabric_attr, &fabric, NULL));
    CHECK(fi_domain(fabric, info, &domain, NULL));
    CHECK(fi_cq_open(domain, &cq_attr, &cq, NULL));
    CHECK(fi_av_open(domain, &av_attr, &av, NULL));
    CHECK(fi_endpoint(domain, info, &ep, NULL));
    CHECK(fi_ep_bind(ep, &cq->fid, FI_TRANSMIT | FI_RECV));
    CHECK(fi_ep_bind(ep, &av->fid, 0));
    CHECK(fi_enable(ep));
    for (int i = 0; i < 2 * WINDOW; ++i) {
        post_receive(buffers[i]);
    }

    CHECK(fi_getname(&ep->fid, name, &length));
    CHECK(write(control, name, length));
    CHECK(read(control, name, length));
    CHECK(fi_av_insert(av, name, 1, &peer, 0, NULL));
}

static void progress(void)
{
    struct fi_cq_entry entries[WINDOW];
    ssize_t            count = CHECK(fi_cq_read(cq, entries, WINDOW));

    for (ssize_t i = 0; i < count; ++i) {
        if (entries[i].op_context != NULL) {
            post_receive(entries[i].op_context);
            ++received;
        }
    }
}

static void send_one(size_t size, int inject)
{
    static const char payload[MAX_SIZE];

    while (CHECK(inject ? fi_inject(ep, payload, size, peer)
                        : fi_send(ep, payload, size, NULL, peer, NULL)) != 0) {
        progress();
    }
}

static void await(size_t count)
{
    while (received < count) {
        progress();
    }
}

static double seconds(void)
{
    struct timespec now;

    clock_gettime(CLOCK_MONOTONIC, &now);
    return (double)now.tv_sec + (double)now.tv_nsec * 1e-9;
}

static double measure(size_t size, int inject)
{
    double start = seconds();

    for (size_t window = 0; window < WINDOWS; ++window) {
        for (int i = 0; i < WINDOW; ++i) {
            send_one(size, inject);
        }
        progress();
        await(window);
    }
    await(WINDOWS);
    return WINDOWS * WINDOW / (seconds() - start);
}

/* To the first or the last CPU that the process may use. */
static void pin(int to_last)
{
    cpu_set_t cpus;
    int       cpu = to_last ? (CPU_SETSIZE - 1) : 0;

    sched_getaffinity(0, sizeof(cpus), &cpus);
    while (!CPU_ISSET(cpu, &cpus)) {
        cpu += to_last ? -1 : 1;
    }
    CPU_ZERO(&cpus);
    CPU_SET(cpu, &cpus);
    sched_setaffinity(0, sizeof(cpus), &cpus);
}

int main(int argc, char **argv)
{
    size_t size = (argc == 4) ? strtoul(argv[2], NULL, 10) : SIZE_MAX;
    int    control[2], is_receiver;

    if ((size > MAX_SIZE) || (socketpair(AF_UNIX, SOCK_SEQPACKET, 0, control) != 0)) {
        fprintf(stderr, "Usage: %s PROVIDER SIZE send|inject\n", argv[0]);
        return 2;
    }

    is_receiver = fork() == 0;
    alarm(TIME_LIMIT_SEC); /* a datagram that is lost after all is not sent again */
    pin(is_receiver);
    open_endpoint(argv[1], control[is_receiver]);
    if (is_receiver) {
        for (size_t window = 1; window <= WINDOWS; ++window) {
            await(window * WINDOW);
            send_one(1, 1);
        }
        return 0;
    }

    printf("%s %zu bytes, %s: %.0f datagrams/s\n", argv[1], size, argv[3],
           measure(size, strcmp(argv[3], "inject") == 0));
    wait(NULL);
    return 0;
}
