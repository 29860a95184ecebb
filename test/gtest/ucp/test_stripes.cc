/* A peer's pieces of a striped payload are checked. These are written by hand, on lane 0. */
#include "fixture.h"

#include <ucp/session/bundle.h>
#include <ucp/session/ep.h>

class ucp_stripes : public ucp_test
{
  protected:
    static constexpr size_t size = 4000;

    /* Has `a` wait for the reply to a get, which `b` never sends by itself. */
    void SetUp() override
    {
        ucp_mem_map_params_t params = {};
        void                *key;
        size_t               key_size;

        ucp_test::SetUp();
        start({}, true);
        params.field_mask = UCP_MEM_MAP_PARAM_FIELD_ADDRESS | UCP_MEM_MAP_PARAM_FIELD_LENGTH;
        params.address    = source.data();
        params.length     = size;
        ASSERT_EQ(UCS_OK, ucp_mem_map(b->context, &params, &memory));
        ASSERT_EQ(UCS_OK, ucp_rkey_pack(b->context, memory, &key, &key_size));
        ASSERT_EQ(UCS_OK, ucp_ep_rkey_unpack(ep, key, &rkey));
        ucp_rkey_buffer_release(key);

        back = b->connect(*a, true);
        ASSERT_EQ(UCS_OK, flush(ep));
        ASSERT_EQ(UCS_OK, flush(back));
        b->is_paused = true;
        get = ucp_get_nbx(ep, landed.data(), size, uintptr_t(source.data()), rkey, &no_param);
        id  = ucs_list_head(&ep->session->waiting, ucp_op_t, list)->id;
    }

    void TearDown() override
    {
        ucp_rkey_destroy(rkey);
        ucp_mem_unmap(b->context, memory);
        ucp_test::TearDown();
    }

    void send_frame(uint8_t type, const void *data, size_t length)
    {
        uct_link_t *link = back->session->lane.link;

        memcpy(uct_link_reserve(link, length), data, length);
        link->ops->commit(link, type, length, UCT_SEND_NOW);
    }

    void send_head(uint64_t verb, uint64_t name, uint64_t offset, uint64_t length)
    {
        const uint64_t words[] = {htole64(verb), htole64(name), htole64(offset), htole64(length)};

        send_frame(UCP_FRAME_LANE, words, sizeof(words));
    }

    void send_piece(size_t offset, size_t length)
    {
        send_head(UCP_LANE_PIECE, id, offset, length);
        send_frame(UCT_FRAME_BULK, &source[offset], length);
    }

    void expect_refusal()
    {
        EXPECT_EQ(UCS_ERR_IO_ERROR, wait(get));
        EXPECT_TRUE(logged("sent an invalid frame (type 32, 32 bytes)"));
    }

    bytes            source = pattern(size), landed = bytes(size);
    ucp_mem_h        memory;
    ucp_rkey_h       rkey;
    ucp_ep_h         back;
    ucs_status_ptr_t get;
    uint64_t         id;
};

UCP_TEST_OVER(ucp_stripes, "tcp", "udp");

TEST_P(ucp_stripes, pieces_may_come_in_any_order)
{
    for (size_t offset : {3000, 0, 2000, 1000}) {
        send_piece(offset, 1000);
    }
    EXPECT_EQ(UCS_OK, wait(get));
    EXPECT_TRUE(same_bytes(source, landed));
}

TEST_P(ucp_stripes, a_piece_that_overlaps_another_by_a_byte_is_refused)
{
    send_piece(2000, 2000);
    send_piece(1, 2000);
    expect_refusal();
    EXPECT_EQ(bytes(2000), bytes(landed.begin(), landed.begin() + 2000));
}

TEST_P(ucp_stripes, a_piece_that_ends_a_byte_too_late_is_refused)
{
    send_head(UCP_LANE_PIECE, id, 1, size);
    expect_refusal();
}

TEST_P(ucp_stripes, a_piece_whose_end_wraps_is_refused)
{
    send_head(UCP_LANE_PIECE, id, 8, UINT64_MAX);
    expect_refusal();
}

TEST_P(ucp_stripes, a_piece_of_an_operation_that_never_was_is_refused)
{
    send_head(UCP_LANE_PIECE, id + 100000, 0, 8);
    expect_refusal();
}

TEST_P(ucp_stripes, a_piece_of_a_put_that_never_began_is_refused)
{
    send_head(UCP_LANE_PUT_PIECE, 1, 0, 8);
    expect_refusal();
}

TEST_P(ucp_stripes, lanes_that_close_with_nothing_lost_are_not_kept_behind_one_that_has)
{
    ucp_bundle_t *bundle = ucp_bundle_get(ep->session);
    auto          close  = [bundle](size_t length) {
        auto *member = static_cast<ucp_member_t *>(calloc(1, sizeof(ucp_member_t)));

        member->bundle       = bundle;
        member->tx.count     = (length > 0);
        member->tx.pieces[0] = {reinterpret_cast<ucp_stripe_t *>(member), 0, length, 0};
        ucp_stripe_recover(member);
    };

    close(size);
    close(0);
    EXPECT_EQ(1u, ucs_list_length(&bundle->tx.lost));
    ucs_list_head(&bundle->tx.lost, ucp_member_t, list)->tx.count = 0;

    send_piece(0, size);
    EXPECT_EQ(UCS_OK, wait(get));
}
