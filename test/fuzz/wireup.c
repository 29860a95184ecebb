/* All that is read before a session opens: worker addresses, remote keys, names, hellos, and the
 * connection managers' messages with the request headers and replies in them. Each starts out valid
 * and is then damaged; a checksum may be mended, as a hostile peer would. */
#include "link.h"

#include <ucp/session/ep.h>
#include <ucp/proto/rma.h>
#include <ucp/wireup/address.h>
#include <ucp/wireup/header.h>
#include <ucp/wireup/lookup.h>
#include <uct/components.h>
#include <uct/link/address.h>
#include <uct/cm/cm_wire.h>
#include <ucs/algorithm/crc.h>
#include <ucs/sys/math.h>

static ucp_context_h fuzz_small_context, fuzz_host_context;
static ucp_worker_h  fuzz_host; /* has every transport, and outlasts the inputs */

static void fuzz_mend(fuzz_blob_t *blob)
{
    if (blob->length >= sizeof(uint32_t)) {
        size_t body = blob->length - sizeof(uint32_t);

        ucs_store_le32(blob->bytes + body, ucs_crc32(0, blob->bytes, body));
    }
}

/* Addresses, keys and names. */

static fuzz_blob_t fuzz_make_address(fuzz_input_t *input)
{
    uint8_t     bytes[UCP_ADDRESS_MAX];
    fuzz_blob_t address = fuzz_copy(bytes, ucp_address_pack(fuzz_host, 0, bytes, sizeof(bytes)));
    unsigned    choice  = fuzz_number(input, 1);
    fuzz_blob_t more    = fuzz_take(input, (choice & 2) ? fuzz_number(input, 1) : 0);

    /* Many copies of an entry, each a little different, fill the list of paths. */
    for (unsigned i = 0; (more.length > 0) && (i <= choice / 4); ++i) {
        size_t end = address.length - sizeof(uint32_t);

        fuzz_resize(&address, address.length + more.length);
        memcpy(address.bytes + end, more.bytes, more.length);
        ++more.bytes[more.length - 1];
    }
    free(more.bytes);

    fuzz_damage(input, &address);
    if (!(choice & 1) && (address.length >= 8)) {
        ucs_store_le16(address.bytes + 4, address.length);
        ucs_store_le16(address.bytes + 6, ~address.length);
        fuzz_mend(&address);
    }
    return address;
}

static void fuzz_address(fuzz_input_t *input)
{
    fuzz_blob_t address = fuzz_make_address(input);
    uct_path_t  paths[UCP_MAX_PATHS];
    uct_peer_t  peer;

    if (ucp_address_read(address.bytes, address.length, &peer)) {
        FUZZ_CHECK(ucp_address_list_paths(fuzz_host, address.bytes, NULL, paths) <= UCP_MAX_PATHS);
        ucp_address_explain(fuzz_host, address.bytes);
    }

    /* UCP's calls are given no length, and have to believe the one inside. */
    fuzz_resize(&address, UCP_ADDRESS_MAX);
    ucp_address_check(address.bytes, &peer);
    free(address.bytes);
}

static void fuzz_uct_address(fuzz_input_t *input)
{
    uct_link_iface_t *iface = fuzz_host->ifaces[fuzz_choose(input, fuzz_host->num_ifaces)].iface;
    fuzz_blob_t       both  = {0};
    uct_route_t       route;

    fuzz_resize(&both, UCT_DEVICE_ADDR_SIZE + UCT_IFACE_ADDR_SIZE);
    uct_device_addr_pack(iface, (uct_device_addr_t *)both.bytes);
    uct_iface_addr_pack(iface, (uct_iface_addr_t *)(both.bytes + UCT_DEVICE_ADDR_SIZE));
    fuzz_damage(input, &both);
    fuzz_resize(&both, UCT_DEVICE_ADDR_SIZE + UCT_IFACE_ADDR_SIZE);

    if (uct_route_find(iface, (uct_device_addr_t *)both.bytes,
                       (uct_iface_addr_t *)(both.bytes + UCT_DEVICE_ADDR_SIZE), &route) == UCS_OK) {
        FUZZ_CHECK((route.num_paths > 0) && (route.num_paths <= UCT_IFACE_PATHS_MAX));
    }
    free(both.bytes);
}

