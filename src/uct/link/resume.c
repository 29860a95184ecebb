/* Finds a link its next connection, or gives the link up.
 *
 * A link in trouble dials in rounds. A round lists the paths anew and starts a claim on each in
 * turn; the next round drops those that have not connected by then. A link that has left its first
 * path, its *home*, has rounds too, in which it dials only there. */
#include "resume.h"

#include "drain.h"

#include <ucs/debug/log.h>
#include <ucs/sys/endian.h>
#include <ucs/sys/inet.h>
#include <ucs/sys/math.h>
#include <ucs/sys/netdev.h>
#include <ucs/sys/sys.h>

#include <errno.h>
#include <stdlib.h>
#include <unistd.h>

/* Between two claims of a round. A connection that was only reset most likely has a sound path. */
#define UCT_RESUME_STAGGER      (50 * UCS_NSEC_PER_MSEC)
#define UCT_RESUME_HOME_STAGGER (250 * UCS_NSEC_PER_MSEC)

/* Between two rounds: at least, if all claims have failed and if some are connecting; and at most.
 */
#define UCT_RESUME_MIN_PAUSE (10 * UCS_NSEC_PER_MSEC)
#define UCT_RESUME_MIN_ROUND (500 * UCS_NSEC_PER_MSEC)
#define UCT_RESUME_MAX_ROUND (2 * UCS_NSEC_PER_SEC)

/* Between two tries to go home. It doubles with each stay there that ends within the longest. */
#define UCT_RESUME_MIN_AWAY (1 * UCS_NSEC_PER_SEC)
#define UCT_RESUME_MAX_AWAY (8 * UCS_NSEC_PER_SEC)

/* How long a peer that is most likely dead has to show otherwise: after a refusal at its own
 * address, after it has hung up, and if it has to dial. */
#define UCT_RESUME_REFUSAL_GRACE (250 * UCS_NSEC_PER_MSEC)
#define UCT_RESUME_HANGUP_GRACE  (500 * UCS_NSEC_PER_MSEC)
#define UCT_RESUME_GRACE         (1500 * UCS_NSEC_PER_MSEC)

/* Offsets in a hello's data. All is zero for a link that is not to resume. */
enum {
    UCT_RESUME_HELLO_KEY        = 0,
    UCT_RESUME_HELLO_GENERATION = 16, /* 0 for a new link, whose connection is number 1 */
    UCT_RESUME_HELLO_POSITION   = 24
};

struct uct_claim {
    uct_link_t             *link;
    uct_resume_t           *resume;
    ucs_list_link_t         list;
    struct sockaddr_storage address;    /* that was dialled; no family if the peer dialled */
    uint64_t                generation; /* as the leader's hello has it */
    uint64_t                asked;      /* and as the other side's has */
    uint64_t                position;   /* the peer's */
};

struct uct_resume {
    uct_link_t             *link;
    uct_id_t                key;
    ucs_hash_elem_t         elem; /* in the worker, while `is_on` */
    int                     is_on;
    int                     can_dial; /* a claim of this side's has been answered */
    int                     has_opened;
    uint64_t                generation;
    uint64_t                leaders_generation; /* the latest that has been heard of */
    struct sockaddr_storage home, remote;       /* the peer's first address, and its present one */
    struct sockaddr_storage home_local;
    char                    detour[UCT_DEVICE_NAME_MAX];
    unsigned                count;
    ucs_list_link_t         claims;
    ucs_async_timer_t       timer;
    int                     is_patient, has_warned_of_wait, has_warned_of_failover;

    /* The present trouble. */
    uct_trouble_t trouble;
    ucs_time_t    troubled_at;
    ucs_time_t    silent_since; /* as far as the peer's host goes */
    ucs_time_t    grace_since;  /* the last change for the worse, or sign of life */
    ucs_time_t    refused_at;   /* at home or at the present address; or 0 */
    int           verdict;      /* an errno value with which to give up at once; or 0 */

    /* The present round. */
    uct_path_t *paths;
    unsigned    num_paths, next_path;
    ucs_time_t  started_at, dialled_at, ticked_at, pause;

    ucs_time_t greeted_at; /* when this side last sent the hello of a claim */
    ucs_time_t moved_at, away_pause;
};

static ucs_time_t uct_resume_scatter(ucs_time_t delay)
{
    uint32_t random;

    ucs_random_bytes(&random, sizeof(random));
    return delay - (random % (delay / 4));
}

