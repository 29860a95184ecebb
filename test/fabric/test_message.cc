/* Messages and tags: what arrives, what matches, and what the completions say. */
#include "fixture.h"

class message : public fabric_test
{
  protected:
    ssize_t tsend(bytes &data, uint64_t tag)
    {
        return fi_tsend(a.ep, data.data(), data.size(), nullptr, a.peer, tag, &data);
    }

    ssize_t trecv(bytes &data, uint64_t tag, uint64_t ignore = 0)
    {
        return fi_trecv(b.ep, data.data(), data.size(), nullptr, FI_ADDR_UNSPEC, tag, ignore,
                        &data);
    }

    /* A tagged receive under `claim`, into a buffer if there is one. */
    completion probe(uint64_t tag, uint64_t flags, bytes *data = nullptr)
    {
        iovec         iov    = {data ? data->data() : nullptr, data ? data->size() : 0};
        fi_msg_tagged wanted = {&iov, nullptr, data != nullptr, FI_ADDR_UNSPEC, tag, 0, &claim, 0};

        ok(fi_trecvmsg(b.ep, &wanted, flags));
        completion entry = next(b.rx_cq);
        require(entry.op_context == &claim, "the entry is another operation's");
        return entry;
    }

    completion probe_until_found(uint64_t tag, uint64_t flags)
    {
        completion entry;

        progress_until([&] { return (entry = probe(tag, flags)).err != FI_ENOMSG; });
        ok(-entry.err);
        return entry;
    }

    fi_context2 claim;
};

FABRIC_SUITE(message, FI_EP_RDM, FI_EP_MSG, FI_EP_DGRAM);

TEST_P(message, of_any_size_arrives_whether_expected_or_not)
{
    open_pair();
    for (size_t size : size_spread) {
        bytes sent = pattern(size, size), received(size + 9);

        transfer(a, b, size);
        transfer(b, a, size);

        ok(fi_send(a.ep, sent.data(), size, nullptr, a.peer, nullptr));
        settle();
        ok(fi_recv(b.ep, received.data(), received.size(), nullptr, b.peer, nullptr));
        completion entry = done(b.rx_cq, nullptr);
        same(FI_MSG | FI_RECV, entry.flags);
        same(size, entry.len);
        same(FI_MSG | FI_SEND, done(a.tx_cq, nullptr).flags);
        sent.resize(received.size());
        same(sent, received);
    }
}

TEST_P(message, is_gathered_from_and_scattered_to_eight_buffers)
{
    hints->tx_attr->iov_limit = hints->rx_attr->iov_limit = 8;
    open_pair();
    for (size_t size : size_spread) {
        bytes sent = pattern(size), plain(size), tagged(size + 100);

        /* The arrays are temporaries: the provider must not keep them. */
        ok(fi_recvv(b.ep, split(plain, 8).data(), nullptr, 8, b.peer, id(1)));
        ok(fi_sendv(a.ep, split(sent, 7).data(), nullptr, 7, a.peer, id(2)));
        same(size, done(b.rx_cq, id(1)).len);
        done(a.tx_cq, id(2));
        same(sent, plain);

        ok(fi_tsendv(a.ep, split(sent, 8).data(), nullptr, 8, a.peer, 5, id(3)));
        settle();
        ok(fi_trecvv(b.ep, split(tagged, 8).data(), nullptr, 8, b.peer, 5, 0, id(4)));
        same(size, done(b.rx_cq, id(4)).len);
        done(a.tx_cq, id(3));
        same(sent, slice(tagged, 0, size));
    }
}

TEST_P(message, past_a_stated_limit_is_refused)
{
    open_pair();
    bytes  data(a.info->tx_attr->inject_size + 1);
    size_t tx_pieces = a.info->tx_attr->iov_limit + 1, rx_pieces = a.info->rx_attr->iov_limit + 1;

    returns(-FI_EINVAL,
            fi_sendv(a.ep, split(data, tx_pieces).data(), nullptr, tx_pieces, a.peer, nullptr));
    returns(-FI_EINVAL,
            fi_recvv(a.ep, split(data, rx_pieces).data(), nullptr, rx_pieces, a.peer, nullptr));
    returns(-FI_EMSGSIZE, fi_inject(a.ep, data.data(), data.size(), a.peer));
    returns(-FI_EMSGSIZE, send(a, data, FI_INJECT, nullptr));
    stays_empty(a.tx_cq);
    transfer(a, b);
}

