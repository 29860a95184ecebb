/* A session joins two workers. It has a lane, which all of their endpoints share, and it owns every
 * operation that is bound to that peer.
 *
 * Only the worker's owner touches a session, but for the members marked otherwise. A session is
 * ended and freed only from progress, or by a call that is not inside it, so no handler or hook
 * sees one vanish. */
#ifndef UCP_SESSION_H
#define UCP_SESSION_H

#include "base_worker.h"
#include "lane.h"

#include <ucp/match/name.h>
#include <ucs/datastruct/queue.h>

BEGIN_C_DECLS

/* state.c has the tables of what each kind may do, and of where each event leads. */

typedef enum {
    UCP_SESSION_SHARED,  /* for all endpoints between two workers that are made from addresses or
                            names */
    UCP_SESSION_PRIVATE, /* for one connection through a listener, which has a connection id */
    UCP_SESSION_INTERIM, /* holds what is sent to a socket address, until the worker there is known
                          */
    UCP_SESSION_LAZY     /* holds a worker's endpoints that have not been used; it never connects */
} UCS_S_PACKED ucp_session_kind_t;

typedef enum {
    UCP_SESSION_IDLE, /* nothing has needed a link yet */
    UCP_SESSION_CONNECTING,
    UCP_SESSION_OPEN,
    UCP_SESSION_RETIRING, /* it has proposed or agreed to close, and sends nothing meanwhile */
    UCP_SESSION_ENDED,
    UCP_SESSION_STATES
} UCS_S_PACKED ucp_session_state_t;

typedef enum {
    UCP_SESSION_CONNECT, /* something needs a link */
    UCP_SESSION_LINK,    /* a link has opened, whichever side started it */
    UCP_SESSION_RETIRE,  /* this side proposes to close an unused session, or agrees to */
    UCP_SESSION_KEEP,    /* the peer has declined */
    UCP_SESSION_END,
    UCP_SESSION_EVENTS
} ucp_session_event_t;

/* The reasons for which a session has progress look at it later. Each has its own deadline. */
typedef enum {
    UCP_WAKE_CONNECT,     /* wire-up has a next step */
    UCP_WAKE_DRAIN,       /* a closing endpoint's bytes may have reached the peer's host */
    UCP_WAKE_LATE_CLOSE,  /* a close may be waiting for a match that never comes */
    UCP_WAKE_RETIRE,      /* it had no endpoint, but was busy, when it could have retired */
    UCP_WAKE_LATE_ACCESS, /* a remote access or a flush may be waiting for its target */
    UCP_WAKE_REFUSAL,     /* the peer has stayed, after refusing an access (patience.h) */
    UCP_WAKE_LANES,       /* a further lane may be idle, or may have stalled */
    UCP_WAKE_REASONS
} ucp_wake_reason_t;

/* Whether an endpoint at either end has asked for error handling. */
typedef enum {
    UCP_ERRORS_UNHANDLED,
    UCP_ERRORS_HANDLED_HERE,
    UCP_ERRORS_HANDLED_BY_PEER /* and perhaps here. Each end of a private session says so at once */
} UCS_S_PACKED ucp_errors_t;

/* The worst paths past this count are left out. */
enum { UCP_MAX_PATHS = 32 };

/* What wire-up does for a session. */
typedef struct ucp_wireup_ops {
    void (*connect)(ucp_session_t *session); /* starts to look for a link */
    void (*advance)(
        ucp_session_t *session); /* acts on what has come; from progress, in any state */
    void (*opening)(ucp_session_t *session); /* it has its link, and is about to send */
    void (*stop)(ucp_session_t *session);    /* it has entered a state other than CONNECTING */
    void (*cleanup)(ucp_session_t *session);
    void (*candidate_failed)(ucp_session_t *session, uct_link_t *link, ucs_status_t status,
                             const char *reason);

    /* Chooses paths for further lanes; see wireup/rails.h. */
    void (*offer_lanes)(ucp_bundle_t *bundle, int direction, const unsigned *counts);

    /* The socket address at which the peer was met, or NULL. */
    const struct sockaddr *(*peer_address)(const ucp_session_t *session);

    /* ucp_session_list_paths(), of wireup/paths.h. */
    unsigned (*list_paths)(const ucp_session_t *session, uct_path_t paths[UCP_MAX_PATHS]);
} ucp_wireup_ops_t;

/* A control frame that waits for room on the link. */
typedef struct {
    ucs_queue_elem_t queue;
    ucp_frame_type_t type;
    int              is_answer; /* to a question; see send.h */
    uint64_t         args[3];
    ucp_op_t        *receive; /* completes once this has been sent; or NULL */
} ucp_ctrl_t;

