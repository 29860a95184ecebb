/* Opens a door, names it, and answers those who look it up. */
#include "door.h"

#include "card.h"

#include <ucp/core/recv.h>
#include <ucp/core/send.h>
#include <ucs/sys/netdev.h>
#include <ucs/sys/sock.h>

#include <stdlib.h>

/* Naming. */

/* If the context's networks are not IP interfaces, any of those may serve to find it. */
static int ucp_door_may_use(const ucp_context_t *context, const ucs_netdev_t *devices,
                            unsigned count, const ucs_netdev_t *device)
{
    int has_network = 0, has_interface = 0;

    for (unsigned i = 0; i < context->num_resources; ++i) {
        const uct_tl_resource_desc_t *resource = &context->resources[i].device;

        has_network |= (resource->dev_type == UCT_DEVICE_TYPE_NET);
        for (unsigned j = 0; j < count; ++j) {
            if (strcmp(resource->dev_name, devices[j].name) == 0) {
                has_interface = 1;
                if (&devices[j] == device) {
                    return 1;
                }
            }
        }
    }
    return has_network && !has_interface;
}

/* Lists the addresses that other hosts might reach, best first. A container bridge has the same one
 * on many hosts, so it comes late. */
static unsigned ucp_door_list_addresses(const ucp_context_t    *context,
                                        struct sockaddr_storage addresses[UCP_NAME_MAX_ADDRESSES])
{
    unsigned      count = 0, num_devices;
    ucs_netdev_t *devices;

    if (ucs_netdev_list(&devices, &num_devices) != UCS_OK) {
        return 0;
    }

    for (int is_bridge = 0; is_bridge <= 1; ++is_bridge) {
        for (const ucs_netdev_t *device = devices; device < devices + num_devices; ++device) {
            if (device->is_loopback || ((device->is_bridge != 0) != is_bridge) ||
                (count == UCP_NAME_MAX_ADDRESSES) ||
                !ucp_door_may_use(context, devices, num_devices, device)) {
                continue;
            }
            for (unsigned i = 0; (i < device->num_addrs) && (count < UCP_NAME_MAX_ADDRESSES); ++i) {
                addresses[count++] = device->addrs[i].addr;
            }
        }
    }
    ucs_netdev_list_free(devices, num_devices);
    return count;
}

static struct sockaddr_storage ucp_door_special(sa_family_t family, int is_loopback)
{
    struct sockaddr_storage address = {.ss_family = family};

    if (is_loopback && (family == AF_INET)) {
        ((struct sockaddr_in *)&address)->sin_addr.s_addr = htonl(INADDR_LOOPBACK);
    } else if (is_loopback) {
        ((struct sockaddr_in6 *)&address)->sin6_addr = in6addr_loopback;
    }
    return address;
}

void ucp_door_choose_address(const ucp_context_t *context, struct sockaddr_storage *address)
{
    struct sockaddr_storage candidates[UCP_NAME_MAX_ADDRESSES];
    sa_family_t             family = address->ss_family;
    uint16_t                port;

    if ((family == AF_INET)
            ? (((struct sockaddr_in *)address)->sin_addr.s_addr != htonl(INADDR_ANY))
            : !IN6_IS_ADDR_UNSPECIFIED(&((struct sockaddr_in6 *)address)->sin6_addr)) {
        return;
    }

    ucs_sockaddr_get_port((struct sockaddr *)address, &port);
    *address = ucp_door_special(family, 1);
    for (unsigned i = ucp_door_list_addresses(context, candidates); i-- > 0;) {
        *address = (candidates[i].ss_family == family) ? candidates[i] : *address;
    }
    ucs_sockaddr_set_port((struct sockaddr *)address, port);
}

/* Returns the address to listen on. */
static struct sockaddr_storage ucp_door_name_fully(const ucp_worker_t *worker, ucp_name_t *name)
{
    struct sockaddr_storage addresses[UCP_NAME_MAX_ADDRESSES];
    unsigned                count  = ucp_door_list_addresses(worker->context, addresses);
    sa_family_t             family = AF_INET;

    ucp_name_init_full(name, &worker->self);
    for (unsigned i = 0; i < count; ++i) {
        ucp_name_add(name, (const struct sockaddr *)&addresses[i]);
        family = (addresses[i].ss_family == AF_INET6) ? AF_INET6 : family;
    }
    return ucp_door_special(family, count == 0);
}

/* Answering. */

