/* The frames that sessions exchange. Numbers are little-endian, and each layout is a list of byte
 * offsets that ends with the size of the head. docs/wire-format.md gives their meaning. */
#ifndef UCP_WIRE_H
#define UCP_WIRE_H

#include <ucs/sys/endian.h>
#include <ucs/type/status.h>

BEGIN_C_DECLS

typedef enum {
    /* A payload follows its head in the same frame, or else wholly in the bulk frames that come
     * next. These first frames keep their order. */
    UCP_FRAME_TAG_SHORT,
    UCP_FRAME_TAG,
    UCP_FRAME_TAG_RTS,
    UCP_FRAME_AM,
    UCP_FRAME_AM_RTS,
    UCP_FRAME_STREAM,
    UCP_FRAME_PUT_SHORT,
    UCP_FRAME_GET,
    UCP_FRAME_ATOMIC,
    UCP_FRAME_DATA, /* a piece of a payload that an RTR, a get or an atomic has asked for */
    UCP_FRAME_AM_SHORT,
    UCP_FRAME_EXTENDED,       /* an extended header, and then the body of the type that it gives */
    UCP_FRAME_NAME,           /* the sender's endpoint name and address, before any message */
    UCP_FRAME_STREAM_ALLOWED, /* as UCP_FRAME_STREAM, but charged to its channel's allowance */
    UCP_FRAME_PUT,            /* a piece of a put */
    UCP_FRAME_HANDOVER,       /* the payload of an RTS, sent unasked */

    /* Control frames have three 64-bit arguments. They may pass queued messages, and come between
     * the bulk frames of a payload. */
    UCP_CTRL_DONE = 16,      /* id, status, value: an operation's outcome */
    UCP_CTRL_RTR,            /* the RTS's id, the receiver's id, length: send that much payload */
    UCP_CTRL_CANCEL,         /* id, whether of a get: withdraw an unmatched message, or a reply */
    UCP_CTRL_ABORT,          /* status: the payload under way ends here */
    UCP_CTRL_NEED,           /* bytes: a request for credit */
    UCP_CTRL_CREDIT,         /* bytes, a ucp_grant_t */
    UCP_CTRL_FLUSH,          /* id: answer once earlier remote accesses are over */
    UCP_CTRL_FAULT,          /* channel, status: an access that gets no answer was refused */
    UCP_CTRL_HANDLES_ERRORS, /* an endpoint of this session has asked for error handling */
    UCP_CTRL_CLOSED,         /* channel, whether that was the sender's last endpoint */
    UCP_CTRL_RETIRE,         /* closes heard: the sender proposes to end an unused session */
    UCP_CTRL_KEEP,           /* declines that proposal; to accept it, a side closes the link */
    UCP_CTRL_RECALL,         /* give back the credit that you have no use for */
    UCP_CTRL_RETURN,         /* bytes: the answer to a recall */
    UCP_CTRL_ALLOWANCE,      /* channel, a ucp_allowance_t */
    UCP_CTRL_FAREWELL,       /* credit left, uncharged frames taken, a ucp_parting_t */

    UCP_FRAME_LANE,    /* a piece of a striped payload, or a control frame about lanes */
    UCP_FRAME_PUT_PART /* one frame of a long put, which its sender may withdraw */
} ucp_frame_type_t;

enum { UCP_CTRL_SIZE = 24 };

typedef enum {
    UCP_GRANT_UNASKED,
    UCP_GRANT_ANSWER,
    UCP_GRANT_REFUSED,
    UCP_GRANT_OVERDRAFT
} ucp_grant_t;

/* The first byte of UCP_FRAME_LANE. The first two begin a piece, and the rest are control frames.
 */
