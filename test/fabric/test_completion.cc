/* How a program learns of completions: queues, counters, levels, waiting, and triggers. */
#include "fixture.h"

#include <future>
#include <poll.h>
#include <sys/epoll.h>

class completing : public fabric_test
{
  protected:
    bytes sent = pattern(100), received = bytes(100);
};

FABRIC_SUITE(completing, FI_EP_RDM, FI_EP_MSG);

TEST_P(completing, is_selective_only_in_the_direction_bound_so)
{
    fid_cntr *sends, *receives;

    tx_bind |= FI_SELECTIVE_COMPLETION;
    count_on(a, FI_SEND, sends);
    count_on(b, FI_RECV, receives);
    open_pair();
    ok(send(a, sent, 0, id(1)));
    ok(fi_send(a.ep, sent.data(), sent.size(), nullptr, a.peer, id(2)));
    ok(send(a, sent, FI_COMPLETION, id(3)));
    for (int i = 0; i < 3; ++i) {
        ok(recv(b, received, 0, id(4)));
        done(b.rx_cq, id(4));
    }
    reaches(sends, 3);
    reaches(receives, 3);
    done(a.tx_cq, id(3));
    stays_empty(a.tx_cq);
}

TEST_P(completing, follows_the_endpoints_flags_unless_the_call_has_its_own)
{
    tx_bind |= FI_SELECTIVE_COMPLETION;
    rx_bind |= FI_SELECTIVE_COMPLETION;
    hints->tx_attr->op_flags = hints->rx_attr->op_flags = FI_COMPLETION;
    open_pair();
    ok(recv(b, received, 0, id(1)));
    ok(fi_recv(b.ep, received.data(), received.size(), nullptr, b.peer, id(2)));
    ok(send(a, sent, 0, id(3)));
    ok(fi_send(a.ep, sent.data(), sent.size(), nullptr, a.peer, id(4)));
    done(b.rx_cq, id(2));
    done(a.tx_cq, id(4));
    stays_empty(a.tx_cq);

    uint64_t flags = FI_TRANSMIT;
    ok(fi_control(&a.ep->fid, FI_GETOPSFLAG, &flags));
    same(FI_COMPLETION, flags & FI_COMPLETION);
    flags = FI_TRANSMIT;
    ok(fi_control(&a.ep->fid, FI_SETOPSFLAG, &flags));
    ok(fi_send(a.ep, sent.data(), sent.size(), nullptr, a.peer, id(5)));

    /* A failure is never left out. */
    ok(fi_recv(b.ep, received.data(), 1, nullptr, b.peer, id(6)));
    failed(b.rx_cq, id(6), FI_ETRUNC);
    stays_empty(a.tx_cq);
}

TEST_P(completing, through_an_alias_follows_the_aliases_flags)
{
    fid_ep *alias;

    tx_bind |= FI_SELECTIVE_COMPLETION;
    open_pair();
    ok(fi_ep_alias(a.ep, &alias, FI_TRANSMIT | FI_COMPLETION));
    own(alias);
    ok(fi_send(a.ep, sent.data(), sent.size(), nullptr, a.peer, id(1)));
    ok(fi_send(alias, sent.data(), sent.size(), nullptr, a.peer, id(2)));
    done(a.tx_cq, id(2));
    stays_empty(a.tx_cq);

    returns(-FI_EBUSY, fi_close(&a.ep->fid));
    close(alias);
    for (int i = 0; i < 2; ++i) {
        ok(recv(b, received, 0, id(3)));
        done(b.rx_cq, id(3));
    }
}

TEST_P(completing, at_the_inject_level_needs_nothing_of_the_peer)
{
    open_pair();
    transfer(a, b);
    b.is_paused = true;
    ok(send(a, sent, FI_INJECT_COMPLETE, id(1)));
    done(a.tx_cq, id(1));
    std::fill(sent.begin(), sent.end(), 0);

    /* Nor does the message need any more of its sender. */
    a.is_paused = true;
    ok(recv(b, received, 0, id(2)));
    done(b.rx_cq, id(2));
    same(pattern(100), received);
}

