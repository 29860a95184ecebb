/* Packs and checks request headers and replies. */
#include "header.h"

#include "address.h"

#include <ucs/debug/log.h>
#include <ucs/sys/endian.h>
#include <ucs/sys/math.h>

/* Offsets. The private data follows, and in a reply then the address. */
enum {
    UCP_HEADER_VERSION     = 0,
    UCP_HEADER_FLAGS       = 1,
    UCP_HEADER_PRIV_LENGTH = 2,
    UCP_HEADER_ID          = 4,
    UCP_HEADER_LOOKUP_SIZE = UCP_HEADER_ID + UCT_ID_SIZE,
    UCP_HEADER_HOST        = UCP_HEADER_LOOKUP_SIZE,
    UCP_HEADER_CONN_ID     = UCP_HEADER_HOST + 8,
    UCP_HEADER_CLIENT_ID   = UCP_HEADER_CONN_ID + UCT_ID_SIZE,
    UCP_HEADER_SIZE        = UCP_HEADER_CLIENT_ID + 8,

    UCP_REPLY_FLAGS = 4,
    UCP_REPLY_SIZE  = 6,

    /* A sealed message has a version and flags of its own, and then a header or a reply. */
    UCP_SEALED_TAG     = 2,
    UCP_SEALED_MESSAGE = UCP_SEALED_TAG + UCT_ID_SIZE
};

enum {
    UCP_HEADER_IS_SEALED      = UCS_BIT(0),
    UCP_HEADER_IS_LOOKUP      = UCS_BIT(1),
    UCP_HEADER_NEEDS_FALLBACK = UCS_BIT(2)
};

/* Sealing. */

static size_t ucp_header_seal_size(const ucp_secret_t *secret)
{
    return ucp_secret_is_none(secret) ? 0 : UCP_SEALED_MESSAGE;
}

/* The message starts ucp_header_seal_size() into the bytes. Returns the whole length. */
static size_t ucp_header_seal(const ucp_secret_t *secret, const uct_id_t *request, uint8_t *bytes,
                              size_t length, uct_id_t *tag)
{
    if (ucp_secret_is_none(secret)) {
        return length;
    }

    *tag = secret->cipher->seal(secret->bytes, request, bytes + UCP_SEALED_MESSAGE, length);
    bytes[UCP_HEADER_VERSION] = UCT_WIRE_VERSION;
    bytes[UCP_HEADER_FLAGS]   = UCP_HEADER_IS_SEALED;
    memcpy(bytes + UCP_SEALED_TAG, tag->bytes, UCT_ID_SIZE);
    return UCP_SEALED_MESSAGE + length;
}

/* Leaves the pointer and the length describing the plain message. */
static ucs_status_t ucp_header_unseal(const ucp_secret_t *secret, const uct_id_t *request,
                                      uint8_t **bytes_p, size_t *length_p, uct_id_t *tag)
{
    const uint8_t *bytes = *bytes_p;

    if ((*length_p <= UCP_HEADER_FLAGS) || (bytes[UCP_HEADER_VERSION] != UCT_WIRE_VERSION)) {
        return UCS_ERR_UNSUPPORTED;
    }
    if (!(bytes[UCP_HEADER_FLAGS] & UCP_HEADER_IS_SEALED)) {
        return ucp_secret_is_none(secret) ? UCS_OK : UCP_ERR_DENIED;
    }
    if (ucp_secret_is_none(secret) || (*length_p < UCP_SEALED_MESSAGE)) {
        return UCP_ERR_DENIED;
    }

    memcpy(tag->bytes, bytes + UCP_SEALED_TAG, UCT_ID_SIZE);
    *bytes_p += UCP_SEALED_MESSAGE;
    *length_p -= UCP_SEALED_MESSAGE;
    return secret->cipher->unseal(secret->bytes, request, tag, *bytes_p, *length_p)
               ? UCS_OK
               : UCP_ERR_DENIED;
}

/* What headers and replies have in common. */

/* A message is unsealed in place, which the CM's own bytes do not allow. Returns the length. */
static size_t ucp_header_copy(uint8_t                     buffer[UCT_CM_PRIVATE_DATA_MAX],
                              const uct_cm_remote_data_t *data)
{
    size_t length = ucs_min(data->conn_priv_data_length, (size_t)UCT_CM_PRIVATE_DATA_MAX);

    if (length > 0) {
        memcpy(buffer, data->conn_priv_data, length);
    }
    return length;
}

static size_t ucp_header_pack_start(uint8_t *bytes, size_t size, unsigned flags,
                                    ucp_priv_data_t priv_data)
{
    bytes[UCP_HEADER_VERSION] = UCT_WIRE_VERSION;
    bytes[UCP_HEADER_FLAGS]   = flags;
    ucs_store_le16(bytes + UCP_HEADER_PRIV_LENGTH, priv_data.length);
    if (priv_data.length > 0) {
        memcpy(bytes + size, priv_data.bytes, priv_data.length);
    }
    return size + priv_data.length;
}