TEST_P(message, carries_remote_cq_data)
{
    constexpr uint64_t word = 0xfedcba9876543210;

    open_pair();
    for (size_t size : {size_t(0), size_t(100), MiB}) {
        bytes sent = pattern(size), received(size);

        ok(recv(b, received, 0, id(1)));
        ok(fi_senddata(a.ep, sent.data(), size, nullptr, word, a.peer, id(2)));
        completion entry = done(b.rx_cq, id(1));
        same(FI_MSG | FI_RECV | FI_REMOTE_CQ_DATA, entry.flags);
        same(word, entry.data);
        done(a.tx_cq, id(2));

        ok(fi_tsenddata(a.ep, sent.data(), size, nullptr, 0, a.peer, 7, id(3)));
        settle();
        ok(trecv(received, 7));
        entry = done(b.rx_cq, &received);
        same(FI_TAGGED | FI_RECV | FI_REMOTE_CQ_DATA, entry.flags);
        same(0, entry.data);
        same(FI_TAGGED | FI_SEND, done(a.tx_cq, id(3)).flags);
    }
}

TEST_P(message, injected_frees_its_buffer_and_counts_without_an_entry)
{
    fid_cntr *sends;

    count_on(a, FI_SEND, sends);
    open_pair();
    size_t size = a.info->tx_attr->inject_size;

    /* The first is injected before there is a session to take it. */
    ok(fi_inject(a.ep, pattern(size, 0).data(), size, a.peer));
    ok(fi_injectdata(a.ep, pattern(size, 1).data(), size, 11, a.peer));
    ok(fi_tinject(a.ep, pattern(size, 2).data(), size, a.peer, 5));
    ok(fi_tinjectdata(a.ep, pattern(size, 3).data(), size, 33, a.peer, 5));
    for (uint64_t i = 0; i < 4; ++i) {
        bytes received(size);

        ok((i < 2) ? recv(b, received, 0, &received) : trecv(received, 5));
        completion entry = done(b.rx_cq, &received);
        same((i % 2) * 11 * i, (entry.flags & FI_REMOTE_CQ_DATA) ? entry.data : 0);
        same(pattern(size, i), received);
    }
    reaches(sends, 4);
    stays_empty(a.tx_cq);
}

TEST_P(message, with_the_inject_flag_frees_its_buffer_and_still_completes)
{
    bytes sent = pattern(200), received(200);

    open_pair();
    ok(send(a, sent, FI_INJECT | FI_DELIVERY_COMPLETE, id(1)));
    std::fill(sent.begin(), sent.end(), 0);
    ok(recv(b, received, 0, id(2)));
    done(b.rx_cq, id(2));
    done(a.tx_cq, id(1));
    same(pattern(200), received);
}

TEST_P(message, too_long_fills_the_buffer_and_reports_the_rest)
{
    open_pair();
    for (size_t size : {size_t(100), 20 * KiB, MiB}) {
        for (bool is_expected : {true, false}) {
            size_t room = size / 3;
            bytes  sent = pattern(size), received(size), expected = slice(sent, 0, room);
            auto   post_receive = [&] {
                ok(fi_trecv(b.ep, received.data(), room, nullptr, b.peer, 0, ~0ul, id(1)));
            };

            is_expected ? post_receive() : void();
            ok(fi_tsenddata(a.ep, sent.data(), size, nullptr, 42, a.peer, 77, id(2)));
            settle();
            is_expected ? void() : post_receive();

            completion entry = failed(b.rx_cq, id(1), FI_ETRUNC);
            same(room, entry.len);
            same(size - room, entry.olen);
            same(77, entry.tag);
            same(42, entry.data);
            expected.resize(size);
            same(expected, received);
            done(a.tx_cq, id(2));
            transfer(a, b);
        }
    }
}

