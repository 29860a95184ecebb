/* A buffer is an operation's data, whatever its layout, seen as a run of bytes with a cursor. */
#ifndef UCP_BUFFER_H
#define UCP_BUFFER_H

#include <ucp/config/types.h>
#include <ucs/sys/copy.h>

BEGIN_C_DECLS

typedef struct {
    ucp_generic_dt_ops_t ops;
    void                *context;
} ucp_generic_dt_t;

typedef enum {
    UCP_BUFFER_CONTIGUOUS,
    UCP_BUFFER_IOV,
    UCP_BUFFER_GENERIC,
    UCP_BUFFER_REGION, /* `base` is an address in a region, whose owner may take it away */
    UCP_BUFFER_POOL    /* of a posted receive that stays posted, and hands out others */
} UCS_S_PACKED ucp_buffer_kind_t;

typedef struct {
    size_t            length;
    size_t            offset;
    ucp_buffer_kind_t kind;
    ucs_status_t      status;      /* the first failure to pack or unpack */
    uint8_t           memory_type; /* a ucs_memory_type_t; only the host's is accepted so far */
    union {
        struct {
            uint8_t      *base;
            ucp_region_t *region;
        };
        struct {
            const ucp_dt_iov_t *iov; /* the entry that the cursor is in */
            size_t              iov_offset;
        };
        struct {
            const ucp_generic_dt_t *generic;
            void                   *state;
        };

        /* The receive for a message of that length, or NULL without memory. */
        ucp_op_t *(*carve)(ucp_op_t *pool, size_t length);
    };
} ucp_buffer_t;

static inline void ucp_buffer_init(ucp_buffer_t *buffer, const void *base, size_t length)
{
    buffer->length      = length;
    buffer->offset      = 0;
    buffer->kind        = UCP_BUFFER_CONTIGUOUS;
    buffer->status      = UCS_OK;
    buffer->memory_type = UCS_MEMORY_TYPE_HOST;
    buffer->base        = ucs_const_cast(uint8_t *, base);
}

void ucp_buffer_init_iov(ucp_buffer_t *buffer, const ucp_dt_iov_t *iov, size_t count);

/* `state` comes from the datatype's start_pack or start_unpack. */
void ucp_buffer_init_generic(ucp_buffer_t *buffer, const ucp_generic_dt_t *generic, void *state);

void ucp_buffer_init_region(ucp_buffer_t *buffer, ucp_region_t *region, uint64_t address,
                            size_t length);

/* Narrows a fresh buffer, contiguous or an IOV, to a stretch within it. */
void ucp_buffer_slice(ucp_buffer_t *buffer, size_t offset, size_t length);

/* Makes `part` a cursor over a stretch of a buffer that is not generic, and moves the buffer's own
 * cursor there. Offsets in the part are the buffer's. The part has to be finished too. */
void ucp_buffer_cut(ucp_buffer_t *buffer, size_t offset, size_t length, ucp_buffer_t *part);

static inline size_t ucp_buffer_left(const ucp_buffer_t *buffer)
{
    return buffer->length - buffer->offset;
}

/* Copies up to `max` bytes out, which must not be more than are left. A generic datatype may give
 * fewer. A result of 0, unless that was asked for, means that `status` holds an error. */
size_t ucp_buffer_pack(ucp_buffer_t *buffer, void *to, size_t max);

/* Copies out all that is left, and returns the status. */
ucs_status_t ucp_buffer_pack_all(ucp_buffer_t *buffer, void *to);

void ucp_buffer_unpack_slow(ucp_buffer_t *buffer, const void *from, size_t length);

/* Copies bytes in, and drops those that do not fit or that follow an error. */
static UCS_F_ALWAYS_INLINE void ucp_buffer_unpack(ucp_buffer_t *buffer, const void *from,
                                                  size_t length)
{
    if (ucs_likely((buffer->kind == UCP_BUFFER_CONTIGUOUS) &&
                   (length <= ucp_buffer_left(buffer)))) {
        /* An empty buffer may be NULL, to which C allows nothing to be added. */
        ucs_copy(UCS_PTR_BYTE_OFFSET(buffer->base, buffer->offset), from, length);
        buffer->offset += length;
    } else {
        ucp_buffer_unpack_slow(buffer, from, length);
    }
}

/* The plain memory at the cursor, and its length, which is above 0; or NULL. A window must be
 * closed, with the number of bytes that were used. */
void *ucp_buffer_open_window(ucp_buffer_t *buffer, size_t *length_p);
void  ucp_buffer_close_window(ucp_buffer_t *buffer, size_t used);

void ucp_buffer_finish_slow(ucp_buffer_t *buffer);

/* Lets go of the data. A second call does nothing. */
static inline void ucp_buffer_finish(ucp_buffer_t *buffer)
{
    if (ucs_unlikely(buffer->kind >= UCP_BUFFER_GENERIC)) {
        ucp_buffer_finish_slow(buffer);
    }
}

END_C_DECLS

#endif
