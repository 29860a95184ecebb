/* The measurements of `scale` that need only UCP.
 *
 *     scale_ucp MODE [COUNT]
 *
 * Prints lines of "name value", and exits with 1 if a call fails or a message is wrong. Times are
 * CPU time wherever nothing has to wait, so that other work on the machine matters little. */
#define _GNU_SOURCE
#include <ucp/api/ucp.h>

#include <malloc.h>
#include <poll.h>
#include <pthread.h>
#include <sched.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/prctl.h>
#include <sys/resource.h>
#include <sys/socket.h>
#include <sys/wait.h>
#include <time.h>
#include <unistd.h>

#define CHECK(condition) require(condition, __LINE__, #condition)

enum { KIB = 1024, MAX_ADDRESS = 64 * KIB };

static const ucp_request_param_t plain;

static ucp_context_h context;
static int           control; /* a socket to the other process */
static double        longest_call;

static void require(int condition, int line, const char *text)
{
    if (!condition) {
        fprintf(stderr, "scale_ucp.c:%d: %s\n", line, text);
        _exit(1);
    }
}

static void *array(size_t count, size_t size)
{
    void *memory = malloc(count * size);

    CHECK(memory != NULL);
    explicit_bzero(memory, count * size); /* so that it is resident before anything is measured */
    return memory;
}

/* ---- Instruments ---- */

static double seconds(clockid_t clock)
{
    struct timespec time;

    clock_gettime(clock, &time);
    return time.tv_sec + time.tv_nsec * 1e-9;
}

static double now(void)
{
    return seconds(CLOCK_MONOTONIC);
}

static double cpu_time(void)
{
    return seconds(CLOCK_THREAD_CPUTIME_ID);
}

/* Shared pages count in full. */
static double resident_bytes(void)
{
    FILE  *file = fopen("/proc/self/smaps_rollup", "r");
    double kib  = 0;

    CHECK((file != NULL) && (fscanf(file, "%*[^\n] Rss: %lf", &kib) == 1));
    fclose(file);
    return kib * KIB;
}

/* What follows cannot then hide in free memory that is still resident. */
static double baseline_bytes(void)
{
    malloc_trim(0);
    return resident_bytes();
}

static void report(const char *name, double value)
{
    printf("%s %f\n", name, value);
    fflush(stdout);
}

/* ---- UCP ---- */

static void open_context(void)
{
    ucp_params_t params = {.field_mask =
                               UCP_PARAM_FIELD_FEATURES | UCP_PARAM_FIELD_MT_WORKERS_SHARED,
                           .features          = UCP_FEATURE_TAG | UCP_FEATURE_STREAM,
                           .mt_workers_shared = 1};

    CHECK(ucp_init(&params, NULL, &context) == UCS_OK);
}

typedef struct {
    ucp_worker_h   worker;
    ucp_address_t *address;
    size_t         length;
} node_t;

static node_t open_node(void)
{
    ucp_worker_params_t params = {.field_mask  = UCP_WORKER_PARAM_FIELD_THREAD_MODE,
                                  .thread_mode = UCS_THREAD_MODE_SINGLE};
    node_t              node;

    CHECK(ucp_worker_create(context, &params, &node.worker) == UCS_OK);
    CHECK(ucp_worker_get_address(node.worker, &node.address, &node.length) == UCS_OK);
    return node;
}

static ucp_ep_h open_ep(ucp_worker_h worker, const ucp_address_t *address)
{
    ucp_ep_params_t params = {.field_mask = UCP_EP_PARAM_FIELD_REMOTE_ADDRESS, .address = address};
    ucp_ep_h        ep;

    CHECK(ucp_ep_create(worker, &params, &ep) == UCS_OK);
    return ep;
}

static int is_pending(void *request)
{
    return UCS_PTR_IS_PTR(request) && (ucp_request_check_status(request) == UCS_INPROGRESS);
}

static void progress_timed(ucp_worker_h worker)
{
    double start = cpu_time(), time;

    ucp_worker_progress(worker);
    time         = cpu_time() - start;
    longest_call = (time > longest_call) ? time : longest_call;
}

/* The process that it waits for may be on the same core. */
static void progress_politely(ucp_worker_h worker)
{
    if (ucp_worker_progress(worker) == 0) {
        sched_yield();
    }
}

