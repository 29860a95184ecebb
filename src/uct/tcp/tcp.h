/* The TCP transport's own state. The worker's owner does all reading and most writing. The service
 * thread writes what the owner has left held, watches for silent hosts and drains closed links, so
 * each link's sending side has a lock, which is never held while taking the async lock. */
#ifndef UCT_TCP_H
#define UCT_TCP_H

#include "tcp_socket.h"

#include <uct/link/batch.h>
#include <uct/link/drain.h>
#include <uct/link/framing.h>
#include <uct/link/ip.h>
#include <uct/link/replay.h>
#include <uct/link/resume.h>
#include <uct/link/yield_lock.h>

BEGIN_C_DECLS

enum {
    /* On some CPUs the kernel copies far faster to and from memory that is aligned as its pages
       are. */
    UCT_TCP_ALIGNMENT = 64,

    UCT_TCP_MAX_GATHER      = 1024 * 1024,
    UCT_TCP_MAX_HELD_GATHER = 128 * 1024, /* in a burst, this much is worth holding */
    UCT_TCP_MAX_BURST       = 528 * 1024, /* bytes that may be held for one write */
    UCT_TCP_MAX_BORROWED    = 32,         /* and payloads that may be borrowed for it */
    UCT_TCP_READ_SIZE       = 128 * 1024,

    /* Written bytes stay in the buffer of a link that resumes until there are this many. */
    UCT_TCP_KEEP_BATCH = 8 * 1024,
    UCT_TCP_MIN_KEPT   = 4 * 1024 * 1024, /* the least limit: more than a peer leaves unreported */

    /* A burst, all of a padded gather that the kernel would not take, reports and a goodbye. */
    UCT_TCP_BUFFER_SIZE = UCT_TCP_MAX_BURST + UCT_TCP_MAX_GATHER + 3 * UCT_TCP_ALIGNMENT
};

typedef struct {
    ucs_range_spec_t        port_range;
    double                  connect_timeout;
    double                  silence_timeout;
    double                  drain_timeout;
    size_t                  resume_limit;
    uct_tcp_socket_config_t socket;
} uct_tcp_config_t;

/* An interface's two timers. Each has a list of the links that need it, and runs only while that
 * list is not empty. */
typedef enum {
    UCT_TCP_TIMER_FLUSH, /* write held frames; drain a closed link */
    UCT_TCP_TIMER_WATCH, /* see that what was written is acknowledged */
    UCT_TCP_TIMERS
} uct_tcp_timer_t;

/* Held bytes that are still in the caller's memory. Their place in the link's buffer is blank. */
typedef struct {
    const uint8_t *data;
    uint32_t       start, end;
    int            may_stay; /* after the write too */
} uct_tcp_borrowed_t;

/* What an attempt to write the held bytes has come to. */
typedef enum {
    UCT_TCP_WRITTEN,
    UCT_TCP_STUCK, /* some are left, as the kernel has no room or the connection has broken */

    /* All are written, but the peer has yet to confirm them: */
    UCT_TCP_LENT, /* some are kept in the caller's memory, and so have not left */
    UCT_TCP_FULL  /* so many are kept that the link takes no more */
} uct_tcp_outcome_t;

typedef struct {
    uct_link_t super;

    /* The sending side, under tx.lock. */
    struct {
        uct_yield_lock_t lock;
        int              fd; /* the newest connection. The owner may still read an older one */
        int      is_halted; /* writing takes the slow way: after an error, or on a new connection */
        uint8_t *buffer;
        size_t   head, tail; /* of the bytes that are held */
        size_t   max_tail;   /* that a burst may reach; 0 while too much is kept */
        int      keeps;      /* written bytes, as the link resumes */
        size_t   keep_at;    /* the `tail` from which they move to `kept` */
        uint64_t written;
        uint64_t backlog_end; /* of what was held when the kernel last had no room */
        int      error;       /* an errno value; nothing more is written */
        unsigned listed;      /* a bit for each timer that lists the link */
        unsigned wanted;      /* and for each that was needed since its last tick */
        int      has_shut_down;
        int      max_unsent; /* as the owner has set it; or 0 */
        unsigned num_borrowed;
        uct_tcp_borrowed_t borrowed[UCT_TCP_MAX_BORROWED];
    } tx;

    /* Under the lock too, for a link that resumes. */
    struct {
        uct_replay_t replay;
        size_t       limit;
        ucs_time_t   lent_until;
        uint64_t     sent;       /* by the kernel, when a loan last asked; */
        ucs_time_t   sent_at;    /* and when that had last changed */
        int          is_asleep;  /* the owner, with bytes lent, so that the timer ends the loan */
        uint64_t     first;      /* the position at which the newest connection started, */
        ucs_time_t   since;      /* and when; 0 for the first connection */
        uint64_t     reported;   /* the peer's position in the last report, */
        uint64_t     report_end; /* and where that report ends in this side's stream */
        uint64_t     paused_at;  /* the position at which sending last paused to read reports */
        ucs_time_t   silent_at;  /* or 0 */

        /* For a path that drops large packets. */
        unsigned   narrowing; /* the step for new connections, from 1; or 0 */
        ucs_time_t narrowed_at;
        size_t     max_write; /* on the newest connection; or 0 */
        int        has_warned;
    } kept;

    /* Under the lock too. A link drains once it is stopped, or the process exits. */
    struct {
        ucs_time_t        deadline; /* 0 until then */
        uint64_t          owed;     /* the position that the peer's host must acknowledge */
        int               has_warned;
        int               is_local; /* the peer is in this process */
        double            silence_timeout;
        uct_drain_terms_t terms;
    } drain;

    /* The owner's. */
    uint64_t        more_start, more_end; /* of the last frame that came with UCT_SEND_MORE */
    uct_burst_t     burst;
    int             is_blocked; /* the kernel's buffer was full */
    size_t          gather_size;
    ucs_list_link_t dirty; /* in the interface if progress should write and call `writable` */
    uint32_t        events;
    uct_framing_t   rx;

    /* The owner's too, for a link that resumes. */
    uct_replay_rx_t received;
    uint64_t        report_at;   /* the position at which to see to a report; any thread sets it */
    uint64_t        departed;    /* as the handler of that name was last told */
    int             awaits_peer; /* it is blocked, but not by the kernel */
    int             is_cut;      /* its socket has ended, and is not watched */

    /* Under the async lock. */
    ucs_list_link_t timer_lists[UCT_TCP_TIMERS];
    int             is_started, is_stopped;
    uct_orphan_t    orphan;
} uct_tcp_link_t;

