/* Parses the benchmark's command line. Short options mean what they mean to ucx_perftest. */

#include "options.h"

#include <tools/option.h>
#include <tools/tool.h>

#include <ctype.h>
#include <sched.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#define BENCH_DEFAULT_PORT   13337
#define BENCH_MAX_ITERATIONS 1000000000000l

/* With no -t: tagged messages over a range of sizes, then a glance at the other operations. */
#define BENCH_DEFAULT_TESTS \
    "tag_lat,tag_bw,ucp_put_lat,ucp_put_bw,ucp_get,ucp_fadd,ucp_am_lat,ucp_am_bw"
#define BENCH_DEFAULT_SIZES "8,256,4k,64k,1m"

/* What can only be interpreted once the whole command line has been read. */
typedef struct {
    const char *tests, *sizes, *transport;
    long        window;
    int         server, local;
} bench_choices_t;

static const bench_transport_t bench_transports[] = {
    {"shm", "sm,self", .is_in_ucx = 1},
    {"tcp", "tcp,self", .is_in_ucx = 1},
    {"udp", "udp,self", .is_in_ucx = 0},
};

static int bench_is_perftest(void)
{
    return strcmp(tool_name, "ucx_perftest") == 0;
}

static void bench_options_help(void)
{
    int as_perftest = bench_is_perftest();

    printf("Usage: %s [OPTION...]%s   two processes on this host\n"
           "       %s [OPTION...]%s   wait for one client\n"
           "       %s [OPTION...] HOST       run against the server on HOST\n",
           tool_name, as_perftest ? " -l      " : "         ", tool_name,
           as_perftest ? "         " : " --server", tool_name);
    printf("\n"
           "Measures latency, message rate and bandwidth, and checks the data.\n"
           "\n"
           "What to measure (the client decides):\n"
           "  -t, --test NAME,...   Tests from the list below, or 'all'\n"
           "  -s, --size SIZE%s\n"
           "  -n, --iterations N    Iterations of each measurement\n"
           "      --time SECONDS    Or its length (default: 0.2, and 0.1 with --versus)\n"
           "  -w, --warmup N        Untimed iterations before it (default: 10 ms worth)\n"
           "  -O, --window N        Operations in flight (default: 32; 1 for ucp_get)\n"
           "      --versus PREFIX   Race the UCX installed there; give it on both hosts\n"
           "      --rounds N        Report the median of N runs (default: 1; 5 with --versus)\n"
           "Where:\n"
           "  -l, --local           Run both sides on this host\n"
           "      --transport NAME  On this host, only 'shm', 'tcp' or 'udp'\n"
           "  -c, --cpu CPU[,CPU]   Pin this side, or both local sides\n"
           "  -p, --port PORT       The server's port (default: %d); with no HOST, serve\n"
           "  -6                    Reach the server over IPv6\n"
           "Output:\n"
           "  -v, --csv             Write CSV\n"
           "      --json            Write JSON\n"
           "  -f, --quiet           Show no progress\n"
           "  -h, --help            Show this text\n"
           "\n"
           "Tests:\n",
           as_perftest ? "       Bytes in a message (default: 8)"
                       : ",...   Bytes in a message: 8, 64k, or 8-1m for each doubling",
           BENCH_DEFAULT_PORT);
    for (size_t i = 0; i < BENCH_NUM_TESTS; ++i) {
        printf("  %-14s%s\n", bench_tests[i].name, bench_tests[i].summary);
    }
}

static void bench_options_cpus(bench_options_t *options, const char *text)
{
    char *copy = tool_format("%s", text), *second = copy;

    options->cpus[0] = tool_parse_number("-c", strsep(&second, ","), 0, CPU_SETSIZE - 1);
    if (second != NULL) {
        options->cpus[1] = tool_parse_number("-c", second, 0, CPU_SETSIZE - 1);
    }
    free(copy);
}

static void bench_options_format(bench_options_t *options, bench_format_t format)
{
    if ((options->format != BENCH_FORMAT_TABLE) && (options->format != format)) {
        tool_fail_usage("choose one of --csv and --json");
    }
    options->format = format;
}

/* Reads a size at *cursor, and moves past it and the spaces around it. */
static uint64_t bench_options_size(const char **cursor, const char *list)
{
    static const char units[] = "kmg";
    const char       *start   = *cursor + strspn(*cursor, " "), *unit;
    unsigned          shift   = 0;
    char             *end;
    uint64_t          value = strtoull(start, &end, 10);

    unit = (*end != '\0') ? strchr(units, tolower((unsigned char)*end)) : NULL;
    if (unit != NULL) {
        shift = 10 * (unit - units + 1);
        end += 1 + (tolower((unsigned char)end[1]) == 'i');
    }
    end += (tolower((unsigned char)*end) == 'b');
    end += strspn(end, " ");

    if (!isdigit((unsigned char)*start) || (strchr(",-", *end) == NULL)) {
        tool_fail_usage("-s takes sizes such as 8, 64k or 8-1m, with commas between, not '%s'",
                        list);
    }
    if (value > (BENCH_MAX_SIZE >> shift)) {
        tool_fail_usage("-s %s is over the limit of %llug", list, BENCH_MAX_SIZE >> 30);
    }
    *cursor = end;
    return value << shift;
}