TEST_P(message, finds_no_room_in_a_null_buffer)
{
    bytes data = pattern(8);

    open_pair();
    returns(-FI_EINVAL, fi_send(a.ep, nullptr, 8, nullptr, a.peer, nullptr));
    transfer(a, b);
    returns(-FI_EINVAL, fi_inject(a.ep, nullptr, 8, a.peer));

    ok(fi_recv(b.ep, nullptr, 1024, nullptr, b.peer, id(1)));
    ok(fi_recv(b.ep, nullptr, 1024, nullptr, b.peer, id(2)));
    ok(fi_inject(a.ep, nullptr, 0, a.peer));
    ok(fi_inject(a.ep, data.data(), 8, a.peer));
    done(b.rx_cq, id(1));
    same(8, failed(b.rx_cq, id(2), FI_ETRUNC).olen);
}

TEST_P(message, matches_on_the_bits_that_are_not_ignored)
{
    constexpr uint64_t high = 1ul << 63;
    bytes first = pattern(8, 1), second = pattern(8, 2), other(8), masked(8), exact(8), plain(8);

    open_pair();
    ok(recv(b, plain, 0, &plain));
    ok(trecv(other, 0x1200, 0xff));
    ok(trecv(masked, high | 0x12ee, 0xff));
    ok(trecv(exact, high | 0x1234));
    ok(tsend(first, high | 0x1234));
    ok(tsend(second, high | 0x1234));
    same(high | 0x1234, done(b.rx_cq, &masked).tag);
    same(high | 0x1234, done(b.rx_cq, &exact).tag);
    same(first, masked);
    same(second, exact);
    drain(a.tx_cq, 2);
    stays_empty(b.rx_cq);
}

TEST_P(message, matches_in_send_order_whatever_its_size)
{
    constexpr size_t sizes[] = {MiB, 1, 100 * KiB, 0, 20 * KiB, 300};

    hints->tx_attr->msg_order = hints->rx_attr->msg_order = FI_ORDER_SAS;
    open_pair();
    for (bool is_expected : {true, false}) {
        std::vector<bytes> sent, received(std::size(sizes), bytes(MiB));
        auto               post_receives = [&] {
            for (bytes &buffer : received) {
                ok(trecv(buffer, 3));
            }
        };

        is_expected ? post_receives() : void();
        for (size_t size : sizes) {
            sent.push_back(pattern(size, size));
            ok(fi_tsend(a.ep, sent.back().data(), size, nullptr, a.peer, 3, nullptr));
        }
        settle();
        is_expected ? void() : post_receives();

        drain(b.rx_cq, sent.size());
        drain(a.tx_cq, sent.size());
        for (size_t i = 0; i < sent.size(); ++i) {
            sent[i].resize(MiB);
            same(sent[i], received[i]);
        }
    }
}

TEST_P(message, completes_in_strict_order_on_request)
{
    bytes large = pattern(2 * MiB), small = pattern(1), first(large.size()), second(1);

    hints->rx_attr->comp_order = FI_ORDER_STRICT;
    open_pair();
    for (int round = 0; round < 3; ++round) {
        ok(recv(b, first, 0, id(1)));
        ok(recv(b, second, 0, id(2)));
        ok(send(a, large, 0, nullptr));
        ok(send(a, small, 0, nullptr));
        done(b.rx_cq, id(1));
        same(large, first);
        done(b.rx_cq, id(2));
        drain(a.tx_cq, 2);
    }
}

TEST_P(message, is_seen_by_a_peek_and_stays_there)
{
    open_pair();
    returns(FI_ENOMSG, probe(9, FI_PEEK).err);
    returns(FI_ENOMSG, probe(9, FI_PEEK | FI_CLAIM).err);
    for (size_t size : {size_t(50), MiB}) {
        bytes sent = pattern(size), received(size);

        ok(fi_tsenddata(a.ep, sent.data(), size, nullptr, 42, a.peer, 9, id(1)));
        stays_empty(b.rx_cq);
        completion entry = probe_until_found(9, FI_PEEK);
        same(size, entry.len);
        same(9, entry.tag);
        same(42, entry.data);
        same(FI_REMOTE_CQ_DATA, entry.flags & FI_REMOTE_CQ_DATA);

        ok(trecv(received, 9));
        done(b.rx_cq, &received);
        done(a.tx_cq, id(1));
        same(sent, received);
    }
}