static int uct_resume_is_same_host(const struct sockaddr_storage *a,
                                   const struct sockaddr_storage *b)
{
    size_t         size_a, size_b;
    const uint8_t *ip_a = ucs_inet_ip(a, &size_a), *ip_b = ucs_inet_ip(b, &size_b);

    /* A socket that serves both families shows an IPv4 address at the end of an IPv6 one. */
    if ((size_a != size_b) &&
        !IN6_IS_ADDR_V4MAPPED((const struct in6_addr *)((size_a > size_b) ? ip_a : ip_b))) {
        return 0;
    }
    return (a->ss_family != AF_UNSPEC) && (b->ss_family != AF_UNSPEC) &&
           (memcmp(ip_a + size_a - ucs_min(size_a, size_b), ip_b + size_b - ucs_min(size_a, size_b),
                   ucs_min(size_a, size_b)) == 0);
}

static int uct_resume_is_away(const uct_resume_t *resume)
{
    return !uct_resume_is_same_host(&resume->remote, &resume->home);
}

static void uct_resume_wake(uct_resume_t *resume)
{
    ucs_async_timer_start(&resume->timer, 0);
}

/* Has the owner call `follow`. A candidate's task is the handshake's to post. */
static void uct_resume_tell_owner(uct_link_t *link)
{
    if ((link->owner != NULL) && (link->handshake.state == UCT_HANDSHAKE_CHOSEN)) {
        uct_worker_post(link->iface->worker, &link->task);
    }
}

/* Claims. */

static int uct_claim_attach(uct_link_t *link, uct_resume_t *resume)
{
    link->claim = calloc(1, sizeof(*link->claim));
    if (link->claim == NULL) {
        return 0;
    }

    link->claim->link   = link;
    link->claim->resume = resume;
    ucs_list_add_tail(&resume->claims, &link->claim->list);
    return 1;
}

static void uct_claim_detach(uct_link_t *link)
{
    ucs_list_del(&link->claim->list);
    free(link->claim);
    link->claim = NULL;
}

static void uct_claim_drop(uct_claim_t *claim)
{
    uct_link_t *link = claim->link;

    uct_claim_detach(link);
    uct_link_destroy(link);
}

/* Whether a host has answered, although the process there may be stopped. */
static int uct_claim_is_connected(const uct_claim_t *claim)
{
    return (claim->link->handshake.state != UCT_HANDSHAKE_CONNECTING) &&
           !uct_handshake_is_stalled(claim->link);
}

typedef enum { UCT_CLAIMS_SILENT, UCT_CLAIMS_DIALLED, UCT_CLAIMS_ALL } uct_claims_t;

static void uct_resume_drop_claims(uct_resume_t *resume, uct_claims_t which)
{
    uct_claim_t *claim, *next;

    ucs_list_for_each_safe (claim, next, &resume->claims, list) {
        if ((which == UCT_CLAIMS_ALL) ||
            (claim->link->handshake.is_connector &&
             ((which == UCT_CLAIMS_DIALLED) || !uct_claim_is_connected(claim)))) {
            uct_claim_drop(claim);
        }
    }
}

/* A claim that has arrived may be a repeat by anyone, and so shows nothing. */
static const uct_claim_t *uct_resume_find_dialled(const uct_resume_t            *resume,
                                                  const struct sockaddr_storage *address,
                                                  int                            must_be_connected)
{
    const uct_claim_t *claim;

    ucs_list_for_each (claim, &resume->claims, list) {
        if (claim->link->handshake.is_connector &&
            ((address == NULL) || uct_resume_is_same_host(&claim->address, address)) &&
            (!must_be_connected || uct_claim_is_connected(claim))) {
            return claim;
        }
    }
    return NULL;
}

static void uct_resume_dial(uct_resume_t *resume, const uct_path_t *path)
{
    uct_link_t *link = path->iface->ops->link_new(path->iface);

    if (link == NULL) {
        return;
    }
    if (!uct_claim_attach(link, resume)) {
        uct_link_destroy(link);
        return;
    }

    link->peer           = resume->link->peer;
    link->conn_id        = resume->link->conn_id;
    link->claim->address = path->address;
    uct_handshake_start(link, 1, path->iface->ops->connect(link, path));
}

static void uct_resume_note_failure(uct_resume_t *resume, const uct_link_t *link)
{
    if (link->status == UCS_ERR_NO_ELEM) {
        resume->verdict = (resume->trouble != UCT_TROUBLE_NONE) ? ECONNRESET : 0;
    } else if (uct_handshake_was_refused(link) && (resume->trouble != UCT_TROUBLE_NONE) &&
               (uct_resume_is_same_host(&link->claim->address, &resume->home) ||
                uct_resume_is_same_host(&link->claim->address, &resume->remote))) {
        resume->refused_at = resume->refused_at ?: ucs_time_now();
    }
    uct_resume_wake(resume);
}

