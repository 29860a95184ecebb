/* Copies to and from buffers that are not simply contiguous. */
#include "buffer.h"

#include <ucp/mem/region.h>
#include <ucs/debug/log.h>
#include <ucs/sys/math.h>

void ucp_buffer_init_iov(ucp_buffer_t *buffer, const ucp_dt_iov_t *iov, size_t count)
{
    /* One entry is as good as contiguous, which can be copied directly. */
    if (count == 1) {
        ucp_buffer_init(buffer, iov->buffer, iov->length);
        return;
    }

    *buffer = (ucp_buffer_t){.kind = UCP_BUFFER_IOV, .iov = iov};
    for (size_t i = 0; i < count; ++i) {
        buffer->length += iov[i].length;
    }
}

void ucp_buffer_init_generic(ucp_buffer_t *buffer, const ucp_generic_dt_t *generic, void *state)
{
    *buffer = (ucp_buffer_t){.kind    = UCP_BUFFER_GENERIC,
                             .length  = generic->ops.packed_size(state),
                             .generic = generic,
                             .state   = state};
}

void ucp_buffer_init_region(ucp_buffer_t *buffer, ucp_region_t *region, uint64_t address,
                            size_t length)
{
    ucp_buffer_init(buffer, (void *)(uintptr_t)address, length);
    buffer->kind   = UCP_BUFFER_REGION;
    buffer->region = region;
    ucp_region_hold(region);
}

void ucp_buffer_finish_slow(ucp_buffer_t *buffer)
{
    ucp_buffer_kind_t kind = buffer->kind;

    buffer->kind = UCP_BUFFER_CONTIGUOUS;
    if (kind == UCP_BUFFER_GENERIC) {
        buffer->generic->ops.finish(buffer->state);
    } else if (kind == UCP_BUFFER_REGION) {
        ucp_region_release(buffer->region);
    }
}

void ucp_buffer_slice(ucp_buffer_t *buffer, size_t offset, size_t length)
{
    buffer->length = length;
    if (length == 0) {
        return;
    }

    if (buffer->kind == UCP_BUFFER_CONTIGUOUS) {
        buffer->base += offset;
        return;
    }
    for (; offset >= buffer->iov->length; ++buffer->iov) {
        offset -= buffer->iov->length;
    }
    buffer->iov_offset = offset;
}

void ucp_buffer_cut(ucp_buffer_t *buffer, size_t offset, size_t length, ucp_buffer_t *part)
{
    if (buffer->kind == UCP_BUFFER_IOV) {
        size_t start = buffer->offset - buffer->iov_offset; /* of the entry; it may wrap below 0 */

        while ((ssize_t)(offset - start) < 0) {
            start -= (--buffer->iov)->length;
        }
        while (offset - start > buffer->iov->length) {
            start += (buffer->iov++)->length;
        }
        buffer->iov_offset = offset - start;
    } else if (buffer->kind == UCP_BUFFER_REGION) {
        ucp_region_hold(buffer->region);
    }

    buffer->offset = offset;
    *part          = *buffer;
    part->length   = offset + length;
}

void *ucp_buffer_open_window(ucp_buffer_t *buffer, size_t *length_p)
{
    if ((ucp_buffer_left(buffer) == 0) || (buffer->status != UCS_OK) ||
        (buffer->kind == UCP_BUFFER_GENERIC)) {
        return NULL;
    }

    if (buffer->kind == UCP_BUFFER_IOV) {
        while (buffer->iov_offset == buffer->iov->length) {
            ++buffer->iov;
            buffer->iov_offset = 0;
        }
        *length_p = ucs_min(buffer->iov->length - buffer->iov_offset, ucp_buffer_left(buffer));
        return (uint8_t *)buffer->iov->buffer + buffer->iov_offset;
    }

    *length_p = ucp_buffer_left(buffer);
    if (buffer->kind != UCP_BUFFER_REGION) {
        return buffer->base + buffer->offset;
    }

    if (!ucp_region_enter(buffer->region)) {
        buffer->status = UCS_ERR_INVALID_ADDR;
        return NULL;
    }
    return ucp_region_at(buffer->region, (uintptr_t)buffer->base + buffer->offset, length_p);
}

void ucp_buffer_close_window(ucp_buffer_t *buffer, size_t used)
{
    buffer->offset += used;
    if (buffer->kind == UCP_BUFFER_IOV) {
        buffer->iov_offset += used;
    } else if (buffer->kind == UCP_BUFFER_REGION) {
        ucp_region_leave(buffer->region);
    }
}

static size_t ucp_buffer_pack_generic(ucp_buffer_t *buffer, void *to, size_t max)
{
    size_t packed = buffer->generic->ops.pack(buffer->state, buffer->offset, to, max);

    if ((packed == 0) || (packed > max)) {
        ucs_error("a generic datatype's pack callback gave %zu bytes at offset %zu of %zu, where 1 "
                  "to %zu were due",
                  packed, buffer->offset, buffer->length, max);
        buffer->status = UCS_ERR_INVALID_PARAM;
        return 0;
    }

    buffer->offset += packed;
    return packed;
}

size_t ucp_buffer_pack(ucp_buffer_t *buffer, void *to, size_t max)
{
    size_t      packed = 0, length;
    const void *window;

    if ((buffer->kind == UCP_BUFFER_GENERIC) && (max > 0)) {
        return ucp_buffer_pack_generic(buffer, to, max);
    }

    while ((packed < max) && ((window = ucp_buffer_open_window(buffer, &length)) != NULL)) {
        length = ucs_min(length, max - packed);
        ucs_copy((uint8_t *)to + packed, window, length);
        ucp_buffer_close_window(buffer, length);
        packed += length;
    }
    return packed;
}

ucs_status_t ucp_buffer_pack_all(ucp_buffer_t *buffer, void *to)
{
    while ((ucp_buffer_left(buffer) > 0) && (buffer->status == UCS_OK)) {
        to = (uint8_t *)to + ucp_buffer_pack(buffer, to, ucp_buffer_left(buffer));
    }
    return buffer->status;
}

void ucp_buffer_unpack_slow(ucp_buffer_t *buffer, const void *from, size_t length)
{
    size_t room;
    void  *window;

    length = ucs_min(length, ucp_buffer_left(buffer));
    if ((buffer->kind == UCP_BUFFER_GENERIC) && (length > 0) && (buffer->status == UCS_OK)) {
        buffer->status = buffer->generic->ops.unpack(buffer->state, buffer->offset, from, length);
        buffer->offset += length;
        return;
    }

    while ((length > 0) && ((window = ucp_buffer_open_window(buffer, &room)) != NULL)) {
        room = ucs_min(room, length);
        ucs_copy(window, from, room);
        ucp_buffer_close_window(buffer, room);
        from = (const uint8_t *)from + room;
        length -= room;
    }
}