static int ucp_header_unpack_start(const uint8_t *bytes, size_t length, size_t size,
                                   ucp_priv_data_t *priv_data)
{
    if (length < size) {
        return 0;
    }

    *priv_data = (ucp_priv_data_t){bytes + size, ucs_load_le16(bytes + UCP_HEADER_PRIV_LENGTH)};
    return priv_data->length <= ucs_min(length - size, (size_t)UCP_PRIV_DATA_MAX);
}

/* Request headers. */

size_t ucp_header_pack(ucp_conn_header_t *header, uint8_t bytes[UCT_CM_PRIVATE_DATA_MAX])
{
    uint8_t *plain = bytes + ucp_header_seal_size(&header->secret);
    unsigned flags = header->needs_fallback ? UCP_HEADER_NEEDS_FALLBACK : 0;
    size_t   length;

    memcpy(plain + UCP_HEADER_ID, header->id.bytes, UCT_ID_SIZE);
    if (uct_id_is_none(&header->conn_id)) {
        length = ucp_header_pack_start(plain, UCP_HEADER_LOOKUP_SIZE, flags | UCP_HEADER_IS_LOOKUP,
                                       (ucp_priv_data_t){0});
    } else {
        ucs_store_le64(plain + UCP_HEADER_HOST, header->host_id);
        memcpy(plain + UCP_HEADER_CONN_ID, header->conn_id.bytes, UCT_ID_SIZE);
        ucs_store_le64(plain + UCP_HEADER_CLIENT_ID, header->client_id);
        length = ucp_header_pack_start(plain, UCP_HEADER_SIZE, flags, header->priv_data);
    }
    return ucp_header_seal(&header->secret, &(uct_id_t){{0}}, bytes, length, &header->tag);
}

static int ucp_header_unpack(ucp_conn_header_t *header, const uint8_t *bytes, size_t length)
{
    if (length < UCP_HEADER_LOOKUP_SIZE) {
        return 0;
    }

    header->needs_fallback = !!(bytes[UCP_HEADER_FLAGS] & UCP_HEADER_NEEDS_FALLBACK);
    if (bytes[UCP_HEADER_FLAGS] & UCP_HEADER_IS_LOOKUP) {
        return 1;
    }
    if (!ucp_header_unpack_start(bytes, length, UCP_HEADER_SIZE, &header->priv_data)) {
        return 0;
    }

    header->host_id   = ucs_load_le64(bytes + UCP_HEADER_HOST);
    header->client_id = ucs_load_le64(bytes + UCP_HEADER_CLIENT_ID);
    memcpy(header->id.bytes, bytes + UCP_HEADER_ID, UCT_ID_SIZE);
    memcpy(header->conn_id.bytes, bytes + UCP_HEADER_CONN_ID, UCT_ID_SIZE);
    return !uct_id_is_none(&header->id);
}

/* Anyone can send a bad request, so only a process's first of each kind is a warning. A server with
 * no key is also asked by lookups that race an address which two hosts have, which is no fault. */
static void ucp_header_report(const ucp_worker_t *worker, const struct sockaddr *client,
                              ucs_status_t status)
{
    static int has_warned[2];
    int        is_denied = (status == UCP_ERR_DENIED);
    int        is_quiet  = (is_denied && ucp_secret_is_none(&worker->options.auth_key)) ||
                   __atomic_exchange_n(&has_warned[is_denied], 1, __ATOMIC_RELAXED);

    ucs_log(is_quiet ? UCS_LOG_LEVEL_DIAG : UCS_LOG_LEVEL_WARN,
            "rejecting a connection from %s: %s", ucs_inet_name(client).text,
            is_denied ? "its auth_key differs, or it has not this endpoint's name; a peer needs "
                        "the same auth_key, and the name that fi_getname() gives"
                      : "it is not from UCP of this release");
}

int ucp_header_receive(ucp_worker_t *worker, uct_listener_h listener,
                       const uct_cm_listener_conn_request_args_t *args, const ucp_secret_t *secret,
                       uint8_t buffer[UCT_CM_PRIVATE_DATA_MAX], ucp_conn_header_t *header)
{
    size_t       length = ucp_header_copy(buffer, args->remote_data);
    ucs_status_t status;

    *header =
        (ucp_conn_header_t){.secret = *secret, .listener = listener, .request = args->conn_request};
    ucs_strncpy_safe(header->device.name, args->dev_name, sizeof(header->device.name));
    status = ucp_header_unseal(secret, &(uct_id_t){{0}}, &buffer, &length, &header->tag);
    if ((status == UCS_OK) && ucp_header_unpack(header, buffer, length)) {
        return 1;
    }

    ucp_header_report(worker, args->client_address.addr, status);
    if (status == UCP_ERR_DENIED) {
        header->secret = (ucp_secret_t){0};
        ucp_reply_turn_away(worker, header, UCP_REPLY_DENIES, (ucp_priv_data_t){0});
    } else {
        uct_listener_reject(listener, args->conn_request);
    }
    return 0;
}

