/* Packs and checks cards and replies. */
#include "card.h"

#include "address.h"

#include <ucs/debug/log.h>
#include <ucs/sys/endian.h>
#include <ucs/sys/math.h>
#include <ucs/sys/sock.h>

/* Offsets. The note follows, and in a reply then the address. */
enum {
    UCP_CARD_VERSION     = 0,
    UCP_CARD_FLAGS       = 1,
    UCP_CARD_NOTE        = 2, /* its length */
    UCP_CARD_ID          = 4,
    UCP_CARD_LOOKUP_SIZE = UCP_CARD_ID + UCT_ID_SIZE,
    UCP_CARD_HOST        = UCP_CARD_LOOKUP_SIZE,
    UCP_CARD_TICKET      = UCP_CARD_HOST + 8,
    UCP_CARD_CLIENT_ID   = UCP_CARD_TICKET + UCT_ID_SIZE,
    UCP_CARD_SIZE        = UCP_CARD_CLIENT_ID + 8,

    UCP_REPLY_FLAGS = 4,
    UCP_REPLY_SIZE  = 6,

    /* A sealed message has a version and flags of its own, and then a card or a reply. */
    UCP_SEALED_TAG     = 2,
    UCP_SEALED_MESSAGE = UCP_SEALED_TAG + UCT_ID_SIZE
};

enum {
    UCP_CARD_IS_SEALED      = UCS_BIT(0),
    UCP_CARD_IS_LOOKUP      = UCS_BIT(1),
    UCP_CARD_NEEDS_FALLBACK = UCS_BIT(2)
};

/* Sealing. */

static size_t ucp_card_seal_size(const ucp_secret_t *secret)
{
    return ucp_secret_is_none(secret) ? 0 : UCP_SEALED_MESSAGE;
}

/* The message starts ucp_card_seal_size() into the bytes. Returns the whole length. */
static size_t ucp_card_seal(const ucp_secret_t *secret, const uct_id_t *request, uint8_t *bytes,
                            size_t length, uct_id_t *tag)
{
    if (ucp_secret_is_none(secret)) {
        return length;
    }

    *tag = secret->cipher->seal(secret->bytes, request, bytes + UCP_SEALED_MESSAGE, length);
    bytes[UCP_CARD_VERSION] = UCT_WIRE_VERSION;
    bytes[UCP_CARD_FLAGS]   = UCP_CARD_IS_SEALED;
    memcpy(bytes + UCP_SEALED_TAG, tag->bytes, UCT_ID_SIZE);
    return UCP_SEALED_MESSAGE + length;
}

