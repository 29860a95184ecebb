/* Puts and gets by direct copy, which need no call from a target on this host.
 *
 * An access is faster in frames if the target is polling: there is no system call, and both cores
 * copy. So it is sent, and progress watches the link for some microseconds. If the target has not
 * moved by then, the initiator takes its frames back and redoes them as copies, and copies the next
 * accesses at once. A long put goes in parts of one frame each, so that it can be finished from
 * any.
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

    /* For a long access: the stamp that its region had when it began; otherwise NULL. */
    const uint64_t *stamp;
} ucp_copy_t;

/* rma_copy.c. These return UCS_ERR_UNSUPPORTED, with the buffer as it was, if the target has to
 * serve the access. Any other error is the refusal that the target would have sent. */

/* Checks an access of that length against the target's directory. */
ucs_status_t ucp_copy_find(ucp_session_t *session, const ucp_copy_t *access, size_t length,
                           ucp_listing_t *listing);

/* Makes an access that has been checked, from the buffer's cursor on. A failure to pack or unpack
 * is left in the buffer. */
ucs_status_t ucp_copy_run(ucp_session_t *session, const ucp_copy_t *access,
                          const ucp_listing_t *listing, ucp_buffer_t *buffer);

/* rma_redo.c. The first two are for a session whose link has UCT_LINK_CAN_COPY. */

/* For a protocol's `send`: makes the access now if that is due. Returns as `send` does, or
 * UCS_ERR_UNSUPPORTED: send it in frames, which for a put that now has `is_long` are parts. */
ucs_status_t ucp_copy_try(ucp_op_t *op, int is_put, int is_short);

/* The same for a short put with no operation, while ucp_copy_is_preferred(). */
ucs_status_t ucp_copy_try_short(ucp_ep_t *ep, const ucp_copy_t *access, const void *data,
                                size_t length);

/* Whether accesses are copied at once, as the target has lately been slow to read. */
static inline int ucp_copy_is_preferred(const ucp_session_t *session)
{
    return session->copy.num_preferred > 0;
}

/* So many bytes of a long access are being sent or asked for in frames. */
void ucp_copy_note_long(ucp_session_t *session, size_t length);

/* Notes where the frame of an access or a flush ends, which has just been sent. */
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
