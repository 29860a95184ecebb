/* Runs seeds: `weft_sim [-v] [FIRST [COUNT]]`. With -v, every step is printed. */
#include "program.h"

#include <ucs/debug/log.h>

#include <malloc.h>
#include <signal.h>
#include <stdio.h>
#include <unistd.h>

enum {
    SIM_DEFAULT_SEEDS = 4000,
    SIM_GOAL_SEEDS    = 1000, /* a run of so many has to reach every goal */
    SIM_SEED_SECONDS  = 120   /* real ones, after which a seed is taken to be in an endless loop */
};

static const char *const sim_goal_names[SIM_GOALS] = {
    [SIM_GOAL_CROSSED_CONNECT]     = "crossed connects",
    [SIM_GOAL_FAILED_PATH]         = "a path that fails",
    [SIM_GOAL_FULL_LINK]           = "a full link",
    [SIM_GOAL_HELD_FRAME]          = "a held frame",
    [SIM_GOAL_CUT_PAYLOAD]         = "a bulk frame that is cut",
    [SIM_GOAL_DIRECT_GET]          = "a direct get",
    [SIM_GOAL_LOST_FRAME]          = "a frame lost in a break",
    [SIM_GOAL_REFUSED_CREDIT]      = "a refusal of credit",
    [SIM_GOAL_RETURNED_CREDIT]     = "a recall of credit",
    [SIM_GOAL_ALLOWANCE]           = "a stream on an allowance",
    [SIM_GOAL_RETIREMENT]          = "a proposal to retire",
    [SIM_GOAL_CROSSED_RETIREMENT]  = "crossed proposals to retire",
    [SIM_GOAL_DECLINED_RETIREMENT] = "a declined proposal to retire",
    [SIM_GOAL_DATA_PIECE]          = "a payload in pieces",
    [SIM_GOAL_PUT_PIECE]           = "a put in pieces",
    [SIM_GOAL_ABORTED_PAYLOAD]     = "an aborted payload",
    [SIM_GOAL_HANDOVER]            = "a payload that is handed over",
    [SIM_GOAL_RESUMPTION]          = "a link that resumes",
    [SIM_GOAL_FAILOVER]            = "a link that changes its path",
    [SIM_GOAL_REPEATED_BYTES]      = "bytes that come by two connections",
    [SIM_GOAL_RESUMED_DRAIN]       = "a closed link that resumes",
    [SIM_GOAL_LOST_VERDICT]        = "a first verdict that a claim replaces",
    [SIM_GOAL_STALE_CLAIM]         = "a stale or forged claim",
    [SIM_GOAL_CANCELLED_SEND]      = "a cancelled send",
    [SIM_GOAL_REPORTED_LOSS]       = "a loss that a close reports",
    [SIM_GOAL_STRIPED_MESSAGE]     = "a piece of a message or a get on a further lane",
    [SIM_GOAL_STRIPED_PUT]         = "a piece of a put on a further lane",
    [SIM_GOAL_STRIPED_PUTS]        = "puts that are striped at once",
    [SIM_GOAL_ABANDONED_PUT]       = "a striped put that is given up",
    [SIM_GOAL_ASKED_LANE]          = "lanes that the acceptor asks for",
    [SIM_GOAL_LOST_PIECE]          = "a piece lost with its lane",
    [SIM_GOAL_SILENT_LANE]         = "a lane that falls silent"};

int sim_is_tracing;

static uint64_t sim_goals_of_seed; /* a bit for each */
static char     sim_replay_hint[512];

void sim_reach(sim_goal_t goal)
{
    sim_goals_of_seed |= UCS_BIT(goal);
}

static void sim_vprint(const char *format, va_list args)
{
    fprintf(stderr, "%11.6f  ", ucs_time_to_sec(sim_now()));
    vfprintf(stderr, format, args);
    fputc('\n', stderr);
}

void sim_print(const char *format, ...)
{
    va_list args;

    va_start(args, format);
    sim_vprint(format, args);
    va_end(args);
}

static void sim_print_replay_hint(void)
{
    (void)!write(STDERR_FILENO, sim_replay_hint, strlen(sim_replay_hint));
}

void sim_fail(const char *format, ...)
{
    va_list args;

    va_start(args, format);
    sim_vprint(format, args);
    va_end(args);
    sim_print_replay_hint();
    _exit(EXIT_FAILURE);
}

