/* Makes one put or get by direct copy, with every check that its target would have made. */
#include "rma_copy.h"

#include <ucs/sys/fd.h>
#include <ucs/sys/math.h>

#include <stdlib.h>

enum {
    UCP_COPY_MIN_WINDOW  = 4096, /* shorter stretches of a buffer share one system call */
    UCP_COPY_STAGE_SIZE  = 64 * 1024,
    UCP_COPY_MAX_BUFFERS = 8 /* of a region; the target serves one that has more */
};

/* Between two attempts to map a directory, which a lack of descriptors may defeat. */
#define UCP_COPY_ATTACH_DELAY (10 * UCS_NSEC_PER_MSEC)

/* An access under way. */
typedef struct {
    ucp_session_t       *session;
    const ucp_listing_t *listing;
    int                  is_put;
    uint64_t             offset; /* in the region */
    ucp_dt_iov_t         buffers[UCP_COPY_MAX_BUFFERS];
} ucp_copier_t;

const int *ucp_copy_locate_directory(void *worker)
{
    return &((ucp_worker_t *)worker)->regions->directory.fd;
}

static int ucp_copy_attach(ucp_session_t *session)
{
    uct_link_t *link = session->lane.link;
    int         fd;

    if (ucs_time_now() < session->copy.attach_at) {
        return 0;
    }

    fd = uct_link_copy_ops(link)->open_directory(link);
    if ((fd < 0) || !ucp_directory_attach(&session->copy.directory, fd)) {
        session->copy.attach_at = ucs_time_now() + UCP_COPY_ATTACH_DELAY;
    }
    ucs_fd_close(&fd);
    return session->copy.directory.file != NULL;
}

ucs_status_t ucp_copy_find(ucp_session_t *session, const ucp_copy_t *access, size_t length,
                           ucp_listing_t *listing)
{
    const ucp_directory_view_t *directory = &session->copy.directory;
    unsigned                    right     = access->is_put ? UCP_REGION_WRITE : UCP_REGION_READ;
    ucs_status_t                status;

    /* If the peer has gone, the access fails with the session, and not for its key. */
    if ((access->ext_flags & (UCP_EXT_IMMEDIATE | UCP_EXT_DURABLE)) ||
        !(session->lane.link->flags & UCT_LINK_CAN_RNDV_GET) || ucp_session_is_ending(session) ||
        ((directory->file == NULL) && !ucp_copy_attach(session))) {
        return UCS_ERR_UNSUPPORTED;
    }

    /* The target counts an access of several parts once, and only if all of them have succeeded. */
    if ((access->ext_flags & (UCP_EXT_MORE | UCP_EXT_FOLLOWS)) &&
        ucp_directory_has_counters(directory)) {
        return UCS_ERR_UNSUPPORTED;
    }

    status = ucp_directory_find(directory, access->key, listing);
    if (status != UCS_OK) {
        return status;
    }
    if ((listing->counted & right) || (listing->num_buffers > UCP_COPY_MAX_BUFFERS)) {
        return UCS_ERR_UNSUPPORTED;
    }

    /* A program that chooses its keys may give this one to another region in the middle of an
     * access. */
    status = ucp_extent_check(&(ucp_extent_t){listing->address, listing->length, listing->rights},
                              access->address, length, right);
    return ((status == UCS_OK) && (access->stamp != NULL) && (*access->stamp != listing->stamp))
               ? UCS_ERR_INVALID_ADDR
               : status;
}

/* Returns whether the link has moved the bytes, through as many of the region's buffers as they
 * span. */
static int ucp_copy_move(ucp_copier_t *copier, uint8_t *local, size_t length)
{
    uct_link_t *link   = copier->session->lane.link;
    uint64_t    offset = copier->offset;

    for (unsigned i = 0; (i < UCP_COPY_MAX_BUFFERS) && (length > 0); ++i) {
        const ucp_dt_iov_t *buffer = &copier->buffers[i];
        size_t              stretch;

        if (offset >= buffer->length) {
            offset -= buffer->length;
            continue;
        }

        stretch = ucs_min(length, buffer->length - offset);
        if (!uct_link_copy_ops(link)->move(link, copier->is_put, local,
                                           (uintptr_t)buffer->buffer + offset, stretch)) {
            return 0;
        }
        local += stretch;
        length -= stretch;
        offset = 0;
    }
    return length == 0;
}