/* Rounds. */

static void uct_resume_forget_paths(uct_resume_t *resume)
{
    free(resume->paths);
    resume->paths     = NULL;
    resume->num_paths = resume->next_path = 0;
}

/* Keeps the last list if there is no memory for a new one. */
static void uct_resume_list_paths(uct_resume_t *resume, void *owner)
{
    const uct_link_t *link  = resume->link;
    unsigned          count = 0, num_listed;
    uct_path_t       *paths = link->handlers->list_paths(owner, &num_listed);

    resume->is_patient = link->handlers->is_patient(owner);
    if (paths == NULL) {
        return;
    }

    for (unsigned i = 0; i < num_listed; ++i) {
        if (paths[i].iface->component == link->iface->component) {
            paths[count++] = paths[i];
        }
    }
    free(resume->paths);
    resume->paths     = paths;
    resume->num_paths = resume->next_path = count;
}

/* Moves the paths to that address, or else all the others, to the front. */
static void uct_resume_prefer(uct_resume_t *resume, const struct sockaddr_storage *address,
                              int is_preferred)
{
    unsigned count = 0;

    for (unsigned i = 0; i < resume->num_paths; ++i) {
        const uct_path_t path = resume->paths[i];

        if (uct_resume_is_same_host(&path.address, address) == is_preferred) {
            memmove(&resume->paths[count + 1], &resume->paths[count], (i - count) * sizeof(path));
            resume->paths[count++] = path;
        }
    }
}

/* A peer that cannot dial waits only briefly, so the first seconds have many rounds. */
static ucs_time_t uct_resume_next_pause(const uct_resume_t *resume, ucs_time_t now)
{
    const ucs_time_t longest = ucs_min((now - resume->troubled_at) / 8, UCT_RESUME_MAX_ROUND);

    return (resume->trouble == UCT_TROUBLE_NONE)
               ? resume->away_pause
               : uct_resume_scatter(UCT_RESUME_MIN_PAUSE + longest);
}

static void uct_resume_start_round(uct_resume_t *resume, ucs_time_t now)
{
    uct_resume_drop_claims(resume, UCT_CLAIMS_SILENT);
    if (resume->link->owner != NULL) {
        uct_resume_list_paths(resume, resume->link->owner);
    }

    uct_resume_prefer(resume, &resume->home, 1);
    uct_resume_prefer(resume, &resume->remote,
                      (resume->trouble != UCT_TROUBLE_SILENT) &&
                          (resume->trouble != UCT_TROUBLE_TIMED_OUT));
    resume->next_path  = 0;
    resume->started_at = now;
    resume->pause      = uct_resume_next_pause(resume, now);
}

/* When the next claim of this round is due, or else the next round. */
static ucs_time_t uct_resume_next_step(const uct_resume_t *resume)
{
    if (uct_resume_find_dialled(resume, NULL, 0) == NULL) {
        return (resume->next_path < resume->num_paths) ? 0 : (resume->started_at + resume->pause);
    }
    if (resume->next_path == resume->num_paths) {
        return ucs_max(resume->dialled_at, resume->started_at) +
               ucs_max(resume->pause, UCT_RESUME_MIN_ROUND);
    }
    return resume->dialled_at +
           (((resume->next_path == 1) && (resume->trouble == UCT_TROUBLE_RESET))
                ? UCT_RESUME_HOME_STAGGER
                : UCT_RESUME_STAGGER);
}

static void uct_resume_dial_next(uct_resume_t *resume, ucs_time_t now)
{
    uct_path_t *path = &resume->paths[resume->next_path++];

    if (((resume->trouble != UCT_TROUBLE_NONE) ||
         uct_resume_is_same_host(&path->address, &resume->home)) &&
        (uct_resume_find_dialled(resume, &path->address, 1) == NULL)) {
        resume->dialled_at = now;
        uct_resume_dial(resume, path);
    }
}

/* Giving up. */

static int uct_resume_has_home_path(const uct_resume_t *resume)
{
    for (unsigned i = 0; i < resume->num_paths; ++i) {
        if (uct_resume_is_same_host(&resume->paths[i].address, &resume->home)) {
            return 1;
        }
    }
    return 0;
}

/* The refusal may be the firewall's of a peer that can only dial. That peer has seen a reset too,
 * but other trouble only ends with its next round. */
