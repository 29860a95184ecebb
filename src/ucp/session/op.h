/* An operation: anything that a front end starts and the engine completes, exactly once, through
 * the front end's hook. The hook may run before the call that starts the operation returns, and may
 * itself start, cancel and close. Only the worker's owner touches an operation. */
#ifndef UCP_OP_H
#define UCP_OP_H

#include <ucp/dt/buffer.h>
#include <ucp/match/mailbox.h>
#include <uct/link/link.h>

BEGIN_C_DECLS

/* A state also says which list the operation is in. Those from QUEUED on are the session's. */
typedef enum {
    UCP_OP_LOOSE,       /* in no list */
    UCP_OP_POSTED,      /* a tagged receive, in the match queue */
    UCP_OP_STREAM_RECV, /* in its endpoint's list of receives */
    UCP_OP_QUEUED,   /* in the session's queue that `queue` names; it may have sent some pieces */
    UCP_OP_DEFERRED, /* in its endpoint's `deferred`: a stream, or a flush behind one */
    UCP_OP_SENDING,  /* still where it was queued, with a head sent and its payload to go */
    UCP_OP_HELD,     /* in the lane's `held`, until the link has written its last frame */
    UCP_OP_AWAIT_MATCH, /* in the session's `waiting`, as are the rest */
    UCP_OP_AWAIT_ANSWER,
    UCP_OP_STRIPED,    /* a payload that an RTR has asked for is going over several lanes */
    UCP_OP_AWAIT_DATA, /* the first piece, or the next */
    UCP_OP_AWAIT_LINK, /* the link is making a one-sided access for it */
    UCP_OP_GETTING,    /* the link is copying a rendezvous payload from the sender's memory */
    UCP_OP_RECEIVING   /* payload is arriving, or its receipt is queued */
} UCS_S_PACKED ucp_op_state_t;

/* A session's queues. Each keeps its own order, and they take turns on the lane (send.h). */
typedef enum {
    UCP_QUEUE_MAIN,     /* where everything that the program starts begins */
    UCP_QUEUE_ACCESSES, /* a put of several pieces, and the accesses and flushes that follow it */
    UCP_QUEUE_REPLIES,  /* to the peer's gets, atomics and flushes */
    UCP_QUEUE_PAYLOADS, /* those that an RTR has asked for, which take turns piece by piece */
    UCP_QUEUES
} UCS_S_PACKED ucp_queue_t;

/* What a protocol's `send` returns for an operation that has to step aside, so that others pass. */
#define UCP_SEND_BEHIND_STREAM   UCS_ERR_BUSY        /* into its endpoint's `deferred` */
#define UCP_SEND_BEHIND_ACCESSES UCS_ERR_NO_PROGRESS /* into UCP_QUEUE_ACCESSES */

/* How one kind of operation sends, and ends. */
typedef struct {
    /* Sends the head, or the next piece. Returns as a link's commit does; or one of the two above;
     * or UCS_ERR_NO_RESOURCE, to be called again when the link or the peer allows. Any other error
     * completes the operation. */
    ucs_status_t (*send)(ucp_op_t *op);

    /* Optional. Sees the outcome first and returns the one to report. `value` is the peer's. */
    ucs_status_t (*finish)(ucp_op_t *op, ucs_status_t status, uint64_t value);

    /* For a stream's receive: completes it with UCS_ERR_CANCELED. */
    void (*cancel)(ucp_op_t *op);

    ucp_queue_t    queue; /* in which it starts */
    ucp_op_state_t await; /* the state in which it waits, if it has taken an id */

    int is_transfer;       /* its failure loses data */
    int is_cancellable;    /* until its head is sent */
    int is_access;         /* it has a serial in op->rma */
    int is_handover;       /* while it is queued, its RTS may still be answered */
    int is_flush;          /* or a fence: it has op->flush */
    int has_pieces;        /* `send` is called again until all of its buffer has gone */
    int prefers_one_frame; /* the receiver would have to put a cut payload together again */
    int ends_when_taken;   /* by the link, as another operation answers for its memory */
} ucp_proto_t;