typedef struct {
    uct_link_iface_t super;
    uct_batcher_t    batcher; /* has the timer UCT_TCP_TIMER_FLUSH */
    int              in_progress;
    int              is_exiting; /* the exiting thread discards input, so none may be delivered */
    ucs_list_link_t  dirty;

    /* One link is read directly. It is kept out of epoll, which would slow its sender. */
    uct_tcp_link_t *hot;
    uct_tcp_link_t *rival; /* the link that was last read through epoll */
    unsigned        rival_streak;
    unsigned        busy_polls;

    /* Under the async lock. */
    ucs_list_link_t   timer_lists[UCT_TCP_TIMERS];
    ucs_async_timer_t watch_timer;

    uint8_t         *read_buffer;
    uct_tcp_config_t config;
    uct_ip_ports_t   ports;
} uct_tcp_iface_t;

static inline uct_tcp_link_t *uct_tcp_link(uct_link_t *link)
{
    return ucs_derived_of(link, uct_tcp_link_t);
}

static inline uct_tcp_iface_t *uct_tcp_iface_of(const uct_tcp_link_t *link)
{
    return ucs_derived_of(link->super.iface, uct_tcp_iface_t);
}

static inline int uct_tcp_try_lock(uct_tcp_link_t *link)
{
    return uct_yield_try_lock(&link->tx.lock);
}

/* For the owner. The service thread, which may share its core, only ever tries. */
static inline void uct_tcp_lock(uct_tcp_link_t *link)
{
    uct_yield_lock(&link->tx.lock);
}

static inline void uct_tcp_unlock(uct_tcp_link_t *link)
{
    uct_yield_unlock(&link->tx.lock);
}

/* Under the lock. The timers that the link needs and that do not list it yet. The caller passes
 * them to uct_tcp_timers_schedule() once it has unlocked. */
static inline unsigned uct_tcp_take_missing_timers(uct_tcp_link_t *link)
{
    unsigned missing = link->tx.wanted & ~link->tx.listed;

    link->tx.listed |= missing;
    return missing;
}

/* Under the lock. The position in the stream of the end of the last frame. */
static inline uint64_t uct_tcp_tell_taken(const uct_tcp_link_t *link)
{
    return link->tx.written + (link->tx.tail - link->tx.head);
}

void uct_tcp_timers_schedule(uct_tcp_link_t *link, unsigned timers);

/* Unlocks, and joins the timers that the link has come to need. */
static UCS_F_ALWAYS_INLINE void uct_tcp_leave(uct_tcp_link_t *link)
{
    unsigned missing = uct_tcp_take_missing_timers(link);

    uct_tcp_unlock(link);
    if (ucs_unlikely(missing != 0)) {
        uct_tcp_timers_schedule(link, missing);
    }
}

/* Under the lock. */
static inline void uct_tcp_hold_header(uct_tcp_link_t *link, uint8_t type, size_t length)
{
    uct_framing_store_header(link->tx.buffer + link->tx.tail, type, length);
    link->tx.tail += UCT_FRAMING_HEADER_SIZE;
}

