/* The list of what an exit waits for. */
#include "linger.h"

#include <ucs/sys/fd.h>
#include <ucs/time/time.h>

#include <pthread.h>
#include <signal.h>
#include <stdlib.h>
#include <sys/stat.h>
#include <unistd.h>

enum { UCT_LINGER_LOCK_TRIES = 500, UCT_LINGER_MAX_LOCKED = 4000 };

/* It is never held during a check or a wait. The service thread takes it too, perhaps under a lock
 * that a check needs, and has to go on with the very sending that is waited for. */
static pthread_mutex_t uct_lingers_lock               = PTHREAD_MUTEX_INITIALIZER;
static ucs_list_link_t uct_lingers[UCT_LINGER_STAGES] = {
    UCS_LIST_INITIALIZER(&uct_lingers[0], &uct_lingers[0]),
    UCS_LIST_INITIALIZER(&uct_lingers[1], &uct_lingers[1]),
    UCS_LIST_INITIALIZER(&uct_lingers[2], &uct_lingers[2])};
static const uct_linger_t *uct_linger_in_check;

static void uct_linger_pause(void)
{
    pthread_mutex_unlock(&uct_lingers_lock);
    usleep(UCT_LINGER_POLL_USEC);
    pthread_mutex_lock(&uct_lingers_lock);
}

void uct_linger_add_to_stage(uct_linger_t *linger, uct_linger_stage_t stage,
                             uct_linger_check_t check, double timeout)
{
    *linger = (uct_linger_t){
        .check = check, .timeout = timeout, .fork_generation = ucs_fork_generation()};
    pthread_mutex_lock(&uct_lingers_lock);
    ucs_list_add_tail(&uct_lingers[stage], &linger->list);
    pthread_mutex_unlock(&uct_lingers_lock);
}

void uct_linger_add(uct_linger_t *linger, uct_linger_check_t check, double timeout)
{
    uct_linger_add_to_stage(linger, UCT_LINGER_STAGE_DRAIN, check, timeout);
}

void uct_linger_remove(uct_linger_t *linger)
{
    pthread_mutex_lock(&uct_lingers_lock);
    while (uct_linger_in_check == linger) {
        uct_linger_pause();
    }
    ucs_list_del(&linger->list);
    pthread_mutex_unlock(&uct_lingers_lock);
}

/* A running handler shows by having its signal blocked, unless it was set up not to. */
int uct_linger_may_be_in_handler(void)
{
    struct sigaction action;
    sigset_t         blocked;

    pthread_sigmask(SIG_BLOCK, NULL, &blocked);
    for (int number = 1; number < NSIG; ++number) {
        if ((sigaction(number, NULL, &action) == 0) &&
            ((action.sa_flags & (SA_NODEFER | SA_RESETHAND)) ||
             (sigismember(&blocked, number) && (action.sa_handler != SIG_DFL) &&
              (action.sa_handler != SIG_IGN)))) {
            return 1;
        }
    }
    return 0;
}

/* The folder has two links of its own, and one for each thread. */
int uct_linger_is_only_thread(void)
{
    struct stat tasks;

    return (stat("/proc/self/task", &tasks) == 0) && (tasks.st_nlink > 2) && (tasks.st_nlink <= 4);
}

/* In a forked child, the lock may be held by a thread that is not there. */
static int uct_linger_try_lock(void)
{
    for (unsigned tries = 0; tries < UCT_LINGER_LOCK_TRIES; ++tries) {
        if (pthread_mutex_trylock(&uct_lingers_lock) == 0) {
            return 1;
        }
        usleep(UCT_LINGER_POLL_USEC);
    }
    return 0;
}

/* Called with the lock, which it drops meanwhile. */
static int uct_linger_is_over(uct_linger_t *linger, ucs_time_t start)
{
    int is_late = ucs_time_to_sec(ucs_time_now() - start) > linger->timeout;
    int answer;

    if (linger->fork_generation != ucs_fork_generation()) {
        return 1;
    }

    uct_linger_in_check = linger;
    pthread_mutex_unlock(&uct_lingers_lock);
    answer = linger->check(linger, is_late);
    pthread_mutex_lock(&uct_lingers_lock);
    uct_linger_in_check = NULL;

    linger->times_locked = (answer == UCT_LINGER_LOCKED) ? (linger->times_locked + 1) : 0;
    return (answer == UCT_LINGER_SETTLED) || is_late ||
           (linger->times_locked >= UCT_LINGER_MAX_LOCKED);
}

/* Every check has its turn in each round, as one may be waiting for what another does. */
static void uct_linger_run_stage(uct_linger_stage_t stage)
{
    ucs_list_link_t *waiting = &uct_lingers[stage];
    ucs_time_t       start   = ucs_time_now();
    ucs_list_link_t  round;

    if (!uct_linger_try_lock()) {
        return;
    }

    while (!ucs_list_is_empty(waiting)) {
        ucs_list_move_all(&round, waiting);
        while (!ucs_list_is_empty(&round)) {
            uct_linger_t *linger  = ucs_list_head(&round, uct_linger_t, list);
            int           is_over = uct_linger_is_over(linger, start);

            ucs_list_del_init(&linger->list);
            if (!is_over) {
                ucs_list_add_tail(waiting, &linger->list);
            }
        }
        if (!ucs_list_is_empty(waiting)) {
            uct_linger_pause();
        }
    }
    pthread_mutex_unlock(&uct_lingers_lock);
}

static void uct_linger_drain(int status, void *arg)
{
    uct_linger_run_stage(UCT_LINGER_STAGE_FAREWELL);
    uct_linger_run_stage(UCT_LINGER_STAGE_DRAIN);
}

/* Links are of no more use once they drain, and a destructor that runs after this one may still
 * communicate. A handler that is registered now runs after every destructor; the library is never
 * unloaded. */
static UCS_F_DTOR void uct_linger_at_exit(void)
{
    uct_linger_run_stage(UCT_LINGER_STAGE_SEND);
    if (on_exit(uct_linger_drain, NULL) != 0) {
        uct_linger_drain(0, NULL);
    }
}