static ucs_time_t uct_resume_refusal_grace(const uct_resume_t *resume)
{
    if (!resume->link->handshake.is_connector && !resume->can_dial &&
        (resume->trouble != UCT_TROUBLE_HUNG_UP)) {
        return (resume->trouble == UCT_TROUBLE_RESET) ? UCT_RESUME_REFUSAL_GRACE
                                                      : (UCT_RESUME_MAX_ROUND + UCT_RESUME_GRACE);
    }
    return ((resume->next_path < resume->num_paths) || !ucs_list_is_empty(&resume->claims))
               ? UCT_RESUME_REFUSAL_GRACE
               : 0;
}

/* Whether this side may have no way to ask if the peer has died, for a firewall or NAT between
 * them. Until the link opens, its owner cannot have learnt the peer's paths. */
static int uct_resume_may_be_blind(const uct_resume_t *resume)
{
    if (resume->can_dial || resume->link->handshake.is_connector) {
        return !resume->can_dial && (resume->num_paths == 0);
    }
    return resume->has_opened && (!resume->is_patient || !uct_resume_has_home_path(resume));
}

/* When to give the link up, and with which error. */
static ucs_time_t uct_resume_deadline(const uct_resume_t *resume, int *error_p)
{
    const uct_link_t *link = resume->link;
    ucs_time_t        deadline;

    *error_p = resume->verdict ?: ECONNRESET;
    if (resume->verdict != 0) {
        return 0;
    }
    if ((resume->refused_at != 0) && (resume->trouble != UCT_TROUBLE_SILENT)) {
        return ucs_max(resume->refused_at, resume->grace_since) + uct_resume_refusal_grace(resume);
    }
    if (uct_handshake_is_in_doubt(link) &&
        (ucs_time_now() > resume->troubled_at + UCT_DRAIN_PATIENCE)) {
        return 0; /* what resets every hello may be no worker at all */
    }
    if (resume->trouble == UCT_TROUBLE_HUNG_UP) {
        return resume->grace_since + UCT_RESUME_HANGUP_GRACE;
    }

    /* The reset got here, so a peer that lives will soon dial. */
    if ((resume->trouble == UCT_TROUBLE_RESET) && uct_resume_may_be_blind(resume)) {
        return resume->grace_since + UCT_RESUME_GRACE;
    }

    /* The other paths always get their turn. */
    *error_p = ETIMEDOUT;
    deadline = resume->silent_since + uct_link_iface_patience(link->iface, resume->is_patient);
    return ucs_max(deadline, resume->grace_since + UCT_RESUME_HANGUP_GRACE);
}

/* The link may be gone afterwards. */
static void uct_resume_give_up(uct_resume_t *resume, int error)
{
    uct_link_t *link = resume->link;

    uct_resume_end(link);
    if ((link->handshake.state != UCT_HANDSHAKE_CHOSEN) && link->ops->resume->loses_verdict) {
        uct_handshake_settle_doubt(link, NULL);
    } else {
        link->ops->resume->give_up(link, error);
        uct_resume_tell_owner(link);
    }
}

static void uct_resume_warn_of_wait(uct_resume_t *resume, ucs_time_t deadline)
{
    const uct_link_t *link = resume->link;

    resume->has_warned_of_wait = 1;
    ucs_warn("the %s connection to %s has had no answer on any path for %g s; the peer or the "
             "network may be "
             "down, or large packets may vanish (check the MTU). Still trying, for %.0f s in all "
             "(see %s)",
             link->iface->component->name, uct_peer_name(&link->peer).text,
             ucs_time_to_sec(UCT_DRAIN_PATIENCE), ucs_time_to_sec(deadline - resume->silent_since),
             link->iface->silence_setting);
}