typedef enum { UCP_CREDIT_FLOWING, UCP_CREDIT_ASKED, UCP_CREDIT_DENIED } ucp_credit_state_t;

/* The parts so far of an access that has several. */
typedef struct {
    size_t length;
    int    has_failed;
} ucp_access_sum_t;

/* How many UCP_CTRL_CLOSED have come, and how many have been sent or queued. */
typedef struct {
    uint64_t heard, told;
} ucp_closes_t;

struct ucp_session {
    ucp_worker_t       *worker;
    ucp_session_kind_t  kind;
    ucp_session_state_t state;
    ucp_errors_t        errors;
    ucp_mailbox_t      *mailbox; /* the worker's, unless it is replaced before this opens */
    ucp_match_queue_t  *inbox;   /* the mailbox's first queue */
    uint64_t            source;  /* the key of the peer's name, or 0 */

    struct {
        uct_link_t *clear;         /* the link, while it is open and nothing is queued; or NULL */
        size_t      credit;        /* what the peer has agreed to store */
        size_t      short_limit;   /* a payload below this is sent at once, in one frame */
        size_t      eager_limit;   /* a payload from this size on goes by rendezvous */
        uint64_t    num_uncharged; /* frames that take no credit and get no answer; see loss.h */

        ucp_credit_state_t credit_state;
        size_t             overdraft; /* what is left of it; see credit.h */
        size_t             returned;  /* credit that has been given back */

        size_t   num_unmatched;
        uint32_t num_questions; /* sent and not yet answered; see send.h */
        uint32_t num_answers;   /* to the peer's questions, and not yet sent */

        uint64_t pushed_until; /* the link's position after the last push; see nested.c */

        int             is_running;
        unsigned        turn;      /* a ucp_queue_t, or UCP_QUEUES for `resumed` */
        size_t          turn_cost; /* so far */
        ucs_list_link_t queues[UCP_QUEUES];

        /* Endpoints with deferred operations: those that wait for credit, and those that may send.
         */
        ucs_list_link_t starved, resumed;

        ucs_queue_head_t  ctrl_queue;
        size_t            num_ctrl;
        const ucp_ctrl_t *queued_fault; /* the newest UCP_CTRL_FAULT in that queue, or NULL */
    } tx;

    struct {
        size_t   credit;   /* what the peer may still send */
        size_t   owed;     /* what it has used and this side no longer stores */
        size_t   repay_at; /* the debt at which to give that back */
        size_t   window;   /* the first two, and what is stored */
        size_t   returned; /* these three mirror the peer's `tx` */
        size_t   overdraft;
        uint64_t num_uncharged;

        ucs_list_link_t borrower; /* in the worker */

        int        has_refused; /* a message, and has logged that */
        int        has_dropped; /* likewise, one for a shut channel */
        size_t     num_rts;     /* the peer's messages that await an answer */
        ucs_hash_t envelopes;   /* those of them that it can still cancel, by its id */
        ucs_hash_t rendezvous;  /* those whose payload it can hand over, likewise */

        ucp_access_sum_t access_sums[2]; /* of gets, and of the rest */
        int              owes_refusal;   /* of a write, which may still be in the control queue */
    } rx;

    ucp_lane_t lane;

    /* Counts of the accesses that do not go to mapped memory. */
    struct {
        uint64_t issued;
        uint64_t confirmed;
        uint64_t served;         /* the last that has been sent for the peer's software to serve */
        uint64_t num_answered;   /* operations that are over */
        size_t   num_direct;     /* operations that the link is making by itself */
        uint64_t fence;          /* until so many are confirmed, none may bypass the link */
        size_t   num_gets;       /* in flight */
        int      has_faults;     /* an endpoint may have a fault to report */
        int      has_mappings;   /* some of the peer's memory is mapped, or open to an adapter */
        int      has_bare_reads; /* a get has been started, and no fence since */
    } rma;

    /* See proto/handover.h. */
    struct {
        ucs_list_link_t list;         /* in the worker, while a send may have a deadline */
        unsigned        num_eager;    /* urgent sends that are yet to skip the rendezvous */
        int             needs_credit; /* for a payload that is due */
    } handover;