/* What an operation has to give back when it completes. */
enum {
    UCP_OP_QUESTION = UCS_BIT(0), /* these two count against a limit of the session */
    UCP_OP_ANSWER   = UCS_BIT(1),
    UCP_OP_STRIPE   = UCS_BIT(2), /* these two are in `pieces`; see stripe.h */
    UCP_OP_ASSEMBLY = UCS_BIT(3)
};

typedef struct ucp_stripe   ucp_stripe_t;
typedef struct ucp_assembly ucp_assembly_t;

typedef void (*ucp_op_hook_t)(ucp_op_t *op, ucs_status_t status);

typedef struct {
    uint64_t tag;
    int      is_sync;
    int      is_urgent; /* it should complete without waiting long for a match */
} ucp_tag_send_t;

/* Tagged receives, and the receive of an active message's payload. */
typedef struct {
    uint64_t       tag;    /* the message's */
    size_t         length; /* the message's, which may be more than the buffer's */
    uint64_t       rts_id; /* the sender's, if it waits for an answer */
    ucp_session_t *sender;
    ucp_ext_hdr_t  ext;          /* left as it was by a message that has none */
    int            owes_receipt; /* even for a payload that it asks for */
    union {
        ucp_match_recv_t match;
        uct_transfer_t   get;
        uint64_t         asked_id; /* in AWAIT_DATA: of the RTS that its RTR has answered */
    };
} ucp_recv_t;

typedef enum { UCP_AM_ANY, UCP_AM_EAGER_ONLY, UCP_AM_RNDV_ONLY } UCS_S_PACKED ucp_am_choice_t;

typedef struct {
    const void     *header;
    uint16_t        header_length;
    uint16_t        id;
    ucp_am_choice_t choice;
    uint8_t         wants_reply;
    uint8_t         owns_header;
} ucp_am_send_t;

typedef struct {
    size_t unit; /* it ends on a multiple of this, or with 0 only when full */
} ucp_stream_recv_t;

typedef struct {
    uint64_t key;
    uint64_t address;
    uint64_t serial; /* among the session's accesses */
    union {
        const struct ucp_rkey
            *rkey; /* of a put or a get that the link might make itself; or NULL */

        /* An atomic's arrays, of `length` bytes each. Its buffer takes the old values, or is empty.
         */
        struct {
            const void *operands, *comparands;
        };
    };
    uint16_t length;
    uint8_t  opcode, type; /* see typed_atomic.h */

    uint8_t precedes_messages; /* no message that is started later may pass it */
    uint8_t follows_messages;  /* it may pass no message that was started earlier */
    uint8_t is_short;          /* a put or a get that has been sent, and takes one frame each way */
    uint8_t is_long;           /* a longer one that a direct copy may finish. It has a `stamp` */
    uint8_t is_in_flight;      /* a get that has been sent */
} ucp_rma_t;

typedef struct {
    uint64_t     covers; /* the session's count of remote accesses when this went out */
    ucp_op_t    *whole;  /* the worker's flush of which this is a part */
    size_t       parts;  /* of such a flush, those not yet complete */
    ucs_status_t status; /* and the first failure among the others */
} ucp_flush_t;

