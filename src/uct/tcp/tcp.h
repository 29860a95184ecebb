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

    /* A burst, all of a padded gather that the kernel would not take, and a goodbye. */
    UCT_TCP_BUFFER_SIZE = UCT_TCP_MAX_BURST + UCT_TCP_MAX_GATHER + 3 * UCT_TCP_ALIGNMENT
};

typedef struct {
    ucs_range_spec_t        port_range;
    double                  connect_timeout;
    double                  silence_timeout;
    double                  drain_timeout;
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
} uct_tcp_borrowed_t;

typedef struct {
    uct_link_t super;

    /* The sending side, under tx.lock. */
    struct {
        uct_yield_lock_t   lock;
        uint8_t           *buffer;
        size_t             head, tail; /* of the bytes that are held */
        uint64_t           written;
        uint64_t           backlog_end; /* of what was held when the kernel last had no room */
        int                error;       /* an errno value; nothing more is written */
        unsigned           listed;      /* a bit for each timer that lists the link */
        unsigned           wanted;      /* and for each that was needed since its last tick */
        int                has_shut_down;
        unsigned           num_borrowed;
        uct_tcp_borrowed_t borrowed[UCT_TCP_MAX_BORROWED];
    } tx;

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

/* Both write what is held and return whether all of it went. A flush then calls `writable`. */
int      uct_tcp_push(uct_tcp_link_t *link);
unsigned uct_tcp_flush(uct_tcp_link_t *link);

/* tcp_write.c, all under the link's lock. */
void uct_tcp_break(uct_tcp_link_t *link, int error);

/* The position up to which the peer's host has the stream. */
uint64_t uct_tcp_tell_acknowledged(const uct_tcp_link_t *link);

/* Returns whether nothing is held any more. In any case nothing is borrowed. */
int uct_tcp_write_held(uct_tcp_link_t *link);

/* tcp_rx.c */
unsigned uct_tcp_receive(uct_tcp_link_t *link);
int      uct_tcp_has_ended(uct_link_t *link);

/* tcp_progress.c */
unsigned     uct_tcp_progress(void *arg);
ucs_status_t uct_tcp_arm(uct_link_iface_t *iface);
void         uct_tcp_progress_add(uct_tcp_link_t *link);
void         uct_tcp_progress_remove(uct_tcp_link_t *link);
void         uct_tcp_set_blocked(uct_tcp_link_t *link, int is_blocked);

/* tcp_timers.c */
void uct_tcp_timers_init(uct_tcp_iface_t *iface);
void uct_tcp_timers_schedule(uct_tcp_link_t *link, unsigned timers);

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