TEST_P(message, once_claimed_goes_to_its_claimant_alone)
{
    open_pair();
    for (size_t size : {size_t(50), MiB}) {
        bytes first = pattern(size, 1), second = pattern(size, 2), claimed(size), other(size);

        ok(tsend(first, 9));
        same(size, probe_until_found(9, FI_PEEK | FI_CLAIM).len);
        ok(trecv(other, 9));
        stays_empty(b.rx_cq);
        ok(tsend(second, 9));
        done(b.rx_cq, &other);

        completion entry = probe(9, FI_CLAIM, &claimed);
        ok(-entry.err);
        same(size, entry.len);
        same(first, claimed);
        same(second, other);
        drain(a.tx_cq, 2);
    }
}

TEST_P(message, once_discarded_is_gone_and_its_send_completes)
{
    open_pair();
    for (size_t size : {size_t(50), MiB}) {
        bytes sent = pattern(size), untouched(size);

        ok(tsend(sent, 9));
        probe_until_found(9, FI_PEEK | FI_DISCARD);
        done(a.tx_cq, &sent);

        ok(tsend(sent, 9));
        probe_until_found(9, FI_PEEK | FI_CLAIM);
        ok(-probe(9, FI_CLAIM | FI_DISCARD, &untouched).err);
        done(a.tx_cq, &sent);

        returns(FI_ENOMSG, probe(9, FI_PEEK).err);
        same(bytes(size), untouched);
    }
}

TEST_P(message, passes_over_a_cancelled_receive)
{
    bytes sent = pattern(8), cancelled(8), kept(8), plain(8);

    open_pair();
    ok(trecv(cancelled, 1));
    ok(trecv(kept, 1));
    ok(recv(b, plain, 0, &plain));
    ok(fi_cancel(&b.ep->fid, &cancelled));
    ok(fi_cancel(&b.ep->fid, &plain));
    same(FI_TAGGED | FI_RECV, failed(b.rx_cq, &cancelled, FI_ECANCELED).flags);
    same(FI_MSG | FI_RECV, failed(b.rx_cq, &plain, FI_ECANCELED).flags);

    ok(tsend(sent, 1));
    done(b.rx_cq, &kept);
    done(a.tx_cq, &sent);
    same(bytes(8), cancelled);

    fi_cancel(&b.ep->fid, &kept);
    stays_empty(b.rx_cq);
}

TEST_P(message, outlives_the_endpoint_that_sent_it)
{
    bytes sent = pattern(1000), received(1000);

    open_pair();
    transfer(a, b);
    b.is_paused = true;
    for (int i = 0; i < 10; ++i) {
        ok(send(a, sent, FI_INJECT_COMPLETE, nullptr));
    }
    drain(a.tx_cq, 10);
    close(a.ep);

    b.is_paused = false;
    settle();
    for (int i = 0; i < 10; ++i) {
        ok(recv(b, received, 0, id(1)));
        done(b.rx_cq, id(1));
        same(sent, received);
    }
}

/* The buffers are freed as soon as the endpoint is closed, so a sanitizer sees any later use. */
TEST_P(message, in_flight_is_dropped_in_silence_by_a_close)
{
    bytes incoming = pattern(4 * MiB);

    open_pair();
    transfer(a, b);
    {
        bytes outgoing = pattern(4 * MiB), matched(4 * MiB), unmatched(8);

        b.is_paused = true;
        ok(send(a, outgoing, 0, id(1)));
        ok(recv(a, matched, 0, id(2)));
        ok(recv(a, unmatched, 0, id(3)));
        ok(send(b, incoming, FI_DELIVERY_COMPLETE, id(4)));
        close(a.ep);
    }

    b.is_paused = false;
    same(4, (uintptr_t)next(b.tx_cq).op_context);
    stays_empty(a.tx_cq);
    stays_empty(a.rx_cq);
}