    /* Accesses by direct copy (proto/rma_copy.h). Positions are the link's. */
    struct {
        int        is_watched;               /* or its link is not one to watch */
        unsigned   num_preferred;            /* short accesses that are yet to be copied at once */
        unsigned   run;                      /* how many that was at first */
        unsigned   polls;                    /* towards the next reading of the clock */
        ucs_time_t look_at, patience;        /* of the next look at the target's position; or 0 */
        uint64_t   answers_seen, taken_seen; /* at the last look */
        uint64_t   issued_then;              /* rma.issued when the last run ended */
        int64_t    long_kib;                 /* sent in frames since then, and not redone */
        ucs_time_t grace;                    /* added to the first patience, for long accesses */
        int        had_respite;              /* since the target last moved */
        ucs_time_t contested_since;          /* the target was first found inside a put; or 0 */
        uint64_t   redone_until;             /* the position of the last redo */
        uint64_t   passed;                   /* no frame before this position holds up a copy */

        /* Serials: all writes up to the first have landed, if not yet confirmed. */
        uint64_t applied, last_in_pieces;

        ucp_directory_view_t directory; /* the peer's */
        ucs_time_t           attach_at;
    } copy;

    /* The oldest access or flush that waits, as patience.c last summed it up. */
    struct {
        uint64_t   sum;
        ucs_time_t since; /* 0 with none, and UCS_TIME_INFINITY after the warning */
    } late;

    ucs_list_link_t waiting; /* operations */
    ucs_list_link_t eps;
    ucs_list_link_t draining_eps;  /* oldest first */
    ucs_hash_t      shut_channels; /* see ucp_ep_is_shut() */
    size_t          num_unclaimed_eps;
    uint32_t        next_channel[2]; /* of plain endpoints, and of those that pair up in a worker */
    ucp_closes_t    closes;
    ucp_closes_t    closes_at_proposal; /* while it is retiring */
    ucs_list_link_t unflushed;          /* in the worker */
    size_t          refs;               /* endpoints and stored messages */

    /* How it ended. Only `parting` may be set before it has. */
    struct {
        ucs_status_t  status;
        char         *reason; /* NULL without memory */
        ucp_parting_t parting;
        int           is_orderly; /* the peer closed on purpose */
        int has_exited; /* it has not, but said farewell at exit, or was gone before a link */
        int has_warned; /* of sends to a peer that had left */
        int has_lost;   /* something that was started here may not have arrived */
        int has_gap;    /* the peer may live on, and lack sends that had completed */
    } end;

    /* What is known of the way to the peer. Each may be NULL. */
    struct {
        uint8_t              *address;   /* the peer's, if an endpoint has given it */
        ucp_name_t           *name;      /* likewise, or if the peer has told it */
        struct ucp_selection *selection; /* of a path, while connecting */
        struct ucp_cm_conn   *cm;        /* if it came through a listener or an address lookup */
        struct ucp_paths     *paths; /* what further paths are listed from; under the async lock */
    } wireup;

    ucp_bundle_t *bundle; /* its lanes, once a payload has been striped; or NULL */

    const uct_link_iface_t *iface; /* of its link, once it has had one */
    ucs_stats_node_t       *stats; /* likewise, memory allowing */
    uct_peer_t              peer;
    uct_id_t                conn_id; /* of a private session */

    uct_task_t        task;
    ucs_time_t        deadlines[UCP_WAKE_REASONS]; /* 0 for none */
    ucs_async_timer_t timer;                       /* posts the task at the earliest */

    /* Under the async lock. */
    ucs_list_link_t list;
    ucs_hash_elem_t elem;
    int             is_listed; /* in the worker's table, so that the peer can connect to it */
    uct_link_t     *chosen;    /* its link, from before that opens */
};

static inline ucp_session_t *ucp_session_of(const uct_link_t *link)
{
    return (ucp_session_t *)link->owner;
}

static inline ucp_lane_t *ucp_lane_of(const uct_link_t *link)
{
    return &ucp_session_of(link)->lane;
}

static inline int ucp_session_is_ended(const ucp_session_t *session)
{
    return session->state == UCP_SESSION_ENDED;
}

static inline int ucp_session_handles_errors(const ucp_session_t *session)
{
    return session->errors != UCP_ERRORS_UNHANDLED;
}

static inline int ucp_session_is_local(const ucp_session_t *session)
{
    return session->peer.host_id == session->worker->self.host_id;
}

static inline int ucp_session_is_private(const ucp_session_t *session)
{
    return session->kind == UCP_SESSION_PRIVATE;
}

/* Whether the link of a session that has one has ended, although progress has yet to say so. This
 * may take a system call. */
static inline int ucp_session_is_ending(const ucp_session_t *session)
{
    uct_link_t *link = session->lane.link;

    return (link->state != UCT_LINK_OPEN) ||
           ((link->flags & UCT_LINK_CAN_TELL_END) && link->ops->has_ended(link));
}

