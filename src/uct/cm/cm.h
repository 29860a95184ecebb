/* The base classes of connection managers: manager, listener and endpoint. They check parameters,
 * keep the state and call the user, so a derived manager only carries messages.
 *
 * The worker's async lock guards everything, and is held around each operation of a derived class
 * but cm_new and cm_delete. Callbacks run under it on the service thread, and may destroy any of
 * these objects. */
#ifndef UCT_CM_H
#define UCT_CM_H

#include "cm_state.h"
#include <uct/md/component.h>

#include <ucs/async/async.h>
#include <ucs/stats/stats.h>
#include <ucs/sys/inet.h>
#include <ucs/type/class.h>

BEGIN_C_DECLS

typedef struct uct_cm_listener uct_cm_listener_t;
typedef struct uct_cm_ep       uct_cm_ep_t;

enum {
    UCT_CM_PRIVATE_DATA_MAX = 2048, /* no manager carries more */
    UCT_CM_DEVICE_ADDR_MAX  = 64,
    UCT_CM_REASON_MAX       = 256
};

/* The values go on the wire. */
typedef enum {
    UCT_CM_MSG_REQUEST    = 1, /* with private data */
    UCT_CM_MSG_ACCEPT     = 2, /* with private data */
    UCT_CM_MSG_REJECT     = 3,
    UCT_CM_MSG_NOTIFY     = 4,
    UCT_CM_MSG_DISCONNECT = 5
} uct_cm_msg_type_t;

typedef struct {
    uct_cm_msg_type_t type;
    const void       *data;
    size_t            length;
} uct_cm_msg_t;

typedef enum {
    UCT_CM_STAT_DIALED,
    UCT_CM_STAT_REQUESTS,
    UCT_CM_STAT_ACCEPTED,
    UCT_CM_STAT_REJECTED,
    UCT_CM_STAT_FAILED,
    UCT_CM_STAT_STRANGERS,
    UCT_CM_NUM_STATS
} uct_cm_stat_t;

/* A derived manager's config starts with this, as the table "CM_". */
struct uct_cm_config {
    int      reuse_addr;
    double   connect_timeout;
    unsigned failure_level;
};

extern ucs_config_field_t uct_cm_config_table[];

/* What a derived manager provides. Addresses are IPv4 or IPv6. No operation may report an event
 * before it returns. */
struct uct_cm_class {
    const char                     *name;
    ucs_config_global_list_entry_t *config;
    size_t                          max_private_data;
    size_t                          max_accept_data; /* where a server's may be longer; or 0 */

    ucs_status_t (*cm_new)(const uct_component_t *component, uct_worker_h worker,
                           const uct_cm_config_t *config, uct_cm_t **cm_p);

    /* Its listeners and endpoints are gone. It may wait briefly for what they sent to arrive. */
    void (*cm_delete)(uct_cm_t *cm);

    ucs_status_t (*listener_new)(uct_cm_t *cm, const struct sockaddr_storage *address,
                                 const uct_listener_params_t *params,
                                 uct_cm_listener_t          **listener_p);
    void (*listener_delete)(uct_cm_listener_t *listener);

    /* Starts to look for a server, for at most connect_timeout. `local` may be NULL. */
    ucs_status_t (*client_new)(uct_cm_t *cm, const struct sockaddr_storage *local,
                               const struct sockaddr_storage *remote, uct_cm_ep_t **ep_p);

    /* Follows ep_close, and perhaps the closing of the manager. */
    void (*ep_delete)(uct_cm_ep_t *ep);

    /* Sends the whole message, or fails; the loss is then also reported as an event. */
    ucs_status_t (*ep_send)(uct_cm_ep_t *ep, const uct_cm_msg_t *msg);

    /* Ends the connection and its events. What was sent still arrives. Idempotent. */
    void (*ep_close)(uct_cm_ep_t *ep);

    /* Hold back events, and deliver them again under the lock of the endpoint's present manager. */
    void (*ep_suspend)(uct_cm_ep_t *ep);
    ucs_status_t (*ep_resume)(uct_cm_ep_t *ep);

    /* Optional. As ep_close, but returns the socket instead of closing it. */
    int (*ep_release)(uct_cm_ep_t *ep);

    /* Optional. Writes the peer's device address, as the component's interfaces would give it, in
     * at most UCT_CM_DEVICE_ADDR_MAX bytes. Returns its length. */
    size_t (*ep_peer_device)(const uct_cm_ep_t *ep, void *buffer);
};

