/* A session joins two workers. It has one link, which all of their endpoints share, and it owns
 * every operation that is bound to that peer. A connection made through a listener has a session
 * to itself, named by a ticket.
 *
 * Only the worker's owner touches a session, but for the members marked otherwise. A session is
 * ended and freed only from progress, or by a call that is not inside it, so no handler or hook
 * sees one vanish. */
#ifndef UCP_SESSION_H
#define UCP_SESSION_H

#include "op.h"
#include "wire.h"
#include "base_worker.h"

#include <ucp/wireup/name.h>
#include <ucs/datastruct/queue.h>

BEGIN_C_DECLS

typedef enum {
    UCP_SESSION_IDLE, /* nothing has needed a link yet */
    UCP_SESSION_CONNECTING,
    UCP_SESSION_OPEN,
    UCP_SESSION_RETIRING, /* it has offered to close, and sends nothing until the peer answers */
    UCP_SESSION_ENDED
} ucp_session_state_t;

/* A notice that waits for room on the link. */
typedef struct {
    ucs_queue_elem_t queue;
    ucp_frame_type_t type;
    int              is_answer; /* to a question */
    uint64_t         args[3];
    ucp_op_t        *receive; /* completes once this has been sent; or NULL */
} ucp_ctrl_t;

/* Called when a payload has arrived whole, or with the reason why it never will. */
typedef void (*ucp_sink_done_t)(ucp_session_t *session, void *arg, ucs_status_t status);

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
    uct_link_t         *link; /* while open or retiring */
    ucp_session_state_t state;
    ucp_mailbox_t      *mailbox; /* the worker's, unless it is replaced before this opens */
    ucp_match_queue_t  *inbox;   /* its first queue */
    uint64_t            source;  /* the key of the peer's name, or 0 */

    struct {
        uct_link_t        *clear;  /* the link, while it is open and nothing is queued; or NULL */
        size_t             credit; /* what the peer has agreed to store */
        size_t             short_limit; /* a payload below this is sent at once, in one frame */
        size_t             eager_limit; /* one from this size on is only offered */
        ucp_credit_state_t credit_state;
        int                is_running;
        uint64_t           num_uncharged; /* frames that take no credit and get no answer */
        ucp_op_t          *current;       /* in mid-payload */
        size_t             num_unmatched;
        size_t             overdraft;     /* what is left of it; see credit.h */
        uint32_t           num_questions; /* sent and not yet answered; see send.h */
        uint32_t           num_answers;   /* to the peer's, queued */
        ucs_queue_head_t   ctrl_queue;
        ucs_list_link_t    replies, queue, held;

        /* Endpoints with starved operations: those that wait, and those that may try again. */
        ucs_list_link_t starved, resumed;

        const ucp_ctrl_t *queued_fault; /* the newest UCP_CTRL_FAULT in `notices`, or NULL */
        size_t            returned;     /* credit that has been given back */
        uint64_t tail_start, tail_end;  /* the link's positions around the last run of frames whose
                                           loss leaves no gap */
    } tx;

    struct {
        size_t   credit;   /* what the peer may still send */
        size_t   owed;     /* what it has used and this side no longer stores */
        size_t   repay_at; /* the debt at which to give that back */
        size_t   window;   /* the first two, and what is stored */
        size_t   returned; /* these two as in `tx`, for the farewell */
        uint64_t num_uncharged;

        ucs_list_link_t borrower;  /* in the worker */
        size_t          overdraft; /* what the peer may still charge to that */

        /* The payload under way, if `left` is above 0. */
        size_t          left;
        ucp_buffer_t   *buffer;
        ucp_sink_done_t done;
        void           *arg;
        ucp_buffer_t    scratch;    /* for one that no operation is waiting for */
        uint64_t        receipt_id; /* of an active message whose sender waits for its arrival */

        int        has_refused; /* a message, and has logged that */
        size_t     num_rts;     /* the peer's messages that await an answer */
        ucs_hash_t envelopes;   /* those of them that it can still cancel, by its id */

        ucp_ext_hdr_t ext; /* of the frame that is being handled, if that has one */
        struct {
            ucp_ext_hdr_t ext;
            uint64_t      id;
        } write;                         /* the access under way */
        ucp_access_sum_t access_sums[2]; /* of reads, and of writes */
    } rx;

    /* Counts of the accesses that go over the link. */
    struct {
        uint64_t issued;
        uint64_t confirmed;
        uint64_t served;         /* the last that has been sent for the peer's software to serve */
        size_t   num_direct;     /* operations that the link has */
        uint64_t fence;          /* until so many are confirmed, none may bypass the link */
        size_t   num_gets;       /* in flight */
        int      has_faults;     /* an endpoint may have one to report */
        int      has_mappings;   /* some of the peer's memory is mapped or granted */
        int      has_bare_reads; /* a read has been started, and no fence since */
    } rma;

    ucs_list_link_t waiting; /* operations */
    ucs_list_link_t eps;
    ucs_list_link_t draining_eps;   /* oldest first */
    ucs_time_t      closes_late_at; /* when to look for one that waits for a match; or 0 */
    size_t          num_unclaimed_eps;
    uint32_t        next_channel[2]; /* of plain endpoints, and of those that pair up in a worker */
    ucp_closes_t    closes;
    ucp_closes_t    closes_at_offer; /* while it is retiring */
    ucs_list_link_t unflushed;
    size_t          refs;           /* endpoints and stored messages */
    int             handles_errors; /* an endpoint at either end has asked to */
    int           is_heard; /* the peer has asked, as the other end of a private one does at once */
    ucs_status_t  status;   /* why it ended */
    int           ended_in_order;
    ucp_parting_t parting;
    int           has_lost; /* something that was started here may not have arrived */
    int           has_gap;  /* it ended under a peer that may live on, and lack completed sends */
    int           is_deserted; /* private, and its endpoint has been closed */
    int           owes_retire; /* it had no endpoint, but was busy, when it could have retired */
    char         *reason;

    const uct_link_iface_t *iface; /* of its link, once it has had one */
    ucs_stats_node_t       *stats; /* likewise, memory allowing */
    uct_peer_t              peer;
    uct_id_t                conn_id;
    uint8_t                *address; /* the peer's, if an endpoint has given it */
    ucp_name_t             *name;    /* likewise, or if the peer has told it */
    struct ucp_selection   *dial;    /* while connecting */
    struct ucp_cm_conn     *call;    /* if it came through a listener or a door */
    uct_task_t              task;
    ucs_async_timer_t       timer; /* posts the task */

    /* Under the async lock. */
    ucs_list_link_t list;
    ucs_hash_elem_t elem;
    int             is_listed; /* in the table */
    uct_link_t     *chosen;
};