static UCS_F_ALWAYS_INLINE void ucp_session_count(const ucp_session_t *session,
                                                  ucp_session_stat_t   counter)
{
    if (ucs_likely(session->stats != NULL)) {
        ucs_stats_add(session->stats, counter, 1);
    }
}

/* The peer for a message: its host and process, or its socket address. */
const char *ucp_session_name(const ucp_session_t *session, char *buffer, size_t max);

enum { UCP_SESSION_NAME_MAX = 128 };

/* The session that endpoints to `peer` share, which is made if need be; NULL without memory. */
ucp_session_t *ucp_session_get(ucp_worker_t *worker, const uct_peer_t *peer);
int            ucp_session_exists(ucp_worker_t *worker, const uct_peer_t *peer);

/* A session of its own for one connection, in the state CONNECTING. Peers can connect to it by the
 * connection id if it `is_listed`. NULL without memory, or if that id is in use. */
ucp_session_t *ucp_session_new_private(ucp_worker_t *worker, const uct_peer_t *peer,
                                       const uct_id_t *conn_id, int is_listed);

/* An interim or a lazy session, whose endpoints and operations will move on. NULL without memory.
 */
ucp_session_t *ucp_session_new_peerless(ucp_worker_t *worker, ucp_session_kind_t kind);

void ucp_session_set_peer(ucp_session_t *session, const uct_peer_t *peer);

/* Returns UCS_ERR_NO_MEMORY or UCS_OK. */
ucs_status_t ucp_session_set_name(ucp_session_t *session, const ucp_name_t *name);

static inline void ucp_session_hold(ucp_session_t *session)
{
    ++session->refs;
}

void ucp_session_release_last(ucp_session_t *session);

static inline void ucp_session_release(ucp_session_t *session)
{
    if (--session->refs == 0) {
        ucp_session_release_last(session);
    }
}

/* Starts to connect, unless it has. */
void ucp_session_connect(ucp_session_t *session);

/* If a link has been chosen, opens it now rather than in the next progress call. Hooks may run. */
void ucp_session_open_if_chosen(ucp_session_t *session);

/* Whether the event can happen to a session of this kind in this state. */
int ucp_session_can_step(const ucp_session_t *session, ucp_session_event_t event);

/* The one place where the state changes. Returns 0, and does nothing, if the event cannot happen.
 */
int ucp_session_step(ucp_session_t *session, ucp_session_event_t event);

/* Describes the session for ucp_ep_print_info(). `iface` is the one that it uses or would try. */
void ucp_session_print(const ucp_session_t *session, const uct_link_iface_t *iface, FILE *stream);

/* No peer can connect to it any more. Under the async lock. */
void ucp_session_unlist(ucp_session_t *session);

/* Has progress do whatever the session has to do next. From any thread. */
void ucp_session_schedule(ucp_session_t *session);

/* The same after a delay, which replaces any earlier one for that reason. */
void ucp_session_wake_in(ucp_session_t *session, ucp_wake_reason_t reason, ucs_time_t delay);

/* Takes the deadlines that have passed, as a bit for each reason. */
unsigned ucp_session_take_due(ucp_session_t *session);

void ucp_session_handle_errors(ucp_session_t *session);

/* A private session ends with its endpoint. The first is called when that has been closed; from
 * inside progress it leaves the ending to the session's task, which calls the second. */
void ucp_session_on_deserted(ucp_session_t *session);
void ucp_session_end_if_deserted(ucp_session_t *session);

/* The one way in which a session ends: it completes every bound operation with `status`, and tells
 * the endpoints. */
void ucp_session_end(ucp_session_t *session, ucs_status_t status, const char *reason);

/* For a private session whose peer has closed or ended before the link was open at both ends.
 * Nothing tells the two apart, so there is no warning. */
void ucp_session_end_unopened(ucp_session_t *session);

/* For a worker that is leaving. Opens the links that peers have made since its last progress call,
 * as only an open link can carry a farewell. */
void ucp_session_open_for_farewells(ucp_worker_t *worker);

/* Sets up the worker's tables of sessions and endpoints. The next two take them down again. */
void ucp_session_init_all(ucp_worker_t *worker);
void ucp_session_end_all(ucp_worker_t *worker);
void ucp_session_free_all(ucp_worker_t *worker);

/* Link handlers. */
int   ucp_session_is_taken(void *worker, const uct_link_t *link);
void *ucp_session_admit(void *worker, uct_link_t *link);
void  ucp_session_on_opened(uct_link_t *link);
void  ucp_session_on_closed(uct_link_t *link, ucs_status_t status, const char *reason);

END_C_DECLS

#endif