static void uct_resume_tick(ucs_async_timer_t *timer)
{
    uct_resume_t    *resume   = ucs_container_of(timer, uct_resume_t, timer);
    const ucs_time_t now      = ucs_time_now();
    ucs_time_t       deadline = UCS_TIME_INFINITY;
    int              error;

    if ((resume->trouble == UCT_TROUBLE_NONE) &&
        (!resume->link->handshake.is_connector || !uct_resume_is_away(resume) ||
         (resume->link->owner == NULL))) {
        return;
    }

    /* Time in which this process was itself stopped does not count. */
    if ((resume->started_at != 0) && (now > resume->ticked_at + 2 * UCT_RESUME_MAX_ROUND)) {
        resume->silent_since = ucs_min(resume->silent_since + (now - resume->ticked_at), now);
        resume->grace_since  = now;
    }
    resume->ticked_at = now;

    /* A stopped peer is alive. But what listens elsewhere may be no peer at all. */
    if ((resume->refused_at == 0) && (uct_resume_find_dialled(resume, NULL, 1) != NULL)) {
        resume->silent_since = resume->grace_since = now;
    }

    if ((resume->trouble != UCT_TROUBLE_NONE) && (resume->started_at != 0) &&
        (now >= uct_resume_deadline(resume, &error))) {
        uct_resume_give_up(resume, error);
        return;
    }

    if ((resume->next_path == resume->num_paths) && (now >= uct_resume_next_step(resume))) {
        uct_resume_start_round(resume, now);
    }
    while ((resume->next_path < resume->num_paths) && (now >= uct_resume_next_step(resume))) {
        uct_resume_dial_next(resume, now);
    }

    if (resume->trouble != UCT_TROUBLE_NONE) {
        deadline = uct_resume_deadline(resume, &error);
        if (!resume->has_warned_of_wait && (now >= resume->silent_since + UCT_DRAIN_PATIENCE) &&
            resume->is_patient && (resume->trouble != UCT_TROUBLE_HUNG_UP) && (deadline > now)) {
            uct_resume_warn_of_wait(resume, deadline);
        }
    }
    deadline = ucs_min(deadline, uct_resume_next_step(resume));
    ucs_async_timer_start(timer, ucs_max(deadline, now) - now);
}

/* The link has a connection that works. */
static void uct_resume_calm_down(uct_resume_t *resume)
{
    resume->trouble            = UCT_TROUBLE_NONE;
    resume->refused_at         = 0;
    resume->verdict            = 0;
    resume->has_warned_of_wait = 0;
    resume->started_at         = ucs_time_now();
    resume->pause              = resume->away_pause;
    if (resume->link->owner != NULL) {
        uct_resume_forget_paths(resume);
    }
    resume->next_path = resume->num_paths;
    ucs_async_timer_start(&resume->timer, resume->pause);
}

/* For transports. */

int uct_resume_is_on(const uct_link_t *link)
{
    return (link->resume != NULL) && link->resume->is_on;
}

int uct_resume_report(uct_link_t *link, uct_trouble_t trouble)
{
    uct_resume_t    *resume = link->resume;
    const ucs_time_t now    = ucs_time_now();

    if (!uct_resume_is_on(link) || (trouble == resume->trouble)) {
        return uct_resume_is_on(link);
    }
    if (trouble == UCT_TROUBLE_NONE) {
        uct_resume_calm_down(resume);
        uct_resume_drop_claims(resume, UCT_CLAIMS_DIALLED);
        return 1;
    }
    if ((trouble == UCT_TROUBLE_SILENT) && (resume->trouble != UCT_TROUBLE_NONE)) {
        return 1;
    }

    if (resume->trouble == UCT_TROUBLE_NONE) {
        resume->silent_since =
            now - ((trouble == UCT_TROUBLE_TIMED_OUT) ? ucs_min(link->iface->silence, now) : 0);
    }

    /* A refusal that came while the connection lasted may be old, so a new round begins. */
    resume->trouble     = trouble;
    resume->troubled_at = resume->grace_since = now;
    resume->refused_at = resume->started_at = resume->dialled_at = resume->pause = 0;
    resume->next_path = resume->num_paths;
    uct_resume_wake(resume);
    return 1;
}

int uct_resume_holds_close(const uct_link_t *link)
{
    const uct_resume_t *resume = link->resume;

    /* The peer also learns by the link's last word that this side has left in order. */
    return uct_resume_is_on(link) &&
           ((resume->trouble != UCT_TROUBLE_NONE) || !ucs_list_is_empty(&resume->claims)) &&
           (ucs_time_now() < ucs_max(resume->troubled_at, resume->greeted_at) + UCT_RESUME_GRACE);
}

void uct_resume_end(uct_link_t *link)
{
    uct_resume_t *resume = link->resume;

    if (uct_resume_is_on(link)) {
        resume->is_on = 0;
        ucs_hash_remove(&link->iface->worker->resumable, &resume->elem);
        ucs_async_timer_stop(&resume->timer);
        uct_resume_drop_claims(resume, UCT_CLAIMS_ALL);
        uct_resume_forget_paths(resume);
    }
}

uct_link_t *uct_resume_claimed(const uct_link_t *link)
{
    return (link->claim != NULL) ? link->claim->resume->link : NULL;
}

