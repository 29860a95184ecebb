/* What a link offers if its two ends can copy to and from each other's memory, and can see how far
 * each has read. With that, a sender can take back a frame that the peer is slow to read, and do
 * the frame's work itself. Positions count from the link's start. Only the owner calls these. */
#ifndef UCT_LINK_COPY_H
#define UCT_LINK_COPY_H

#include "link.h"

BEGIN_C_DECLS

/* The name of the memory file in which a link's owner lists its regions for its peers. */
#define UCT_DIRECTORY_NAME "weft-regions"

/* A frame that this side has sent. Its bytes stay until the link next sends or makes progress. */
typedef struct {
    const uint8_t *data;
    size_t         length;
    uint8_t        type; /* may be one of the transport's own, as that of a withdrawn frame is */
    uint64_t       start, end;
    uint64_t       saved[2]; /* the transport's, during a withdrawal */
} uct_sent_frame_t;

/* What the receiver has made of a frame that it has served. */
typedef enum {
    UCT_SERVED_QUIETLY,     /* there is no new refusal that the sender has to hear of */
    UCT_SERVED_REFUSAL_OUT, /* every refusal so far has been sent */
    UCT_SERVED_REFUSAL_DUE  /* a refusal still waits for room on the link */
} uct_served_t;

typedef struct uct_copy_ops {
    /* Opens the file that the peer's `locate_directory` handler leads to, or returns -1. */
    int (*open_directory)(uct_link_t *link);

    /* Copies on the calling thread, and returns whether all of the bytes have moved. It needs
     * UCT_LINK_CAN_RNDV_GET too, and nothing of the peer's threads. */
    int (*move)(uct_link_t *link, int is_put, void *local, uint64_t remote, size_t length);

    /* After a put that had no frame: wakes the peer as a frame would have, for it may be waiting
     * for its memory to change. */
    void (*announce)(uct_link_t *link);

    /* The sender's side. */

    /* Where the last frame that has been sent ends. */
    uint64_t (*tell_sent)(uct_link_t *link);

    /* The peer has done with the frames before this position. Asking costs it a cache miss. */
    uint64_t (*tell_taken)(uct_link_t *link);

    /* Whether the peer has refused a frame, up to the last `tell_taken`, of which this side's
     * handlers have yet to hear. */
    int (*has_unheard_refusal)(uct_link_t *link);

    /* Finds the frame that starts at a position from `tell_taken` on. Returns 0 at the end. */
    int (*look_back)(uct_link_t *link, uint64_t position, uct_sent_frame_t *frame);

    /* Returns whether it has taken a frame back; if not, the peer has claimed it. Frames are
     * withdrawn in order, and none that the peer would claim is left out. The peer reads nothing
     * from there on until `end_withdrawal`. It then skips the frame if that `is_done`, and
     * otherwise gets it after all. */
    int (*withdraw)(uct_link_t *link, uct_sent_frame_t *frame);
    void (*end_withdrawal)(uct_link_t *link, const uct_sent_frame_t *frame, int is_done);

    /* For a frame that the peer does not claim, and may as well act on: has the peer skip it,
     * unless that comes too late. */
    void (*annul)(uct_link_t *link, const uct_sent_frame_t *frame);

    /* Has each progress call run the `watched` handler, or ends that. Meanwhile the worker does not
     * sleep. */
    void (*watch)(uct_link_t *link, int is_on);

    /* The receiver's side, for a frame's handler. */

    /* For a kind of frame that its sender may withdraw; `data` is the start of the whole frame.
     * Returns whether the handler may act on it. If not, it must return with nothing changed. */
    int (*claim)(uct_link_t *link, const uint8_t *data);

    /* Moves the peer's `tell_taken` past this frame now. That also happens unasked, but later. */
    void (*served)(uct_link_t *link, uct_served_t outcome);
} uct_copy_ops_t;

/* For a link that has UCT_LINK_CAN_COPY. */
static inline const uct_copy_ops_t *uct_link_copy_ops(const uct_link_t *link)
{
    return link->one_sided->copy;
}

END_C_DECLS

#endif
