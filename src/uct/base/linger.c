/* The list of what an exit waits for. */
#include "linger.h"

#include <ucs/sys/fd.h>
#include <ucs/time/time.h>

#include <pthread.h>
#include <unistd.h>

static pthread_mutex_t uct_lingers_lock = PTHREAD_MUTEX_INITIALIZER;
static UCS_LIST_HEAD(uct_lingers);

void uct_linger_add(uct_linger_t *linger, uct_linger_check_t is_settled, double timeout)
{
    *linger = (uct_linger_t){
        .is_settled = is_settled, .timeout = timeout, .fork_generation = ucs_fork_generation()};
    pthread_mutex_lock(&uct_lingers_lock);
    ucs_list_add_tail(&uct_lingers, &linger->list);
    pthread_mutex_unlock(&uct_lingers_lock);
}

void uct_linger_remove(uct_linger_t *linger)
{
    pthread_mutex_lock(&uct_lingers_lock);
    ucs_list_del(&linger->list);
    pthread_mutex_unlock(&uct_lingers_lock);
}

static UCS_F_DTOR void uct_linger_at_exit(void)
{
    ucs_time_t    start = ucs_time_now();
    uct_linger_t *linger;

    /* In a forked child, the lock may be held by a thread that is not there. */
    if (pthread_mutex_trylock(&uct_lingers_lock) != 0) {
        return;
    }

    ucs_list_for_each (linger, &uct_lingers, list) {
        int is_late = (linger->fork_generation != ucs_fork_generation());

        while (!is_late) {
            is_late = ucs_time_to_sec(ucs_time_now() - start) > linger->timeout;
            if (linger->is_settled(linger, is_late)) {
                break;
            }
            usleep(UCT_LINGER_POLL_USEC);
        }
    }
    pthread_mutex_unlock(&uct_lingers_lock);
}