/* Whether a closed link is still draining, and if `only_troubled`, on a connection in trouble. */
static int uct_resume_is_any_draining(uct_base_worker_t *worker, int only_troubled)
{
    ucs_hash_elem_t *elem;
    int              is_any = 0;

    ucs_async_lock(worker->async);
    ucs_hash_for_each (elem, &worker->resumable) {
        const uct_resume_t *resume = ucs_container_of(elem, uct_resume_t, elem);

        is_any |= (resume->link->state == UCT_LINK_CLOSED) &&
                  (!only_troubled || (resume->trouble != UCT_TROUBLE_NONE));
    }
    ucs_async_unlock(worker->async);
    return is_any;
}

/* A peer that is only slow may be waiting for another worker of this process. After a while, what
 * is owed to it is therefore left to an orphan, which cannot resume. */
void uct_resume_finish_all(uct_base_worker_t *worker)
{
    const ucs_time_t start = ucs_time_now();
    ucs_hash_elem_t *elem;

    while (uct_resume_is_any_draining(worker, (ucs_time_now() >= start + UCT_DRAIN_PATIENCE) &&
                                                  (uct_worker_count() > 1))) {
        usleep(UCT_LINGER_POLL_USEC);
    }

    ucs_async_lock(worker->async);
    worker->has_finished = 1;
    ucs_hash_for_each (elem, &worker->resumable) {
        uct_resume_end(ucs_container_of(elem, uct_resume_t, elem)->link);
    }
    ucs_async_unlock(worker->async);
}

/* Hellos. */

/* Without memory, the link just does not resume. */
static void uct_resume_create(uct_link_t *link, const uint8_t *key)
{
    uct_base_worker_t      *worker = link->iface->worker;
    struct sockaddr_storage local, remote;
    uct_resume_t           *resume;

    if ((link->handlers->list_paths == NULL) || link->is_expendable || worker->has_finished ||
        !link->ops->resume->locate(link, &local, &remote) ||
        uct_resume_is_same_host(&local, &remote) ||
        ((resume = calloc(1, sizeof(*resume))) == NULL)) {
        return;
    }

    if (key != NULL) {
        memcpy(resume->key.bytes, key, UCT_ID_SIZE);
    } else {
        ucs_random_bytes(&resume->key, sizeof(resume->key));
    }
    resume->link       = link;
    resume->is_on      = 1;
    resume->generation = resume->leaders_generation = 1;
    resume->home = resume->remote = remote;
    resume->home_local            = local;
    resume->away_pause            = UCT_RESUME_MIN_AWAY;
    resume->elem.key              = ucs_load_le64(resume->key.bytes);
    ucs_list_head_init(&resume->claims);
    ucs_async_timer_init(&resume->timer, worker->async, uct_resume_tick);
    ucs_hash_insert(&worker->resumable, &resume->elem);
    link->resume = resume;
}

static int uct_resume_has_key(const uct_resume_t *resume, const uint8_t *key)
{
    return uct_secret_bytes_match(resume->key.bytes, key, UCT_ID_SIZE);
}

/* Only a link that has been chosen, or may have been by the peer, can be claimed. */
static uct_resume_t *uct_resume_find(const uct_link_t *claim, const uint8_t *key)
{
    ucs_hash_elem_t *elem = ucs_hash_find(&claim->iface->worker->resumable, ucs_load_le64(key));

    for (; elem != NULL; elem = ucs_hash_find_next(elem)) {
        uct_resume_t     *resume = ucs_container_of(elem, uct_resume_t, elem);
        const uct_link_t *link   = resume->link;

        if (uct_resume_has_key(resume, key) &&
            (link->iface->component == claim->iface->component) &&
            (uct_id_compare(&link->peer.id, &claim->peer.id) == 0) &&
            (uct_id_compare(&link->conn_id, &claim->conn_id) == 0) &&
            ((link->handshake.state == UCT_HANDSHAKE_CHOSEN) || uct_handshake_is_in_doubt(link))) {
            return resume;
        }
    }
    return NULL;
}

int uct_resume_is_leader(const uct_link_t *claim)
{
    return uct_handshake_is_judge(claim->claim->resume->link);
}

