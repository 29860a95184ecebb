/* The datagrams of the UDP transport, which docs/wire-format.md describes. No I/O. */
#ifndef UCT_UDP_WIRE_H
#define UCT_UDP_WIRE_H

#include <uct/md/peer.h>
#include <ucs/sys/endian.h>

BEGIN_C_DECLS

enum {
    UCT_UDP_HEADER_SIZE  = 32,
    UCT_UDP_REQUEST_SIZE = 32,
    UCT_UDP_RANGE_SIZE   = 8,
    UCT_UDP_MAX_RANGES   = 64, /* so an acknowledgement fits the smallest datagram */

    UCT_UDP_MIN_DATAGRAM = 548, /* what every IPv4 host accepts */
    UCT_UDP_MAX_DATAGRAM = 65504,

    UCT_UDP_DELAY_UNIT_NSEC = 8192,
    UCT_UDP_DELAY_UNKNOWN   = 255
};

typedef enum {
    UCT_UDP_DATA = 1, /* bytes of the stream; with none, a probe */
    UCT_UDP_ACK,      /* the ranges that have arrived beyond a gap */
    UCT_UDP_CONNECT,  /* asks for a stream */
    UCT_UDP_ACCEPT,
    UCT_UDP_REFUSE,
    UCT_UDP_CLOSE, /* all was sent, and the sender is leaving */
    UCT_UDP_RESET  /* the sender knows no such key */
} uct_udp_kind_t;

enum {
    UCT_UDP_KIND_MASK = 0x0f,
    UCT_UDP_URGENT    = 0x10, /* acknowledge at once */
    UCT_UDP_GAPS      = 0x20, /* more has arrived than this datagram says */
    UCT_UDP_GAVE_UP   = 0x40 /* in a RESET: the sender is alive, and may have given the stream up */
};

/* Positions in the stream are given by their low 32 bits. */
typedef struct {
    uint8_t  kind, flags;
    uint8_t  delay;  /* since the echoed datagram arrived */
    uint16_t length; /* of the body */
    uint32_t serial; /* every datagram has a new one, a retransmission too */
    uint64_t key;    /* the addressee's random name for the stream */
    uint32_t offset; /* the body's position */
    uint32_t ack;    /* all before this position has arrived */
    uint32_t echo;   /* the highest serial that has arrived */
    uint32_t window; /* how far beyond `ack` the addressee may send */
} uct_udp_header_t;

/* The body of CONNECT, ACCEPT and REFUSE. */
typedef struct {
    unsigned version;
    uint64_t key;       /* the sender's */
    uct_id_t addressee; /* a worker, or none for a listener */
} uct_udp_request_t;

static UCS_F_ALWAYS_INLINE void uct_udp_header_pack(const uct_udp_header_t *header, uint8_t *bytes)
{
    bytes[0] = header->kind | header->flags;
    bytes[1] = header->delay;
    ucs_store_le16(bytes + 2, header->length);
    ucs_store_le32(bytes + 4, header->serial);
    ucs_store_le64(bytes + 8, header->key);
    ucs_store_le32(bytes + 16, header->offset);
    ucs_store_le32(bytes + 20, header->ack);
    ucs_store_le32(bytes + 24, header->echo);
    ucs_store_le32(bytes + 28, header->window);
}

/* `bytes` has a whole header. */
static UCS_F_ALWAYS_INLINE void uct_udp_header_unpack(uct_udp_header_t *header,
                                                      const uint8_t    *bytes)
{
    header->kind   = bytes[0] & UCT_UDP_KIND_MASK;
    header->flags  = bytes[0] & ~UCT_UDP_KIND_MASK;
    header->delay  = bytes[1];
    header->length = ucs_load_le16(bytes + 2);
    header->serial = ucs_load_le32(bytes + 4);
    header->key    = ucs_load_le64(bytes + 8);
    header->offset = ucs_load_le32(bytes + 16);
    header->ack    = ucs_load_le32(bytes + 20);
    header->echo   = ucs_load_le32(bytes + 24);
    header->window = ucs_load_le32(bytes + 28);
}

/* Returns whether the bytes are one whole datagram. */
static UCS_F_ALWAYS_INLINE int uct_udp_header_parse(uct_udp_header_t *header, const uint8_t *bytes,
                                                    size_t size)
{
    if (size < UCT_UDP_HEADER_SIZE) {
        return 0;
    }

    uct_udp_header_unpack(header, bytes);
    return header->length == size - UCT_UDP_HEADER_SIZE;
}

static inline void uct_udp_request_pack(const uct_udp_request_t *request, uint8_t *body)
{
    memcpy(body, "WFUD", 4);
    ucs_store_le32(body + 4, request->version);
    ucs_store_le64(body + 8, request->key);
    memcpy(body + 16, request->addressee.bytes, UCT_ID_SIZE);
}

/* Returns whether the body is one. */
static inline int uct_udp_request_parse(uct_udp_request_t *request, const uint8_t *body,
                                        size_t length)
{
    if ((length != UCT_UDP_REQUEST_SIZE) || (memcmp(body, "WFUD", 4) != 0)) {
        return 0;
    }

    request->version = ucs_load_le32(body + 4);
    request->key     = ucs_load_le64(body + 8);
    memcpy(request->addressee.bytes, body + 16, UCT_ID_SIZE);
    return 1;
}

/* The position with these low bits that is nearest to `known`. */
static inline uint64_t uct_udp_widen(uint32_t low, uint64_t known)
{
    return known + (uint64_t)(int64_t)(int32_t)(low - (uint32_t)known);
}

/* How many serials `a` is after `b`; negative if it is before. */
static inline int32_t uct_udp_serial_diff(uint32_t a, uint32_t b)
{
    return (int32_t)(a - b);
}

END_C_DECLS

#endif