struct uct_cm {
    uct_iface_t            iface; /* through which the public calls reach an endpoint */
    const uct_component_t *component;
    const uct_cm_class_t  *cls;
    ucs_async_context_t   *async;
    uct_cm_config_t        config;
    ucs_stats_node_t      *stats;
    ucs_list_link_t        listeners;
    ucs_list_link_t        eps; /* those that the user owns */

    /* Set by its user, who has other managers to try, which a silent server must not hold up. */
    int has_alternative;
};

struct uct_cm_listener {
    uct_listener_t                          super;
    ucs_list_link_t                         list;
    struct sockaddr_storage                 address; /* the derived class fills in the port */
    int                                     backlog;
    uct_cm_listener_conn_request_callback_t request_cb;
    void                                   *user_data;
    ucs_list_link_t                         requests; /* reported and not yet answered */
    struct uct_acceptor *acceptor; /* where the manager has ep_release: bounds its sockets */
};

/* A uct_conn_request_h is one of these, which the user does not own yet. */
struct uct_cm_ep {
    uct_ep_t              super;
    const uct_cm_class_t *cls;
    uct_cm_state_t        state;
    int                   is_client;
    uct_cm_listener_t    *listener; /* until the request is answered */
    ucs_list_link_t       list;     /* in the listener's requests or the manager's endpoints */
    ucs_async_timer_t     patience; /* a client's, with a server that is slow to answer */

    /* The derived class completes these before it reports a route or a request. */
    struct sockaddr_storage local;
    struct sockaddr_storage remote;

    struct {
        void                                   *data;
        uct_cm_ep_resolve_callback_t            resolve;
        uct_cm_ep_priv_data_pack_callback_t     pack;
        uct_cm_ep_client_connect_callback_t     connect;
        uct_cm_ep_server_conn_notify_callback_t notify;
        uct_ep_disconnect_cb_t                  disconnect;
    } user;

    void  *early_data; /* a client's private data, kept until there is a route */
    size_t early_length;
    int    is_pinned;    /* a callback is running, whose result must be acted on */
    int    is_destroyed; /* while pinned */
    char   reason[UCT_CM_REASON_MAX];
};

UCS_CLASS_DECLARE(uct_cm_t, const uct_component_t *, uct_worker_h, const uct_cm_config_t *);
UCS_CLASS_DECLARE(uct_cm_listener_t, uct_cm_t *, const struct sockaddr_storage *,
                  const uct_listener_params_t *);

/* The listener is NULL for a client. The address is the peer's. */
UCS_CLASS_DECLARE(uct_cm_ep_t, uct_cm_t *, uct_cm_listener_t *, const struct sockaddr_storage *);

static inline uct_cm_t *uct_cm_of(const uct_cm_ep_t *ep)
{
    return ucs_container_of(ep->super.iface, uct_cm_t, iface);
}

/* For the layers above. */

/* uct_ep_create() for parameters that name no interface. If they name a manager and a request, the
 * request is consumed whatever the result. This takes the lock of the listener's worker and then,
 * having dropped it, that of the named manager's. */
ucs_status_t uct_cm_ep_create(const uct_ep_params_t *params, uct_ep_h *ep_p);

/* Why the connection failed or ended, with the peer's address; empty until then. */
const char *uct_cm_ep_reason(uct_ep_h ep);

/* Hands over the socket, non-blocking and registered with ucs_fd_own(), or returns -1 if the peer
 * has gone. No callback follows, and the endpoint can only be destroyed. A server calls this after
 * uct_ep_create(), and a client in its connect callback, in place of the notice. */
int uct_cm_ep_release_socket(uct_ep_h ep);

/* Either may be NULL. A client's local address is AF_UNSPEC until it has found the server. */
void uct_cm_ep_addresses(uct_ep_h ep, struct sockaddr_storage *local,
                         struct sockaddr_storage *remote);

/* Events, which a derived class reports from the service thread. Each may free the endpoint, its
 * listener and its manager. */

/* A client has found its server. */
void uct_cm_ep_on_route(uct_cm_ep_t *ep);

/* The type is a valid one, and the data lasts through the call. */
void uct_cm_ep_on_message(uct_cm_ep_t *ep, const uct_cm_msg_t *msg);

/* The connection is lost. The text gives the cause, to which the address is added. */
void uct_cm_ep_on_loss(uct_cm_ep_t *ep, ucs_status_t status, const char *format, ...)
    UCS_F_PRINTF(3, 4);

END_C_DECLS

#endif