struct ucp_op {
    ucp_op_hook_t  hook;
    ucp_op_state_t state;
    uint8_t        wants_cancel; /* once its payload is sent; cleared by ucp_op_bind() */
    uint8_t        counts_as;    /* likewise */
    ucp_queue_t    queue;
    ucp_buffer_t   buffer;
    union {
        struct {
            union {
                ucp_tag_send_t tag;
                ucp_am_send_t  am;
                ucp_rma_t      rma;
                ucp_flush_t    flush;
            };
            union {
                uint64_t
                    words[2]; /* until an atomic is sent: room for its two arrays, if they fit */
                uct_exposure_t *exposure; /* in AWAIT_MATCH: of its buffer, or NULL */
                uct_transfer_t  transfer; /* in AWAIT_LINK */
                struct {
                    uint64_t held_until; /* in HELD: the link's, when it took the last frame. Also
                                            see ucp_copy_note_sent() */
                    uint64_t stamp;      /* of the region's listing, when a long access began */
                };
                struct {
                    ucp_op_hook_t hook;
                    ucs_time_t    until;
                } refusal; /* see patience.h */
            };
        };
        ucp_recv_t        recv;
        ucp_stream_recv_t stream;
        struct {
            uint64_t      reply_to; /* the id of the peer's operation that this serves */
            ucp_ext_hdr_t reply_ext;
        };
    };

    /* Set by ucp_op_bind(). */
    const ucp_proto_t   *proto;
    ucp_session_t       *session;
    ucp_ep_t            *ep; /* or NULL */
    uint64_t             id; /* or 0: the name by which the peer answers */
    ucs_list_link_t      list;
    ucs_list_link_t      sibling; /* in the endpoint, if it has one */
    const ucp_ext_hdr_t *ext;     /* for its head; NULL unless the caller then sets it */

    union {
        /* In AWAIT_DATA: how much has been asked for, and how much of it has been announced. */
        struct {
            size_t length;
            union {
                size_t          received;
                ucp_assembly_t *assembly; /* instead, if the pieces are striped */
                ucp_stripe_t   *stripe;   /* in any state, at their sender */
            };
        } pieces;

        /* In AWAIT_MATCH: when to hand its payload over (proto/handover.h). 0 is never, and
         * UCS_TIME_INFINITY is only if its endpoint closes. */
        ucs_time_t handover_at;

        struct ucp_handed *handed; /* of a receive: its payload, if that has been handed over */
    };
};

/* Whether the peer may still answer the operation's RTS. */
static inline int ucp_op_awaits_match(const ucp_op_t *op)
{
    return (op->state == UCP_OP_AWAIT_MATCH) ||
           ((op->state == UCP_OP_QUEUED) && op->proto->is_handover);
}

/* Completes an operation that was never bound. */
static UCS_F_ALWAYS_INLINE void ucp_op_complete_unbound(ucp_op_t *op, ucs_status_t status)
{
    op->state = UCP_OP_LOOSE;
    ucp_buffer_finish(&op->buffer);
    op->hook(op, status);
}

/* Ties an operation to a session, which completes it if it ends, and keeps `ep` from closing. */
void ucp_op_bind(ucp_op_t *op, const ucp_proto_t *proto, ucp_session_t *session, ucp_ep_t *ep);

/* The one way in which a bound operation changes state; it joins the list that goes with that. */
void ucp_op_move(ucp_op_t *op, ucp_op_state_t state);

/* Completes a bound operation. `value` is the peer's, for the protocol's `finish`. */
void ucp_op_answer(ucp_op_t *op, ucs_status_t status, uint64_t value);

static inline void ucp_op_complete(ucp_op_t *op, ucs_status_t status)
{
    ucp_op_answer(op, status, 0);
}

/* Gives the operation an id if it has none. Fails only with UCS_ERR_NO_MEMORY. */
ucs_status_t ucp_op_take_id(ucp_op_t *op);
void         ucp_op_drop_id(ucp_op_t *op);

/* The operation that a peer names, or NULL if it is over or is not this session's. */
ucp_op_t *ucp_op_lookup(const ucp_session_t *session, uint64_t id);

/* Completes it with UCS_ERR_CANCELED if that is still possible, at once or when the peer agrees.
 * `queue` matters only to a posted receive. */
void ucp_op_cancel(ucp_match_queue_t *queue, ucp_op_t *op);

/* An operation of the engine's own, with an empty buffer, that frees itself. NULL without memory.
 */
ucp_op_t *ucp_op_new(ucp_worker_t *worker);
void      ucp_op_free(ucp_op_t *op, ucs_status_t status);

END_C_DECLS

#endif
