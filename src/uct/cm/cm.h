/* The base classes of connection managers: manager, listener and endpoint. They check parameters,
 * allocate, keep the state and the connect timeout, and call the user, so a derived manager only
 * carries messages. For a manager on a byte stream, cm_stream.h also packs and parses those.
 *
 * The worker's async lock guards everything, and is held around each operation of a derived class
 * but cm_open and cm_close. Callbacks run under that lock on the service thread, and may destroy
 * any of these objects. */
#ifndef UCT_CM_H
#define UCT_CM_H

#include "cm_state.h"

#include <ucs/async/async.h>
#include <ucs/stats/stats.h>
#include <ucs/sys/inet.h>
#include <uct/md/component.h>

BEGIN_C_DECLS

enum { UCT_CM_CONNECT_TIMEOUT = 8 }; /* the default, in seconds */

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
    double   silence_timeout; /* set only by a derived manager's own table */
};

extern ucs_config_field_t uct_cm_config_table[];

/* What a derived manager provides. Addresses are IPv4 or IPv6. No operation may report an event
 * before it returns. */
struct uct_cm_class {
    const char                     *name;
    ucs_config_global_list_entry_t *config;
    size_t                          max_private_data;
    size_t                          max_accept_data; /* where a server's may be longer; or 0 */

    /* Of the derived structures, which the base class allocates, zeroes and frees. */
    size_t listener_size, ep_size;

    /* For a manager on a byte stream; or NULL. */
    const struct uct_cm_stream_io *stream_io;

    /* Both optional. When cm_close runs, the listeners and endpoints are gone, and it may wait
     * briefly for what they sent to arrive. */
    ucs_status_t (*cm_open)(uct_cm_t *cm);
    void (*cm_close)(uct_cm_t *cm);

    /* Starts to listen on listener->address, and completes its port. Logs a failure, but for
     * UCS_ERR_BUSY. */
    ucs_status_t (*listener_open)(uct_cm_listener_t *listener);
    void (*listener_close)(uct_cm_listener_t *listener);

    /* Starts to look for the server at ep->remote. `local` may be NULL. Logs a failure, after which
     * the endpoint is freed without ep_close. */
    ucs_status_t (*ep_connect)(uct_cm_ep_t *ep, const struct sockaddr_storage *local);

    /* Optional. A client has found no server in connect_timeout, and fails unless this returns
     * nonzero: because its event is already due, say, or because this has restarted ep->timer. */
    int (*ep_on_timeout)(uct_cm_ep_t *ep);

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
    void                  *priv; /* the derived class's */
    ucs_list_link_t        listeners;
    ucs_list_link_t        eps; /* those that the user owns */

    /* Set by its user, who has other managers to try, which a silent server must not hold up. */
    int has_alternative;

    /* Set by its user while it tries one port after another, so that a busy one is not logged. */
    int is_seeking_port;
};

struct uct_cm_listener {
    uct_listener_t                          super;
    ucs_list_link_t                         list;
    struct sockaddr_storage                 address; /* the derived class fills in the port */
    int                                     backlog;
    uct_cm_listener_conn_request_callback_t request_cb;
    void                                   *user_data;
    ucs_list_link_t                         requests; /* reported and not yet answered */
    struct uct_acceptor *acceptor; /* on a byte stream: bounds the pending accepts */

    /* Optional, and set by its user. Takes over a socket that has brought a link's hello in place
     * of a request. The socket still holds the hello, of which this gets a copy. */
    void (*hello_cb)(int fd, const uint8_t *hello);
};

/* A uct_conn_request_h is one of these, which the user does not own yet. */
struct uct_cm_ep {
    uct_ep_t              super;
    const uct_cm_class_t *cls;
    uct_cm_state_t        state;
    int                   is_client;
    uct_cm_listener_t    *listener; /* until the request is answered */
    ucs_list_link_t       list;     /* in the listener's requests or the manager's endpoints */
    ucs_async_timer_t     timer; /* a client's: to reach the server, then to warn if it is slow */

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
 * uct_ep_create(), and a client in its connect callback, in place of the notify message. */
int uct_cm_ep_release_socket(uct_ep_h ep);

/* Either may be NULL. A client's local address may be AF_UNSPEC until it has found the server. */
void uct_cm_ep_addresses(uct_ep_h ep, struct sockaddr_storage *local,
                         struct sockaddr_storage *remote);

/* For a derived class. */

/* An endpoint for a connection that has arrived at a listener, or NULL for lack of memory. It lives
 * until its loss is reported, or its request is answered. This needs no lock. */
uct_cm_ep_t *uct_cm_ep_new_arrival(uct_cm_listener_t *listener);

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
