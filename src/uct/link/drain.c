/* The terms of a wait for a closing connection's peer, and the process's orphans. */
#include "drain.h"

#include <ucs/async/async.h>
#include <ucs/debug/log.h>

#include <math.h>
#include <pthread.h>
#include <stdio.h>
#include <strings.h>
#include <unistd.h>

#define UCT_ORPHAN_PERIOD (2 * UCS_NSEC_PER_MSEC)

/* Long enough for a delayed acknowledgement, so that only a peer that does not read is left. */
#define UCT_ORPHAN_LOCAL_PATIENCE (100 * UCS_NSEC_PER_MSEC)

/* Settings. */

int uct_timeout_read(const char *buf, void *dest, const void *word)
{
    const ucs_config_parser_t timeout = UCS_CONFIG_TYPE_TIMEOUT;

    if (strcasecmp(buf, word) != 0) {
        return timeout.read(buf, dest, timeout.arg);
    }

    *(double *)dest = INFINITY;
    return 1;
}

int uct_timeout_write(char *buf, size_t max, const void *src, const void *word)
{
    return isinf(*(const double *)src) ? snprintf(buf, max, "%s", (const char *)word)
                                       : ucs_config_sprintf_time(buf, max, src, NULL);
}

void uct_timeout_help(char *buf, size_t max, const void *word)
{
    const ucs_config_parser_t timeout = UCS_CONFIG_TYPE_TIMEOUT;
    char                      times[128];

    timeout.help(times, sizeof(times), timeout.arg);
    snprintf(buf, max, "%s, or %s", times, (const char *)word);
}

/* Waiting. */

ucs_time_t uct_drain_deadline(const uct_drain_terms_t *terms)
{
    return ucs_time_now() + ucs_time_from_sec(terms->timeout);
}

int uct_drain_may_wait(const uct_drain_terms_t *terms, ucs_time_t deadline, const char *peer,
                       size_t left, int *has_warned_p)
{
    const ucs_time_t start = deadline - ucs_time_from_sec(terms->timeout), now = ucs_time_now();
    char             remedy[80] = "";

    if ((now < deadline) && (*has_warned_p || (now < start + UCT_DRAIN_PATIENCE))) {
        return 1;
    }

    if (terms->setting != NULL) {
        snprintf(remedy, sizeof(remedy), "; %s sets how long to wait", terms->setting);
    }
    if (now >= deadline) {
        ucs_warn("closing the %s connection to %s, which has not taken the last %zu %s in %g s, so "
                 "they may be lost%s",
                 terms->transport, peer, left, terms->unit, terms->timeout, remedy);
        return 0;
    }

    *has_warned_p = 1;
    ucs_warn("closing the %s connection to %s has waited %g s for it to take the last %zu %s; it "
             "may be stopped or busy, so still waiting%s",
             terms->transport, peer, ucs_time_to_sec(UCT_DRAIN_PATIENCE), left, terms->unit,
             remedy);
    return 1;
}

void uct_drain_warn_silent(const uct_drain_terms_t *terms, const char *peer, size_t left)
{
    ucs_warn("closing the %s connection to %s, which has stopped answering, so the last %zu %s may "
             "be lost; check that host and the network",
             terms->transport, peer, left, terms->unit);
}

/* Orphans. */

/* The timer and an exit only ever try the lock, so it may be held while waiting for either. */
static struct {
    pthread_mutex_t      lock;
    ucs_list_link_t      list;
    int                  num_ifaces;
    ucs_async_context_t *async; /* from the first hand-over until the last close */
    ucs_async_timer_t    timer;
} uct_orphans;

/* Also run in a forked child, which inherits no socket. */
static void uct_orphans_reset(void)
{
    pthread_mutex_init(&uct_orphans.lock, NULL);
    ucs_list_head_init(&uct_orphans.list);
    uct_orphans.num_ifaces = 0;
    uct_orphans.async      = NULL;
}

static void uct_orphans_init(void)
{
    uct_orphans_reset();
    pthread_atfork(NULL, NULL, uct_orphans_reset);
}

void uct_orphans_open(void)
{
    static pthread_once_t once = PTHREAD_ONCE_INIT;

    pthread_once(&once, uct_orphans_init);
    pthread_mutex_lock(&uct_orphans.lock);
    ++uct_orphans.num_ifaces;
    pthread_mutex_unlock(&uct_orphans.lock);
}

static uct_orphan_state_t uct_orphan_drain(uct_orphan_t *orphan)
{
    if (orphan->state != UCT_ORPHAN_DRAINED) {
        orphan->state = orphan->ops->drain(orphan);
    }
    return orphan->state;
}

