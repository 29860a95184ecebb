/* Random bytes would seldom name a pending operation or a region. So the peer is mostly a mirror:
 * it sends back the frames that the local program has sent, damaged, repeated or out of turn. */
#include "peer.h"

#include <ucp/session/recv.h>
#include <ucs/sys/math.h>

static fuzz_link_t *fuzz_link;

static int fuzz_is_open(void)
{
    return (fuzz_link != NULL) && (fuzz_link->super.state == UCT_LINK_OPEN);
}

/* As a socket would give them, in pieces. */
static void fuzz_stream(const uint8_t *bytes, size_t length, size_t piece)
{
    for (size_t done = 0; (done < length) && fuzz_is_open(); done += piece, piece *= 4) {
        fuzz_blob_t blob = fuzz_copy(bytes + done, ucs_min(piece, length - done));

        uct_framing_read(&fuzz_link->framing, &fuzz_link->super, blob.bytes, blob.length);
        free(blob.bytes);
    }
}

/* Consumes a frame that starts with its type. With a `piece`, it goes through the stream. */
static void fuzz_deliver(fuzz_blob_t frame, size_t piece)
{
    uint8_t header[UCT_FRAMING_HEADER_SIZE];

    if ((frame.length > 0) && (piece > 0)) {
        uct_framing_store_header(header, frame.bytes[0], frame.length - 1);
        fuzz_stream(header, sizeof(header), piece);
        fuzz_stream(frame.bytes + 1, frame.length - 1, piece);
    } else if ((frame.length > 0) && fuzz_is_open()) {
        uct_link_deliver(&fuzz_link->super, frame.bytes[0], frame.bytes + 1, frame.length - 1);
    }
    free(frame.bytes);
}

static void fuzz_mirror(fuzz_input_t *input, size_t piece)
{
    fuzz_wire_t *sent = &fuzz_link->sent;

    for (unsigned count = 1 + fuzz_choose(input, 8); (count > 0) && (sent->count > 0); --count) {
        fuzz_deliver(fuzz_wire_get(sent, 0), piece);
    }
}

static void fuzz_mirror_badly(fuzz_input_t *input, size_t piece)
{
    fuzz_wire_t *sent   = &fuzz_link->sent;
    unsigned     choice = fuzz_number(input, 1);
    fuzz_blob_t  frame;

    if (sent->count > 0) {
        frame = fuzz_wire_get(sent, (choice / 2) % sent->count);
        if (choice & 1) {
            fuzz_wire_put(sent, fuzz_copy(frame.bytes, frame.length));
        }
        fuzz_damage(input, &frame);
        fuzz_deliver(frame, piece);
    }
}

/* A small number, an id that may well be in use, or anything. */
static uint64_t fuzz_argument(fuzz_input_t *input)
{
    uint64_t choice = fuzz_number(input, 1);

    if (choice < 128) {
        return ((1 + (choice >> 3) % 4) << 32) | (choice % 4);
    }
    return (choice < 224)   ? (choice % 4)
           : (choice < 248) ? fuzz_length(input)
                            : fuzz_number(input, 8);
}

/* Any frame whose head is made of words, which includes every notice. */
static void fuzz_words(fuzz_input_t *input, uint8_t type, size_t count, size_t piece)
{
    fuzz_blob_t frame = {0};

    fuzz_resize(&frame, 1 + count * sizeof(uint64_t));
    frame.bytes[0] = type;
    for (size_t i = 0; i < count; ++i) {
        ucs_store_le64(frame.bytes + 1 + i * sizeof(uint64_t), fuzz_argument(input));
    }
    fuzz_deliver(frame, piece);
}

static void fuzz_end_pull(ucs_status_t status)
{
    if (!ucs_list_is_empty(&fuzz_link->pulls)) {
        uct_transfer_t *pull = ucs_list_extract_head(&fuzz_link->pulls, uct_transfer_t, list);

        memset(pull->local, 1, pull->length);
        pull->done(pull, status);
    }
}

static void fuzz_peer_do(fuzz_input_t *input, unsigned kind, size_t piece)
{
    uint8_t     type;
    fuzz_blob_t blob;

    switch (kind) {
    case 0:
    case 1:
        fuzz_mirror(input, piece);
        break;
    case 2:
        fuzz_mirror_badly(input, piece);
        break;
    case 3:
        fuzz_words(input, UCP_CTRL_DONE + fuzz_choose(input, 16), 3, piece);
        break;
    case 4:
        type = fuzz_choose(input, UCP_CTRL_DONE);
        fuzz_words(input, type, fuzz_choose(input, 9), piece);
        break;
    case 5:
        blob = fuzz_take(input, fuzz_number(input, 1));
        if (piece == 1) {
            fuzz_stream(blob.bytes, blob.length, 1 + fuzz_number(input, 1));
            free(blob.bytes);
        } else {
            fuzz_deliver(blob, piece);
        }
        break;
    case 6:
        fuzz_end_pull((piece == 0) ? UCS_OK : UCS_ERR_IO_ERROR);
        break;
    default:
        fuzz_link->mood = fuzz_choose(input, 4);
        fuzz_link->super.handlers->writable(&fuzz_link->super);
    }
}

ucp_session_t *fuzz_peer_connect(ucp_worker_h worker)
{
    ucs_async_lock(worker->uct->async);
    fuzz_link_new(worker, &fuzz_link);
    fuzz_link->super.peer = fuzz_peer;
    uct_handshake_skip(&fuzz_link->super);
    ucs_async_unlock(worker->uct->async);

    fuzz_settle(worker);
    FUZZ_CHECK(fuzz_is_open());
    return ucp_session_of(&fuzz_link->super);
}

void fuzz_peer_step(fuzz_input_t *input, unsigned step)
{
    static const size_t pieces[] = {0, 1, 0, 100};

    if (fuzz_is_open()) {
        ucp_worker_h worker = ucp_session_of(&fuzz_link->super)->worker;

        worker->in_progress = 1;
        fuzz_peer_do(input, step % 8, pieces[(step >> 4) % 4]);
        worker->in_progress = 0;
    }
}

void fuzz_peer_leave(void)
{
    if (fuzz_is_open()) {
        uct_link_lose_peer(&fuzz_link->super);
    }
}
