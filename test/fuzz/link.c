/* The mock link, which also checks that the engine keeps to its side of link.h. */
#include "link.h"

#include <ucs/sys/math.h>

const uct_peer_t fuzz_peer = {.id = {{1}}, .pid = 1, .host = "peer"};

fuzz_blob_t fuzz_hello(const uct_link_iface_t *iface)
{
    fuzz_blob_t hello = fuzz_copy("WEFT", 4);

    fuzz_resize(&hello, UCT_HELLO_SIZE);
    ucs_store_le16(hello.bytes + 4, UCT_WIRE_VERSION);
    hello.bytes[7] = iface->component->wire_id;
    ucs_store_le16(hello.bytes + 8, UCT_HELLO_SIZE);
    uct_peer_pack(&fuzz_peer, hello.bytes + 24);
    memcpy(hello.bytes + 24 + UCT_PEER_PACKED_SIZE, iface->self.id.bytes, UCT_ID_SIZE);
    return hello;
}

static fuzz_link_t *fuzz_link_of(uct_link_t *link)
{
    return ucs_derived_of(link, fuzz_link_t);
}

static void *fuzz_link_reserve(uct_link_t *base, size_t size)
{
    fuzz_link_t *link = fuzz_link_of(base);

    FUZZ_CHECK((base->state != UCT_LINK_CLOSED) && (size <= base->max_frame));
    if ((link->mood & FUZZ_LINK_FULL) || fuzz_wire_is_full(&link->sent)) {
        return NULL;
    }

    link->reserved.length = 0;
    fuzz_resize(&link->reserved, 1 + size);
    return link->reserved.bytes + 1;
}

static ucs_status_t fuzz_link_commit(uct_link_t *base, uint8_t type, size_t size,
                                     uct_send_mode_t mode)
{
    fuzz_link_t *link = fuzz_link_of(base);

    FUZZ_CHECK(size < link->reserved.length);
    link->reserved.bytes[0] = type;
    link->reserved.length   = 1 + size;
    fuzz_wire_put(&link->sent, link->reserved);
    link->reserved = (fuzz_blob_t){0};
    return ((link->mood & FUZZ_LINK_HOLDS) && (mode != UCT_SEND_NOW)) ? UCS_INPROGRESS : UCS_OK;
}

static void fuzz_link_limit_unsent(uct_link_t *link, size_t bytes)
{
}

static void fuzz_link_pull(uct_link_t *link, uct_transfer_t *pull)
{
    FUZZ_CHECK(pull->length > 0);
    ucs_list_add_tail(&fuzz_link_of(link)->pulls, &pull->list);
}

static ucs_status_t fuzz_link_greet(uct_link_t *link, uct_hello_data_t *hello_data)
{
    return UCS_OK;
}

static void fuzz_link_start(uct_link_t *link)
{
    link->max_frame = link->best_frame = UCT_FRAME_MIN_LIMIT;
    link->eager_limit                  = (size_t)2 * UCT_FRAME_MIN_LIMIT;
}

static void fuzz_link_stop(uct_link_t *link)
{
    ucs_list_head_init(&fuzz_link_of(link)->pulls);
    uct_link_release(link);
}

static void fuzz_link_destroy(uct_link_t *base)
{
    fuzz_link_t *link = fuzz_link_of(base);

    *link->handle = NULL;
    uct_framing_cleanup(&link->framing);
    fuzz_wire_clear(&link->sent);
    free(link->reserved.bytes);
    free(link);
}

void fuzz_link_new(ucp_worker_h worker, fuzz_link_t **handle)
{
    static const uct_one_sided_ops_t one_sided_ops = {.rndv_get = fuzz_link_pull};

    static const uct_link_ops_t ops  = {.flags        = UCT_LINK_CAN_RNDV_GET | UCT_LINK_CAN_STRIPE,
                                        .limit_unsent = fuzz_link_limit_unsent,
                                        .one_sided    = &one_sided_ops,
                                        .reserve      = fuzz_link_reserve,
                                        .commit       = fuzz_link_commit,
                                        .pack_hello   = fuzz_link_greet,
                                        .unpack_hello = fuzz_link_greet,
                                        .start        = fuzz_link_start,
                                        .stop         = fuzz_link_stop,
                                        .destroy      = fuzz_link_destroy};
    fuzz_link_t                *link = calloc(1, sizeof(*link));

    FUZZ_CHECK(link != NULL);
    uct_link_init(&link->super, worker->ifaces[0].iface, &ops);
    ucs_list_head_init(&link->pulls);
    link->handle = handle;
    *handle      = link;
}