/* A peer in this process will never read what is left. */
static int uct_orphan_check_at_exit(uct_linger_t *linger, int is_late)
{
    uct_orphan_state_t state;

    if (pthread_mutex_trylock(&uct_orphans.lock) != 0) {
        return UCT_LINGER_LOCKED;
    }

    state = uct_orphan_drain(ucs_container_of(linger, uct_orphan_t, linger));
    pthread_mutex_unlock(&uct_orphans.lock);
    return (state == UCT_ORPHAN_AWAITS_OTHERS) ? UCT_LINGER_WAITING : UCT_LINGER_SETTLED;
}

void uct_orphan_add(uct_orphan_t *orphan, const uct_orphan_ops_t *ops, const void *iface)
{
    *orphan = (uct_orphan_t){.ops = ops, .iface = iface, .state = UCT_ORPHAN_AWAITS_OTHERS};
    pthread_mutex_lock(&uct_orphans.lock);
    ucs_list_add_tail(&uct_orphans.list, &orphan->list);
    uct_linger_add(&orphan->linger, uct_orphan_check_at_exit, INFINITY);
    pthread_mutex_unlock(&uct_orphans.lock);
}

/* Under the lock. Returns for how long in all the destruction of `iface` is to wait, as far as its
 * own orphans go. */
static ucs_time_t uct_orphans_drain(const void *iface)
{
    ucs_time_t    patience = 0;
    uct_orphan_t *orphan, *next;

    ucs_list_for_each_safe (orphan, next, &uct_orphans.list, list) {
        if (uct_orphan_drain(orphan) == UCT_ORPHAN_DRAINED) {
            ucs_list_del(&orphan->list);
            uct_linger_remove(&orphan->linger);
            orphan->ops->destroy(orphan);
        } else if ((orphan->iface == iface) && (patience < UCT_DRAIN_PATIENCE)) {
            patience = (orphan->state == UCT_ORPHAN_AWAITS_OTHERS) ? UCT_DRAIN_PATIENCE
                                                                   : UCT_ORPHAN_LOCAL_PATIENCE;
        }
    }
    return patience;
}

static void uct_orphans_tick(ucs_async_timer_t *timer)
{
    int has_any = 1;

    if (pthread_mutex_trylock(&uct_orphans.lock) == 0) {
        uct_orphans_drain(NULL);
        has_any = !ucs_list_is_empty(&uct_orphans.list);
        pthread_mutex_unlock(&uct_orphans.lock);
    }
    if (has_any) {
        ucs_async_timer_start(timer, UCT_ORPHAN_PERIOD);
    }
}

/* Under the lock. Without memory for a context, the orphans wait for the next close or the exit. */
static void uct_orphans_hand_over(const void *iface)
{
    uct_orphan_t *orphan;

    ucs_list_for_each (orphan, &uct_orphans.list, list) {
        orphan->iface = (orphan->iface == iface) ? NULL : orphan->iface;
    }
    if ((uct_orphans.async == NULL) &&
        (ucs_async_context_create(UCS_ASYNC_MODE_THREAD_MUTEX, &uct_orphans.async) == UCS_OK)) {
        ucs_async_timer_init(&uct_orphans.timer, uct_orphans.async, uct_orphans_tick);
    }
    if (uct_orphans.async != NULL) {
        ucs_async_timer_start(&uct_orphans.timer, UCT_ORPHAN_PERIOD);
    }
}

/* This does not rely on the service thread, which the caller may be holding up. */
void uct_orphans_close(const void *iface)
{
    const ucs_time_t start = ucs_time_now();
    int              is_last;

    pthread_mutex_lock(&uct_orphans.lock);
    is_last = (--uct_orphans.num_ifaces <= 0);
    while ((ucs_time_now() - start < uct_orphans_drain(iface)) ||
           (is_last && !ucs_list_is_empty(&uct_orphans.list))) {
        pthread_mutex_unlock(&uct_orphans.lock);
        usleep(UCT_LINGER_POLL_USEC);
        pthread_mutex_lock(&uct_orphans.lock);
        is_last &= (uct_orphans.num_ifaces <= 0);
    }

    if (!ucs_list_is_empty(&uct_orphans.list)) {
        uct_orphans_hand_over(iface);
    } else if (is_last && (uct_orphans.async != NULL)) {
        ucs_async_timer_stop(&uct_orphans.timer);
        ucs_async_context_destroy(uct_orphans.async);
        uct_orphans.async = NULL;
    }
    pthread_mutex_unlock(&uct_orphans.lock);
}