static void sim_on_signal(int number)
{
    sim_print_replay_hint();
    signal(number, SIG_DFL);
    raise(number);
}

/* AddressSanitizer calls this before its report. */
void __asan_on_error(void)
{
    sim_print_replay_hint();
}

static void sim_catch_signals(void)
{
    signal(SIGABRT, sim_on_signal);
    signal(SIGALRM, sim_on_signal);
#ifndef __SANITIZE_ADDRESS__
    signal(SIGSEGV, sim_on_signal);
#endif
}

/* A slow peer draws a warning, and so does a fault of the network. Any other is a failure. */
static int sim_is_expected_warning(const char *text)
{
    return (strstr(text, "still waiting") != NULL) ||
           (strstr(text, "for its reply has been closed") != NULL) ||
           (sim_program.has_faults &&
            ((strstr(text, "has ended") != NULL) || (strstr(text, "cannot reach") != NULL)));
}

static ucs_log_func_rc_t sim_on_log(const char *file, unsigned line, const char *function,
                                    ucs_log_level_t level, const ucs_log_component_config_t *config,
                                    const char *format, va_list args)
{
    char text[1024];

    vsnprintf(text, sizeof(text), format, args);
    SIM_CHECK((level > UCS_LOG_LEVEL_WARN) || sim_is_expected_warning(text), "Weft logs: %s", text);
    SIM_TRACE("Weft logs: %s", text);
    return UCS_LOG_FUNC_RC_STOP;
}

static void sim_run_seed(const char *command, unsigned long seed)
{
    snprintf(sim_replay_hint, sizeof(sim_replay_hint),
             "seed %lu has failed; to see each of its steps, run: %s -v %lu\n", seed, command,
             seed);
    alarm(SIM_SEED_SECONDS);
    sim_goals_of_seed = 0;
    sim_world_start(seed);
    sim_program_run();
    sim_world_finish();
}

static int sim_report_goals(const unsigned long *counts)
{
    int has_reached_all = 1;

    for (unsigned goal = 0; goal < SIM_GOALS; ++goal) {
        printf("%8lu with %s\n", counts[goal], sim_goal_names[goal]);
        has_reached_all &= (counts[goal] > 0);
    }
    if (!has_reached_all) {
        printf("no seed has reached some of those; see what test/sim/program.c draws\n");
    }
    return has_reached_all;
}

int main(int argc, char **argv)
{
    unsigned long        first = 1, count = SIM_DEFAULT_SEEDS, counts[SIM_GOALS] = {0};
    char               **arg = argv + 1;
    ucs_async_context_t *async;

    if ((*arg != NULL) && (strcmp(*arg, "-v") == 0)) {
        sim_is_tracing = 1;
        ++arg;
    }
    if (*arg != NULL) {
        first = strtoul(arg[0], NULL, 0);
        count = (arg[1] != NULL) ? strtoul(arg[1], NULL, 0) : 1;
    }
    if ((first == 0) || (count == 0)) {
        fprintf(stderr, "usage: %s [-v] [FIRST_SEED [COUNT]], with numbers above 0\n", argv[0]);
        return EXIT_FAILURE;
    }

    /* Most of a seed's time would go to faulting pages in, and to starting the service thread,
     * which has nothing to do here. */
    mallopt(M_MMAP_THRESHOLD, 32 * SIM_MIB);
    mallopt(M_TRIM_THRESHOLD, 512 * SIM_MIB);
    SIM_CHECK(ucs_async_context_create(UCS_ASYNC_MODE_THREAD_MUTEX, &async) == UCS_OK,
              "cannot start the service thread");

    sim_catch_signals();
    ucs_log_push_handler(sim_on_log);
    for (unsigned long seed = first; seed < first + count; ++seed) {
        sim_run_seed(argv[0], seed);
        for (unsigned goal = 0; goal < SIM_GOALS; ++goal) {
            counts[goal] += !!(sim_goals_of_seed & UCS_BIT(goal));
        }
    }
    if (count >= SIM_GOAL_SEEDS) {
        snprintf(sim_replay_hint, sizeof(sim_replay_hint), "that is a case of test/sim/rails.c\n");
        sim_rails_run();
    }
    ucs_async_context_destroy(async);

    printf("%8lu seeds have passed\n", count);
    return ((count < SIM_GOAL_SEEDS) || sim_report_goals(counts)) ? EXIT_SUCCESS : EXIT_FAILURE;
}
