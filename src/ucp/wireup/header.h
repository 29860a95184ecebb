/* The two messages that go through a connection manager (CM). The client sends a request header,
 * small enough for any CM, and the server replies with its worker address. Either may add the
 * private data of its front end. Where the two have a secret (secret.h), it seals both messages. */
#ifndef UCP_HEADER_H
#define UCP_HEADER_H

#include "ifaces.h"

BEGIN_C_DECLS

typedef struct {
    const void *bytes;
    size_t      length;
} ucp_priv_data_t;

/* The request of an address lookup says nothing of the client: its `id` is any random number, and
 * it has no host id, connection id, client id or private data. */
typedef struct {
    uct_id_t        id;
    uint64_t        host_id;
    uct_id_t        conn_id;
    uint64_t        client_id;      /* or 0 */
    int             needs_fallback; /* the client has a network transport, but not the socket's */
    ucp_priv_data_t priv_data;
    ucp_secret_t    secret; /* or none */
    uct_id_t        tag;    /* of the sealed header, to which the reply is bound */

    /* At the server: where the request came in, for the reply. */
    uct_listener_h     listener;
    uct_conn_request_h request;
    ucp_device_t       device; /* that has the address which the client asked for */
} ucp_conn_header_t;

enum {
    UCP_REPLY_OFFERS_SOCKET = UCS_BIT(0), /* the CM's connection may carry the link */
    UCP_REPLY_REFUSES       = UCS_BIT(1), /* a rejection that has private data, and no address */
    UCP_REPLY_DENIES = UCS_BIT(2), /* the secrets differ; never sealed, and nothing follows */
    UCP_REPLY_EXCLUDES_SOCKET = UCS_BIT(3) /* the server may not use the connection's device */
};

typedef struct {
    unsigned        flags;
    ucp_priv_data_t priv_data;
    const uint8_t  *address;
    uct_peer_t      peer;
} ucp_reply_t;

enum { UCP_PRIV_DATA_MAX = 512 };

/* Returns the length, and sets the header's tag. */
size_t ucp_header_pack(ucp_conn_header_t *header, uint8_t bytes[UCT_CM_PRIVATE_DATA_MAX]);

/* Reads a request for a server that has `secret`, on the service thread. The header's private data
 * points into `buffer`. Returns 0 if there is no valid header, and has then turned the client away.
 */
int ucp_header_receive(ucp_worker_t *worker, uct_listener_h listener,
                       const uct_cm_listener_conn_request_args_t *args, const ucp_secret_t *secret,
                       uint8_t buffer[UCT_CM_PRIVATE_DATA_MAX], ucp_conn_header_t *header);

/* The device to which the server's end of the connection keeps. */
ucp_device_t ucp_header_bound_device(const ucp_worker_t *worker, const ucp_conn_header_t *header);

/* Reads the reply to a header. The result points into `bytes`, which has room for any private data
 * of a CM. UCP_ERR_DENIED: the server's secret differs. UCS_ERR_UNSUPPORTED: this is no reply. */
ucs_status_t ucp_reply_unpack(ucp_reply_t *reply, const ucp_conn_header_t *header,
                              const uct_cm_remote_data_t *data, uint8_t *bytes);

/* Answers a request, and consumes it whatever the result. `params` has the caller's callbacks, if
 * any. From the worker's owner or, if the CM is open, from any thread under the async lock. */
ucs_status_t ucp_reply_send(ucp_worker_t *worker, const ucp_conn_header_t *header, unsigned flags,
                            ucp_priv_data_t priv_data, uct_ep_params_t params, uct_ep_h *cm_ep_p);

/* Sends a reply that refuses or denies, and disconnects. The client may have gone already. */
void ucp_reply_turn_away(ucp_worker_t *worker, const ucp_conn_header_t *header, unsigned flags,
                         ucp_priv_data_t priv_data);

END_C_DECLS

#endif
