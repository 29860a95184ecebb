/* weft_sweep [LIFE [NUMBER]]: sweeps every life, or one, or fails just one call of it and shows the
 * log. With SWEEP_TRACE set, a sanitizer prints the stack of the call that fails.
 *
 * Each run is a process of its own. It must end in time, with the descriptors, the mappings and,
 * where ASan can tell, the memory that it started with. */
#include "sweep.h"

#include <ucs/debug/log.h>

#include <fcntl.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/wait.h>
#include <unistd.h>

enum { SWEEP_TIME_LIMIT = 20, SWEEP_MAX_CALLS = 5000, SWEEP_MAX_FD = 128, SWEEP_MAX_FAULTS = 10 };

/* Exit statuses. */
enum { SWEEP_SURVIVED = 100, SWEEP_REFUSED, SWEEP_NOT_REACHED };

__attribute__((weak)) size_t __sanitizer_get_current_allocated_bytes(void);
__attribute__((weak)) void   __lsan_do_leak_check(void);

static int sweep_is_verbose;

/* A library that libfabric loads would take these signals, and leave files behind. */
const char *__asan_default_options(void)
{
    return "handle_segv=2:handle_abort=2";
}

void sweep_fail(const char *file, int line, const char *condition)
{
    fprintf(stderr, "%s:%d: it does not hold that %s, after the failure of %s\n", file, line,
            condition, (sweep_victim() != NULL) ? sweep_victim() : "nothing");
    _exit(EXIT_FAILURE);
}

static ucs_log_func_rc_t sweep_log(const char *file, unsigned line, const char *function,
                                   ucs_log_level_t level, const ucs_log_component_config_t *config,
                                   const char *format, va_list args)
{
    return (sweep_is_verbose || (sweep_victim() == NULL)) ? UCS_LOG_FUNC_RC_CONTINUE
                                                          : UCS_LOG_FUNC_RC_STOP;
}

static unsigned sweep_count_fds(void)
{
    unsigned count = 0;

    for (int fd = 0; fd < SWEEP_MAX_FD; ++fd) {
        count += (fcntl(fd, F_GETFD) >= 0);
    }
    return count;
}

static size_t sweep_allocated(void)
{
    return (__sanitizer_get_current_allocated_bytes != NULL)
               ? __sanitizer_get_current_allocated_bytes()
               : 0;
}

/* Returns an exit status. */
static int sweep_run(const sweep_life_t *life, unsigned number)
{
    unsigned fds       = sweep_count_fds();
    long     mapped    = sweep_mapped();
    size_t   allocated = sweep_allocated();
    int      is_whole;

    alarm(SWEEP_TIME_LIMIT);
    sweep_aim(number);
    is_whole = life->run();
    sweep_aim(0);
    alarm(0);

    SWEEP_CHECK(is_whole || (sweep_victim() != NULL));
    SWEEP_CHECK(sweep_count_fds() == fds);
    SWEEP_CHECK(sweep_mapped() == mapped);

    /* The full check is slow. It tells a leak from a table that lasts as long as the process. */
    if ((sweep_allocated() > allocated) && (__lsan_do_leak_check != NULL) && (number > 0)) {
        __lsan_do_leak_check();
    }
    return (sweep_victim() == NULL) ? SWEEP_NOT_REACHED : is_whole ? SWEEP_SURVIVED : SWEEP_REFUSED;
}

static int sweep_fork(const sweep_life_t *life, unsigned number)
{
    pid_t child;
    int   status;

    fflush(stdout);
    child = fork();
    if (child == 0) {
        _exit(sweep_run(life, number));
    }

    SWEEP_CHECK((child > 0) && (waitpid(child, &status, 0) == child));
    if (WIFEXITED(status) && (WEXITSTATUS(status) >= SWEEP_SURVIVED)) {
        return WEXITSTATUS(status);
    }

    printf("FAILED: weft_sweep %s %u: %s\n", life->name, number,
           WIFEXITED(status)               ? "see above"
           : (WTERMSIG(status) == SIGALRM) ? "it hangs"
                                           : strsignal(WTERMSIG(status)));
    return EXIT_FAILURE;
}

/* Returns the number of runs that went wrong. */
static unsigned sweep_life(const sweep_life_t *life, unsigned only)
{
    unsigned refused = 0, survived = 0, faults = 0, number = (only > 0) ? only : 1;
    int      outcome;

    setenv("UCX_TLS", life->transports, 1);

    /* A whole life first, so that what is made once in a process does not count as growth. The
     * first life is there to fail just those calls. */
    if (life != sweep_ucp_lives) {
        sweep_run(life, 0);
    }

    do {
        outcome = sweep_fork(life, number);
        refused += (outcome == SWEEP_REFUSED);
        survived += (outcome == SWEEP_SURVIVED);
        faults += (outcome == EXIT_FAILURE);
        SWEEP_CHECK(++number < SWEEP_MAX_CALLS);
    } while ((outcome != SWEEP_NOT_REACHED) && (only == 0) && (faults < SWEEP_MAX_FAULTS));

    printf("%-16s %4u failures gave an error, %3u were overcome, %u went wrong\n", life->name,
           refused, survived, faults);
    SWEEP_CHECK((only > 0) || (refused > 0));
    return faults;
}

int main(int argc, char **argv)
{
    static const sweep_life_t *const lists[] = {sweep_ucp_lives,
#ifdef HAVE_FABRIC
                                                sweep_fabric_lives
#endif
    };
    unsigned only = (argc > 2) ? strtoul(argv[2], NULL, 10) : 0, faults = 0, count = 0;

    sweep_is_verbose = (only > 0);
    setenv("UCX_NET_DEVICES", "lo", 1);
    ucs_log_push_handler(sweep_log);

    for (size_t i = 0; i < ucs_static_array_size(lists); ++i) {
        for (const sweep_life_t *life = lists[i]; life->name != NULL; ++life) {
            if ((argc == 1) || (strcmp(argv[1], life->name) == 0)) {
                faults += sweep_life(life, only);
                ++count;
            }
        }
    }

    if (count == 0) {
        fprintf(stderr, "there is no life called \"%s\"\n", argv[1]);
    }
    return (faults > 0) || (count == 0);
}
