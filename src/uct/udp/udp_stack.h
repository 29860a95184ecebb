/* A UDP stack carries any number of streams on a few sockets. It does for links and for the
 * connection manager what the kernel does for TCP's: it opens streams, keeps them reliable whether
 * or not their users make calls, and drains them when they are closed.
 *
 * An owner that polls does all of that itself. Once it stops, the service thread takes the sockets,
 * and stores what arrives. The stack's lock guards everything unless a comment says otherwise. It
 * is held briefly, never around a callback, and never while taking the async lock. */
#ifndef UCT_UDP_STACK_H
#define UCT_UDP_STACK_H

#include "udp_socket.h"

#include <uct/link/batch.h>
#include <uct/link/drain.h>
#include <uct/link/resume.h>
#include <uct/link/yield_lock.h>
#include <ucs/datastruct/hash.h>

BEGIN_C_DECLS

typedef struct uct_udp_stack uct_udp_stack_t;

enum {
    UCT_UDP_MAX_SOCKETS = UCT_IFACE_PATHS_MAX,
    UCT_UDP_MAX_SPANS   = UCT_UDP_BATCH * UCT_UDP_MAX_RUN
};

/* To idle peers, unless the keepalive interval calls for more. */
enum { UCT_UDP_PROBES_PER_SECOND = 256 };

/* Seconds for which a CONNECT may go unanswered if there is cause to doubt the path. */
enum { UCT_UDP_DOUBTED_TIMEOUT = 8 };

/* How long bytes that do not matter are waited for. */
#define UCT_UDP_BRIEF_DRAIN (1 * UCS_NSEC_PER_SEC)

typedef enum {
    UCT_UDP_STAT_TX_DATAGRAMS,
    UCT_UDP_STAT_RX_DATAGRAMS,
    UCT_UDP_STAT_RETRANSMITS,
    UCT_UDP_STAT_PROBES,
    UCT_UDP_STAT_DUPLICATES,
    UCT_UDP_STAT_DROPS,
    UCT_UDP_STATS
} uct_udp_stat_t;

typedef enum {
    UCT_UDP_CONNECTING,
    UCT_UDP_HALF_OPEN, /* a CONNECT was accepted, but it may have been stale or forged */
    UCT_UDP_OPEN,
    UCT_UDP_DRAINING, /* closed, with bytes that the peer has not acknowledged */
    UCT_UDP_PARTING,  /* tells the peer that it is closed */
    UCT_UDP_ENDED
} uct_udp_state_t;

typedef struct {
    uct_udp_stack_t  *stack;
    uct_udp_conn_t   *conn; /* once it has opened; the head of a mapping that has its rings */
    uct_udp_state_t   state;
    uct_udp_socket_t *socket;
    uct_udp_route_t   route;
    ucs_hash_elem_t   by_key, by_peer_key;
    ucs_heap_elem_t   timer;   /* never later than the next thing to do, but often earlier */
    ucs_list_link_t   touched; /* in the stack, until what has arrived is answered */
    ucs_list_link_t   queue;   /* in the stack's `news`, `ready` or `half_open` */
    uint64_t          census;  /* the last period in which the peer was counted as a bulk sender */

    /* Set by the stream's user: a link, or a connection of the manager. */
    void *user;
    int   is_polled;   /* its events go to the owner, and not to the stack's `on_news` */
    int   wants_room;  /* notify once all has been sent and there is room for more */
    int   is_reserved; /* bytes are being written in place */
    int   is_released;
    int   is_expendable; /* an exit does not wait for it */

    /* For a stream whose user can find it another route. Silence or a reset then does not end it,
     * but is its `trouble`. The timer is posted when that changes, and when the stream ends. */
    ucs_async_timer_t *alert;
    uct_trouble_t      trouble;
    int                lost_by;  /* the `error` with which it would have ended, or 0 */
    ucs_time_t         moved_at; /* or 0 */

    /* Why it ended, as an errno value. 0: it was closed. ECONNREFUSED, ECONNRESET: the peer has
     * gone. ENXIO, EPROTO: it is not the addressee, or has another version. ETIMEDOUT: silence.
     * ECONNABORTED: the peer took this side for silent. EBADMSG: it could not be resumed. */
    int error;

    /* For the states other than OPEN. */
    uct_id_t   addressee;
    ucs_time_t retry_at, retry_gap;
    ucs_time_t give_up_at; /* while CONNECTING, set by the user; 0 for never */

    /* From a close that matters, or an exit: the position that the peer must acknowledge. Else 0.
     */
    uint64_t owed;
    int      has_warned;

    /* Set by a user whose close matters. */
    int             is_local; /* the peer is in this process */
    uct_peer_name_t peer_name;
    uint64_t        more_start, more_end; /* of last bytes that are not worth a long wait */

    /* How far both directions had come when it was last seen, and when its rings were freed. */
    uint64_t   seen_bytes, trimmed_bytes;
    ucs_time_t seen_at;
} uct_udp_stream_t;