TEST_P(completing, at_the_delivery_level_waits_for_the_peer_to_process_it)
{
    open_pair();
    transfer(a, b);
    for (size_t size : {size_t(0), size_t(100), MiB}) {
        sent     = pattern(size);
        received = bytes(size);
        ok(recv(b, received, 0, id(1)));
        b.is_paused = true;
        ok(send(a, sent, FI_DELIVERY_COMPLETE, id(2)));
        stays_empty(a.tx_cq);

        b.is_paused = false;
        done(a.tx_cq, id(2));
        same(sent, received);
        done(b.rx_cq, id(1));
    }
}

/* Programs go and block elsewhere once they have their message. */
TEST_P(completing, at_any_level_needs_no_call_after_the_receivers_entry)
{
    open_pair();
    for (uint64_t level : {FI_TRANSMIT_COMPLETE, FI_DELIVERY_COMPLETE, FI_MATCH_COMPLETE}) {
        for (size_t size : {size_t(1), size_t(1), MiB}) {
            completion entry;

            sent = received = bytes(size);
            b.is_paused     = true;
            ok(recv(b, received, 0, id(1)));
            ok(send(a, sent, level, id(2)));
            progress_until([&] { return fi_cq_read(b.rx_cq, &entry, 1) == 1; });
            done(a.tx_cq, id(2));
        }
    }
}

TEST_P(completing, at_the_match_level_waits_for_a_receive)
{
    open_pair();
    ok(send(a, sent, FI_TRANSMIT_COMPLETE, id(1)));
    done(a.tx_cq, id(1));
    ok(send(a, sent, FI_MATCH_COMPLETE, id(2)));
    ok(recv(b, received, 0, id(3)));
    done(b.rx_cq, id(3));
    stays_empty(a.tx_cq);

    ok(recv(b, received, 0, id(4)));
    done(a.tx_cq, id(2));
    done(b.rx_cq, id(4));
}

TEST_P(completing, comes_although_more_was_promised_and_never_sent)
{
    open_pair();
    for (int i = 0; i < 3; ++i) {
        ok(send(a, sent, FI_MORE, id(1)));
        ok(recv(b, received, FI_MORE, id(2)));
        done(b.rx_cq, id(2));
        done(a.tx_cq, id(1));
    }
}

class queue : public fabric_fixture
{
  protected:
    bytes sent = pattern(100), received = bytes(100);
};

TEST_F(queue, writes_only_the_bytes_of_its_format)
{
    const std::pair<fi_cq_format, size_t> formats[] = {
        {FI_CQ_FORMAT_CONTEXT, sizeof(fi_cq_entry)},
        {FI_CQ_FORMAT_MSG, sizeof(fi_cq_msg_entry)},
        {FI_CQ_FORMAT_DATA, sizeof(fi_cq_data_entry)},
        {FI_CQ_FORMAT_TAGGED, sizeof(fi_cq_tagged_entry)}};

    for (auto [format, size] : formats) {
        fid_cntr *receives;
        bytes     entries(200, 0xff);

        cq_attr.format = format;
        count_on(a, FI_RECV, receives);
        open_node(a);
        before_enable.clear();
        a.peer = insert(a, name_of(&a.ep->fid));
        returns(-FI_EAGAIN, fi_cq_read(a.rx_cq, entries.data(), 4));
        for (int i = 1; i <= 3; ++i) {
            ok(fi_trecv(a.ep, received.data(), 100, nullptr, a.peer, 9, 0, id(i)));
            ok(fi_tinjectdata(a.ep, sent.data(), 50, 42, a.peer, 9));
        }
        reaches(receives, 3);

        returns(2, fi_cq_read(a.rx_cq, entries.data(), 2));
        returns(1, fi_cq_read(a.rx_cq, &entries[2 * size], 2));
        same(bytes(200 - 3 * size, 0xff), slice(entries, 3 * size, 200 - 3 * size));
        for (int i = 0; i < 3; ++i) {
            fi_cq_tagged_entry entry = {nullptr, 0, 50, nullptr, 42, 9};

            memcpy(&entry, &entries[i * size], size);
            same(i + 1, (uintptr_t)entry.op_context);
            same(50, entry.len);
            same(42, entry.data);
            same(9, entry.tag);
        }
    }
}