/* Leaves the pointer and the length describing the plain message. */
static ucs_status_t ucp_card_unseal(const ucp_secret_t *secret, const uct_id_t *request,
                                    uint8_t **bytes_p, size_t *length_p, uct_id_t *tag)
{
    const uint8_t *bytes = *bytes_p;

    if ((*length_p <= UCP_CARD_FLAGS) || (bytes[UCP_CARD_VERSION] != UCT_WIRE_VERSION)) {
        return UCS_ERR_UNSUPPORTED;
    }
    if (!(bytes[UCP_CARD_FLAGS] & UCP_CARD_IS_SEALED)) {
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

/* What cards and replies have in common. */

static size_t ucp_card_pack_start(uint8_t *bytes, size_t size, unsigned flags,
                                  ucp_priv_data_t priv_data)
{
    bytes[UCP_CARD_VERSION] = UCT_WIRE_VERSION;
    bytes[UCP_CARD_FLAGS]   = flags;
    ucs_store_le16(bytes + UCP_CARD_NOTE, priv_data.length);
    if (priv_data.length > 0) {
        memcpy(bytes + size, priv_data.bytes, priv_data.length);
    }
    return size + priv_data.length;
}

static int ucp_card_unpack_start(const uint8_t *bytes, size_t length, size_t size,
                                 ucp_priv_data_t *priv_data)
{
    if (length < size) {
        return 0;
    }

    *priv_data = (ucp_priv_data_t){bytes + size, ucs_load_le16(bytes + UCP_CARD_NOTE)};
    return priv_data->length <= ucs_min(length - size, (size_t)UCP_PRIV_DATA_MAX);
}

/* Cards. */

size_t ucp_card_pack(ucp_conn_header_t *card, uint8_t bytes[UCT_CM_PRIVATE_DATA_MAX])
{
    uint8_t *plain = bytes + ucp_card_seal_size(&card->secret);
    unsigned flags = card->needs_fallback ? UCP_CARD_NEEDS_FALLBACK : 0;
    size_t   length;

    memcpy(plain + UCP_CARD_ID, card->id.bytes, UCT_ID_SIZE);
    if (uct_id_is_none(&card->conn_id)) {
        length = ucp_card_pack_start(plain, UCP_CARD_LOOKUP_SIZE, flags | UCP_CARD_IS_LOOKUP,
                                     (ucp_priv_data_t){0});
    } else {
        ucs_store_le64(plain + UCP_CARD_HOST, card->host_id);
        memcpy(plain + UCP_CARD_TICKET, card->conn_id.bytes, UCT_ID_SIZE);
        ucs_store_le64(plain + UCP_CARD_CLIENT_ID, card->client_id);
        length = ucp_card_pack_start(plain, UCP_CARD_SIZE, flags, card->priv_data);
    }
    return ucp_card_seal(&card->secret, &(uct_id_t){{0}}, bytes, length, &card->tag);
}

static int ucp_card_unpack(ucp_conn_header_t *card, const uint8_t *bytes, size_t length)
{
    if (length < UCP_CARD_LOOKUP_SIZE) {
        return 0;
    }

    card->needs_fallback = !!(bytes[UCP_CARD_FLAGS] & UCP_CARD_NEEDS_FALLBACK);
    if (bytes[UCP_CARD_FLAGS] & UCP_CARD_IS_LOOKUP) {
        return 1;
    }
    if (!ucp_card_unpack_start(bytes, length, UCP_CARD_SIZE, &card->priv_data)) {
        return 0;
    }

    card->host_id   = ucs_load_le64(bytes + UCP_CARD_HOST);
    card->client_id = ucs_load_le64(bytes + UCP_CARD_CLIENT_ID);
    memcpy(card->id.bytes, bytes + UCP_CARD_ID, UCT_ID_SIZE);
    memcpy(card->conn_id.bytes, bytes + UCP_CARD_TICKET, UCT_ID_SIZE);
    return !uct_id_is_none(&card->id);
}

/* Anyone can cause these, so only a process's first of each kind is a warning. A server with no key
 * is also asked by those who race an address that two hosts have, which is no fault at all. */
static void ucp_card_report(const ucp_worker_t *worker, const struct sockaddr *client,
                            ucs_status_t status)
{
    static int has_warned[2];
    int        is_denied = (status == UCP_ERR_DENIED);
    int        is_quiet  = (is_denied && ucp_secret_is_none(&worker->options.auth_key)) ||
                   __atomic_exchange_n(&has_warned[is_denied], 1, __ATOMIC_RELAXED);
    char name[UCS_SOCKADDR_STRING_LEN];

    ucs_log(is_quiet ? UCS_LOG_LEVEL_DIAG : UCS_LOG_LEVEL_WARN,
            "rejecting a connection from %s: %s", ucs_sockaddr_str(client, name, sizeof(name)),
            is_denied ? "its auth_key differs, or it has not this endpoint's name; a peer needs "
                        "the same auth_key, and the name that fi_getname() gives"
                      : "it is not from UCP of this release");
}

int ucp_card_receive(ucp_worker_t *worker, uct_listener_h listener,
                     const uct_cm_listener_conn_request_args_t *args, const ucp_secret_t *secret,
                     uint8_t buffer[UCT_CM_PRIVATE_DATA_MAX], ucp_conn_header_t *card)
{
    size_t length =
        ucs_min(args->remote_data->conn_priv_data_length, (size_t)UCT_CM_PRIVATE_DATA_MAX);
    ucs_status_t status;
    uct_ep_h     cm_ep;

    if (length > 0) {
        memcpy(buffer, args->remote_data->conn_priv_data, length);
    }

    *card  = (ucp_conn_header_t){.secret = *secret};
    status = ucp_card_unseal(secret, &(uct_id_t){{0}}, &buffer, &length, &card->tag);
    if ((status == UCS_OK) && ucp_card_unpack(card, buffer, length)) {
        return 1;
    }

    ucp_card_report(worker, args->client_address.addr, status);
    if (status != UCP_ERR_DENIED) {
        uct_listener_reject(listener, args->conn_request);
    } else if (ucp_reply_send(worker, listener, args->conn_request, &(ucp_conn_header_t){0},
                              UCP_REPLY_DENIES, (ucp_priv_data_t){0}, (uct_ep_params_t){0},
                              &cm_ep) == UCS_OK) {
        uct_ep_destroy(cm_ep);
    }
    return 0;
}

/* Replies. */

ucs_status_t ucp_reply_unpack(ucp_reply_t *reply, const ucp_conn_header_t *card, uint8_t *bytes,
                              size_t length)
{
    uct_id_t     tag;
    ucs_status_t status = ucp_card_unseal(&card->secret, &card->tag, &bytes, &length, &tag);

    if (status != UCS_OK) {
        return status;
    }
    if (!ucp_card_unpack_start(bytes, length, UCP_REPLY_SIZE, &reply->priv_data)) {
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
static size_t ucp_reply_pack(ucp_worker_t *worker, const ucp_conn_header_t *card, unsigned flags,
                             ucp_priv_data_t priv_data, uint8_t bytes[UCT_CM_PRIVATE_DATA_MAX],
                             size_t max)
{
    size_t   start  = ucp_card_seal_size(&card->secret);
    uint8_t *plain  = bytes + start;
    size_t   length = ucp_card_pack_start(plain, UCP_REPLY_SIZE, 0, priv_data);
    uct_id_t tag;

    ucs_store_le16(plain + UCP_REPLY_FLAGS, flags);
    if (!(flags & (UCP_REPLY_REFUSES | UCP_REPLY_DENIES))) {
        if (card->needs_fallback) {
            ucp_worker_open_fallbacks(worker);
        }
        length += ucp_address_pack(worker, 0, plain + length, max - ucs_min(max, start + length));
    }
    return ucp_card_seal(&card->secret, &card->tag, bytes, length, &tag);
}

ucs_status_t ucp_reply_send(ucp_worker_t *worker, uct_listener_h listener,
                            uct_conn_request_h request, const ucp_conn_header_t *card,
                            unsigned flags, ucp_priv_data_t priv_data, uct_ep_params_t params,
                            uct_ep_h *cm_ep_p)
{
    const uct_cm_class_t *cls = listener->cm->cls;
    uint8_t               bytes[UCT_CM_PRIVATE_DATA_MAX];
    ucs_status_t status = ucp_manager_get(worker, ucp_manager_of(worker, listener), &params.cm);

    if (status != UCS_OK) {
        uct_listener_reject(listener, request);
        return status;
    }

    params.field_mask |= UCT_EP_PARAM_FIELD_CM | UCT_EP_PARAM_FIELD_CONN_REQUEST |
                         UCT_EP_PARAM_FIELD_SOCKADDR_CB_FLAGS | UCT_EP_PARAM_FIELD_PRIV_DATA |
                         UCT_EP_PARAM_FIELD_PRIV_DATA_LENGTH;
    params.conn_request      = request;
    params.sockaddr_cb_flags = UCT_CB_FLAG_ASYNC;
    params.private_data      = bytes;
    params.private_data_length =
        ucp_reply_pack(worker, card, flags, priv_data, bytes,
                       ucs_max(cls->max_private_data, cls->max_accept_data));
    return uct_ep_create(&params, cm_ep_p);
}
