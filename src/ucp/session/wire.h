/* The frames that sessions exchange. Numbers are little-endian, and each layout is a list of byte
 * offsets that ends with the size of the head. docs/wire-format.md gives their meaning. */
#ifndef UCP_WIRE_H
#define UCP_WIRE_H

#include <ucs/sys/endian.h>
#include <ucs/type/status.h>

BEGIN_C_DECLS

typedef enum {
    /* Messages, which keep their order. A payload follows its head in the same frame, or else
     * wholly in the bulk frames that come next. */
    UCP_FRAME_TAG_SHORT,
    UCP_FRAME_TAG,
    UCP_FRAME_TAG_RTS,
    UCP_FRAME_AM,
    UCP_FRAME_AM_RTS,
    UCP_FRAME_STREAM,
    UCP_FRAME_PUT,
    UCP_FRAME_GET,
    UCP_FRAME_ATOMIC,
    UCP_FRAME_DATA,
    UCP_FRAME_AM_SHORT,
    UCP_FRAME_EXTENDED,       /* a label, and then the body of a frame of the type that it gives */
    UCP_FRAME_NAME,           /* the sender's name, before any message */
    UCP_FRAME_STREAM_ALLOWED, /* as UCP_FRAME_STREAM, but charged to its channel's allowance */

    /* Notices: three 64-bit arguments, which may pass queued messages and come between the bulk
     * frames of a payload. */
    UCP_CTRL_DONE = 16,      /* id, status, value: an operation's outcome */
    UCP_CTRL_RTR,            /* id, the receiver's id, length: send the payload on offer */
    UCP_CTRL_CANCEL,         /* id: withdraw a message unless it has been matched */
    UCP_CTRL_ABORT,          /* status: the payload under way ends here */
    UCP_CTRL_NEED,           /* bytes: a request for credit */
    UCP_CTRL_CREDIT,         /* bytes, a ucp_grant_t */
    UCP_CTRL_FLUSH,          /* id: answer once earlier remote accesses are over */
    UCP_CTRL_FAULT,          /* channel, status: a put or an atomic was refused */
    UCP_CTRL_HANDLES_ERRORS, /* an endpoint of this session has asked for error handling */
    UCP_CTRL_CLOSED,         /* channel, whether it was the sender's last */
    UCP_CTRL_RETIRE,         /* neither side seems to need this session; closes heard */
    UCP_CTRL_KEEP,           /* the answer of one that does; the other answer is to close */
    UCP_CTRL_RECALL,         /* give back the credit that you have no use for */
    UCP_CTRL_RETURN,         /* bytes: the answer */
    UCP_CTRL_ALLOWANCE,      /* channel, a ucp_allowance_t */
    UCP_CTRL_FAREWELL        /* credit left, uncharged frames taken, a ucp_parting_t */
} ucp_frame_type_t;

enum { UCP_CTRL_SIZE = 24 };

typedef enum {
    UCP_GRANT_UNASKED,
    UCP_GRANT_ANSWER,
    UCP_GRANT_REFUSED,
    UCP_GRANT_OVERDRAFT
} ucp_grant_t;

typedef enum { UCP_ALLOWANCE_ASK, UCP_ALLOWANCE_GIVE } ucp_allowance_t;

/* How a peer has left a session. A farewell says one of the last three. */
typedef enum {
    UCP_PARTING_UNKNOWN,
    UCP_PARTING_HAS_ALL,    /* in order, having taken in all that was sent */
    UCP_PARTING_LACKS_SOME, /* in order, but too soon for that */
    UCP_PARTING_GAVE_UP     /* it lives on, but met something that it could not take */
} ucp_parting_t;

enum {
    UCP_EXT_TYPE  = 0,
    UCP_EXT_FLAGS = 1,
    UCP_EXT_QUEUE = 2,
    UCP_EXT_VALUE = 4,
    UCP_EXT_SIZE  = 12
};

enum {
    UCP_TAG_TAG        = 0,
    UCP_TAG_SHORT_HEAD = 8,
    UCP_TAG_LENGTH     = 8,
    UCP_TAG_ID         = 16,
    UCP_TAG_HEAD       = 24
};

/* Follows the tag, or an active message's first word. */
enum {
    UCP_RTS_LENGTH  = 0,
    UCP_RTS_ID      = 8,
    UCP_RTS_ADDRESS = 16,
    UCP_RTS_EPOCH   = 24,
    UCP_RTS_KEY     = 28,
    UCP_RTS_SIZE    = 32
};

/* After the first word come the length and an id, or an offer or, in a short one, nothing; then the
 * user's header, padded to 8 bytes. */
enum {
    UCP_AM_ID            = 0,
    UCP_AM_HEADER_LENGTH = 2,
    UCP_AM_CHANNEL       = 4,
    UCP_AM_WORD          = 8,
    UCP_AM_LENGTH        = 8,
    UCP_AM_RECEIPT_ID    = 16,
    UCP_AM_HEAD          = 24
};

enum { UCP_STREAM_CHANNEL = 0, UCP_STREAM_HEAD = 4 };

/* Puts, gets and atomics. The last field is an id, or the channel of a put that has no label. */
enum {
    UCP_RMA_KEY     = 0,
    UCP_RMA_ADDRESS = 8,
    UCP_RMA_LENGTH  = 16,
    UCP_RMA_SOURCE  = 24,
    UCP_RMA_HEAD    = 32
};

static inline void ucp_rma_pack_head(uint8_t *frame, uint64_t key, uint64_t address,
                                     uint64_t length, uint64_t source)
{
    ucs_store_le64(frame + UCP_RMA_KEY, key);
    ucs_store_le64(frame + UCP_RMA_ADDRESS, address);
    ucs_store_le64(frame + UCP_RMA_LENGTH, length);
    ucs_store_le64(frame + UCP_RMA_SOURCE, source);
}

/* An atomic has these in place of the length, and an id of 0 if it fetches nothing. */
enum {
    UCP_ATOMIC_CHANNEL = 16,
    UCP_ATOMIC_OPCODE  = 20,
    UCP_ATOMIC_WIDTH   = 22,
    UCP_ATOMIC_OPERAND = 32,
    UCP_ATOMIC_COMPARE = 40,
    UCP_ATOMIC_HEAD    = 48
};

/* A labelled atomic has these after the same four fields, and then its operands and comparands. */
enum { UCP_TYPED_OPCODE = 32, UCP_TYPED_TYPE = 33, UCP_TYPED_FETCHES = 34, UCP_TYPED_HEAD = 36 };

enum { UCP_DATA_ID = 0, UCP_DATA_LENGTH = 8, UCP_DATA_HEAD = 16 };

#define UCP_CHANNEL_NONE UINT32_MAX

/* A status travels as its magnitude. */
static inline uint64_t ucp_wire_from_status(ucs_status_t status)
{
    return (uint64_t) - (int)status;
}

static inline ucs_status_t ucp_wire_to_status(uint64_t value)
{
    return (value < (uint64_t) - (int)UCS_ERR_LAST) ? (ucs_status_t) - (int)value
                                                    : UCS_ERR_IO_ERROR;
}

END_C_DECLS

#endif
