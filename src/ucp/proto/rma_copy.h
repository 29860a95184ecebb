/* Puts and gets by direct copy, which need no call from a target on this host.
 *
 * A long access is copied as soon as every earlier one has been applied. A short one is faster as a
 * frame, if the target is polling. So it is sent, and progress watches the link for some
 * microseconds. If the target has not moved by then, the initiator takes its frames back and redoes
 * them as copies, and copies the next short accesses at once.
 *
 * Accesses keep their order either way. So one that follows an access which only the target can
 * make waits for that: an atomic, or one that the target counts or reports. */
#ifndef UCP_RMA_COPY_H
#define UCP_RMA_COPY_H

#include <ucp/session/ep.h>
#include <uct/link/copy.h>

BEGIN_C_DECLS

/* An access, as its frame would describe it. */
typedef struct {
    uint64_t key, address;
    unsigned ext_flags;
    int      is_put;
} ucp_copy_t;

/* rma_copy.c. These return UCS_ERR_UNSUPPORTED, with the buffer as it was, if the target has to
 * serve the access. Any other error is the refusal that the target would have sent. */

/* Checks an access of that length against the target's directory. */
ucs_status_t ucp_copy_find(ucp_session_t *session, const ucp_copy_t *access, size_t length,
                           ucp_listing_t *listing);

/* Makes an access that has been checked. A failure to pack or unpack is left in the buffer. */
ucs_status_t ucp_copy_run(ucp_session_t *session, const ucp_copy_t *access,
                          const ucp_listing_t *listing, ucp_buffer_t *buffer);

/* rma_redo.c. The first two are for a session whose link has UCT_LINK_CAN_COPY. */

/* For a protocol's `send`: makes the access now if that is due. Returns as `send` does, or
 * UCS_ERR_UNSUPPORTED: send it in frames. */
ucs_status_t ucp_copy_try(ucp_op_t *op, int is_put, int is_short);

/* The same for a short put with no operation, while ucp_copy_is_preferred(). */
ucs_status_t ucp_copy_try_short(ucp_ep_t *ep, const ucp_copy_t *access, const void *data,
                                size_t length);

/* Whether short accesses are copied too, as the target has lately been slow to read. */
static inline int ucp_copy_is_preferred(const ucp_session_t *session)
{
    return session->copy.num_preferred > 0;
}

/* Notes where the frame of a short access or a flush ends, which has just been sent. */
static inline void ucp_copy_note_sent(ucp_op_t *op)
{
    uct_link_t *link = op->session->lane.link;

    if (link->flags & UCT_LINK_CAN_COPY) {
        op->held_until = uct_link_copy_ops(link)->tell_sent(link);
    }
}

/* The link's handlers. */
const int *ucp_copy_locate_directory(void *worker);
unsigned   ucp_copy_on_watched(uct_link_t *link);

END_C_DECLS

#endif
