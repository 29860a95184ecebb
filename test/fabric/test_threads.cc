/* Threads: the program's, on shared objects, and the provider's own. */
#include "fixture.h"

#include <atomic>
#include <thread>

class threads : public fabric_test
{
};

FABRIC_SUITE(threads, FI_EP_RDM, FI_EP_MSG);

/* Any thread may read any entry, so each operation's context is a flag for its owner. */
TEST_P(threads, share_endpoints_queues_and_regions)
{
    constexpr int            count = 4, rounds = 100;
    bytes                    total(8);
    std::vector<std::thread> team;

    hints->caps |= FI_ATOMIC;
    hints->domain_attr->threading = FI_THREAD_SAFE;
    hints->tx_attr->op_flags      = FI_DELIVERY_COMPLETE;
    open_pair();
    open_region(b, total, 0);

    auto work = [&](uint64_t tag) {
        for (uint64_t round = 0, one = 1; round < rounds; ++round) {
            size_t           size = (round % 20) ? 40 : 200 * KiB;
            bytes            sent = pattern(size, tag * rounds + round), received(size);
            std::atomic<int> pending(3);
            fid_mr          *region;

            ok(fi_mr_reg(b.domain, &one, 8, FI_REMOTE_READ, 0, tag + 1, 0, &region, nullptr));
            ok(fi_tsend(a.ep, sent.data(), size, nullptr, a.peer, tag, &pending));
            ok(fi_trecv(b.ep, received.data(), size, nullptr, b.peer, tag, 0, &pending));
            ok(fi_atomic(a.ep, &one, 1, nullptr, a.peer, 0, 0, FI_UINT64, FI_SUM, &pending));
            progress_until([&] {
                for (fid_cq *cq : {a.tx_cq, b.rx_cq}) {
                    fi_cq_tagged_entry entry;

                    if (fi_cq_read(cq, &entry, 1) == 1) {
                        --*static_cast<std::atomic<int> *>(entry.op_context);
                    }
                }
                return pending == 0;
            });
            same(sent, received);
            ok(fi_close(&region->fid));
        }
    };

    for (int i = 0; i < count; ++i) {
        team.emplace_back(work, i);
    }
    for (std::thread &member : team) {
        member.join();
    }
    same(count * rounds, *reinterpret_cast<uint64_t *>(total.data()));
}

TEST_P(threads, may_post_while_another_sleeps_in_the_queue)
{
    bytes sent = pattern(MiB), received(MiB);

    hints->domain_attr->threading = FI_THREAD_SAFE;
    cq_attr.wait_obj              = FI_WAIT_UNSPEC;
    open_pair();
    a.is_paused = true;
    for (size_t size : {size_t(8), MiB, size_t(8)}) {
        completion  entry;
        ssize_t     result;
        std::thread sleeper(
            [&] { result = fi_cq_sread(a.tx_cq, &entry, 1, nullptr, patience_ms); });

        usleep(2000);
        ok(recv(b, received, 0, id(1)));
        ok(fi_send(a.ep, sent.data(), size, nullptr, a.peer, id(2)));
        done(b.rx_cq, id(1));
        sleeper.join();
        returns(1, result);
    }
}

TEST_P(threads, of_the_provider_serve_a_target_that_makes_no_call)
{
    bytes memory(4 * MiB), written = pattern(4 * MiB), read(4 * MiB), received(4 * MiB);

    hints->caps |= FI_RMA;
    hints->domain_attr->data_progress = FI_PROGRESS_AUTO;
    open_pair();
    open_region(b, memory, 1);
    ok(recv(b, received, 0, id(1)));
    b.is_paused = true;

    ok(write(a, written, 1, FI_DELIVERY_COMPLETE, id(2)));
    done(a.tx_cq, id(2));
    ok(fi_read(a.ep, read.data(), read.size(), nullptr, a.peer, 0, 1, id(3)));
    done(a.tx_cq, id(3));
    same(written, read);

    /* Now it is the sender that makes none. */
    a.is_paused = true;
    ok(send(a, written, 0, id(4)));
    done(b.rx_cq, id(1));
    same(written, received);
    done(a.tx_cq, id(4));
}

TEST_P(threads, of_the_provider_fire_triggers)
{
    bytes                sent    = pattern(MiB), relayed(MiB), returned(MiB);
    fi_triggered_context context = {FI_TRIGGER_THRESHOLD};

    hints->caps |= FI_TRIGGER;
    hints->domain_attr->data_progress = FI_PROGRESS_AUTO;
    count_on(b, FI_RECV, context.trigger.threshold.cntr);
    open_pair();
    context.trigger.threshold.threshold = 1;
    ok(recv(b, relayed, 0, nullptr));
    ok(send(b, relayed, FI_TRIGGER, &context));
    b.is_paused = true;

    ok(recv(a, returned, 0, id(1)));
    ok(send(a, sent, 0, id(2)));
    done(a.rx_cq, id(1));
    same(sent, returned);
    done(a.tx_cq, id(2));
    done(b.tx_cq, &context);
}