static inline ucp_session_t *ucp_session_of(const uct_link_t *link)
{
    return (ucp_session_t *)link->owner;
}

static inline int ucp_session_is_local(const ucp_session_t *session)
{
    return session->peer.host_id == session->worker->self.host_id;
}

static inline int ucp_session_is_private(const ucp_session_t *session)
{
    return !uct_id_is_none(&session->conn_id);
}

/* Whether the link of a session that has one has ended, although progress has yet to say so. This
 * may take a system call. */
static inline int ucp_session_is_ending(const ucp_session_t *session)
{
    uct_link_t *link = session->link;

    return (link->state != UCT_LINK_OPEN) ||
           ((link->ops->has_ended != NULL) && link->ops->has_ended(link));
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
 * ticket if it `is_listed`. NULL without memory, or if the ticket is in use. */
ucp_session_t *ucp_session_new_private(ucp_worker_t *worker, const uct_peer_t *peer,
                                       const uct_id_t *conn_id, int is_listed);

/* A session with no peer, whose endpoints and operations will move on: those to a plain name, until
 * that has been looked up, or those that lie dormant. */
ucp_session_t *ucp_session_new_interim(ucp_worker_t *worker);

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

/* The one place where the state changes. */
void ucp_session_set_state(ucp_session_t *session, ucp_session_state_t state);

/* No peer can connect to it any more. Under the async lock. */
void ucp_session_unlist(ucp_session_t *session);

/* Has progress do whatever the session has to do next: now, from any thread; or after a time. */
void ucp_session_schedule(ucp_session_t *session);
void ucp_session_schedule_in(ucp_session_t *session, ucs_time_t delay);

void ucp_session_handle_errors(ucp_session_t *session);

/* The endpoint of a private session has been closed. */
void ucp_session_on_deserted(ucp_session_t *session);

/* The one way in which a session ends: it completes every bound operation with `status`, and tells
 * the endpoints. */
void ucp_session_end(ucp_session_t *session, ucs_status_t status, const char *reason);

/* For a private one whose peer has closed or ended before the link was open at both ends. Nothing
 * tells the two apart, so there is no warning. */
void ucp_session_end_unopened(ucp_session_t *session);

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