ucp_device_t ucp_header_bound_device(const ucp_worker_t *worker, const ucp_conn_header_t *header)
{
    return (ucp_worker_keeps_to(worker,
                                &ucs_derived_of(header->listener, uct_cm_listener_t)->address) ||
            (!worker->resources->config.settings->leaves_cm_device &&
             !uct_id_is_none(&header->conn_id)))
               ? header->device
               : (ucp_device_t){""};
}

/* Replies. */

ucs_status_t ucp_reply_unpack(ucp_reply_t *reply, const ucp_conn_header_t *header,
                              const uct_cm_remote_data_t *data, uint8_t *bytes)
{
    size_t       length = ucp_header_copy(bytes, data);
    uct_id_t     tag;
    ucs_status_t status = ucp_header_unseal(&header->secret, &header->tag, &bytes, &length, &tag);

    if (status != UCS_OK) {
        return status;
    }
    if (!ucp_header_unpack_start(bytes, length, UCP_REPLY_SIZE, &reply->priv_data)) {
        return UCS_ERR_UNSUPPORTED;
    }

    reply->flags   = ucs_load_le16(bytes + UCP_REPLY_FLAGS);
    reply->address = bytes + UCP_REPLY_SIZE + reply->priv_data.length;
    if (reply->flags & UCP_REPLY_DENIES) {
        return UCP_ERR_DENIED;
    }
    return ((reply->flags & UCP_REPLY_REFUSES) ||
            ucp_address_read(reply->address, bytes + length - reply->address, &reply->peer))
               ? UCS_OK
               : UCS_ERR_UNSUPPORTED;
}

/* Returns the length, which is over `max` only if not even the shortest reply fits. */
static size_t ucp_reply_pack(ucp_worker_t *worker, const ucp_conn_header_t *header, unsigned flags,
                             ucp_priv_data_t priv_data, uint8_t bytes[UCT_CM_PRIVATE_DATA_MAX],
                             size_t max)
{
    size_t   start  = ucp_header_seal_size(&header->secret);
    uint8_t *plain  = bytes + start;
    size_t   length = ucp_header_pack_start(plain, UCP_REPLY_SIZE, 0, priv_data);
    uct_id_t tag;

    if (!(flags & (UCP_REPLY_REFUSES | UCP_REPLY_DENIES))) {
        const uct_cm_listener_t *listener = ucs_derived_of(header->listener, uct_cm_listener_t);
        const ucp_device_t       bound    = ucp_header_bound_device(worker, header);

        if (header->needs_fallback) {
            ucp_worker_open_fallbacks(worker);
        }
        if ((bound.name[0] == '\0') && (header->device.name[0] != '\0') &&
            (ucp_worker_find_netdev(worker, header->device.name) == NULL)) {
            flags |= UCP_REPLY_EXCLUDES_SOCKET;
        }
        length += ucp_address_pack_at(worker, listener, &bound, 0, plain + length,
                                      max - ucs_min(max, start + length));
    }
    ucs_store_le16(plain + UCP_REPLY_FLAGS, flags);
    return ucp_header_seal(&header->secret, &header->tag, bytes, length, &tag);
}

ucs_status_t ucp_reply_send(ucp_worker_t *worker, const ucp_conn_header_t *header, unsigned flags,
                            ucp_priv_data_t priv_data, uct_ep_params_t params, uct_ep_h *cm_ep_p)
{
    const uct_cm_class_t *cls = header->listener->cm->cls;
    uint8_t               bytes[UCT_CM_PRIVATE_DATA_MAX];
    ucs_status_t          status =
        ucp_worker_get_cm(worker, ucp_worker_transport_of(worker, header->listener), &params.cm);

    if (status != UCS_OK) {
        uct_listener_reject(header->listener, header->request);
        return status;
    }

    params.field_mask |= UCT_EP_PARAM_FIELD_CM | UCT_EP_PARAM_FIELD_CONN_REQUEST |
                         UCT_EP_PARAM_FIELD_SOCKADDR_CB_FLAGS | UCT_EP_PARAM_FIELD_PRIV_DATA |
                         UCT_EP_PARAM_FIELD_PRIV_DATA_LENGTH;
    params.conn_request      = header->request;
    params.sockaddr_cb_flags = UCT_CB_FLAG_ASYNC;
    params.private_data      = bytes;
    params.private_data_length =
        ucp_reply_pack(worker, header, flags, priv_data, bytes,
                       ucs_max(cls->max_private_data, cls->max_accept_data));
    return uct_ep_create(&params, cm_ep_p);
}

void ucp_reply_turn_away(ucp_worker_t *worker, const ucp_conn_header_t *header, unsigned flags,
                         ucp_priv_data_t priv_data)
{
    uct_ep_h cm_ep;

    if (ucp_reply_send(worker, header, flags, priv_data, (uct_ep_params_t){0}, &cm_ep) == UCS_OK) {
        uct_ep_destroy(cm_ep);
    }
}
