/* Packs and checks cards and replies. */
#include "card.h"

#include "address.h"

#include <ucs/sys/endian.h>
#include <ucs/sys/math.h>

/* Offsets. The note follows, and in a reply then the address. */
enum {
    UCP_CARD_VERSION   = 0,
    UCP_CARD_NOTE      = 2, /* its length */
    UCP_CARD_ID        = 4,
    UCP_CARD_HOST      = UCP_CARD_ID + UCT_ID_SIZE,
    UCP_CARD_TICKET    = UCP_CARD_HOST + 8,
    UCP_CARD_CLIENT_ID = UCP_CARD_TICKET + UCT_ID_SIZE,
    UCP_CARD_SIZE      = UCP_CARD_CLIENT_ID + 8,

    UCP_REPLY_FLAGS = 4,
    UCP_REPLY_SIZE  = 6
};

static size_t ucp_card_pack_start(uint8_t *bytes, size_t size, ucp_note_t note)
{
    ucs_store_le16(bytes + UCP_CARD_VERSION, UCT_WIRE_VERSION);
    ucs_store_le16(bytes + UCP_CARD_NOTE, note.length);
    if (note.length > 0) {
        memcpy(bytes + size, note.bytes, note.length);
    }
    return size + note.length;
}

static int ucp_card_unpack_start(const uint8_t *bytes, size_t length, size_t size, ucp_note_t *note)
{
    if ((length < size) || (ucs_load_le16(bytes + UCP_CARD_VERSION) != UCT_WIRE_VERSION)) {
        return 0;
    }

    *note = (ucp_note_t){bytes + size, ucs_load_le16(bytes + UCP_CARD_NOTE)};
    return note->length <= ucs_min(length - size, (size_t)UCP_NOTE_MAX);
}

size_t ucp_card_pack(const ucp_card_t *card, uint8_t bytes[UCT_CM_PRIVATE_DATA_MAX])
{
    memcpy(bytes + UCP_CARD_ID, card->id.bytes, UCT_ID_SIZE);
    ucs_store_le64(bytes + UCP_CARD_HOST, card->host_id);
    memcpy(bytes + UCP_CARD_TICKET, card->ticket.bytes, UCT_ID_SIZE);
    ucs_store_le64(bytes + UCP_CARD_CLIENT_ID, card->client_id);
    return ucp_card_pack_start(bytes, UCP_CARD_SIZE, card->note);
}

int ucp_card_unpack(ucp_card_t *card, const void *data, size_t length)
{
    const uint8_t *bytes = data;

    if (!ucp_card_unpack_start(bytes, length, UCP_CARD_SIZE, &card->note)) {
        return 0;
    }

    card->host_id   = ucs_load_le64(bytes + UCP_CARD_HOST);
    card->client_id = ucs_load_le64(bytes + UCP_CARD_CLIENT_ID);
    memcpy(card->id.bytes, bytes + UCP_CARD_ID, UCT_ID_SIZE);
    memcpy(card->ticket.bytes, bytes + UCP_CARD_TICKET, UCT_ID_SIZE);
    return !uct_id_is_none(&card->id);
}

int ucp_reply_unpack(ucp_reply_t *reply, const void *data, size_t length)
{
    const uint8_t *bytes = data;

    if (!ucp_card_unpack_start(bytes, length, UCP_REPLY_SIZE, &reply->note)) {
        return 0;
    }

    reply->flags   = ucs_load_le16(bytes + UCP_REPLY_FLAGS);
    reply->address = bytes + UCP_REPLY_SIZE + reply->note.length;
    return (reply->flags & UCP_REPLY_REFUSES) ||
           ucp_address_read(reply->address, bytes + length - reply->address, &reply->peer);
}

ucs_status_t ucp_reply_send(ucp_worker_t *worker, uct_listener_h listener,
                            uct_conn_request_h request, unsigned flags, ucp_note_t note,
                            uct_ep_params_t params, uct_ep_h *cm_ep_p)
{
    const uct_cm_class_t *cls = listener->cm->cls;
    size_t                max = ucs_max(cls->max_private_data, cls->max_accept_data);
    uint8_t               bytes[UCT_CM_PRIVATE_DATA_MAX];
    size_t                length = ucp_card_pack_start(bytes, UCP_REPLY_SIZE, note);
    ucs_status_t status = ucp_manager_get(worker, ucp_manager_of(worker, listener), &params.cm);

    if (status != UCS_OK) {
        uct_listener_reject(listener, request);
        return status;
    }

    ucs_store_le16(bytes + UCP_REPLY_FLAGS, flags);
    if (!(flags & UCP_REPLY_REFUSES)) {
        length += ucp_address_pack(worker, 0, bytes + length, (max > length) ? (max - length) : 0);
    }

    params.field_mask |= UCT_EP_PARAM_FIELD_CM | UCT_EP_PARAM_FIELD_CONN_REQUEST |
                         UCT_EP_PARAM_FIELD_SOCKADDR_CB_FLAGS | UCT_EP_PARAM_FIELD_PRIV_DATA |
                         UCT_EP_PARAM_FIELD_PRIV_DATA_LENGTH;
    params.conn_request        = request;
    params.sockaddr_cb_flags   = UCT_CB_FLAG_ASYNC;
    params.private_data        = bytes;
    params.private_data_length = length;
    return uct_ep_create(&params, cm_ep_p);
}
