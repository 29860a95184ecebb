/* A lane is one link of a session, with the payload that is under way on it in each direction.
 *
 * A payload that does not fit in the frame of its head follows that head as bulk frames, and only
 * control frames come between those. So a long payload is cut into pieces, each with a head that
 * says where it belongs, and other operations have their turn between two pieces. Lane 0 lies
 * inside its session, and carries every frame but the pieces that further lanes take (bundle.h).
 * Only the worker's owner touches a lane. */
#ifndef UCP_LANE_H
#define UCP_LANE_H

#include "op.h"
#include "wire.h"

BEGIN_C_DECLS

/* Long enough that its head costs nothing, and short enough to cross a 1 Gb/s link in 10 ms. */
enum { UCP_PIECE_SIZE = 1024 * 1024 };

typedef struct ucp_lane ucp_lane_t;

/* Called when a payload has arrived whole, or with the reason why it never will. */
typedef void (*ucp_sink_done_t)(ucp_lane_t *lane, void *arg, ucs_status_t status);

struct ucp_lane {
    uct_link_t    *link; /* while the session is open or retiring */
    ucp_session_t *session;

    struct {
        ucp_op_t       *current; /* the operation in UCP_OP_SENDING, or NULL */
        size_t          end;     /* the offset in its buffer at which the payload or piece ends */
        ucs_list_link_t held;
        uint64_t        departed; /* a position of the link up to which frames have left */

        /* While `writable` completes the held operations: those that it has yet to. Else NULL. */
        ucs_list_link_t *written;

        /* The link's positions around the last run of frames whose loss would leave no gap. */
        uint64_t tail_start, tail_end;
    } tx;

    struct {
        /* The payload under way, if `left` is above 0. */
        size_t          left;
        ucp_buffer_t   *buffer;
        ucp_sink_done_t done;
        void           *arg;
        ucp_buffer_t    scratch; /* for a payload that no operation is waiting for */

        ucp_ext_hdr_t ext;        /* of the last frame that had one */
        uint64_t      receipt_id; /* the answer to an active message or a put goes to this */
        struct {
            ucp_ext_hdr_t ext;
            uint64_t      address, length; /* of the whole put */
            int           is_last;
            ucp_region_t *region; /* held, if it has taken every piece so far and more are due */
        } put;                    /* the piece under way */
    } rx;
};

/* Sending, for a protocol's `send`. Each reserve returns NULL if the link has no room; otherwise
 * the caller writes its head there, and returns what the commit does. The operation's extended
 * header, if it has one, goes before the head. */

static UCS_F_ALWAYS_INLINE size_t ucp_ext_size(const ucp_ext_hdr_t *ext)
{
    return (ext != NULL) ? UCP_EXT_SIZE : 0;
}

static UCS_F_ALWAYS_INLINE void ucp_ext_pack(uint8_t *frame, ucp_frame_type_t type,
                                             const ucp_ext_hdr_t *ext)
{
    frame[UCP_EXT_TYPE]  = type;
    frame[UCP_EXT_FLAGS] = ext->flags;
    ucs_store_le16(frame + UCP_EXT_QUEUE, ext->queue);
    ucs_store_le64(frame + UCP_EXT_VALUE, ext->immediate);
}

/* A head alone. */
uint8_t     *ucp_lane_reserve_head(ucp_op_t *op, size_t size);
ucs_status_t ucp_lane_commit_head(ucp_op_t *op, ucp_frame_type_t type, uint8_t *head, size_t size,
                                  uct_send_mode_t mode);

/* Whether the operation's whole buffer goes in the frame of a head of that size. */
int ucp_lane_fits(const ucp_op_t *op, size_t size);

/* A head with the whole buffer, in its frame or after it. */
uint8_t     *ucp_lane_reserve(ucp_op_t *op, size_t size);
ucs_status_t ucp_lane_commit(ucp_op_t *op, ucp_frame_type_t type, uint8_t *head, size_t size);

/* A head with the buffer's next piece, whose offset and length are added to the head. */
uint8_t     *ucp_lane_reserve_piece(ucp_op_t *op, size_t size);
ucs_status_t ucp_lane_commit_piece(ucp_op_t *op, ucp_frame_type_t type, uint8_t *head, size_t size);

/* Commits a head, whose payload is the next `length` bytes of the buffer, to follow as bulk frames.
 */
ucs_status_t ucp_lane_begin_payload(ucp_op_t *op, ucp_frame_type_t type, uint8_t *head, size_t size,
                                    size_t length);

/* Sends what it can of the current operation's payload, and returns as the link's last commit did.
 * After any error but UCS_ERR_NO_RESOURCE, the caller has to abort the payload. */
ucs_status_t ucp_lane_send_payload(ucp_lane_t *lane);

/* The link's frames from the position `start` on are control frames, or belong to an operation that
 * waits for an answer. So if only they are lost, no send that has completed is. */
static inline void ucp_lane_note_tail(ucp_lane_t *lane, uint64_t start)
{
    if (lane->link->held_until != lane->tx.tail_end) {
        lane->tx.tail_start = (start == lane->tx.tail_end) ? lane->tx.tail_start : start;
        lane->tx.tail_end   = lane->link->held_until;
    }
}

/* Receiving. */

/* Whether a head may announce a payload of `length`, with `present` bytes of it in its own frame.
 */
static inline int ucp_lane_can_expect(const ucp_lane_t *lane, uint64_t length, size_t present)
{
    return (lane->rx.left == 0) && ((present == length) || (present == 0));
}

/* Has a payload go into `buffer`, or nowhere if that is NULL, starting with the `present` bytes at
 * `data`. `done` may be NULL; it is called from here if those bytes are all. */
void ucp_lane_expect(ucp_lane_t *lane, ucp_buffer_t *buffer, size_t length, const uint8_t *data,
                     size_t present, ucp_sink_done_t done, void *arg);

/* Sends the rest of the payload under way somewhere else, with the same meaning of NULL. */
void ucp_lane_redirect(ucp_lane_t *lane, ucp_buffer_t *buffer, ucp_sink_done_t done, void *arg);

/* Ends the payload under way, if there is one, with an error. */
void ucp_lane_abort(ucp_lane_t *lane, ucs_status_t status);

/* Sets rx.put.region, which may be NULL, and lets go of the region that was there. */
void ucp_lane_set_put_region(ucp_lane_t *lane, ucp_region_t *region);

/* What a link's bulk frame, `place` and `placed` come to on any lane. */
void  ucp_lane_take_bulk(ucp_lane_t *lane, const uint8_t *data, size_t length);
void *ucp_lane_open_window(ucp_lane_t *lane, size_t *length_p);
void  ucp_lane_close_window(ucp_lane_t *lane, size_t length);

/* Link handlers, for lane 0. */
void  ucp_lane_on_bulk(uct_link_t *link, const uint8_t *data, size_t length, uint8_t type);
void *ucp_lane_place(uct_link_t *link, size_t *length_p);
void  ucp_lane_placed(uct_link_t *link, size_t length);

END_C_DECLS

#endif
