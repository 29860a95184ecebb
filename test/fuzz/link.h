/* A link that leads nowhere. It keeps the frames that are sent on it, each behind its type, and a
 * script decides when it is full, when it holds frames back, and how its pulls end. */
#ifndef FUZZ_LINK_H
#define FUZZ_LINK_H

#include "fuzz.h"

#include <uct/link/framing.h>

enum { FUZZ_LINK_FULL = UCS_BIT(0), FUZZ_LINK_HOLDS = UCS_BIT(1) };

typedef struct fuzz_link {
    uct_link_t         super;
    struct fuzz_link **handle;
    unsigned           mood;
    fuzz_wire_t        sent;
    fuzz_blob_t        reserved;
    ucs_list_link_t    pulls;
    uct_framing_t      framing;
} fuzz_link_t;

extern const uct_peer_t fuzz_peer;

/* That peer's hello to an interface, with no features and hello data of zeros. */
fuzz_blob_t fuzz_hello(const uct_link_iface_t *iface);

/* A candidate in the worker's first interface. *handle is cleared when it is destroyed. */
void fuzz_link_new(ucp_worker_h worker, fuzz_link_t **handle);

#endif
