/* Frames on a stream of bytes, for transports that have one. The reader does no I/O, and may be
 * given the stream cut anywhere. Only the worker's owner calls it. */
#ifndef UCT_FRAMING_H
#define UCT_FRAMING_H

#include "link_iface.h"

#include <ucs/sys/endian.h>

BEGIN_C_DECLS

/* A frame's header is one little-endian word: the length in bits 0-31, and the type above. */
enum {
    UCT_FRAMING_HEADER_SIZE = 8,
    UCT_FRAMING_MAX_FRAME   = 32 * 1024 + 64, /* only a gathered bulk frame is longer */
    UCT_FRAMING_MAX_PADDING = 63,

    UCT_FRAMING_GOODBYE = UCT_FRAME_TYPES,
    UCT_FRAMING_PADDING,

    /* Only on a link that resumes: how much has been read (replay.h); and the last frame of a
     * process that exits, without which its end would be taken for a fault of the network. */
    UCT_FRAMING_REPORT,
    UCT_FRAMING_EXIT
};

/* Starts zeroed. */
typedef struct {
    size_t   bulk_left; /* of the bulk frame that is arriving */
    uint8_t *carry;     /* the start of a frame that was cut, or NULL */
    size_t   carry_length;
} uct_framing_t;

static inline void uct_framing_store_header(void *header, uint8_t type, size_t length)
{
    ucs_store_le64(header, ((uint64_t)type << 32) | length);
}

void uct_framing_cleanup(uct_framing_t *framing);

/* Delivers the frames that these bytes complete, for as long as the link stays open. */
void uct_framing_read(uct_framing_t *framing, uct_link_t *link, const uint8_t *bytes, size_t size);

/* The handlers `place` and `placed`, for a transport that reads bulk payload straight there. */
void *uct_framing_place(uct_link_t *link, size_t *room_p);
void  uct_framing_placed(uct_framing_t *framing, uct_link_t *link, size_t length);

END_C_DECLS

#endif