void uct_resume_pack_hello(uct_link_t *link, uint8_t *data)
{
    uct_claim_t *claim = link->claim;
    uint64_t     generation;

    if (claim == NULL) {
        if ((link->ops->resume != NULL) && link->handshake.is_connector) {
            uct_resume_create(link, NULL);
        }
        if (link->resume != NULL) {
            memcpy(data + UCT_RESUME_HELLO_KEY, link->resume->key.bytes, UCT_ID_SIZE);
        }
        return;
    }

    claim->resume->greeted_at = ucs_time_now();
    generation = ucs_max(claim->resume->generation, claim->resume->leaders_generation);
    *(uct_resume_is_leader(link) ? &claim->generation : &claim->asked) = generation;
    memcpy(data + UCT_RESUME_HELLO_KEY, claim->resume->key.bytes, UCT_ID_SIZE);
    ucs_store_le64(data + UCT_RESUME_HELLO_GENERATION, generation);
    ucs_store_le64(data + UCT_RESUME_HELLO_POSITION,
                   link->ops->resume->tell_received(claim->resume->link));
}

static ucs_status_t uct_resume_unpack_claim(uct_link_t *link, const uint8_t *data)
{
    const uint64_t generation = ucs_load_le64(data + UCT_RESUME_HELLO_GENERATION);
    uct_resume_t  *resume     = uct_resume_find(link, data + UCT_RESUME_HELLO_KEY);

    if ((resume == NULL) || ((link->claim != NULL) && (link->claim->resume != resume))) {
        return uct_link_explain(link, UCS_ERR_NO_ELEM, "there is no such connection to resume");
    }
    if ((link->claim == NULL) && !uct_claim_attach(link, resume)) {
        return uct_link_explain(link, UCS_ERR_NO_MEMORY, "out of memory");
    }

    link->claim->position = ucs_load_le64(data + UCT_RESUME_HELLO_POSITION);
    if (uct_resume_is_leader(link)) {
        link->claim->asked = generation;
    } else {
        link->claim->generation    = generation;
        resume->leaders_generation = ucs_max(resume->leaders_generation, generation);
    }
    resume->grace_since = ucs_time_now();
    resume->can_dial |= link->handshake.is_connector;
    return UCS_OK;
}

ucs_status_t uct_resume_unpack_hello(uct_link_t *link, const uint8_t *data)
{
    const uint8_t *key = data + UCT_RESUME_HELLO_KEY;

    if (link->ops->resume == NULL) {
        return UCS_OK;
    }
    if ((link->claim != NULL) || (!link->handshake.is_connector && (link->owner == NULL) &&
                                  (ucs_load_le64(data + UCT_RESUME_HELLO_GENERATION) != 0))) {
        return uct_resume_unpack_claim(link, data);
    }

    if (!link->handshake.is_connector && !uct_id_is_none((const uct_id_t *)key)) {
        uct_resume_create(link, key);
    } else if ((link->resume != NULL) && !uct_resume_has_key(link->resume, key)) {
        uct_resume_forget(link); /* the acceptor has declined */
    }
    return UCS_OK;
}

/* Choosing. */

/* A verdict may have been lost, so the other side may be behind the leader. It catches up from the
 * leader's hello, which a claim that is only repeated cannot do. */
int uct_resume_may_choose(const uct_link_t *link)
{
    const uct_claim_t *claim = link->claim;

    if (!uct_resume_is_leader(link)) {
        return claim->generation >= claim->resume->generation;
    }
    return (claim->generation == claim->resume->generation) &&
           (link->handshake.is_connector || (claim->asked == claim->generation));
}

/* Names the device that has a local address, if any has. */
static void uct_resume_name_device(const struct sockaddr_storage *local,
                                   char                           name[UCT_DEVICE_NAME_MAX])
{
    if (ucs_netdev_name_of((const struct sockaddr *)local, name, UCT_DEVICE_NAME_MAX) != UCS_OK) {
        name[0] = '\0';
    }
}

/* A move to another address of the same device is no failover. */
static void uct_resume_note_move(uct_resume_t *resume, const struct sockaddr_storage *local,
                                 const struct sockaddr_storage *remote)
{
    const uct_link_t *link = resume->link;
    const ucs_time_t  now  = ucs_time_now();
    char              device[UCT_DEVICE_NAME_MAX], home_device[UCT_DEVICE_NAME_MAX];
    int               is_detour;

    uct_resume_name_device(local, device);
    uct_resume_name_device(&resume->home_local, home_device);
    is_detour = (home_device[0] != '\0') && (strcmp(device, home_device) != 0);
    if (is_detour && !resume->has_warned_of_failover) {
        resume->has_warned_of_failover = 1;
        ucs_warn("the %s connection to %s has lost its path by %s, and has failed over to %s; it "
                 "goes back when that path heals",
                 link->iface->component->name, uct_peer_name(&link->peer).text, home_device,
                 device);
    } else {
        ucs_diag("the %s connection to %s has resumed at %s by %s", link->iface->component->name,
                 uct_peer_name(&link->peer).text, ucs_inet_name(remote).text, device);
    }

    if (!uct_resume_is_same_host(remote, &resume->remote)) {
        if (!uct_resume_is_away(resume)) {
            resume->away_pause = (now < resume->moved_at + UCT_RESUME_MAX_AWAY)
                                     ? ucs_min(2 * resume->away_pause, UCT_RESUME_MAX_AWAY)
                                     : UCT_RESUME_MIN_AWAY;
        }
        resume->moved_at = now;
    }

    resume->remote = *remote;
    ucs_strncpy_safe(resume->detour, is_detour ? device : "", sizeof(resume->detour));
    ++resume->count;
}

