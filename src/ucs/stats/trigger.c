/* Writes the statistics at exit, at the last close, at an interval or on a signal. The last two
 * have a thread of their own, which exists only if they are asked for: on the service thread, a
 * slow disk or a full pipe would hold up handshakes and acknowledgements. */
#include <ucs/stats/report.h>

#include <ucs/config/global_config.h>
#include <ucs/debug/log.h>
#include <ucs/sys/error.h>
#include <ucs/sys/thread.h>
#include <ucs/time/time.h>

#include <errno.h>
#include <pthread.h>
#include <semaphore.h>
#include <signal.h>
#include <stdlib.h>

static struct {
    pthread_once_t   once;
    int              is_started;         /* in this process */
    int              has_reported_close; /* atomic */
    sem_t            signals;
    struct sigaction previous;
} ucs_stats_triggers = {.once = PTHREAD_ONCE_INIT};

/* The program may end with _exit(), so this can be the last chance. An MPI opens and closes workers
 * just to look at them, which is not worth a report. */
void ucs_stats_on_last_close(void)
{
    const ucs_global_config_t *config = ucs_global_config();

    if ((config->stats_dest[0] != '\0') && config->stats_trigger.at_close &&
        ucs_stats_report_news(config->stats_dest, "close")) {
        __atomic_store_n(&ucs_stats_triggers.has_reported_close, 1, __ATOMIC_RELAXED);
    }
}

static void ucs_stats_at_exit(void)
{
    const ucs_global_config_t *config = ucs_global_config();

    if ((config->stats_dest[0] == '\0') || !config->stats_trigger.at_exit) {
        return;
    }

    if (__atomic_load_n(&ucs_stats_triggers.has_reported_close, __ATOMIC_RELAXED)) {
        ucs_stats_report_news(config->stats_dest, "exit");
    } else {
        ucs_stats_report(config->stats_dest, "exit");
    }
}

/* The program's own handler, if it has one, still runs. */
static void ucs_stats_on_signal(int number, siginfo_t *info, void *context)
{
    const struct sigaction *previous    = &ucs_stats_triggers.previous;
    int                     saved_errno = errno;

    sem_post(&ucs_stats_triggers.signals);
    errno = saved_errno;

    if ((previous->sa_handler == SIG_DFL) || (previous->sa_handler == SIG_IGN)) {
        return;
    }
    if (previous->sa_flags & SA_SIGINFO) {
        previous->sa_sigaction(number, info, context);
    } else {
        previous->sa_handler(number);
    }
}

/* Waits for a signal or until *due_p, which it then moves on. Returns which of the two came. */
static const char *ucs_stats_await_trigger(ucs_time_t interval, ucs_time_t *due_p)
{
    const struct timespec due = {*due_p / UCS_NSEC_PER_SEC, *due_p % UCS_NSEC_PER_SEC};

    if (TEMP_FAILURE_RETRY(sem_clockwait(&ucs_stats_triggers.signals, CLOCK_MONOTONIC, &due)) ==
        0) {
        return "signal";
    }

    *due_p = ucs_time_now() + interval;
    return "timer";
}

/* Ends at the first report that cannot be written, so that its warning does not repeat. */
static void *ucs_stats_thread_main(void *arg)
{
    const ucs_global_config_t *config  = arg;
    double                     seconds = config->stats_trigger.interval;
    ucs_time_t interval = (seconds > 0) ? ucs_time_from_sec(seconds) : UCS_TIME_INFINITY;
    ucs_time_t due      = ucs_time_now() + interval;

    pthread_setname_np(pthread_self(), "weft-stats");
    while (ucs_stats_report(config->stats_dest, ucs_stats_await_trigger(interval, &due)) ==
           UCS_OK) {
    }
    return NULL;
}

static void ucs_stats_thread_start(const ucs_global_config_t *config)
{
    pthread_t thread;
    int       error = ucs_thread_start(&thread, ucs_stats_thread_main, (void *)config);

    if (error == 0) {
        pthread_detach(thread);
    } else {
        ucs_warn("cannot start the thread for UCX_STATS_TRIGGER: %s", ucs_sys_strerror(error));
    }
}

static void ucs_stats_catch(int number)
{
    struct sigaction action = {.sa_sigaction = ucs_stats_on_signal,
                               .sa_flags     = SA_SIGINFO | SA_RESTART};
    struct sigaction current;

    /* A forked child has the handler already. */
    sigaction(number, NULL, &current);
    if (current.sa_sigaction != ucs_stats_on_signal) {
        ucs_stats_triggers.previous = current;
        sigaction(number, &action, NULL);
    }
}

static void ucs_stats_triggers_fork_child(void)
{
    ucs_stats_triggers.is_started         = 0;
    ucs_stats_triggers.has_reported_close = 0;
    sem_init(&ucs_stats_triggers.signals, 0, 0);
}

static void ucs_stats_triggers_init(void)
{
    sem_init(&ucs_stats_triggers.signals, 0, 0);
    pthread_atfork(NULL, NULL, ucs_stats_triggers_fork_child);
    atexit(ucs_stats_at_exit);
}

void ucs_stats_triggers_start(void)
{
    const ucs_global_config_t *config  = ucs_global_config();
    const ucs_stats_trigger_t *trigger = &config->stats_trigger;

    pthread_once(&ucs_stats_triggers.once, ucs_stats_triggers_init);
    if ((config->stats_dest[0] == '\0') || ((trigger->signal == 0) && (trigger->interval == 0)) ||
        __atomic_exchange_n(&ucs_stats_triggers.is_started, 1, __ATOMIC_RELAXED)) {
        return;
    }

    if (trigger->signal != 0) {
        ucs_stats_catch(trigger->signal);
    }
    ucs_stats_thread_start(config);
}