/* These run under the async lock. */
typedef struct {
    /* A stream that is not polled has opened, has input or has ended. One that has no user has just
     * arrived, and is to be given one or released. */
    void (*on_news)(uct_udp_stream_t *stream);

    /* For a stack with an owner. A polled stream has an event, and is in the list `ready`. */
    void (*on_ready)(uct_udp_stack_t *stack);

    /* For a stack with an owner. The service thread has taken the sockets over. */
    void (*on_takeover)(uct_udp_stack_t *stack);

    /* With no lock, for a stack that streams have left: an exit's check of those. The stack that
     * has them now may have passed its own check before they came. */
    int (*check_moved_at_exit)(uct_udp_stack_t *stack);
} uct_udp_stack_ops_t;

typedef struct {
    const uct_udp_stack_ops_t *ops;
    ucs_async_context_t       *async;
    uct_id_t                   identity;  /* which a CONNECT must name */
    size_t                     ring_size; /* a power of two */
    size_t                     max_reserve;
    double                     keepalive, silence, drain; /* seconds, at most */
    int                        can_offload;
    ucs_stats_node_t          *stats_parent;
} uct_udp_stack_params_t;

typedef struct {
    uct_udp_socket_t  socket;
    ucs_async_watch_t watch;
    uct_udp_stack_t  *stack;
    unsigned          num_busy_reads; /* since it was last found empty */
} uct_udp_port_t;

/* Bytes that are next in a polled stream, and still where they arrived. */
typedef struct {
    void          *user;
    const uint8_t *bytes;
    size_t         length;
} uct_udp_span_t;

/* Where one thread receives. */
typedef struct {
    uct_udp_slot_t  slots[UCT_UDP_BATCH];
    uct_udp_span_t *spans; /* UCT_UDP_MAX_SPANS; or NULL, and all is stored */
    unsigned        num_spans;
} uct_udp_inbox_t;

struct uct_udp_stack {
    uct_yield_lock_t       lock;
    uct_udp_stack_params_t params;
    uct_udp_limits_t       limits;
    ucs_stats_node_t      *stats;
    uct_drain_terms_t      terms;
    int                    is_listening;
    int                    has_given_up;  /* on any stream whose peer may still be using it */
    int                    has_moved_out; /* any stream */
    int                    is_in_kernel;  /* the lock's holder is, with the stack in good order */
    unsigned               num_ports;
    uct_udp_port_t         ports[UCT_UDP_MAX_SOCKETS];
    ucs_hash_t             streams, streams_by_peer; /* those that have not ended */
    ucs_heap_t             timers;
    ucs_list_link_t        touched, news, ready;
    ucs_list_link_t        half_open; /* oldest first */
    unsigned               num_half_open, num_closing;
    uint64_t               num_runs; /* of data that have been sent */
    uct_udp_inbox_t        inbox;