TEST_F(queue, stops_at_an_error_until_it_is_taken)
{
    fi_cq_tagged_entry entries[4];
    fi_cq_err_entry    error = {};
    fid_cntr          *receives;

    count_on(b, FI_RECV, receives);
    open_pair();
    returns(-FI_EAGAIN, fi_cq_readerr(b.rx_cq, &error, 0));
    for (size_t room : {100, 1, 100}) {
        ok(fi_recv(b.ep, received.data(), room, nullptr, b.peer, id(room)));
        ok(fi_inject(a.ep, sent.data(), 100, a.peer));
    }
    reaches(receives, 2);
    same(1, fi_cntr_readerr(receives));

    returns(1, fi_cq_read(b.rx_cq, entries, 4));
    returns(-FI_EAVAIL, fi_cq_read(b.rx_cq, entries, 4));
    returns(-FI_EAVAIL, fi_cq_read(b.rx_cq, entries, 4));
    returns(1, fi_cq_readerr(b.rx_cq, &error, 0));
    same(FI_ETRUNC, error.err);
    returns(-FI_EAGAIN, fi_cq_readerr(b.rx_cq, &error, 0));
    returns(1, fi_cq_read(b.rx_cq, entries, 4));
}

TEST_F(queue, ends_a_wait_at_a_timeout_or_a_signal)
{
    completion entry;

    open_domain(a);
    for (fi_wait_obj kind : {FI_WAIT_UNSPEC, FI_WAIT_FD, FI_WAIT_YIELD}) {
        cq_attr.wait_obj = kind;
        fid_cq *cq       = open_cq(a);

        returns(-FI_EAGAIN, fi_cq_sread(cq, &entry, 1, nullptr, 0));
        returns(-FI_EAGAIN, fi_cq_sread(cq, &entry, 1, nullptr, 2));
        ok(fi_cq_signal(cq));
        returns(-FI_EAGAIN, fi_cq_sread(cq, &entry, 1, nullptr, -1));

        auto signaller = std::async(std::launch::async, [&] {
            usleep(2000);
            fi_cq_signal(cq);
        });
        returns(-FI_EAGAIN, fi_cq_sread(cq, &entry, 1, nullptr, -1));
    }
}

TEST_F(queue, of_events_gives_back_what_is_written_to_it)
{
    fi_eq_attr      attr  = {4, FI_WRITE, FI_WAIT_FD};
    fi_eq_entry     entry = {nullptr, id(7), 42}, read = {};
    fi_eq_err_entry error = {};
    fid_eq         *eq;
    uint32_t        type;

    ok(fi_eq_open(open_domain(a).fabric, &attr, &eq, nullptr));
    own(eq);
    returns(-FI_EAGAIN, fi_eq_sread(eq, &type, &read, sizeof(read), 2, 0));
    returns(-FI_EAGAIN, fi_eq_readerr(eq, &error, 0));
    returns(sizeof(entry), fi_eq_write(eq, FI_NOTIFY, &entry, sizeof(entry), 0));
    returns(sizeof(entry), fi_eq_read(eq, &type, &read, sizeof(read), FI_PEEK));
    returns(sizeof(entry), fi_eq_sread(eq, &type, &read, sizeof(read), -1, 0));
    same(FI_NOTIFY, type);
    same(42, read.data);
    returns(-FI_EAGAIN, fi_eq_read(eq, &type, &read, sizeof(read), 0));
}