/* tcp_tx.c */
void        *uct_tcp_reserve(uct_link_t *link, size_t size);
ucs_status_t uct_tcp_commit(uct_link_t *link, uint8_t type, size_t size, uct_send_mode_t mode);
ucs_status_t uct_tcp_gather(uct_link_t *link, const void *data, size_t *length_p);
ucs_status_t uct_tcp_borrow(uct_link_t *link, const void *data, size_t *length_p);
void         uct_tcp_give_back(uct_link_t *link);
uint64_t     uct_tcp_tell_left(uct_link_t *link);

/* Both write what is held. A flush then tells the owner what has left, and returns whether any has.
 */
uct_tcp_outcome_t uct_tcp_push(uct_tcp_link_t *link);
unsigned          uct_tcp_flush(uct_tcp_link_t *link);

/* tcp_write.c, all under the link's lock. */
void uct_tcp_break(uct_tcp_link_t *link, int error);

/* The position up to which the peer's host has the stream. */
uint64_t uct_tcp_tell_acknowledged(const uct_tcp_link_t *link);

/* Afterwards nothing that is held is borrowed. */
uct_tcp_outcome_t uct_tcp_write_held(uct_tcp_link_t *link);

/* tcp_keep.c, for a link that resumes. The first five run under the link's lock. */

/* Moves the written bytes from the buffer to the replay. Returns the outcome if all were. */
uct_tcp_outcome_t uct_tcp_keep(uct_tcp_link_t *link);

/* The peer has the stream up to there. Returns 0 if it cannot. */
int uct_tcp_confirm(uct_tcp_link_t *link, uint64_t position);

/* For the owner, before it sends a payload. The first says whether to leave that until after the
 * next progress call. The second holds a report, if one is worth having for no write of its own. */
int  uct_tcp_should_read_first(uct_tcp_link_t *link);
void uct_tcp_add_report(uct_tcp_link_t *link);

/* For the timer. Reports what has been read, and returns whether to call again. */
int uct_tcp_report_late(uct_tcp_link_t *link);

/* For the owner, which is about to sleep with bytes lent. Takes the link out of progress until
 * there is news of them; uct_tcp_wake_lender() puts it back. */
void uct_tcp_let_lender_sleep(uct_tcp_link_t *link);
void uct_tcp_wake_lender(uct_tcp_link_t *link);

/* For the owner, which has read up to link->report_at. */
void uct_tcp_report(uct_tcp_link_t *link);

/* tcp_resume.c */
extern const uct_resume_ops_t uct_tcp_resume_ops;

/* For a new socket of `link`, which may be -1. Returns it. */
int uct_tcp_prepare_claim(uct_link_t *link, int fd);

/* Under both locks. Tells resumption how the connection is, and returns uct_resume_is_on(). */
int uct_tcp_check_connection(uct_tcp_link_t *link);

/* With no lock. Whether a link whose socket has ended is likely to go on. */
int uct_tcp_may_resume(uct_tcp_link_t *link);

/* Under both locks. Closes the older connection, if there is one. */
void uct_tcp_leave_old_socket(uct_tcp_link_t *link);

/* The owner has read its socket to the end, which came with that errno value or 0. Returns whether
 * the link goes on. */
int uct_tcp_outlive_socket(uct_tcp_link_t *link, int error);

/* tcp_rx.c */
unsigned uct_tcp_receive(uct_tcp_link_t *link);
int      uct_tcp_has_ended(uct_link_t *link);

/* tcp_progress.c */
unsigned     uct_tcp_progress(void *arg);
ucs_status_t uct_tcp_arm(uct_link_iface_t *iface);
void         uct_tcp_progress_add(uct_tcp_link_t *link);
void         uct_tcp_progress_remove(uct_tcp_link_t *link);
void         uct_tcp_set_cut(uct_tcp_link_t *link, int is_cut);
void         uct_tcp_set_blocked(uct_tcp_link_t *link, int is_blocked);

/* tcp_timers.c */
void uct_tcp_timers_init(uct_tcp_iface_t *iface);

/* Says goodbye, and releases the link once it has drained. */
void uct_tcp_timers_drain(uct_tcp_link_t *link);

/* tcp_drain.c */
void         uct_tcp_drain_init(uct_tcp_link_t *link);
ucs_status_t uct_tcp_check_delivery(uct_link_t *link, uct_delivery_mark_t *mark);

/* Under the link's lock. uct_tcp_drain() takes one step, and returns whether more are needed. */
void uct_tcp_drain_start(uct_tcp_link_t *link, uint64_t owed);
int  uct_tcp_drain(uct_tcp_link_t *link);

/* Lets a link that has left its interface go on draining, and then frees it. */
void uct_tcp_orphan(uct_tcp_link_t *link);

int uct_tcp_check_at_exit(uct_linger_t *linger, int is_late);

/* tcp_link.c */
uct_link_t *uct_tcp_link_new(uct_link_iface_t *iface);
void        uct_tcp_link_free(uct_tcp_link_t *link);

END_C_DECLS

#endif