    /* The streams that send in bulk share the kernel's buffer. */
    struct {
        uint64_t period;
        unsigned count, last_count;
    } census;

    /* The service thread's part, changed under both locks. */
    int               is_served;
    ucs_time_t        alarm; /* the time that alarm_timer is set for; 0 while the owner polls */
    ucs_async_timer_t alarm_timer;
    unsigned          num_polls, seen_polls;

    uct_batcher_t batcher; /* its timer runs while the owner polls */
    ucs_time_t    exit_at; /* when the process began to exit, or 0 */
};

/* udp_stack.c. These take the locks that they need. */

/* The stack starts with the service thread, and with no socket. */
ucs_status_t uct_udp_stack_init(uct_udp_stack_t *stack, const uct_udp_stack_params_t *params);

/* Returns 0 or an errno value, and completes the port. */
int uct_udp_stack_bind(uct_udp_stack_t *stack, struct sockaddr_storage *address);

void uct_udp_stack_listen(uct_udp_stack_t *stack, int is_listening);

/* Reads what has arrived, runs what is due, and reports the news. Returns whether a stream is still
 * closing. */
int uct_udp_stack_serve(uct_udp_stack_t *stack);

/* Takes the stack from the service thread for good. Every stream has been released. */
void uct_udp_stack_detach(uct_udp_stack_t *stack);

/* Every stream has been released. Those that are still closing are cut short. */
void uct_udp_stack_cleanup(uct_udp_stack_t *stack);

/* The owner starts to poll, or says that it stops. */
void uct_udp_stack_reclaim(uct_udp_stack_t *stack);
void uct_udp_stack_hand_over(uct_udp_stack_t *stack);

void uct_udp_stack_report_news(uct_udp_stack_t *stack);
void uct_udp_stack_set_alarm(uct_udp_stack_t *stack);

ucs_status_t uct_udp_inbox_init(uct_udp_inbox_t *inbox, int has_spans);
void         uct_udp_inbox_cleanup(uct_udp_inbox_t *inbox);

static inline void uct_udp_stack_lock(uct_udp_stack_t *stack)
{
    uct_yield_lock(&stack->lock);
}

/* Locks the stack that has the stream, which may change until then, and returns it. */
static UCS_F_ALWAYS_INLINE uct_udp_stack_t *uct_udp_stream_lock(const uct_udp_stream_t *stream)
{
    for (;;) {
        uct_udp_stack_t *stack = ucs_load_relaxed(&stream->stack);

        uct_udp_stack_lock(stack);
        if (ucs_likely(stack == ucs_load_relaxed(&stream->stack))) {
            return stack;
        }
        uct_yield_unlock(&stack->lock);
    }
}

static inline int uct_udp_stack_is_due(const uct_udp_stack_t *stack, ucs_time_t time)
{
    return (stack->timers.min != NULL) && (stack->timers.min->key < time);
}

/* Then tells the service thread if it has something to do sooner than it thought. */
static inline void uct_udp_stack_unlock(uct_udp_stack_t *stack)
{
    int is_alarm_late = uct_udp_stack_is_due(stack, stack->alarm);

    uct_yield_unlock(&stack->lock);
    if (ucs_unlikely(is_alarm_late)) {
        uct_udp_stack_set_alarm(stack);
    }
}

/* Under the lock. Reads what has arrived and runs what is due, but reports nothing. */
void uct_udp_stack_turn(uct_udp_stack_t *stack);

/* udp_drain.c. These take the lock. */

/* Moves a detached stack's streams on toward their ends. */
uct_orphan_state_t uct_udp_stack_drain(uct_udp_stack_t *stack);

int uct_udp_stack_check_at_exit(uct_linger_t *linger, int is_late);

/* udp_input.c. Under the lock. */

/* Takes in and answers up to `count` slots of datagrams. Returns 0 if the socket was empty. */
unsigned uct_udp_port_receive(uct_udp_port_t *port, uct_udp_inbox_t *inbox, unsigned count,
                              ucs_time_t now);