/* Gives a job those of the sizes that its test can use. */
static void bench_options_sizes(bench_job_t *job, const char *list)
{
    const char *cursor = list;

    do {
        uint64_t size = bench_options_size(&cursor, list), last = size;

        if (*cursor == '-') {
            ++cursor;
            last = bench_options_size(&cursor, list);
        }
        if ((last < size) || (*cursor == '-')) {
            tool_fail_usage("a range in -s %s must be a smaller size, '-' and a larger one", list);
        }

        for (; size <= last; size = (2 * size) ?: 1) {
            if (!bench_test_takes_size(job->test, size)) {
                continue;
            }
            if (job->num_sizes == BENCH_MAX_SIZES) {
                tool_fail_usage("-s takes at most %d sizes", BENCH_MAX_SIZES);
            }
            job->sizes[job->num_sizes++] = size;
        }
    } while (*cursor++ == ',');
}

static const bench_test_t *bench_options_find_test(const char *name)
{
    static const char *const uct_tests[] = {"am_lat", "put_lat", "add_lat", "get",
                                            "fadd",   "swap",    "cswap",   "am_bw",
                                            "put_bw", "get_bw",  "add_mr"};
    char                     known[512]  = "all";

    for (size_t i = 0; i < BENCH_NUM_TESTS; ++i) {
        if (strcasecmp(name, bench_tests[i].name) == 0) {
            return &bench_tests[i];
        }
        snprintf(known + strlen(known), sizeof(known) - strlen(known), ", %s", bench_tests[i].name);
    }
    for (size_t i = 0; i < ucs_static_array_size(uct_tests); ++i) {
        if (strcasecmp(name, uct_tests[i]) == 0) {
            tool_fail_usage("'%s' is a UCT test, and only UCP tests are offered: %s", name, known);
        }
    }
    tool_fail_usage("unknown test '%s'; choose from %s", name, known);
}

/* A test that was named must be able to use one of the sizes; one in a set is just left out. */
static void bench_options_add_job(bench_options_t *options, const bench_choices_t *choices,
                                  const bench_test_t *test, int is_named)
{
    bench_job_t job      = {.test = test, .window = bench_test_window(test, choices->window)};
    int         is_brief = (choices->tests == NULL) && !(test->features & UCP_FEATURE_TAG);

    for (unsigned i = 0; i < options->num_jobs; ++i) {
        if (options->jobs[i].test == test) {
            return;
        }
    }

    bench_options_sizes(&job, choices->sizes ?: is_brief ? "8" : BENCH_DEFAULT_SIZES);
    if (job.num_sizes > 0) {
        options->jobs[options->num_jobs++] = job;
    } else if (is_named) {
        tool_fail_usage("%s takes a size of %s, not -s %s", test->name,
                        (test->data == BENCH_DATA_COUNTER) ? "4 or 8" : "1 or more",
                        choices->sizes);
    }
}

static void bench_options_plan_jobs(bench_options_t *options, const bench_choices_t *choices)
{
    char *names = tool_format("%s", choices->tests ?: BENCH_DEFAULT_TESTS), *state;

    for (char *name = strtok_r(names, ", ", &state); name != NULL;
         name       = strtok_r(NULL, ", ", &state)) {
        if (strcasecmp(name, "all") != 0) {
            bench_options_add_job(options, choices, bench_options_find_test(name),
                                  choices->tests != NULL);
            continue;
        }
        for (size_t i = 0; i < BENCH_NUM_TESTS; ++i) {
            bench_options_add_job(options, choices, &bench_tests[i], 0);
        }
    }
    free(names);

    if (options->num_jobs == 0) {
        tool_fail_usage("-t needs the name of a test");
    }
}

static void bench_options_plan_transports(bench_options_t *options, const char *name)
{
    const char *user_tls = getenv("UCX_TLS");

    if ((name != NULL) && (options->role != BENCH_ROLE_LOCAL)) {
        tool_fail_usage("--transport is for local runs; between hosts, set UCX_TLS on both");
    }
    if ((name == NULL) && ((user_tls != NULL) || (options->role != BENCH_ROLE_LOCAL))) {
        options->transports[options->num_transports++].name = user_tls ?: "auto";
        return;
    }

    for (size_t i = 0; i < ucs_static_array_size(bench_transports); ++i) {
        const bench_transport_t *transport = &bench_transports[i];

        if ((name != NULL) ? (strcasecmp(name, transport->name) == 0)
                           : ((options->versus == NULL) || transport->is_in_ucx)) {
            options->transports[options->num_transports++] = *transport;
        }
    }
    if (options->num_transports == 0) {
        tool_fail_usage(
            "--transport takes 'shm', 'tcp' or 'udp', not '%s'; for others, set UCX_TLS", name);
    }
}