void uct_resume_take_over(uct_link_t *claim)
{
    uct_resume_t           *resume   = claim->claim->resume;
    uct_link_t             *link     = resume->link;
    const uint64_t          position = claim->claim->position;
    struct sockaddr_storage local = {0}, remote = resume->remote;

    resume->generation = claim->claim->generation + 1;
    uct_claim_detach(claim);
    uct_resume_drop_claims(resume, UCT_CLAIMS_DIALLED);
    link->ops->resume->locate(claim, &local, &remote);

    if (!link->ops->resume->take_over(link, claim, position)) {
        ucs_warn(
            "closing the %s connection to %s, which cannot be resumed at byte %lu; one side is "
            "short of memory, or has a fault",
            link->iface->component->name, uct_peer_name(&link->peer).text, (unsigned long)position);
        uct_resume_give_up(resume, EPROTO);
        return;
    }

    uct_resume_note_move(resume, &local, &remote);
    uct_resume_calm_down(resume);
    if ((link->handshake.state != UCT_HANDSHAKE_CHOSEN) && link->ops->resume->loses_verdict) {
        uct_handshake_settle_doubt(link, claim);
    } else {
        uct_resume_tell_owner(link);
    }
}

void uct_resume_begin(uct_link_t *link)
{
    if (link->is_expendable) {
        uct_resume_forget(link);
    } else if (uct_resume_is_on(link) && (link->ops->resume->begin != NULL)) {
        link->ops->resume->begin(link);
    }
}

int uct_resume_doubt_verdict(uct_link_t *link)
{
    return uct_resume_is_on(link) && link->ops->resume->loses_verdict && !link->is_expendable &&
           uct_resume_report(link, UCT_TROUBLE_RESET);
}

/* For the base class. */

void uct_resume_outlive(uct_link_t *link, void *owner)
{
    ucs_async_lock(link->iface->worker->async);
    if (uct_resume_is_on(link)) {
        uct_resume_list_paths(link->resume, owner);
        link->resume->started_at = 0;
        uct_resume_wake(link->resume);
    }
    ucs_async_unlock(link->iface->worker->async);
}

/* The peer's paths are in its first frame, so the rounds and the grace start afresh. */
static void uct_resume_note_opening(uct_resume_t *resume)
{
    resume->has_opened = 1;
    if (resume->is_on && (resume->trouble != UCT_TROUBLE_NONE)) {
        resume->troubled_at = resume->grace_since = ucs_time_now();
        resume->pause                             = UCT_RESUME_MIN_PAUSE;
        uct_resume_wake(resume);
    }
}

void uct_resume_follow(uct_link_t *link)
{
    unsigned count;

    if ((link->resume == NULL) || (link->state != UCT_LINK_OPEN)) {
        return;
    }

    ucs_async_lock(link->iface->worker->async);
    if (!link->resume->has_opened) {
        uct_resume_note_opening(link->resume);
    }
    count = link->resume->count - link->num_resumptions;
    memcpy(link->detour, link->resume->detour, sizeof(link->detour));
    ucs_async_unlock(link->iface->worker->async);

    link->num_resumptions += count;
    uct_link_count(link, UCT_IFACE_STAT_RESUMPTIONS, count);
    link->ops->resume->follow(link);
    if ((count > 0) && (link->handlers->resumed != NULL)) {
        link->handlers->resumed(link);
    }
}

void uct_resume_forget(uct_link_t *link)
{
    if (link->claim != NULL) {
        if (link->handshake.is_connector) {
            uct_resume_note_failure(link->claim->resume, link);
        }
        uct_claim_detach(link);
    }

    uct_resume_end(link);
    free(link->resume);
    link->resume = NULL;
}
