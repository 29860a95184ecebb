/* A client's search for a server's reply: its card goes to each of the server's addresses through
 * each connection manager, until one is answered. The owner runs this; the answers come on the
 * service thread, and schedule the session. */
#ifndef UCP_QUEST_H
#define UCP_QUEST_H

#include "card.h"

#include <ucp/session/session.h>
#include <ucs/datastruct/string_buffer.h>

BEGIN_C_DECLS

typedef struct ucp_quest ucp_quest_t;

typedef struct {
    const ucp_conn_header_t       *card;
    const struct sockaddr_storage *remotes;
    unsigned                       num_remotes;
    const ucs_sock_addr_t         *local;         /* or NULL */
    uct_id_t                       server_id;     /* none, if anyone will do */
    uct_ep_disconnect_cb_t         on_disconnect; /* is given the session */
} ucp_quest_params_t;

/* The taker owns the endpoint and the socket. */
typedef struct {
    const ucp_transport_t  *manager;
    uct_ep_h                cm_ep; /* NULL if the manager has a socket */
    int                     fd;    /* or -1 */
    struct sockaddr_storage local, remote;
    uint8_t                 bytes[UCT_CM_PRIVATE_DATA_MAX];
    ucp_reply_t             reply; /* points into the bytes */
} ucp_answer_t;

/* Fails, with the cause logged, if not even one attempt can start. */
ucs_status_t ucp_quest_start(ucp_session_t *session, const ucp_quest_params_t *params,
                             ucp_quest_t **quest_p);

/* UCS_OK: *answer_p is the caller's to free. UCS_INPROGRESS: the session will be scheduled again.
 * Otherwise every attempt has failed, and `reasons` has been given a line for each. */
ucs_status_t ucp_quest_advance(ucp_quest_t *quest, ucp_answer_t **answer_p,
                               ucs_string_buffer_t *reasons);

void ucp_quest_free(ucp_quest_t *quest);
void ucp_answer_free(ucp_answer_t *answer);

END_C_DECLS

#endif