static void fuzz_key(fuzz_input_t *input)
{
    static ucp_region_t *regions[2];
    static ucp_ep_t     *ep;
    uint8_t              bytes[UCP_RKEY_MAX_SIZE];
    unsigned             choice = fuzz_number(input, 1);
    fuzz_blob_t          key;
    ucp_rkey_t           rkey;
    uct_rkey_bundle_t    bundle;

    if (ep == NULL) {
        ucp_extent_t extent = {0, 4096, UCP_REGION_READ};

        FUZZ_CHECK(ucp_region_allocate(fuzz_host->regions, &extent, &regions[0]) == UCS_OK);
        extent.address = regions[0]->extent.address;
        FUZZ_CHECK(ucp_region_register(fuzz_host->regions, &extent, &regions[1]) == UCS_OK);
        ep = ucp_ep_open(ucp_session_get(fuzz_host, &fuzz_host->self), 0);
    }

    key = fuzz_copy(bytes, ucp_rkey_write(regions[choice % 2], bytes));
    fuzz_damage(input, &key);
    if (choice & 2) {
        fuzz_mend(&key);
    }

    fuzz_resize(&key, UCP_RKEY_MAX_SIZE);
    if (ucp_rma_unpack_key(ep, key.bytes, &rkey) == UCS_OK) {
        FUZZ_CHECK((rkey.mapping.address == NULL) || (rkey.extent.length <= rkey.mapping.length));
        ucp_rkey_cleanup(&rkey);
    }
    for (unsigned i = 0; uct_components()[i] != NULL; ++i) {
        uct_component_h component = ucs_const_cast(uct_component_h, uct_components()[i]);

        if (uct_rkey_unpack(component, key.bytes, &bundle) == UCS_OK) {
            uct_rkey_release(component, &bundle);
        }
    }
    free(key.bytes);
}

static void fuzz_name(fuzz_input_t *input)
{
    fuzz_blob_t             bytes = fuzz_take(input, UCP_NAME_SIZE);
    struct sockaddr_storage addresses[UCP_NAME_MAX_ADDRESSES];
    const ucp_name_t       *name;

    fuzz_resize(&bytes, sizeof(*name));
    name = (const ucp_name_t *)bytes.bytes;
    if (ucp_name_is_valid(name)) {
        FUZZ_CHECK(ucp_name_addresses(name, &fuzz_peer, addresses) <= UCP_NAME_MAX_ADDRESSES);
        FUZZ_CHECK(ucp_name_key(name) != 0);
    }
    free(bytes.bytes);
}

/* Handshakes. */

static fuzz_input_t fuzz_said; /* by the peer, and not yet read */
static size_t       fuzz_piece;

static ucs_status_t fuzz_io_send(uct_link_t *link, const void *bytes, size_t length, const int *fds,
                                 unsigned num_fds)
{
    fuzz_touch(bytes, length);
    return UCS_OK;
}

static ucs_status_t fuzz_io_recv(uct_link_t *link, void *bytes, size_t *length_p, int *fds,
                                 unsigned *num_fds_p)
{
    fuzz_blob_t piece = fuzz_take(&fuzz_said, ucs_min(*length_p, fuzz_piece));

    memcpy(bytes, piece.bytes, piece.length);
    *length_p = piece.length;
    free(piece.bytes);
    return (*length_p > 0) ? UCS_OK : UCS_ERR_CONNECTION_RESET;
}

static void fuzz_io_hang_up(uct_link_t *link)
{
}

static fuzz_blob_t fuzz_make_hello(fuzz_input_t *input, const uct_link_iface_t *iface)
{
    enum { VERDICTS = 32 }; /* so that one still follows if damage gives the hello a tail */
    fuzz_blob_t hello = fuzz_hello(iface);

    fuzz_resize(&hello, UCT_HELLO_SIZE + VERDICTS);
    memset(hello.bytes + UCT_HELLO_SIZE, 'Y', VERDICTS);
    fuzz_damage(input, &hello);
    return hello;
}

