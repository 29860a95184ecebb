/* An endpoint: one channel of a session. The n-th endpoint that each of two workers makes to the
 * other are the two ends of one channel (lazy_ep.h), which matters to streams and to replies. If
 * the peer uses a channel first, its endpoint is made then, and a later ucp_ep_open() claims it. */
#ifndef UCP_EP_H
#define UCP_EP_H

#include "session.h"

BEGIN_C_DECLS

/* Channels that a peer may use before this side has made their endpoints. */
enum { UCP_MAX_UNCLAIMED_EPS = 65536 };

/* Set in the channels of endpoints that pair up. */
#define UCP_CHANNEL_PAIRED ((uint32_t)1 << 31)

/* The number that a channel has at its other end. */
static inline uint32_t ucp_channel_far_end(uint32_t channel)
{
    return (channel & UCP_CHANNEL_PAIRED) ? (channel ^ 1) : channel;
}

typedef enum {
    UCP_EP_OPEN,
    UCP_EP_FLUSHING, /* closing, once its operations are complete */
    UCP_EP_DRAINING, /* closing, once what it sent has reached the peer's host */
    UCP_EP_CLOSED    /* freed when nothing holds it */
} ucp_ep_state_t;

struct ucp_ep {
    ucp_session_t  *session;
    ucp_worker_t   *worker;
    size_t          holds; /* its operations, and code that runs hooks while using it */
    ucp_ep_state_t  state;
    uint32_t        channel;
    uint32_t        peer_channel;
    int             is_claimed;
    int             knows_end;    /* of its session */
    int             was_reply_ep; /* a handler has been given it, for the peer's present endpoint */
    uint64_t        last_access;  /* the serial of its newest put or atomic over the link, or 0 */
    ucs_status_t    fault;        /* of a remote access, for the next flush to report */
    ucs_list_link_t list;         /* in the session */
    ucs_list_link_t ops;          /* all that are bound to it */
    ucs_list_link_t
        deferred; /* streams that wait for credit or their turn, and flushes behind them */
    ucs_list_link_t starving; /* in the session's tx.starved or tx.resumed */
    union {
        ucs_hash_elem_t elem;     /* in the worker, while it is open or flushing */
        ucs_list_link_t draining; /* in the session, in that state */
    };

    struct {
        ucs_list_link_t recvs;
        ucs_list_link_t backlog;
        size_t          backlog_length;
        ucs_status_t    end;   /* why no more will come, or UCS_OK */
        ucs_list_link_t ready; /* in the worker: for polling, or as an orphan */

        /* The channel's own credit (stream.h): what this end may still send, what the other has
         * sent since it was last given some, and whether each has asked for more. */
        uint32_t allowance, peer_spent;
        uint8_t  has_asked, peer_has_asked;
    } stream;

    uint8_t *address; /* the peer's, while this is lazy (lazy_ep.h); or NULL */

    ucp_op_t           *close_op;
    ucs_status_t        close_status;
    uct_delivery_mark_t delivery;

    /* For the front end. The handler is called once, if the session ends while this is open. */
    ucp_err_handler_t on_error;
    void             *user_data;
    char              name[UCP_ENTITY_NAME_MAX];
};

/* What the protocols do at the turns of an endpoint's life. Hooks may run in the last two. */
typedef struct ucp_ep_handlers {
    void (*claimed)(ucp_ep_t *ep); /* the program has made it, perhaps after the peer used it */
    void (*peer_done)(ucp_ep_t    *ep,
                      ucs_status_t status); /* nothing more will come on its channel */
    void (*closing)(ucp_ep_t *ep);
} ucp_ep_handlers_t;

/* Takes the session's next channel. A worker's endpoints to itself lead back to themselves, unless
 * they `pair_up`, two by two. NULL without memory. */
ucp_ep_t *ucp_ep_open(ucp_session_t *session, int pair_up);

/* The same with a channel of the caller's choice. */
ucp_ep_t *ucp_ep_open_channel(ucp_session_t *session, uint32_t channel);

/* Gives it the next channel of another session. */
void ucp_ep_move(ucp_ep_t *ep, ucp_session_t *to);

/* The open endpoint of a channel, or NULL. */
ucp_ep_t *ucp_ep_find(ucp_session_t *session, uint64_t channel);

/* The same for one that may also be closing, and still has operations under way. */
ucp_ep_t *ucp_ep_find_sender(ucp_session_t *session, uint64_t channel);

/* Makes an endpoint for a channel that the peer has used. Without one, it fails the session. */
ucp_ep_t *ucp_ep_open_unclaimed(ucp_session_t *session, uint32_t channel);

/* An orphan is an unclaimed endpoint that holds stream data, and whose session has ended. This
 * finds the session in which a peer has left one on that channel, or returns NULL. */
ucp_session_t *ucp_ep_find_orphaned(ucp_worker_t *worker, const uct_peer_t *peer, uint32_t channel);

/* Whether a channel that has no endpoint has had one. */
int ucp_ep_was_closed(const ucp_session_t *session, uint32_t channel);

/* Whether the program has closed the endpoint that the peer's messages on a channel have been
 * naming for replies, while the peer's is still open. */
static inline int ucp_ep_is_shut(const ucp_session_t *session, uint32_t channel)
{
    return ucs_hash_find(&session->shut_channels, channel) != NULL;
}

/* Closes it after its operations are complete and its puts applied, or by force, which cancels
 * them. Then completes `op`, unless that is NULL: without force, with an error if something was
 * lost. */
void ucp_ep_close(ucp_ep_t *ep, int by_force, ucp_op_t *op);

/* A callback runs with its endpoint held, and so would keep a close from ever completing inside it.
 * This completes the close's operation if only such a hold is in the way. */
void ucp_ep_settle_close(ucp_ep_t *ep);

static inline void ucp_ep_hold(ucp_ep_t *ep)
{
    ++ep->holds;
}

/* For one that is closing, and that nothing holds. Returns whether it is gone. */
int ucp_ep_try_close(ucp_ep_t *ep);

/* The endpoint may be gone afterwards. */
static inline void ucp_ep_release(ucp_ep_t *ep)
{
    if ((--ep->holds == 0) && ucs_unlikely(ep->state != UCP_EP_OPEN)) {
        ucp_ep_try_close(ep);
    }
}

/* For the session. */
int  ucp_ep_is_any_open(const ucp_session_t *session);
void ucp_ep_advance_closes(ucp_session_t *session);
void ucp_ep_watch_closes(ucp_session_t *session);
void ucp_ep_on_closes_late(ucp_session_t *session);
void ucp_ep_settle_closes(ucp_session_t *session);
void ucp_ep_on_peer_closed(ucp_session_t *session, uint64_t channel, int was_claimed);
void ucp_ep_forget_shut(ucp_session_t *session);
void ucp_ep_list_orphans(ucp_session_t *session);
void ucp_ep_fail_all(ucp_session_t *session);
void ucp_ep_destroy_all(ucp_session_t *session);

/* Endpoints keep their channels, unless they come from an interim session, which has no peer. */
void ucp_ep_move_all(ucp_session_t *from, ucp_session_t *to);

END_C_DECLS

#endif