/* Progresses `own` and, unless it is NULL, a peer in this process. */
static void finish(void *request, ucp_worker_h own, ucp_worker_h peer)
{
    while (is_pending(request)) {
        if (peer == NULL) {
            progress_politely(own);
        } else {
            progress_timed(own);
            progress_timed(peer);
        }
    }

    if (UCS_PTR_IS_PTR(request)) {
        CHECK(ucp_request_check_status(request) == UCS_OK);
        ucp_request_free(request);
    } else {
        CHECK(request == NULL);
    }
}

static void *send_word(ucp_ep_h ep, const uint64_t *word, ucp_tag_t tag)
{
    return ucp_tag_send_nbx(ep, word, sizeof(*word), tag, &plain);
}

static void *recv_word(ucp_worker_h worker, uint64_t *word, ucp_tag_t tag)
{
    return ucp_tag_recv_nbx(worker, word, sizeof(*word), tag, UINT64_MAX, &plain);
}

/* ---- A second process ---- */

/* Returns 0 in the child. */
static pid_t split(void)
{
    struct rlimit files;
    int           ends[2];
    pid_t         child;

    CHECK(getrlimit(RLIMIT_NOFILE, &files) == 0);
    files.rlim_cur = files.rlim_max;
    CHECK(setrlimit(RLIMIT_NOFILE, &files) == 0);

    CHECK(socketpair(AF_UNIX, SOCK_SEQPACKET, 0, ends) == 0);
    CHECK((child = fork()) >= 0);
    control = ends[child == 0];
    close(ends[child != 0]);
    if (child == 0) {
        prctl(PR_SET_PDEATHSIG, SIGKILL);
    }
    open_context();
    return child;
}

static void tell_address(const node_t *node)
{
    CHECK(write(control, node->address, node->length) == (ssize_t)node->length);
}

static const ucp_address_t *hear_address(void)
{
    static char address[MAX_ADDRESS];

    CHECK(read(control, address, sizeof(address)) > 0);
    return (const ucp_address_t *)address;
}

/* Waits, making progress, until the other process is here too. */
static void meet(const node_t *nodes, int count)
{
    struct pollfd other = {.fd = control, .events = POLLIN};
    char          byte  = 0;

    CHECK(write(control, &byte, 1) == 1);
    for (; poll(&other, 1, (count > 0) ? 0 : -1) == 0; sched_yield()) {
        for (int i = 0; i < count; ++i) {
            ucp_worker_progress(nodes[i].worker);
        }
    }
    CHECK(read(control, &byte, 1) == 1);
}

/* ---- Starting ---- */

static void run_start(int unused)
{
    double start = now();
    node_t node;

    open_context();
    node = open_node();
    report("ms", (now() - start) * 1e3);
    report("mib", resident_bytes() / KIB / KIB);
    report("address", node.length);
}

/* ---- Idle peers: workers of a second process, each of which has been busy ---- */

/* Enough to go round any ring, and then a longer message of each kind. */
static void converse(ucp_worker_h worker, ucp_ep_h ep, ucp_tag_t tag)
{
    enum { SHORT = 64, ALL = SHORT + 2 };
    static char out[ALL][64 * KIB], in[ALL][64 * KIB];
    void       *requests[2 * ALL];

    for (int i = 0; i < ALL; ++i) {
        size_t length = (i < SHORT) ? KIB : (i == SHORT) ? (16 * KIB) : (64 * KIB);

        out[i][0]           = (char)(tag + i);
        requests[2 * i]     = ucp_tag_recv_nbx(worker, in[i], length, tag, UINT64_MAX, &plain);
        requests[2 * i + 1] = ucp_tag_send_nbx(ep, out[i], length, tag, &plain);
    }
    for (int i = 0; i < 2 * ALL; ++i) {
        finish(requests[i], worker, NULL);
    }
    for (int i = 0; i < ALL; ++i) {
        CHECK(in[i][0] == out[i][0]);
    }
}

static void spin(ucp_worker_h worker, int calls)
{
    while (calls-- > 0) {
        ucp_worker_progress(worker);
    }
}

static void be_peers(int count)
{
    const ucp_address_t *hub   = hear_address();
    node_t              *nodes = array(count, sizeof(*nodes));

    for (int i = 0; i < count; ++i) {
        nodes[i] = open_node();
        tell_address(&nodes[i]);
    }
    for (int i = 0; i < count; ++i) {
        meet(NULL, 0);
        converse(nodes[i].worker, open_ep(nodes[i].worker, hub), i);
        meet(&nodes[i], 1);
    }

    /* They go on making progress for a while, as the ranks of a job would. */
    meet(NULL, 0);
    for (int round = 0; round < 3; ++round) {
        for (int i = 0; i < count; ++i) {
            spin(nodes[i].worker, 600);
        }
        usleep(100000);
    }
    meet(NULL, 0);
    pause();
}