TEST_P(message, is_refused_by_a_full_queue_and_none_is_lost)
{
    bytes    sent  = pattern(2 * KiB), received(sent.size());
    uint64_t count = 0;
    ssize_t  result;

    hints->domain_attr->resource_mgmt  = FI_RM_ENABLED;
    cq_attr.size                       = 4;
    open_domain(a).info->tx_attr->size = 1500;
    a.ep                               = open_endpoint(a);
    open_domain(b);
    join_pair();
    while ((result = send(a, sent, FI_MATCH_COMPLETE, id(count))) == 0) {
        require(++count < 100000, "the queue has no end");
    }
    returns(-FI_EAGAIN, result);
    require(count >= a.info->tx_attr->size, "the queue is shorter than it is said to be");

    /* Neither completion queue is read until every message has been received. */
    for (uint64_t i = 0; i < count; ++i) {
        post([&] { return recv(b, received, 0, id(i)); });
        progress();
    }
    drain(b.rx_cq, count);
    drain(a.tx_cq, count);
    stays_empty(a.tx_cq);
    transfer(a, b);
}

TEST_P(message, is_held_until_there_is_a_receive)
{
    constexpr uint32_t count = 3000;
    uint32_t           received;

    open_pair();
    for (uint32_t i = 0; i < count; ++i) {
        post([&] { return fi_inject(a.ep, &i, sizeof(i), a.peer); });
    }
    for (uint32_t i = 0; i < count; ++i) {
        ok(fi_recv(b.ep, &received, sizeof(received), nullptr, b.peer, nullptr));
        done(b.rx_cq, nullptr);
        same(i, received);
    }
}

class multi_receive : public fabric_test
{
  protected:
    void open_with_minimum(size_t minimum)
    {
        hints->caps |= FI_MULTI_RECV;
        before_enable.push_back([=](node &, fid_ep *ep) {
            ok(fi_setopt(&ep->fid, FI_OPT_ENDPOINT, FI_OPT_MIN_MULTI_RECV, &minimum,
                         sizeof(minimum)));
        });
        open_pair();
    }

    /* Reads a buffer's entries up to its release, and returns its messages in order of place. */
    std::vector<bytes> collect(bytes &buffer)
    {
        std::vector<completion> entries;
        std::vector<bytes>      messages;
        size_t                  offset = 0;

        do {
            entries.push_back(done(b.rx_cq, &buffer));
        } while (!(entries.back().flags & FI_MULTI_RECV));

        for (size_t turn = 0; turn < entries.size(); ++turn) {
            for (const completion &entry : entries) {
                if ((entry.flags & FI_RECV) && (entry.buf == buffer.data() + offset)) {
                    messages.push_back(slice(buffer, offset, entry.len));
                    offset += entry.len;
                }
            }
        }
        return messages;
    }
};

FABRIC_SUITE(multi_receive, FI_EP_RDM, FI_EP_MSG, FI_EP_DGRAM);

TEST_P(multi_receive, packs_messages_until_the_space_is_under_the_minimum)
{
    open_with_minimum(100);
    for (size_t size : {size_t(101), 300 * KiB}) {
        for (bool is_expected : {true, false}) {
            /* Exactly the minimum is left after two, so a third goes in. The fourth does not. */
            bytes sent[] = {pattern(size, 1), pattern(size, 2), pattern(3, 3), pattern(50, 4)};
            bytes first(2 * size + 100), second(149);
            auto  post_receives = [&] {
                ok(recv(b, first, FI_MULTI_RECV, &first));
                ok(recv(b, second, 0, &second));
            };

            is_expected ? post_receives() : void();
            for (int i = 0; i < 3; ++i) {
                ok(send(a, sent[i], 0, nullptr));
            }
            settle();
            is_expected ? void() : post_receives();

            std::vector<bytes> messages = collect(first);
            same(3, messages.size());
            for (int i = 0; i < 3; ++i) {
                same(sent[i], messages[i]);
            }
            ok(send(a, sent[3], 0, nullptr));
            same(50, done(b.rx_cq, &second).len);
            drain(a.tx_cq, 4);
        }
    }
}

