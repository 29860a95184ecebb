/* An operation: anything that a front end starts and the engine completes, exactly once, through
 * the front end's hook. The hook may run before the call that starts the operation returns, and may
 * itself start, cancel and close. Only the worker's owner touches an operation. */
#ifndef UCP_OP_H
#define UCP_OP_H

#include <ucp/match/mailbox.h>

#include <ucp/dt/buffer.h>
#include <uct/link/link.h>

BEGIN_C_DECLS

/* A state also says which list the operation is in. Those from QUEUED on are the session's. */
typedef enum {
    UCP_OP_LOOSE,       /* in none */
    UCP_OP_POSTED,      /* a tagged receive, in the match queue */
    UCP_OP_STREAM_RECV, /* in its endpoint's list */
    UCP_OP_QUEUED,      /* in tx.queue or tx.replies; a stream may have sent a part */
    UCP_OP_STARVED,     /* in its endpoint's `starved`, until there is credit */
    UCP_OP_SENDING,     /* still where it was queued, with its head sent and payload to go */
    UCP_OP_HELD,        /* in tx.held, until the link has written its last frame */
    UCP_OP_AWAIT_MATCH, /* in `waiting`, as are the rest */
    UCP_OP_AWAIT_ANSWER,
    UCP_OP_AWAIT_DATA,
    UCP_OP_AWAIT_LINK, /* which is making a direct access for it */
    UCP_OP_GETTING,    /* the link is copying its payload from the sender's memory */
    UCP_OP_RECEIVING   /* payload is arriving, or a last notice is queued */
} UCS_S_PACKED ucp_op_state_t;

/* How one kind of operation sends. */
typedef struct {
    /* Sends the head. Returns as a link's commit does, or:
     * UCS_ERR_NO_RESOURCE  nothing was sent; call again when the link or the peer allows
     * UCS_ERR_BUSY         set this aside in its endpoint until credit comes, and let others pass
     * any other error      complete it so */
    ucs_status_t (*send)(ucp_op_t *op);

    /* The state in which one that has taken an id waits. */
    ucp_op_state_t await;

    /* Optional. Sees the outcome first and returns the one to report. `value` is the peer's. */
    ucs_status_t (*finish)(ucp_op_t *op, ucs_status_t status, uint64_t value);

    int is_transfer;       /* its failure loses data */
    int is_cancellable;    /* until its head is sent */
    int prefers_one_frame; /* the receiver would have to put a cut payload together again */
    int is_reply; /* the peer waits for it, so it passes what may be waiting for the peer */
} ucp_proto_t;

/* The limit of its session, if any, that an operation counts against until it completes. */
typedef enum { UCP_OP_UNCOUNTED, UCP_OP_QUESTION, UCP_OP_ANSWER } UCS_S_PACKED ucp_op_count_t;

typedef void (*ucp_op_hook_t)(ucp_op_t *op, ucs_status_t status);

typedef struct {
    uint64_t tag;
    int      is_sync;
} ucp_tag_send_t;

/* Tagged receives, and the fetching of an active message's payload. */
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
    uint64_t serial;       /* among the session's accesses */
    int      is_in_flight; /* a get that has been sent */

    /* Atomics only. */
    uint16_t opcode; /* a ucp_atomic_op_t */
    uint16_t width;
    uint64_t operand;
    uint64_t compare;
    union {
        void                  *result; /* or NULL */
        const struct ucp_rkey *rkey;   /* of a put or a get that might be direct; or NULL */
    };
} ucp_rma_t;

typedef struct {
    uint64_t key;
    uint64_t address;
    int      is_in_flight; /* a read that has been sent */

    /* Vectors only. Each array has `length` bytes, as has the target. */
    const void *operands, *comparands;
    uint16_t    length;
    uint8_t     vector_op, vector_type;
} ucp_access_op_t;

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
    ucp_op_count_t counts_as;    /* likewise */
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
                uct_exposure_t
                    *exposure; /* in AWAIT_MATCH: the buffer, if the link has it; or NULL */
                uct_transfer_t transfer;   /* in AWAIT_LINK */
                uint64_t       held_until; /* in HELD: the link's, when it took the last frame */
            };
        };
        ucp_recv_t        recv;
        ucp_stream_recv_t stream;
        ucp_access_op_t   access;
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
};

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