static double time_empty_progress(ucp_worker_h worker)
{
    enum { CALLS = 1 << 16 };
    double best = 1;

    for (int round = 0; round < 3; ++round) {
        double start = cpu_time(), time;

        spin(worker, CALLS);
        time = (cpu_time() - start) / CALLS;
        best = (time < best) ? time : best;
    }
    return best;
}

static void spin_for(ucp_worker_h worker, double duration)
{
    for (double end = cpu_time() + duration; cpu_time() < end;) {
        spin(worker, 1000);
    }
}

static void run_peers(int count)
{
    ucp_ep_h *eps = array(count, sizeof(*eps));
    double    before;
    node_t    hub;

    if (split() == 0) {
        be_peers(count);
    }

    hub = open_node();
    tell_address(&hub);
    eps[0] = open_ep(hub.worker, hear_address());
    before = baseline_bytes();
    for (int i = 1; i < count; ++i) {
        eps[i] = open_ep(hub.worker, hear_address());
    }
    report("unused", (resident_bytes() - before) / count);

    /* The first conversation sets up what a worker needs only once. */
    for (int i = 0; i < count; ++i) {
        before = (i == 1) ? baseline_bytes() : before;
        meet(NULL, 0);
        converse(hub.worker, eps[i], i);
        meet(&hub, 1);
    }

    spin_for(hub.worker, 0.1);
    report("ns", time_empty_progress(hub.worker) * 1e9);

    meet(NULL, 0);
    meet(&hub, 1);
    spin_for(hub.worker, 0.2);
    report("kib", (resident_bytes() - before) / count / KIB);
}

/* ---- A storm: every client connects while the server is stopped ---- */

static void be_server(int count)
{
    node_t   server = open_node();
    uint64_t word;

    tell_address(&server);
    for (int i = 0; i < count; ++i) {
        finish(recv_word(server.worker, &word, i), server.worker, NULL);
        CHECK(word == (uint64_t)i);
    }
    meet(&server, 1);
    pause();
}

static void run_storm(int count)
{
    node_t              *nodes    = array(count, sizeof(*nodes));
    uint64_t            *words    = array(count, sizeof(*words));
    void               **requests = array(count, sizeof(*requests));
    pid_t                server   = split();
    const ucp_address_t *address;
    double               start;

    if (server == 0) {
        be_server(count);
    }

    address = hear_address();
    for (int i = 0; i < count; ++i) {
        nodes[i] = open_node();
    }

    CHECK((kill(server, SIGSTOP) == 0) && (waitpid(server, NULL, WUNTRACED) == server));
    start = now();
    for (int i = 0; i < count; ++i) {
        words[i]    = i;
        requests[i] = send_word(open_ep(nodes[i].worker, address), &words[i], i);
    }
    CHECK(kill(server, SIGCONT) == 0);

    meet(nodes, count);
    for (int i = 0; i < count; ++i) {
        finish(requests[i], nodes[i].worker, NULL);
    }
    report("s", now() - start);
}

/* ---- Growth, between two workers of this process ---- */

/* Makes endpoints on both sides, sends a word over each, and closes them. */
static void cycle_endpoints(const node_t *a, const node_t *b, int count)
{
    const ucp_request_param_t whole    = {.op_attr_mask = UCP_OP_ATTR_FIELD_FLAGS,
                                          .flags        = UCP_STREAM_RECV_FLAG_WAITALL};
    ucp_ep_h                 *eps      = array(2 * count, sizeof(*eps));
    uint64_t                 *words    = array(count, sizeof(*words));
    void                    **requests = array(2 * count, sizeof(*requests));
    double                    before = baseline_bytes(), start = cpu_time();
    uint64_t                  word;
    size_t                    length;

    for (int i = 0; i < count; ++i) {
        eps[i]         = open_ep(a->worker, b->address);
        eps[count + i] = open_ep(b->worker, a->address);
    }
    report("bytes", (resident_bytes() - before) / (2 * count));

    for (int i = 0; i < count; ++i) {
        words[i]    = i;
        requests[i] = ucp_stream_send_nbx(eps[i], &words[i], sizeof(word), &plain);
    }
    for (int i = 0; i < count; ++i) {
        finish(ucp_stream_recv_nbx(eps[count + i], &word, sizeof(word), &length, &whole), b->worker,
               a->worker);
        finish(requests[i], a->worker, b->worker);
        CHECK(word == words[i]);
    }

    for (int i = 0; i < 2 * count; ++i) {
        requests[i] = ucp_ep_close_nbx(eps[i], &plain);
    }
    report("us", (cpu_time() - start) * 1e6 / count); /* the rest mostly waits for the kernel */
    for (int i = 0; i < 2 * count; ++i) {
        finish(requests[i], a->worker, b->worker);
    }
}

