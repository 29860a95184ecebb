/* A remote key: what an initiator knows of a peer's region, and its mapping here if it has one. A
 * key does not change once unpacked, so any thread may use it. */
#ifndef UCP_RKEY_H
#define UCP_RKEY_H

#include "region.h"

BEGIN_C_DECLS

enum {
    UCP_RKEY_ADAPTER_KEY_SIZE = 6,
    UCP_RKEY_MAX_SIZE = 40 + UCT_SEGMENT_KEY_SIZE + UCT_MEMH_MAX_DOMAINS * UCP_RKEY_ADAPTER_KEY_SIZE
};

typedef struct ucp_rkey {
    ucp_extent_t  extent;
    uct_segment_t mapping; /* its address is NULL if there is none */
    uint64_t      key;
    ucp_region_t *own; /* held, if the key's endpoint leads back to its own worker; or NULL */
    const uct_segment_ops_t *segment_ops;
    unsigned                 num_adapter_keys;
    struct {
        uint32_t key;
        uint16_t domain;
    } adapter_keys[UCT_MEMH_MAX_DOMAINS];
} ucp_rkey_t;

/* Returns the length. */
size_t ucp_rkey_write(ucp_region_t *region, uint8_t bytes[UCP_RKEY_MAX_SIZE]);

/* Returns whether the bytes are a key. If so, `owner_p` gets the id of the process that packed it.
 */
int ucp_rkey_read(const uint8_t *bytes, ucp_rkey_t *rkey, uint64_t *owner_p);

/* Maps the region of a key that has been read, if it is of a kind that can be. Without a mapping,
 * as after an error, the peer serves its accesses. */
ucs_status_t ucp_rkey_map(const ucp_resources_t *resources, const uint8_t *bytes, ucp_rkey_t *rkey);

/* Whether some adapter can reach the region. */
static inline int ucp_rkey_has_adapter_keys(const ucp_rkey_t *rkey)
{
    return rkey->num_adapter_keys > 0;
}

/* The region's key in one of its owner's protection domains, or NULL. */
static inline const uint32_t *ucp_rkey_find_adapter_key(const ucp_rkey_t *rkey, uint16_t domain)
{
    for (unsigned i = 0; i < rkey->num_adapter_keys; ++i) {
        if (rkey->adapter_keys[i].domain == domain) {
            return &rkey->adapter_keys[i].key;
        }
    }
    return NULL;
}

void ucp_rkey_cleanup(ucp_rkey_t *rkey);

/* For an address within the extent of a key that has a mapping. */
static inline void *ucp_rkey_local(const ucp_rkey_t *rkey, uint64_t address)
{
    return (uint8_t *)rkey->mapping.address + (address - rkey->extent.address);
}

END_C_DECLS

#endif
