/* A mailbox is a front end's side of a session: the queues in which its messages are matched, and
 * the hooks that hear of its other doings. An extended header on a frame addresses one queue of the
 * peer's mailbox, and carries what the plain frames have no room for. */
#ifndef UCP_MAILBOX_H
#define UCP_MAILBOX_H

#include "match.h"

#include <ucp/config/types.h>

BEGIN_C_DECLS

enum {
    UCP_EXT_IMMEDIATE = UCS_BIT(0), /* `immediate` is set */
    UCP_EXT_RECEIPT   = UCS_BIT(1), /* the peer answers once it has all of it */
    UCP_EXT_DURABLE   = UCS_BIT(2), /* a write, once it has reached the region's file */
    UCP_EXT_MORE      = UCS_BIT(3), /* an access is one with the next, for the target's hook */
    UCP_EXT_OVERDRAFT = UCS_BIT(4), /* a message is charged to the overdraft (credit.h) */
    UCP_EXT_FOLLOWS   = UCS_BIT(5)  /* an access is one with the last, which had UCP_EXT_MORE */
};

typedef struct {
    uint64_t immediate;
    uint16_t queue;
    uint8_t  flags;
} ucp_ext_hdr_t;

typedef struct {
    ucp_region_t *region; /* of its last part */
    ucp_ext_hdr_t ext;
    size_t        length;
    int           is_write; /* a fetching atomic counts as a read */
    int           modifies; /* a write, or any atomic but a plain read */
    int           is_atomic;
} ucp_access_t;

typedef struct ucp_mailbox {
    /* A message without an extended header goes to the first. None is NULL. */
    ucp_match_queue_t **queues;
    unsigned            num_queues;

    /* Optional, and called from progress. A peer's access that asked for a receipt is over, without
     * fault; the session has its link. */
    void (*on_access)(ucp_session_t *session, const ucp_access_t *access);
    void (*on_open)(ucp_session_t *session);

    /* Optional. The session is given a name with that key, perhaps not its first. Returns the
     * source by which its messages are matched from now on. It must not call the engine. */
    uint64_t (*on_name)(ucp_session_t *session, uint64_t key);
} ucp_mailbox_t;

END_C_DECLS

#endif