typedef enum {
    UCP_LANE_PIECE,        /* of a payload that an RTR or a get has asked for, by that id */
    UCP_LANE_PUT_PIECE,    /* of a put, by its number among the sender's striped ones */
    UCP_LANE_ACK,          /* a lane: its next piece has arrived */
    UCP_LANE_OFFER,        /* a lane, a connection id: the connector proposes to open it */
    UCP_LANE_CONSENT,      /* a lane: connect it */
    UCP_LANE_CLOSED,       /* a lane: it is closed at this end, or declined */
    UCP_LANE_WANT,         /* lanes on other pairs of devices, and on the same: offer so many */
    UCP_LANE_NO_MORE,      /* follows the offers that answer that */
    UCP_LANE_PUT_HEARD,    /* number: that put's head has come, or that it is given up */
    UCP_LANE_PUT_GIVEN_UP, /* number */
    UCP_LANE_PING,
    UCP_LANE_PONG
} ucp_lane_verb_t;

typedef enum { UCP_ALLOWANCE_ASK, UCP_ALLOWANCE_GIVE } ucp_allowance_t;

/* How a peer has left a session. A farewell says one of the last three. */
typedef enum {
    UCP_PARTING_UNKNOWN,
    UCP_PARTING_HAS_ALL,    /* in order, having taken in all that was sent */
    UCP_PARTING_LACKS_SOME, /* in order, but too soon for that */
    UCP_PARTING_GAVE_UP     /* it lives on, but met something that it could not take */
} ucp_parting_t;

/* Added to that by a process that exits without having destroyed its worker. */
enum { UCP_PARTING_EXITS = 0x100 };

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

/* The request to send of a rendezvous. It follows the tag, or an active message's first word. */
enum {
    UCP_RTS_LENGTH  = 0,
    UCP_RTS_ID      = 8,
    UCP_RTS_ADDRESS = 16,
    UCP_RTS_EPOCH   = 24,
    UCP_RTS_KEY     = 28,
    UCP_RTS_SIZE    = 32
};

/* After the first word come the length and an id, or an RTS or, in a short one, nothing; then the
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

enum { UCP_HANDOVER_ID = 0, UCP_HANDOVER_LENGTH = 8, UCP_HANDOVER_HEAD = 16 };

enum { UCP_STREAM_CHANNEL = 0, UCP_STREAM_HEAD = 4 };

/* A piece says where it belongs in its payload. This follows the rest of its head. */
enum { UCP_PIECE_OFFSET = 0, UCP_PIECE_LENGTH = 8, UCP_PIECE_HEAD = 16 };

enum { UCP_DATA_ID = 0, UCP_DATA_HEAD = 8 };

/* Three bytes after the verb name a lane, and say why it was opened. A piece has the other fields.
 */
enum {
    UCP_LANE_VERB       = 0,
    UCP_LANE_NUMBER     = 1,
    UCP_LANE_IS_OURS    = 2, /* it carries the pieces of the frame's sender */
    UCP_LANE_PAIRING    = 3,
    UCP_LANE_NAME       = 8,
    UCP_LANE_OFFSET     = 16,
    UCP_LANE_LENGTH     = 24,
    UCP_LANE_PIECE_HEAD = 32
};

/* In the length that an RTR or a get asks for: the payload has to come in order, on lane 0. */
#define UCP_LENGTH_IN_ORDER UCS_BIT(63)

/* As the offset of a put's piece: this is only the head of a striped put. */
#define UCP_OFFSET_STRIPED UINT64_MAX

/* Every remote access starts with three fields, which are all of a short put's head. The source is
 * the id of an access that is answered, and otherwise the channel to which a fault is reported. A
 * get and the pieces of a put then give the length of the whole access. */
enum {
    UCP_RMA_KEY        = 0,
    UCP_RMA_ADDRESS    = 8,
    UCP_RMA_SOURCE     = 16,
    UCP_RMA_SHORT_HEAD = 24,
    UCP_RMA_LENGTH     = 24,
    UCP_RMA_HEAD       = 32
};

/* A part of a put has these after the length. Its payload starts a cache line after its frame does,
 * with or without an extended header. */
enum { UCP_PART_OFFSET = 32, UCP_PART_STAMP = 40, UCP_PART_PAYLOAD = 64 };

/* An atomic has these after the three, and then its operands and comparands. */
enum {
    UCP_ATOMIC_LENGTH  = 24,
    UCP_ATOMIC_OPCODE  = 28,
    UCP_ATOMIC_TYPE    = 29,
    UCP_ATOMIC_FETCHES = 30,
    UCP_ATOMIC_HEAD    = 32
};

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