/* Two workers that have exchanged a message. Returns the endpoint from the first to the second. */
static ucp_ep_h open_pair(node_t *a, node_t *b)
{
    uint64_t word = 0;
    ucp_ep_h ep;

    open_context();
    *a = open_node();
    *b = open_node();
    ep = open_ep(a->worker, b->address);
    open_ep(b->worker, a->address);
    finish(send_word(ep, &word, 0), a->worker, b->worker);
    finish(recv_word(b->worker, &word, 0), a->worker, b->worker);
    longest_call = 0;
    return ep;
}

static void run_endpoints(int count)
{
    node_t a, b;

    open_pair(&a, &b);
    cycle_endpoints(&a, &b, count);
    report("longest", longest_call * 1e6);
}

/* Messages queue at the sender, then at the receiver, which takes the newest first. */
static void run_queue(int count)
{
    uint64_t *words    = array(count + 1, sizeof(*words));
    void    **requests = array(count + 1, sizeof(*requests));
    node_t    a, b;
    ucp_ep_h  ep     = open_pair(&a, &b);
    double    before = baseline_bytes(), start = cpu_time();
    uint64_t  word;

    for (int i = 0; i <= count; ++i) {
        words[i]    = i;
        requests[i] = send_word(ep, &words[i], i);
    }
    for (int i = count; i >= 0; --i) {
        finish(recv_word(b.worker, &word, i), a.worker, b.worker);
        CHECK(word == words[i]);
    }
    for (int i = 0; i <= count; ++i) {
        finish(requests[i], a.worker, b.worker);
    }

    report("ns", (cpu_time() - start) * 1e9 / count);
    report("bytes", (resident_bytes() - before) / count);
    report("longest", longest_call * 1e6);
}

/* ---- Threads ---- */

/* Passes messages between a worker's two ends, and stores the time that one takes. */
static void *work(void *result)
{
    enum { BATCH = 10000 };
    node_t   node  = open_node();
    ucp_ep_h ep    = open_ep(node.worker, node.address);
    double   start = cpu_time(), end = now() + 0.2, count = 0;
    uint64_t out = 0, in;

    for (; now() < end; count += BATCH) {
        for (int i = 0; i < BATCH; ++i, ++out) {
            void *request = recv_word(node.worker, &in, 0);

            finish(send_word(ep, &out, 0), node.worker, NULL);
            finish(request, node.worker, NULL);
            CHECK(in == out);
        }
    }
    *(double *)result = (cpu_time() - start) / count;
    return NULL;
}

/* Two processes show what the cores themselves take from each other. */
static void run_threads(int unused)
{
    double    apart, together[2];
    pthread_t thread;
    pid_t     child = split();

    meet(NULL, 0);
    CHECK((pthread_create(&thread, NULL, work, &apart) == 0) && (pthread_join(thread, NULL) == 0));
    if (child == 0) {
        _exit(0);
    }
    CHECK(waitpid(child, NULL, 0) == child);

    CHECK(pthread_create(&thread, NULL, work, &together[1]) == 0);
    work(&together[0]);
    CHECK(pthread_join(thread, NULL) == 0);
    report("ratio", (together[0] + together[1]) / 2 / apart);
}

int main(int argc, char **argv)
{
    static const struct {
        const char *name;
        void (*run)(int count);
    } modes[] = {{"start", run_start},         {"peers", run_peers}, {"storm", run_storm},
                 {"endpoints", run_endpoints}, {"queue", run_queue}, {"threads", run_threads}};
    int count = (argc > 2) ? atoi(argv[2]) : 1;

    for (size_t i = 0; (argc > 1) && (count > 0) && (i < sizeof(modes) / sizeof(*modes)); ++i) {
        if (strcmp(argv[1], modes[i].name) == 0) {
            modes[i].run(count);
            _exit(0); /* taking thousands of workers down would only take time */
        }
    }
    fprintf(stderr, "usage: scale_ucp start|peers|storm|endpoints|queue|threads [COUNT]\n");
    return 2;
}