/* udp_stream.c. Under the lock. */

void uct_udp_stack_expire(uct_udp_stack_t *stack, ucs_time_t now);

/* Starts a stream, which may have ended on return. NULL for lack of memory. */
uct_udp_stream_t *uct_udp_stream_connect(uct_udp_port_t *port, const struct sockaddr *remote,
                                         const uct_id_t *addressee, void *user);

/* Makes the stream for a CONNECT that is to be accepted. NULL for lack of memory. */
uct_udp_stream_t *uct_udp_stream_accept(uct_udp_port_t *port, const uct_udp_route_t *route,
                                        uint64_t peer_key, ucs_time_t now);

/* The peer has shown that it is there. Returns 0, with the stream ended, for lack of memory. */
int uct_udp_stream_open(uct_udp_stream_t *stream, uint64_t peer_key, size_t peer_window,
                        ucs_time_t now);

/* Sends what can go. Either of these two may free a stream that has been released. */
void uct_udp_stream_transmit(uct_udp_stream_t *stream, ucs_time_t now);
void uct_udp_stream_end(uct_udp_stream_t *stream, int error);

/* The peer's host says that it has no such stream; or the peer has been silent for too long. Either
 * may free a stream that has been released. */
void uct_udp_stream_lose(uct_udp_stream_t *stream, int error);
void uct_udp_stream_time_out(uct_udp_stream_t *stream);

/* `alert` may be NULL. */
void uct_udp_stream_set_alert(uct_udp_stream_t *stream, ucs_async_timer_t *alert);
void uct_udp_stream_set_trouble(uct_udp_stream_t *stream, uct_trouble_t trouble, int error);

/* Gives a stream that has opened the stack, socket and route of another. Under both stacks' locks.
 */
void uct_udp_stream_move(uct_udp_stream_t *stream, const uct_udp_stream_t *guide);

/* Has the next poll, or else the service thread, transmit. */
void uct_udp_stream_defer(uct_udp_stream_t *stream);

void uct_udp_stream_notify(uct_udp_stream_t *stream);

/* Writes and sends a short message. Returns 0 or an errno value. */
int uct_udp_stream_send(uct_udp_stream_t *stream, const void *bytes, size_t length);

/* Copies up to `max` stored bytes, without consuming them. */
size_t uct_udp_stream_copy(const uct_udp_stream_t *stream, void *bytes, size_t max);
void   uct_udp_stream_consume(uct_udp_stream_t *stream, size_t length);

/* Ends the stream's events. What was written still arrives, but is waited for only briefly unless
 * it matters. Stored bytes stay readable in place until the stream is released. Idempotent. */
void uct_udp_stream_close(uct_udp_stream_t *stream, int matters);

/* Closes the stream, which is freed once it has ended. */
void uct_udp_stream_release(uct_udp_stream_t *stream);

/* As uct_drain_may_wait(), for the bytes up to `position`. */
int uct_udp_stream_may_wait(uct_udp_stream_t *stream, ucs_time_t deadline, uint64_t position);

/* Sends a datagram that belongs to no open stream. `request` may be NULL. Returns as
 * uct_udp_socket_send() does. */
int uct_udp_send_control(uct_udp_stack_t *stack, uct_udp_socket_t *sock,
                         const uct_udp_route_t *route, uct_udp_kind_t kind, uint64_t key,
                         const uct_udp_request_t *request);

/* Describes a stream's `error`. */
const char *uct_udp_strerror(int error);

static inline int uct_udp_stream_owes(const uct_udp_stream_t *stream)
{
    return (stream->owed != 0) && (stream->conn->tx.acked < stream->owed);
}

static inline int uct_udp_stream_has_room(const uct_udp_stream_t *stream)
{
    return (uct_udp_conn_backlog(stream->conn) == 0) &&
           (uct_udp_conn_room(stream->conn) >= stream->stack->params.max_reserve);
}

END_C_DECLS

#endif
