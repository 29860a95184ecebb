/* What the tests of tagged messages share: sends and receives that own their data and record how
 * they ended. Each frees its request in its callback, as MPI libraries do. */
#ifndef TEST_UCP_TAG_FIXTURE_H
#define TEST_UCP_TAG_FIXTURE_H

#include "fixture.h"

#include <deque>

constexpr ucp_tag_t EXACT = UINT64_MAX;

/* One length for each protocol on every transport: one frame, several, and a rendezvous. */
constexpr size_t SHORT = 24, MEDIUM = 31 * KiB, LONG = 1 * MiB + 3;

struct transfer {
    bytes                 data;
    void                 *request = nullptr; /* while in progress */
    ucs_status_t          status  = UCS_INPROGRESS;
    ucp_tag_recv_info_t   info    = {};
    std::function<void()> then; /* runs in the callback */

    ucp_request_param_t send_param()
    {
        ucp_request_param_t param = {};

        param.op_attr_mask = UCP_OP_ATTR_FIELD_CALLBACK | UCP_OP_ATTR_FIELD_USER_DATA;
        param.cb.send      = on_sent;
        param.user_data    = this;
        return param;
    }

    ucp_request_param_t recv_param()
    {
        ucp_request_param_t param = send_param();

        param.op_attr_mask |= UCP_OP_ATTR_FIELD_RECV_INFO;
        param.cb.recv            = on_received;
        param.recv_info.tag_info = &info;
        return param;
    }

    /* Takes what the call returned. */
    transfer &started(ucs_status_ptr_t result)
    {
        EXPECT_EQ(UCS_INPROGRESS, status) << "the callback ran inside the call";
        request = UCS_PTR_IS_PTR(result) ? result : nullptr;
        status  = UCS_PTR_STATUS(result);
        return *this;
    }

    static void on_sent(void *request, ucs_status_t status, void *arg)
    {
        transfer &self = *static_cast<transfer *>(arg);

        EXPECT_EQ(self.request, request) << "a callback that was not due";
        self.request = nullptr;
        self.status  = status;
        ucp_request_free(request);
        if (self.then) {
            self.then();
        }
    }

    static void on_received(void *request, ucs_status_t status, const ucp_tag_recv_info_t *info,
                            void *arg)
    {
        static_cast<transfer *>(arg)->info = *info;
        on_sent(request, status, arg);
    }
};

class ucp_tag_test : public ucp_test
{
  protected:
    transfer &add_transfer(bytes data = {})
    {
        transfers.emplace_back().data = std::move(data);
        return transfers.back();
    }

    /* A message's bytes follow from its length and its tag. */
    transfer &send(ucp_ep_h to, size_t length, ucp_tag_t tag, bool is_sync = false)
    {
        transfer           &t     = add_transfer(pattern(length, tag));
        ucp_request_param_t param = t.send_param();

        return t.started((is_sync ? ucp_tag_send_sync_nbx : ucp_tag_send_nbx)(to, t.data.data(),
                                                                              length, tag, &param));
    }

    transfer &recv(ucp_node *at, size_t room, ucp_tag_t tag, ucp_tag_t mask = EXACT)
    {
        transfer           &t     = add_transfer(bytes(room));
        ucp_request_param_t param = t.recv_param();

        return t.started(ucp_tag_recv_nbx(at->worker, t.data.data(), room, tag, mask, &param));
    }

    transfer &recv(ucp_node *at, size_t room, ucp_tag_message_h message)
    {
        transfer           &t     = add_transfer(bytes(room));
        ucp_request_param_t param = t.recv_param();

        return t.started(ucp_tag_msg_recv_nbx(at->worker, t.data.data(), room, message, &param));
    }

    /* UCS_INPROGRESS if it never ends. */
    ucs_status_t outcome(transfer &t)
    {
        progress_until([&] { return t.status != UCS_INPROGRESS; });
        return t.status;
    }

    /* Waits for a receive to get exactly what send() makes of this length and tag. */
    testing::AssertionResult receives(transfer &t, size_t length, ucp_tag_t tag)
    {
        if ((outcome(t) != UCS_OK) || (t.info.length != length) || (t.info.sender_tag != tag)) {
            return testing::AssertionFailure()
                   << ucs_status_string(t.status) << ", with " << t.info.length << " bytes and tag "
                   << t.info.sender_tag << " for " << length << " and " << tag;
        }
        t.data.resize(length);
        return same_bytes(pattern(length, tag), t.data);
    }

    testing::AssertionResult delivers(ucp_ep_h from, ucp_node *to, size_t length = SHORT)
    {
        const ucp_tag_t tag  = 0xde11;
        transfer       &sent = send(from, length, tag);
        auto            got  = receives(recv(to, length, tag), length, tag);

        EXPECT_EQ(UCS_OK, outcome(sent));
        return got;
    }

    ucp_tag_message_h probe(ucp_node *at, ucp_tag_t tag, ucp_tag_t mask = EXACT, int claim = 0)
    {
        return ucp_tag_probe_nb(at->worker, tag, mask, claim, &probed);
    }

    bool arrives(ucp_node *at, ucp_tag_t tag)
    {
        return progress_until([&] { return probe(at, tag) != nullptr; });
    }

    /* As start(), with the link open and idle. */
    void start_connected(const settings &extra = {}, bool handles_errors = false)
    {
        start(extra, handles_errors);
        ASSERT_TRUE(delivers(ep, b));
        settle();
    }

    std::deque<transfer> transfers;
    ucp_tag_recv_info_t  probed = {};
};

#endif