/* Copies the next bytes of the access, while the region is sure to be there. */
static ucs_status_t ucp_copy_step(ucp_copier_t *copier, void *local, size_t length)
{
    const ucp_directory_view_t *directory = &copier->session->copy.directory;
    int                         has_moved;

    if (copier->is_put) {
        unsigned     pin;
        ucs_status_t status =
            ucp_directory_pin(directory, copier->listing, copier->session->worker->self.pid, &pin);

        if (status != UCS_OK) {
            return status;
        }
        has_moved = ucp_copy_move(copier, local, length);
        ucp_directory_unpin(directory, pin);
    } else {
        has_moved = ucp_copy_move(copier, local, length);
        if (!ucp_directory_is_current(directory, copier->listing)) {
            memset(local, 0, length); /* the memory may have held something else by then */
            return UCS_ERR_INVALID_ADDR;
        }
    }

    copier->offset += length;
    return has_moved ? UCS_OK : UCS_ERR_UNSUPPORTED;
}

/* The datatype's callbacks run while nothing is pinned. */
static ucs_status_t ucp_copy_step_staged(ucp_copier_t *copier, ucp_buffer_t *buffer, void *stage)
{
    size_t       length = ucs_min(ucp_buffer_left(buffer), (size_t)UCP_COPY_STAGE_SIZE);
    ucs_status_t status;

    if (stage == NULL) {
        return UCS_ERR_UNSUPPORTED;
    }
    if (copier->is_put) {
        return ucp_copy_step(copier, stage, ucp_buffer_pack(buffer, stage, length));
    }

    status = ucp_copy_step(copier, stage, length);
    if (status == UCS_OK) {
        ucp_buffer_unpack(buffer, stage, length);
    }
    return status;
}

/* A step is at most a piece, so that an unmapping waits no longer than for that. */
static ucs_status_t ucp_copy_steps(ucp_copier_t *copier, ucp_buffer_t *buffer)
{
    ucs_status_t status = UCS_OK;
    void        *stage  = NULL;

    while ((status == UCS_OK) && (buffer->status == UCS_OK) && (ucp_buffer_left(buffer) > 0)) {
        size_t length;
        void  *window = ucp_buffer_open_window(buffer, &length);

        if ((window != NULL) &&
            ((length >= UCP_COPY_MIN_WINDOW) || (length == ucp_buffer_left(buffer)))) {
            length = ucs_min(length, (size_t)UCP_PIECE_SIZE);
            status = ucp_copy_step(copier, window, length);
            ucp_buffer_close_window(buffer, length);
            continue;
        }

        if (window != NULL) {
            ucp_buffer_close_window(buffer, 0);
        }
        stage  = stage ?: malloc(UCP_COPY_STAGE_SIZE);
        status = ucp_copy_step_staged(copier, buffer, stage);
    }

    free(stage);
    return status;
}

ucs_status_t ucp_copy_run(ucp_session_t *session, const ucp_copy_t *access,
                          const ucp_listing_t *listing, ucp_buffer_t *buffer)
{
    uct_link_t  *link   = session->lane.link;
    ucp_buffer_t cursor = *buffer;
    ucp_copier_t copier = {.session = session,
                           .listing = listing,
                           .is_put  = access->is_put,
                           .offset  = access->address - listing->address + buffer->offset,
                           .buffers = {{(void *)(uintptr_t)listing->memory, listing->length}}};
    ucs_status_t status;

    if (listing->num_buffers > 1) {
        int has_read = uct_link_copy_ops(link)->move(link, 0, copier.buffers, listing->memory,
                                                     listing->num_buffers * sizeof(ucp_dt_iov_t));

        if (!ucp_directory_is_current(&session->copy.directory, listing)) {
            return UCS_ERR_INVALID_ADDR;
        }
        if (!has_read) {
            return UCS_ERR_UNSUPPORTED;
        }
    }

    status = ucp_copy_steps(&copier, &cursor);
    if (status == UCS_OK) {
        *buffer = cursor;
    }
    return status;
}