/* Two connections arrive, so that the second may find the first in its way. */
static void fuzz_handshake(fuzz_input_t *input)
{
    static const uct_handshake_io_t io = {
        .send = fuzz_io_send, .recv = fuzz_io_recv, .hang_up = fuzz_io_hang_up};
    ucp_worker_h worker = fuzz_worker_new(fuzz_small_context);
    fuzz_link_t *links[2];

    worker->ifaces[0].iface->self.id = (uct_id_t){{fuzz_choose(input, 2) * 2, 1}};
    for (fuzz_link_t **link = links; link < links + 2; ++link) {
        int         is_connector = (int)fuzz_choose(input, 2);
        fuzz_blob_t hello        = fuzz_make_hello(input, worker->ifaces[0].iface);

        fuzz_said  = (fuzz_input_t){hello.bytes, hello.length};
        fuzz_piece = UCT_HELLO_SIZE - fuzz_choose(input, UCT_HELLO_SIZE);

        ucs_async_lock(worker->uct->async);
        fuzz_link_new(worker, link);
        (*link)->super.handshake.io = &io;
        (*link)->super.peer         = is_connector ? fuzz_peer : (uct_peer_t){0};
        uct_handshake_start(&(*link)->super, is_connector, UCS_OK);
        while ((*link != NULL) && ((*link)->super.handshake.state < UCT_HANDSHAKE_CHOSEN)) {
            uct_handshake_step(&(*link)->super);
        }
        ucs_async_unlock(worker->uct->async);

        fuzz_settle(worker);
        free(hello.bytes);
    }
    ucp_worker_destroy(worker);
}

/* Connection managers. The TCP manager's endpoint is replaced by one that has no socket. */

static struct {
    uct_cm_class_t cls;
    uct_cm_ep_t   *ep; /* until it is closed */
    ucp_worker_h   worker;
    int            accepts;
} manager;

static ucs_status_t fuzz_cm_ep_connect(uct_cm_ep_t *ep, const struct sockaddr_storage *local)
{
    manager.ep = ep;
    return UCS_OK;
}

static void fuzz_cm_ep_close(uct_cm_ep_t *ep)
{
    manager.ep = (manager.ep == ep) ? NULL : manager.ep;
}

static ucs_status_t fuzz_cm_ep_send(uct_cm_ep_t *ep, const uct_cm_msg_t *msg)
{
    fuzz_touch(msg->data, msg->length);
    return UCS_OK;
}

static void fuzz_cm_ep_suspend(uct_cm_ep_t *ep)
{
}

static ucs_status_t fuzz_cm_ep_resume(uct_cm_ep_t *ep)
{
    return UCS_OK;
}

static uct_cm_t *fuzz_cm_open(ucp_worker_h worker)
{
    const ucp_cm_list_t cms = ucp_worker_list_cms(worker);
    uct_cm_t           *cm;

    FUZZ_CHECK(cms.count == 1);
    FUZZ_CHECK(ucp_worker_get_cm(worker, cms.transports[0], &cm) == UCS_OK);
    manager.cls                = *cm->cls;
    manager.cls.ep_connect     = fuzz_cm_ep_connect;
    manager.cls.ep_close       = fuzz_cm_ep_close;
    manager.cls.ep_on_timeout  = NULL;
    manager.cls.ep_send        = fuzz_cm_ep_send;
    manager.cls.ep_suspend     = fuzz_cm_ep_suspend;
    manager.cls.ep_resume      = fuzz_cm_ep_resume;
    manager.cls.ep_release     = NULL;
    manager.cls.ep_peer_device = NULL;
    cm->cls                    = &manager.cls;
    return cm;
}

static void fuzz_on_request(ucp_conn_request_h request, void *listener)
{
    const ucp_ep_params_t params = {.field_mask   = UCP_EP_PARAM_FIELD_CONN_REQUEST,
                                    .conn_request = request};
    ucp_ep_h              ep;

    if (manager.accepts) {
        ucp_ep_create(manager.worker, &params, &ep);
    } else {
        ucp_listener_reject(*(ucp_listener_h *)listener, request);
    }
}

static fuzz_blob_t fuzz_make_private_data(fuzz_input_t *input, uct_cm_msg_type_t type)
{
    uint8_t           bytes[UCT_CM_PRIVATE_DATA_MAX] = {UCT_WIRE_VERSION};
    ucp_conn_header_t header = {.id = fuzz_peer.id, .priv_data = {"data", 4}};
    size_t            length = 0;
    fuzz_blob_t       address;

    if (type == UCT_CM_MSG_REQUEST) {
        header.conn_id.bytes[0] = fuzz_choose(input, 2);
        length                  = ucp_header_pack(&header, bytes);
    } else if (type == UCT_CM_MSG_ACCEPT) {
        bytes[4] =
            fuzz_choose(input, 4); /* a reply's flags, with no private data before the address */
        address = fuzz_make_address(input);
        length  = 6 + ucs_min(address.length, sizeof(bytes) - 6);
        memcpy(bytes + 6, address.bytes, length - 6);
        free(address.bytes);
    }
    return fuzz_copy(bytes, length);
}