static void bench_options_plan_role(bench_options_t *options, const bench_choices_t *choices)
{
    if (((options->host != NULL) + choices->server + choices->local) > 1) {
        tool_fail_usage("choose one of a host name, --server and --local");
    }

    if (options->host != NULL) {
        options->role = BENCH_ROLE_CLIENT;
    } else if (!choices->local &&
               (choices->server || bench_is_perftest() || (options->port != 0))) {
        options->role = BENCH_ROLE_SERVER;
    }
    if ((options->role != BENCH_ROLE_LOCAL) && (options->cpus[1] != BENCH_AUTO)) {
        tool_fail_usage("between hosts, -c takes one CPU, for this side");
    }
}

static void bench_options_read(bench_options_t *options, bench_choices_t *choices, int argc,
                               char **argv)
{
    const tool_option_t table[] = {
        {'t', "test", .text = &choices->tests},
        {'s', "size", .text = &choices->sizes},
        {'n', "iterations", .number = &options->iterations, .min = 1, .max = BENCH_MAX_ITERATIONS},
        {.word = "time", .seconds = &options->seconds, .min_seconds = 0.001},
        {'w', "warmup", .number = &options->warmup, .max = BENCH_MAX_ITERATIONS},
        {'O', "window", .number = &choices->window, .max = BENCH_MAX_WINDOW},
        {.word = "versus", .text = &options->versus},
        {.word = "rounds", .number = &options->rounds, .min = 1, .max = BENCH_MAX_ROUNDS},
        {.word = "server", .flag = &choices->server},
        {'l', "local", .flag = &choices->local},
        {.word = "transport", .text = &choices->transport},
        {'c', "cpu", .has_value = 1},
        {'p', "port", .number = &options->port, .min = 1, .max = UINT16_MAX},
        {'6', .flag = &options->is_ipv6},
        {'v', .word = "csv"},
        {.word = "json"},
        {'f', "quiet", .flag = &options->quiet},
        {'h', "help", .print = bench_options_help},

        /* ucx_perftest's options for what Weft does not offer. */
        {'m', .has_value = 1},
        {.letter = 'd'},
        {.letter = 'x'},
        {0},
    };
    const tool_option_t *option;

    while ((option = tool_options_read(argc, argv, table)) != NULL) {
        switch (option->letter) {
        case 'c':
            bench_options_cpus(options, optarg);
            break;
        case 'm':
            if ((strcmp(optarg, "host") != 0) && (strcmp(optarg, "host,host") != 0)) {
                tool_fail_usage("-m %s: Weft supports only host memory, not GPU memory", optarg);
            }
            break;
        case 'd':
        case 'x':
            tool_fail_usage("-%c is for UCT tests, which are not offered; set %s instead",
                            option->letter,
                            (option->letter == 'd') ? "UCX_NET_DEVICES" : "UCX_TLS");
        default:
            bench_options_format(options,
                                 (option->letter == 'v') ? BENCH_FORMAT_CSV : BENCH_FORMAT_JSON);
        }
    }

    options->host = argv[optind];
    if ((argc - optind) > 1) {
        tool_fail_usage("name one host, not both '%s' and '%s'", argv[optind], argv[optind + 1]);
    }
}

void bench_options_parse(bench_options_t *options, int argc, char **argv)
{
    bench_choices_t choices = {.sizes = bench_is_perftest() ? "8" : NULL};

    *options = (bench_options_t){
        .iterations = BENCH_AUTO, .warmup = BENCH_AUTO, .cpus = {BENCH_AUTO, BENCH_AUTO}};
    bench_options_read(options, &choices, argc, argv);

    if ((options->iterations != BENCH_AUTO) && (options->seconds != 0)) {
        tool_fail_usage("choose one of -n and --time");
    }
    if (bench_is_perftest() && (strpbrk(choices.sizes, ",:") != NULL)) {
        tool_fail_usage("-s %s asks for a scatter-gather list, which is not offered; "
                        "'weft bench -s' runs several sizes in turn",
                        choices.sizes);
    }

    bench_options_plan_role(options, &choices);
    bench_options_plan_transports(options, choices.transport);
    bench_options_plan_jobs(options, &choices);

    options->port    = options->port ?: BENCH_DEFAULT_PORT;
    options->rounds  = options->rounds ?: (options->versus != NULL) ? 5 : 1;
    options->seconds = options->seconds ?: (options->versus != NULL) ? 0.1 : 0.2;
}