TEST_P(multi_receive, reports_the_release_even_if_completions_are_selective)
{
    bytes sent = pattern(40), buffer(100);

    rx_bind |= FI_SELECTIVE_COMPLETION;
    hints->rx_attr->op_flags = FI_MULTI_RECV;
    open_with_minimum(40);
    ok(fi_recv(b.ep, buffer.data(), buffer.size(), nullptr, b.peer, &buffer));
    ok(send(a, sent, 0, nullptr));
    done(a.tx_cq, nullptr);
    stays_empty(b.rx_cq);

    ok(send(a, sent, 0, nullptr));
    same(FI_MULTI_RECV, done(b.rx_cq, &buffer).flags & FI_MULTI_RECV);
    same(sent, slice(buffer, 40, 40));
    done(a.tx_cq, nullptr);
}

TEST_P(multi_receive, is_released_by_a_cancel)
{
    bytes sent = pattern(40), buffer(1000);

    open_with_minimum(40);
    ok(recv(b, buffer, FI_MULTI_RECV, &buffer));
    ok(send(a, sent, 0, nullptr));
    same(0, done(b.rx_cq, &buffer).flags & FI_MULTI_RECV);
    done(a.tx_cq, nullptr);

    ok(fi_cancel(&b.ep->fid, &buffer));
    failed(b.rx_cq, &buffer, FI_ECANCELED);
    transfer(a, b);
}

/* `b` receives from `a` and `c`. */
class sender : public fabric_test
{
  protected:
    void open_trio()
    {
        open_pair();
        c.peer = insert(open_node(c), name_of(&b.ep->fid));
    }

    bytes from_a = pattern(30, 1), from_c = pattern(30, 2), first = bytes(30), second = bytes(30);
};

FABRIC_SUITE(sender, FI_EP_RDM, FI_EP_DGRAM);

TEST_P(sender, is_selected_by_a_directed_receive)
{
    hints->caps |= FI_DIRECTED_RECV;
    open_trio();
    ok(fi_recv(b.ep, first.data(), 30, nullptr, insert(b, name_of(&c.ep->fid)), &first));
    ok(send(a, from_a, 0, nullptr));
    done(a.tx_cq, nullptr);
    stays_empty(b.rx_cq);

    ok(send(c, from_c, 0, nullptr));
    done(b.rx_cq, &first);
    ok(recv(b, second, 0, &second));
    done(b.rx_cq, &second);
    same(from_c, first);
    same(from_a, second);
}

TEST_P(sender, is_not_selected_without_the_capability)
{
    open_trio();
    ok(recv(b, first, 0, &first));
    ok(send(c, from_c, 0, nullptr));
    done(b.rx_cq, &first);
    same(from_c, first);
}

TEST_P(sender, is_unknown_until_inserted_even_for_a_message_that_waits)
{
    hints->caps |= FI_DIRECTED_RECV | FI_SOURCE;
    open_trio();
    ok(send(c, from_c, 0, nullptr));
    ok(send(c, from_c, FI_DELIVERY_COMPLETE, nullptr));
    ok(fi_recv(b.ep, first.data(), 30, nullptr, FI_ADDR_UNSPEC, &first));
    same(FI_ADDR_NOTAVAIL, done(b.rx_cq, &first).source);
    settle();

    fi_addr_t address = insert(b, name_of(&c.ep->fid));
    ok(fi_recv(b.ep, second.data(), 30, nullptr, address, &second));
    same(address, done(b.rx_cq, &second).source);
}