static void fuzz_cm_message(fuzz_input_t *input)
{
    uct_cm_msg_t msg  = {.type = UCT_CM_MSG_REQUEST + fuzz_choose(input, UCT_CM_MSG_DISCONNECT)};
    fuzz_blob_t  data = fuzz_make_private_data(input, msg.type), packed;
    uint8_t      bytes[UCT_CM_WIRE_MSG_MAX];

    fuzz_damage(input, &data);
    msg.data   = data.bytes;
    msg.length = ucs_min(data.length, (size_t)UCT_CM_PRIVATE_DATA_MAX);
    packed     = fuzz_copy(bytes, uct_cm_wire_pack(&msg, bytes));
    fuzz_damage(input, &packed);

    if (uct_cm_wire_parse(packed.bytes, packed.length, &msg) == UCT_CM_WIRE_WHOLE) {
        uct_cm_ep_on_message(manager.ep, &msg);
    } else {
        uct_cm_ep_on_loss(manager.ep, UCS_ERR_IO_ERROR, "the peer sent a malformed message");
    }
    free(packed.bytes);
    free(data.bytes);
}

/* The worker is a client, a listener or a lookup server. */
static void fuzz_cm_start(unsigned role, uct_cm_t *cm, ucp_listener_h *listener_p)
{
    struct sockaddr_storage place   = {.ss_family = AF_INET};
    struct sockaddr_in     *ipv4    = (struct sockaddr_in *)&place;
    const ucs_sock_addr_t   address = {(struct sockaddr *)&place, sizeof(*ipv4)};
    ucp_ep_h                ep;

    ipv4->sin_addr.s_addr = htonl(INADDR_LOOPBACK);
    ipv4->sin_port        = (role == 0) ? 1 : 0;
    if (role == 0) {
        FUZZ_CHECK(ucp_ep_create(manager.worker,
                                 &(ucp_ep_params_t){.field_mask = UCP_EP_PARAM_FIELD_SOCK_ADDR,
                                                    .sockaddr   = address},
                                 &ep) == UCS_OK);
        fuzz_settle(manager.worker);
        FUZZ_CHECK(manager.ep != NULL);
        uct_cm_ep_on_route(manager.ep);
        return;
    }

    if (role == 1) {
        const ucp_listener_params_t params = {.field_mask = UCP_LISTENER_PARAM_FIELD_SOCK_ADDR |
                                                            UCP_LISTENER_PARAM_FIELD_CONN_HANDLER,
                                              .sockaddr     = address,
                                              .conn_handler = {fuzz_on_request, listener_p}};

        FUZZ_CHECK(ucp_listener_create(manager.worker, &params, listener_p) == UCS_OK);
    } else {
        FUZZ_CHECK(ucp_lookup_listen(manager.worker, &address) == UCS_OK);
    }
    manager.ep = uct_cm_ep_new_arrival(ucs_list_head(&cm->listeners, uct_cm_listener_t, list));
    FUZZ_CHECK(manager.ep != NULL);
    manager.ep->remote = place;
}

static void fuzz_manager(fuzz_input_t *input)
{
    unsigned       choice = fuzz_number(input, 1);
    ucp_worker_h   worker = fuzz_worker_new((choice & 8) ? fuzz_host_context : fuzz_small_context);
    ucp_listener_h listener;

    manager.worker  = worker;
    manager.accepts = !(choice & 4);
    ucs_async_lock(worker->uct->async);
    fuzz_cm_start((choice % 4) % 3, fuzz_cm_open(worker), &listener);

    for (int steps = 0; (manager.ep != NULL) && (input->left > 0) && (steps < 8); ++steps) {
        fuzz_cm_message(input);
        if (fuzz_choose(input, 2) == 0) {
            fuzz_settle(worker);
        }
    }
    if (manager.ep != NULL) {
        uct_cm_ep_on_loss(manager.ep, UCS_ERR_CONNECTION_RESET, "the peer closed it");
    }

    ucs_async_unlock(worker->uct->async);
    fuzz_settle(worker);
    ucp_worker_destroy(worker);
}

void fuzz_wireup(fuzz_input_t *input)
{
    static void (*const parts[])(fuzz_input_t *) = {fuzz_address, fuzz_uct_address, fuzz_key,
                                                    fuzz_name,    fuzz_handshake,   fuzz_manager};

    if (fuzz_host == NULL) {
        fuzz_small_context = fuzz_context_new("self");
        fuzz_host_context  = fuzz_context_new("self,posix,tcp,udp");
        fuzz_host          = fuzz_worker_new(fuzz_host_context);
    }
    parts[fuzz_choose(input, ucs_static_array_size(parts))](input);
}