TEST_F(queue, counter_ends_a_wait_at_its_value_an_error_or_a_timeout)
{
    cntr_attr.wait_obj = FI_WAIT_UNSPEC;
    fid_cntr *counter  = open_counter(open_domain(a));

    ok(fi_cntr_set(counter, 1ul << 40));
    ok(fi_cntr_add(counter, 2));
    ok(fi_cntr_seterr(counter, 10));
    ok(fi_cntr_adderr(counter, 3));
    same((1ul << 40) + 2, fi_cntr_read(counter));
    same(13, fi_cntr_readerr(counter));

    ok(fi_cntr_set(counter, 5));
    ok(fi_cntr_wait(counter, 5, -1));
    returns(-FI_ETIMEDOUT, fi_cntr_wait(counter, 6, 2));

    auto waiter = std::async(std::launch::async, fi_cntr_wait, counter, 6, patience_ms);
    usleep(2000);
    ok(fi_cntr_add(counter, 1));
    ok(waiter.get());

    /* Only an error that comes during the wait ends it, so they keep coming. */
    waiter = std::async(std::launch::async, fi_cntr_wait, counter, 7, patience_ms);
    while (waiter.wait_for(std::chrono::milliseconds(1)) != std::future_status::ready) {
        ok(fi_cntr_adderr(counter, 1));
    }
    returns(-FI_EAVAIL, waiter.get());
}

/* `b` sleeps, while another thread drives `a`. */
class waiting : public fabric_test
{
  protected:
    void SetUp() override
    {
        fabric_test::SetUp();
        cq_attr.wait_obj = cntr_attr.wait_obj = FI_WAIT_FD;
    }

    /* For each size, posts a receive, and has `sleep` wait for it while it is sent. */
    void for_each_message(const std::function<void()> &sleep)
    {
        b.is_paused = true;
        for (size_t size : {size_t(1), size_t(1), 4 * MiB, size_t(1)}) {
            bytes sent = pattern(size), received(size);

            ok(recv(b, received, 0, id(1)));
            auto sender = std::async(std::launch::async, [&] {
                usleep(1000);
                ok(send(a, sent, FI_DELIVERY_COMPLETE, id(2)));
                done(a.tx_cq, id(2));
            });
            sleep();
            sender.get();
            same(sent, received);
        }
    }

    static bool is_readable(fid_t object, int timeout)
    {
        pollfd wanted = {-1, POLLIN, 0};

        ok(fi_control(object, FI_GETWAIT, &wanted.fd));
        return poll(&wanted, 1, timeout) == 1;
    }

    /* The loop of fi_poll(3), which must not spin either. */
    void sleep_until(fid_t object, const std::function<bool()> &condition)
    {
        for (int turn = 0; !condition(); ++turn) {
            require(turn < 100000, "it never sleeps");
            if (fi_trywait(b.fabric, &object, 1) == 0) {
                require(is_readable(object, patience_ms), "it was not woken");
            }
        }
    }

    bool has_entry()
    {
        return fi_cq_read(b.rx_cq, &entry, 1) == 1;
    }

    completion entry;
    fid_cntr  *receives = nullptr;
};

FABRIC_SUITE(waiting, FI_EP_RDM, FI_EP_MSG);

TEST_P(waiting, in_a_queue_drives_the_transfer)
{
    open_pair();
    for_each_message([&] { returns(1, fi_cq_sread(b.rx_cq, &entry, 1, nullptr, patience_ms)); });
}

TEST_P(waiting, in_a_counter_drives_the_transfer_even_with_no_wait_object)
{
    uint64_t count = 0;

    cq_attr.wait_obj = cntr_attr.wait_obj = FI_WAIT_NONE;
    count_on(b, FI_RECV, receives);
    open_pair();
    for_each_message([&] { ok(fi_cntr_wait(receives, ++count, patience_ms)); });
}

TEST_P(waiting, on_the_descriptor_of_a_queue_or_counter_is_woken)
{
    uint64_t count = 4;

    count_on(b, FI_RECV, receives);
    open_pair();
    for_each_message([&] { sleep_until(&b.rx_cq->fid, [&] { return has_entry(); }); });
    for_each_message([&] {
        ++count;
        sleep_until(&receives->fid, [&] { return fi_cntr_read(receives) == count; });
    });
}

