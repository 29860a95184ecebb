/* The private data of a connection manager's exchange. A client presents a card, small enough for
 * any manager, and the server replies with its address. Either may add data of its front end's. */
#ifndef UCP_CARD_H
#define UCP_CARD_H

#include "manager.h"

#include <uct/base/cm.h>

BEGIN_C_DECLS

typedef struct {
    const void *bytes;
    size_t      length;
} ucp_note_t;

typedef struct {
    uct_id_t   id;
    uint64_t   host_id;
    uct_id_t   ticket;    /* none, from a client that only looks the server up */
    uint64_t   client_id; /* or 0 */
    ucp_note_t note;
} ucp_card_t;

enum {
    UCP_REPLY_OFFERS_SOCKET = UCS_BIT(0), /* the manager's connection may carry the link */
    UCP_REPLY_REFUSES       = UCS_BIT(1)  /* a rejection that has a note, and no address */
};

typedef struct {
    unsigned       flags;
    ucp_note_t     note;
    const uint8_t *address;
    uct_peer_t     peer;
} ucp_reply_t;

/* The longest note. */
enum { UCP_NOTE_MAX = 512 };

/* Returns the length. */
size_t ucp_card_pack(const ucp_card_t *card, uint8_t bytes[UCT_CM_PRIVATE_DATA_MAX]);

/* These return whether the bytes are what they should be. The result points into them. */
int ucp_card_unpack(ucp_card_t *card, const void *bytes, size_t length);
int ucp_reply_unpack(ucp_reply_t *reply, const void *bytes, size_t length);

/* Answers a request, and consumes it whatever the result. `params` has the caller's callbacks, if
 * any. From the worker's owner or, if the manager is open, from any thread under the async lock. */
ucs_status_t ucp_reply_send(ucp_worker_t *worker, uct_listener_h listener,
                            uct_conn_request_h request, unsigned flags, ucp_note_t note,
                            uct_ep_params_t params, uct_ep_h *cm_ep_p);

END_C_DECLS

#endif
