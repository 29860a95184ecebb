/* Who a worker is and where it runs. The record travels in addresses and in handshakes. */
#ifndef UCT_PEER_H
#define UCT_PEER_H

#include <ucs/sys/compiler_def.h>

#include <stdint.h>
#include <string.h>

BEGIN_C_DECLS

/* Of everything that passes between processes: addresses, keys, hellos and frames. */
enum { UCT_WIRE_VERSION = 2 };

enum {
    UCT_ID_SIZE          = 16,
    UCT_PEER_HOST_MAX    = 24,
    UCT_PEER_PACKED_SIZE = 72,
    UCT_PEER_NAME_MAX    = UCT_PEER_HOST_MAX + 16
};

/* A random 128-bit number; all zeros means none. */
typedef struct {
    uint8_t bytes[UCT_ID_SIZE];
} uct_id_t;

typedef struct {
    uct_id_t id;
    uint64_t host_id;    /* equal under one running kernel */
    uint64_t net_id;     /* equal where loopback is the same device */
    uint64_t process_id; /* equal within one process */
    uint32_t pid;        /* in the peer's own namespace, so good for messages only */
    uint16_t first_cpu;  /* the span of the CPUs that it may run on */
    uint16_t last_cpu;
    char     host[UCT_PEER_HOST_MAX];
} uct_peer_t;

typedef struct {
    char text[UCT_PEER_NAME_MAX];
} uct_peer_name_t;

static inline int uct_id_compare(const uct_id_t *a, const uct_id_t *b)
{
    return memcmp(a->bytes, b->bytes, UCT_ID_SIZE);
}

static inline int uct_id_is_none(const uct_id_t *id)
{
    const uct_id_t none = {{0}};

    return uct_id_compare(id, &none) == 0;
}

/* Compares a secret with a peer's guess at it, in a time that does not tell how much was right. */
static inline int uct_secret_bytes_match(const uint8_t *a, const uint8_t *b, size_t length)
{
    volatile uint8_t difference = 0;

    for (size_t i = 0; i < length; ++i) {
        difference = difference | (a[i] ^ b[i]);
    }
    return difference == 0;
}

/* Describes the calling thread, under a new identity. */
void uct_peer_init(uct_peer_t *peer);

void uct_peer_pack(const uct_peer_t *peer, uint8_t bytes[UCT_PEER_PACKED_SIZE]);

/* Any bytes make a valid record, with a host name that is safe to print. */
void uct_peer_unpack(uct_peer_t *peer, const uint8_t bytes[UCT_PEER_PACKED_SIZE]);

/* "host:pid" */
uct_peer_name_t uct_peer_name(const uct_peer_t *peer);

END_C_DECLS

#endif