/* The transport's interface on the device that has the address, or failing that on any. */
static uct_link_iface_t *ucp_door_iface(const ucp_worker_t    *worker,
                                        const ucp_transport_t *transport, const char *dev_name)
{
    uct_link_iface_t *iface = NULL;

    for (unsigned i = 0; i < worker->num_ifaces; ++i) {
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
    ucp_worker_t          *worker  = arg;
    const ucp_transport_t *manager = ucp_manager_of(worker, listener);
    uct_link_iface_t      *iface   = NULL;
    ucp_card_t             card;
    uct_ep_h               cm_ep;
    int                    fd;

    if (!ucp_card_unpack(&card, args->remote_data->conn_priv_data,
                         args->remote_data->conn_priv_data_length) ||
        !uct_id_is_none(&card.ticket)) {
        uct_listener_reject(listener, args->conn_request);
        return;
    }

    if (manager->is_enabled && ucp_manager_has_socket(manager)) {
        iface = ucp_door_iface(worker, manager, args->dev_name);
    }
    if (ucp_reply_send(worker, listener, args->conn_request,
                       (iface != NULL) ? UCP_REPLY_OFFERS_SOCKET : 0, (ucp_note_t){0},
                       (uct_ep_params_t){0}, &cm_ep) != UCS_OK) {
        return;
    }

    /* With no owner, it is like any connection that the interface has accepted. */
    if ((iface != NULL) && ((fd = uct_cm_ep_release_socket(cm_ep)) >= 0)) {
        uct_link_adopt(iface, fd, 0, &(uct_peer_t){0}, NULL, NULL);
    }
    uct_ep_destroy(cm_ep);
}

ucs_status_t ucp_door_open(ucp_worker_t *worker, const ucs_sock_addr_t *address)
{
    ucp_door_t             *door = malloc(sizeof(*door));
    struct sockaddr_storage bound;
    ucs_status_t            status;
    uint16_t                port;

    if (door == NULL) {
        return UCS_ERR_NO_MEMORY;
    }

    if (address == NULL) {
        bound = ucp_door_name_fully(worker, &door->name);
    } else {
        ucp_sockaddr_copy(&bound, address);
    }
    status =
        ucp_manager_listen(worker, &(ucs_sock_addr_t){(struct sockaddr *)&bound, sizeof(bound)},
                           ucp_door_on_request, worker, &door->listening);
    if (status != UCS_OK) {
        free(door);
        return status;
    }

    ucp_listening_address(&door->listening, &bound);
    if (address == NULL) {
        ucs_sockaddr_get_port((struct sockaddr *)&bound, &port);
        ucp_name_set_port(&door->name, port);
    } else {
        ucp_door_choose_address(worker->context, &bound);
        ucp_name_init_plain(&door->name, (struct sockaddr *)&bound);
    }
    worker->door = door;
    return UCS_OK;
}

void ucp_door_close(ucp_worker_t *worker)
{
    if (worker->door != NULL) {
        ucp_listening_stop(&worker->door->listening);
        free(worker->door);
        worker->door = NULL;
    }
}

/* Introductions. */

static ucs_status_t ucp_door_send_name(ucp_op_t *op)
{
    uint8_t *frame = ucp_send_reserve_head(op, UCP_NAME_SIZE);

    if (frame == NULL) {
        return UCS_ERR_NO_RESOURCE;
    }

    memcpy(frame, op->session->worker->door->name.bytes, UCP_NAME_SIZE);
    return ucp_send_commit_head(op, UCP_FRAME_NAME, frame, UCP_NAME_SIZE, UCT_SEND_BURST);
}

void ucp_door_introduce(ucp_session_t *session)
{
    static const ucp_proto_t proto = {.send = ucp_door_send_name, .is_reply = 1};
    ucp_op_t                *op;

    if (session->worker->door == NULL) {
        return;
    }

    op = ucp_op_new(session->worker);
    if (op == NULL) {
        ucp_recv_out_of_memory(session);
        return;
    }

    /* As a reply, it passes the messages that are queued already. */
    ucp_op_bind(op, &proto, session, NULL);
    ucp_op_move(op, UCP_OP_QUEUED);
}

/* The name by which this side has looked the peer up counts for more than the peer's own. */
void ucp_door_on_name(uct_link_t *link, const uint8_t *data, size_t length, uint8_t type)
{
    ucp_session_t *session = ucp_session_of(link);
    ucp_name_t     name;

    if (length == sizeof(name)) {
        memcpy(&name, data, sizeof(name));
    }

    if ((length != sizeof(name)) || !ucp_name_is_valid(&name)) {
        uct_link_reject_frame(link, type, length);
    } else if ((session->name == NULL) && (ucp_session_set_name(session, &name) != UCS_OK)) {
        ucp_recv_out_of_memory(session);
    }
}