/* Mercury puts it in a set of its own, and Mercury's programs put that in theirs. */
TEST_P(waiting, on_a_descriptor_that_is_nested_three_deep_is_woken)
{
    fid_t  queue;
    pollfd outer = {-1, POLLIN, 0};
    int    sets[3];

    open_pair();
    queue = &b.rx_cq->fid;
    ok(fi_control(queue, FI_GETWAIT, &outer.fd));
    for (int &set : sets) {
        epoll_event event = {EPOLLIN, {}};

        set = epoll_create1(EPOLL_CLOEXEC);
        ok(epoll_ctl(set, EPOLL_CTL_ADD, outer.fd, &event));
        outer.fd = set;
    }

    for_each_message([&] {
        while (!has_entry()) {
            require((fi_trywait(b.fabric, &queue, 1) != 0) || (poll(&outer, 1, patience_ms) == 1),
                    "it was not woken");
        }
    });
    for (int set : sets) {
        ::close(set);
    }
}

TEST_P(waiting, is_refused_while_there_is_an_entry_and_quiet_after)
{
    bytes sent = pattern(8), received(8);

    count_on(b, FI_RECV, receives);
    open_pair();
    fid_t object = &b.rx_cq->fid;

    ok(recv(b, received, 0, id(1)));
    ok(send(a, sent, 0, id(2)));
    reaches(receives, 1);
    returns(-FI_EAGAIN, fi_trywait(b.fabric, &object, 1));
    done(b.rx_cq, id(1));
    progress_until([&] { return !fi_trywait(b.fabric, &object, 1) && !is_readable(object, 0); });

    /* An entry that the program's own call makes must wake it too. */
    ok(recv(b, received, 0, id(3)));
    progress_until([&] { return fi_trywait(b.fabric, &object, 1) == 0; });
    ok(fi_cancel(&b.ep->fid, id(3)));
    require(is_readable(object, patience_ms), "it was not woken");
}

TEST_P(waiting, on_a_wait_set_is_woken_by_any_member)
{
    fi_wait_attr attr = {FI_WAIT_FD, 0};
    fid_wait    *set;

    open_domain(b);
    ok(fi_wait_open(b.fabric, &attr, &set));
    own(set);
    cq_attr.wait_obj = cntr_attr.wait_obj = FI_WAIT_SET;
    cq_attr.wait_set = cntr_attr.wait_set = set;
    b.rx_cq                               = open_cq(b);
    fid_cntr *counter                     = open_counter(b);
    returns(-FI_ETIMEDOUT, fi_wait(set, 2));
    returns(-FI_EBUSY, fi_close(&set->fid));

    cq_attr.wait_obj = FI_WAIT_NONE;
    open_node(a);
    join_pair();
    for_each_message([&] {
        while (!has_entry()) {
            ok(fi_wait(set, patience_ms));
        }
    });
    for_each_message([&] { sleep_until(&set->fid, [&] { return has_entry(); }); });

    auto adder = std::async(std::launch::async, [&] {
        usleep(1000);
        fi_cntr_add(counter, 1);
    });
    while (fi_cntr_read(counter) == 0) {
        ok(fi_wait(set, patience_ms));
    }
}

TEST_P(waiting, with_a_poll_set_names_the_members_that_have_news)
{
    fi_poll_attr attr = {};
    fid_poll    *set;
    void        *found[4];

    count_on(b, FI_RECV, receives);
    open_pair();
    ok(fi_poll_open(b.domain, &attr, &set));
    own(set);
    for (fid_t member : {&b.tx_cq->fid, &b.rx_cq->fid, &receives->fid}) {
        ok(fi_poll_add(set, member, 0));
    }
    returns(0, fi_poll(set, found, 4));

    for_each_message([&] {
        int count;

        while ((count = fi_poll(set, found, 4)) == 0) {
            sched_yield();
        }
        returns(2, count);
        require(std::count(found, found + 2, &b.rx_cq) && std::count(found, found + 2, &receives),
                "the contexts are other members'");
        returns(1, fi_poll(set, found, 4));
        require(has_entry(), "the queue is empty");
    });

    ok(fi_poll_del(set, &receives->fid, 0));
    ok(fi_cntr_add(receives, 1));
    returns(0, fi_poll(set, found, 4));

    /* As with libfabric's own providers, a set may be closed before its members. */
    fid_cq *member = open_cq(b);
    ok(fi_poll_add(set, &member->fid, 0));
    returns(-FI_EBUSY, fi_close(&member->fid));
    close(set);
    close(member);
}