TEST_P(sender, is_still_named_once_a_new_connection_has_replaced_that_of_the_message)
{
    hints->caps |= FI_SOURCE;
    open_pair();
    ok(send(a, from_a, FI_DELIVERY_COMPLETE, nullptr));
    done(a.tx_cq, nullptr);

    /* `b` offers to close the unused connection, and finds a use for it before `a` agrees. */
    ok(fi_av_remove(a.av, &a.peer, 1, 0));
    a.is_paused = true;
    settle();
    ok(send(b, from_c, FI_DELIVERY_COMPLETE, nullptr));
    settle();
    a.is_paused = false;
    done(b.tx_cq, nullptr);

    ok(recv(b, first, 0, &first));
    same(b.peer, done(b.rx_cq, &first).source);
}

TEST_P(sender, is_named_by_a_receive_and_by_a_peek)
{
    fi_context2   context;
    fi_msg_tagged wanted = {nullptr, nullptr, 0, FI_ADDR_UNSPEC, 4, 0, &context, 0};
    completion    entry;

    hints->caps |= FI_SOURCE;
    open_trio();
    fi_addr_t address = insert(b, name_of(&c.ep->fid));

    ok(fi_tinject(c.ep, from_c.data(), 30, c.peer, 4));
    progress_until([&] {
        ok(fi_trecvmsg(b.ep, &wanted, FI_PEEK));
        return (entry = next(b.rx_cq)).err != FI_ENOMSG;
    });
    same(address, entry.source);

    ok(recv(b, first, 0, &first));
    ok(fi_inject(a.ep, from_a.data(), 30, a.peer));
    same(b.peer, done(b.rx_cq, &first).source);
}

TEST_P(sender, if_unknown_is_an_error_that_holds_its_address)
{
    hints->caps |= FI_SOURCE | FI_SOURCE_ERR;
    open_trio();
    ok(recv(b, first, 0, &first));
    ok(fi_inject(c.ep, from_c.data(), 30, c.peer));
    completion entry = failed(b.rx_cq, &first, FI_EADDRNOTAVAIL);
    auto      *name  = static_cast<uint8_t *>(entry.err_data);

    same(30, entry.len);
    same(from_c, first);
    b.peer = insert(b, bytes(name, name + entry.err_data_size));
    transfer(b, c);

    /* Into the caller's buffer, this time. */
    bytes own_buffer(128);
    ok(fi_av_remove(b.av, &b.peer, 1, 0));
    ok(recv(b, first, 0, &first));
    ok(fi_inject(c.ep, from_c.data(), 30, c.peer));
    progress_until([&] { return fi_cq_read(b.rx_cq, &entry, 1) == -FI_EAVAIL; });
    entry.err_data      = own_buffer.data();
    entry.err_data_size = own_buffer.size();
    returns(1, fi_cq_readerr(b.rx_cq, &entry, 0));
    same(name_of(&c.ep->fid), slice(own_buffer, 0, entry.err_data_size));
}

TEST_P(sender, may_be_the_receiver_or_its_neighbour)
{
    hints->caps |= FI_DIRECTED_RECV;
    open_node(a);
    a.peer = insert(a, name_of(&a.ep->fid));

    node neighbour = a;
    neighbour.ep   = open_endpoint(a);
    for (size_t size : size_spread) {
        transfer(a, a, size);
    }

    a.peer = insert(a, name_of(&neighbour.ep->fid));
    for (size_t size : size_spread) {
        transfer(a, neighbour, size);
        transfer(neighbour, a, size);
    }
}

TEST_P(sender, reaches_a_peer_that_was_removed_and_inserted_again)
{
    open_pair();
    ok(send(a, from_a, 0, nullptr));
    done(a.tx_cq, nullptr);
    ok(fi_av_remove(a.av, &a.peer, 1, 0));
    returns(-FI_EINVAL, send(a, from_a, 0, nullptr));
    returns(-FI_EINVAL, fi_inject(a.ep, from_a.data(), 30, 12345));

    ok(recv(b, first, 0, &first));
    done(b.rx_cq, &first);

    /* The index now leads elsewhere. */
    c.peer = insert(open_node(c), name_of(&a.ep->fid));
    same(a.peer, insert(a, name_of(&c.ep->fid)));
    transfer(a, c);
    a.peer = insert(a, name_of(&b.ep->fid));
    transfer(a, b);
}
