/* Active messages. Every kind is copied into one frame, so the sender's buffers are free on return
 * and no completion is ever signalled. */
#include "ep.h"

#include <ucs/debug/assert.h>

static UCS_F_NOINLINE void uct_am_ep_explain_refusal(uct_am_ep_t *ep, uint8_t id)
{
    const char *path = ep->route.paths[ep->path_index].name;

    if (id >= UCT_AM_ID_MAX) {
        ucs_error("cannot send active message %u on %s: ids must be below %lu", id, path,
                  UCT_AM_ID_MAX);
    } else {
        ucs_error("cannot send active message %u on %s: it has over %d bytes; send it in parts", id,
                  path, UCT_AM_MAX_SIZE);
    }
}

static UCS_F_ALWAYS_INLINE ucs_status_t uct_am_ep_reserve(uct_am_ep_t *ep, uint8_t id, size_t size,
                                                          uint8_t **frame_p)
{
    ucs_status_t status = uct_am_ep_send_status(ep);

    if (ucs_unlikely((id >= UCT_AM_ID_MAX) || (size > UCT_AM_MAX_SIZE))) {
        uct_am_ep_explain_refusal(ep, id);
        return UCS_ERR_INVALID_PARAM;
    }
    if (ucs_unlikely(status != UCS_OK)) {
        return status;
    }

    *frame_p = ep->link->ops->reserve(ep->link, size);
    if (ucs_unlikely(*frame_p == NULL)) {
        ep->state = UCT_EP_FULL;
        return UCS_ERR_NO_RESOURCE;
    }
    return UCS_OK;
}

static UCS_F_ALWAYS_INLINE void uct_am_ep_commit(uct_am_ep_t *ep, uint8_t id, const uint8_t *frame,
                                                 size_t size)
{
    uct_am_iface_trace(uct_am_iface(ep->super.iface), UCT_AM_TRACE_TYPE_SEND, id, frame, size);
    if (ucs_unlikely(ep->link->ops->commit(ep->link, id, size, UCT_SEND_NOW) == UCS_INPROGRESS)) {
        /* The API cannot call a short message unfinished, so let the link hold no more than one. */
        ep->state = UCT_EP_FULL;
        ++ep->num_issued;
    } else if (ep->is_loop) {
        ++ep->num_issued;
    }
}

/* Unlike memcpy, takes a null pointer for no bytes. Returns the end of the copy. */
static inline uint8_t *uct_append(uint8_t *dest, const void *src, size_t length)
{
    return (length > 0) ? mempcpy(dest, src, length) : dest;
}

static ucs_status_t uct_am_ep_short(uct_ep_h base, uint8_t id, uint64_t header, const void *payload,
                                    unsigned length)
{
    uct_am_ep_t *ep   = uct_am_ep(base);
    size_t       size = sizeof(header) + length;
    uint8_t     *frame;
    ucs_status_t status;

    status = uct_am_ep_reserve(ep, id, size, &frame);
    if (status != UCS_OK) {
        return status;
    }

    uct_append(uct_append(frame, &header, sizeof(header)), payload, length);
    uct_am_ep_commit(ep, id, frame, size);
    return UCS_OK;
}

static ssize_t uct_am_ep_bcopy(uct_ep_h base, uint8_t id, uct_pack_callback_t pack_cb, void *arg,
                               unsigned flags)
{
    uct_am_ep_t *ep = uct_am_ep(base);
    uint8_t     *frame;
    ucs_status_t status;
    size_t       size;

    status = uct_am_ep_reserve(ep, id, UCT_AM_MAX_SIZE, &frame);
    if (status != UCS_OK) {
        return status;
    }

    size = pack_cb(frame, arg);
    if (size > UCT_AM_MAX_SIZE) {
        /* Too late to refuse: what lay beyond the frame has been overwritten. */
        ucs_fatal("a pack callback wrote %zu bytes; it must keep to max_bcopy, which is %d", size,
                  UCT_AM_MAX_SIZE);
    }

    uct_am_ep_commit(ep, id, frame, size);
    return size;
}

/* SIZE_MAX on overflow. */
static size_t uct_iov_total(size_t size, const uct_iov_t *iov, size_t iovcnt)
{
    size_t length, i;

    for (i = 0; i < iovcnt; ++i) {
        if (__builtin_mul_overflow(iov[i].length, iov[i].count, &length) ||
            __builtin_add_overflow(size, length, &size)) {
            return SIZE_MAX;
        }
    }
    return size;
}

static uint8_t *uct_iov_append(uint8_t *dest, const uct_iov_t *iov)
{
    unsigned i;

    if ((iov->stride == 0) || (iov->length == 0)) {
        return uct_append(dest, iov->buffer, iov->length * iov->count);
    }

    for (i = 0; i < iov->count; ++i) {
        dest = uct_append(dest, UCS_PTR_BYTE_OFFSET(iov->buffer, i * iov->stride), iov->length);
    }
    return dest;
}

static ucs_status_t uct_am_ep_zcopy(uct_ep_h base, uint8_t id, const void *header,
                                    unsigned header_length, const uct_iov_t *iov, size_t iovcnt,
                                    unsigned flags, uct_completion_t *comp)
{
    uct_am_ep_t *ep   = uct_am_ep(base);
    size_t       size = uct_iov_total(header_length, iov, iovcnt);
    uint8_t     *frame, *end;
    ucs_status_t status;
    size_t       i;

    status = uct_am_ep_reserve(ep, id, size, &frame);
    if (status != UCS_OK) {
        return status;
    }

    end = uct_append(frame, header, header_length);
    for (i = 0; i < iovcnt; ++i) {
        end = uct_iov_append(end, &iov[i]);
    }
    uct_am_ep_commit(ep, id, frame, size);
    return UCS_OK;
}

static ucs_status_t uct_am_ep_short_iov(uct_ep_h ep, uint8_t id, const uct_iov_t *iov,
                                        size_t iovcnt)
{
    return uct_am_ep_zcopy(ep, id, NULL, 0, iov, iovcnt, 0, NULL);
}

void uct_am_ep_set_send_ops(uct_iface_ops_t *ops)
{
    ops->ep_am_short     = uct_am_ep_short;
    ops->ep_am_short_iov = uct_am_ep_short_iov;
    ops->ep_am_bcopy     = uct_am_ep_bcopy;
    ops->ep_am_zcopy     = uct_am_ep_zcopy;
}
