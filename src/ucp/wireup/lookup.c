/* Opens a door, and answers those who look it up. */
#include "lookup.h"

#include "card.h"
#include "host.h"

#include <ucp/session/recv.h>
#include <ucp/session/send.h>
#include <ucs/sys/sock.h>

#include <stdlib.h>

/* Answering. */

/* The transport's interface on the device that has the address, or failing that on any. */
static uct_link_iface_t *ucp_door_iface(const ucp_worker_t    *worker,
                                        const ucp_transport_t *transport, const char *dev_name)
{
    uct_link_iface_t *iface = NULL;

    for (unsigned i = 0; i < ucp_worker_num_ifaces(worker); ++i) {
        if ((worker->ifaces[i].transport == transport) &&
            ((iface == NULL) || (strcmp(worker->ifaces[i].iface->dev_name, dev_name) == 0))) {
            iface = worker->ifaces[i].iface;
        }
    }
    return iface;
}

static void ucp_door_on_request(uct_listener_h listener, void *arg,
                                const uct_cm_listener_conn_request_args_t *args)
{
    const ucp_lookup_server_t *lookup  = arg;
    ucp_worker_t              *worker  = lookup->worker;
    const ucp_transport_t     *manager = ucp_manager_of(worker, listener);
    uct_link_iface_t          *iface   = NULL;
    uint8_t                    buffer[UCT_CM_PRIVATE_DATA_MAX];
    ucp_conn_header_t          card;
    uct_ep_h                   cm_ep;
    int                        fd;

    if (!ucp_card_receive(worker, listener, args, &lookup->secret, buffer, &card)) {
        return;
    }
    if (!uct_id_is_none(&card.conn_id)) {
        uct_listener_reject(listener, args->conn_request);
        return;
    }

    if (manager->is_enabled && ucp_manager_has_socket(manager)) {
        iface = ucp_door_iface(worker, manager, args->dev_name);
    }
    if (ucp_reply_send(worker, listener, args->conn_request, &card,
                       (iface != NULL) ? UCP_REPLY_OFFERS_SOCKET : 0, (ucp_priv_data_t){0},
                       (uct_ep_params_t){0}, &cm_ep) != UCS_OK) {
        return;
    }

    /* A card can be repeated by one who has seen it, so the client is a stranger until its hello.
     */
    if ((iface != NULL) && ((fd = uct_cm_ep_release_socket(cm_ep)) >= 0)) {
        uct_handshake_receive_socket(iface, ucs_derived_of(listener, uct_cm_listener_t)->acceptor,
                                     fd);
    }
    uct_ep_destroy(cm_ep);
}

ucs_status_t ucp_lookup_listen(ucp_worker_t *worker, const ucs_sock_addr_t *address)
{
    ucp_lookup_server_t    *lookup = malloc(sizeof(*lookup));
    struct sockaddr_storage bound;
    ucs_status_t            status;
    uint16_t                port;

    if (lookup == NULL) {
        return UCS_ERR_NO_MEMORY;
    }

    lookup->worker = worker;
    if (address == NULL) {
        lookup->secret = ucp_secret_of_identity(worker->options.auth_key.cipher, &worker->self.id);
        bound          = ucp_host_name_fully(worker, &lookup->name);
    } else {
        lookup->secret = worker->options.auth_key;
        ucp_sockaddr_copy(&bound, address);
    }
    status =
        ucp_manager_listen(worker, &(ucs_sock_addr_t){(struct sockaddr *)&bound, sizeof(bound)},
                           ucp_door_on_request, lookup, &lookup->listening);
    if (status != UCS_OK) {
        free(lookup);
        return status;
    }

    ucp_listening_address(&lookup->listening, &bound);
    if (address == NULL) {
        ucs_sockaddr_get_port((struct sockaddr *)&bound, &port);
        ucp_name_set_port(&lookup->name, port);
    } else {
        ucp_host_name_socket(worker->resources, (struct sockaddr *)&bound, &lookup->name);
    }
    worker->lookup = lookup;
    return UCS_OK;
}

void ucp_lookup_stop(ucp_worker_t *worker)
{
    if (worker->lookup != NULL) {
        ucp_listening_stop(&worker->lookup->listening);
        free(worker->lookup);
        worker->lookup = NULL;
    }
}

/* Introductions. */

static ucs_status_t ucp_door_send_name(ucp_op_t *op)
{
    uint8_t *frame = ucp_lane_reserve_head(op, UCP_NAME_SIZE);

    if (frame == NULL) {
        return UCS_ERR_NO_RESOURCE;
    }

    memcpy(frame, op->session->worker->lookup->name.bytes, UCP_NAME_SIZE);
    return ucp_lane_commit_head(op, UCP_FRAME_NAME, frame, UCP_NAME_SIZE, UCT_SEND_BURST);
}

void ucp_door_introduce(ucp_session_t *session)
{
    static const ucp_proto_t proto = {.send = ucp_door_send_name};
    ucp_op_t                *op;

    if (session->worker->lookup == NULL) {
        return;
    }

    op = ucp_op_new(session->worker);
    if (op == NULL) {
        ucp_recv_out_of_memory(session);
        return;
    }

    /* It goes before the messages that are queued already. */
    ucp_op_bind(op, &proto, session, NULL);
    ucp_op_move(op, UCP_OP_QUEUED);
    ucs_list_del(&op->list);
    ucs_list_add_head(&session->tx.queues[UCP_QUEUE_MAIN], &op->list);
}

/* The name by which this side has looked the peer up counts for more than the peer's own. */
void ucp_lookup_on_name(uct_link_t *link, const uint8_t *data, size_t length, uint8_t type)
{
    ucp_session_t *session = ucp_session_of(link);
    ucp_name_t     name;

    if (length == sizeof(name)) {
        memcpy(&name, data, sizeof(name));
    }

    if ((length != sizeof(name)) || !ucp_name_is_valid(&name)) {
        uct_link_reject_frame(link, type, length);
    } else if ((session->wireup.name == NULL) && (ucp_session_set_name(session, &name) != UCS_OK)) {
        ucp_recv_out_of_memory(session);
    }
}
