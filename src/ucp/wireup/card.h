/* The private data of a connection manager's exchange. A client presents a card, small enough for
 * any manager, and the server replies with its address. Either may add data of its front end's.
 * Where the two have a secret (secret.h), both messages are sealed with it. */
#ifndef UCP_CARD_H
#define UCP_CARD_H

#include "manager.h"

#include <uct/cm/cm.h>

BEGIN_C_DECLS

typedef struct {
    const void *bytes;
    size_t      length;
} ucp_priv_data_t;

/* A client that only looks the server up has no ticket, and says nothing of itself: its `id` is any
 * random number, and it has no host id, client id or note. */
typedef struct {
    uct_id_t        id;
    uint64_t        host_id;
    uct_id_t        conn_id;
    uint64_t        client_id;      /* or 0 */
    int             needs_fallback; /* the client has a network transport, but not the socket's */
    ucp_priv_data_t priv_data;
    ucp_secret_t    secret; /* or none */
    uct_id_t        tag;    /* of the sealed card, to which the reply is bound */
} ucp_conn_header_t;

enum {
    UCP_REPLY_OFFERS_SOCKET = UCS_BIT(0), /* the manager's connection may carry the link */
    UCP_REPLY_REFUSES       = UCS_BIT(1), /* a rejection that has a note, and no address */
    UCP_REPLY_DENIES        = UCS_BIT(2) /* the secrets differ; never sealed, and nothing follows */
};

typedef struct {
    unsigned        flags;
    ucp_priv_data_t priv_data;
    const uint8_t  *address;
    uct_peer_t      peer;
} ucp_reply_t;

/* The longest note. */
enum { UCP_PRIV_DATA_MAX = 512 };

/* Returns the length, and sets the card's tag. */
size_t ucp_card_pack(ucp_conn_header_t *card, uint8_t bytes[UCT_CM_PRIVATE_DATA_MAX]);

/* Reads a request for a server that has `secret`, on the service thread. The card's note points
 * into `buffer`. Returns whether there is a card, and otherwise has turned the request away. */
int ucp_card_receive(ucp_worker_t *worker, uct_listener_h listener,
                     const uct_cm_listener_conn_request_args_t *args, const ucp_secret_t *secret,
                     uint8_t buffer[UCT_CM_PRIVATE_DATA_MAX], ucp_conn_header_t *card);

/* Reads the reply to a card, in place, and the result points into the bytes. UCP_ERR_DENIED: the
 * server has not the card's secret. UCS_ERR_UNSUPPORTED: the bytes are no reply. */
ucs_status_t ucp_reply_unpack(ucp_reply_t *reply, const ucp_conn_header_t *card, uint8_t *bytes,
                              size_t length);

/* Answers a request, and consumes it whatever the result. `params` has the caller's callbacks, if
 * any. From the worker's owner or, if the manager is open, from any thread under the async lock. */
ucs_status_t ucp_reply_send(ucp_worker_t *worker, uct_listener_h listener,
                            uct_conn_request_h request, const ucp_conn_header_t *card,
                            unsigned flags, ucp_priv_data_t priv_data, uct_ep_params_t params,
                            uct_ep_h *cm_ep_p);

END_C_DECLS

#endif
