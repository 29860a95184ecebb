/* Puts and gets between processes, one of which is stopped or makes no call. */
#include "process.h"

#include <ucp/mem/rkey.h>
#include <ucp/session/ep.h>

#include <sched.h>

static ucp_rkey_h unpack(node &n, const region &from)
{
    ucp_rkey_h key = nullptr;

    EXPECT_EQ(UCS_OK, ucp_ep_rkey_unpack(n.eps.at(0).handle, from.key.bytes, &key));
    return key;
}

/* Puts, flushes and reads back. The worker sleeps whenever it may. */
static void round_trip(node &n, const region &target, size_t size)
{
    ucp_rkey_h          key = unpack(n, target);
    operation          &put = n.ops.emplace_back(size), &get = n.ops.emplace_back(size);
    ucp_request_param_t param = put.for_send();

    fill(put.data.get(), size, size);
    n.finish(
        put.track(ucp_put_nbx(n.eps[0].handle, put.data.get(), size, target.address, key, &param)));
    n.finish(n.flush(0));
    param          = get.for_send();
    get.on_success = [](operation &op) { EXPECT_TRUE(holds(op.data.get(), op.size, op.size)); };
    n.finish(
        get.track(ucp_get_nbx(n.eps[0].handle, get.data.get(), size, target.address, key, &param)));
    ucp_rkey_destroy(key);
}

SCENARIO(one_sided, accesses_need_nothing_of_a_stopped_target, each({medium::shm}))
{
    connected_pair p(way);
    region         target = p.server.run([](node &n) { return n.map(3 * MiB, false); });

    p.server.stop();
    p.client.run([=](node &n) {
        for (size_t size : {size_t(8), 3 * MiB, 4 * KiB}) {
            round_trip(n, target, size);
        }
        n.finish(n.close(0));
    });
    p.server.resume();
    p.server.run([=](node &n) {
        n.idle(0.05);
        EXPECT_TRUE(holds(reinterpret_cast<void *>(target.address), 4 * KiB, 4 * KiB));
    });
}

SCENARIO(one_sided, accesses_are_served_where_direct_copy_is_refused,
         each({medium::shm}, {meeting::address}))
{
    connected_pair p(way, {.namespaces = CLONE_NEWUSER | CLONE_NEWPID});
    region         target = p.server.run([](node &n) { return n.map(MiB, false); });

    p.server.serve();
    p.client.run([=](node &n) {
        round_trip(n, target, 8);
        round_trip(n, target, MiB);
    });
}

/* Leaves the client as a stop in the middle of a put would, and the server unmapping that region.
 */
static void unmap_while_pinned(connected_pair &p)
{
    region target = p.server.run([](node &n) { return n.map(MiB, false); });

    uint64_t key = p.client.run([=](node &n) {
        const ucp_directory_view_t *directory = &n.eps[0].handle->session->copy.directory;
        ucp_rkey_h                  rkey      = unpack(n, target);
        ucp_listing_t               listing;
        unsigned                    pin;

        round_trip(n, target, MiB);
        EXPECT_EQ(UCS_OK, ucp_directory_find(directory, rkey->key, &listing));
        EXPECT_EQ(UCS_OK, ucp_directory_pin(directory, &listing, getpid(), &pin));
        return listing.key;
    });

    p.client.stop();
    p.server.start([=](node &n) {
        ucp_region_t *mapped = ucp_region_get(n.worker->regions, key);

        EXPECT_EQ(UCS_OK, ucp_mem_unmap(n.context, mapped));
        fputs("it is unmapped\n", stderr);
    });
}

static void await_printed(const std::string &text)
{
    for (const double end = now() + 60; printed(text) == 0; pause_for(0.1)) {
        EXPECT_LT(now(), end);
    }
}

SCENARIO(slow, an_unmap_waits_for_a_stopped_writer_until_it_dies,
         each({medium::shm}, {meeting::address}))
{
    connected_pair p(way);

    unmap_while_pinned(p);
    await_printed("which is stopped while writing to it");
    EXPECT_EQ(0u, printed("it is unmapped"));
    p.client.kill();
    p.server.join();
    EXPECT_EQ(1u, printed("still waiting"));
    p.server.kill(); /* its node would unmap the region again */
}

SCENARIO(slow, an_atomic_that_waits_for_its_target_says_so_once,
         each({medium::shm, medium::tcp}, {meeting::address}))
{
    connected_pair p(way);
    region         target = p.server.run([](node &n) { return n.map(8, false); });

    p.client.start([=](node &n) {
        ucp_rkey_h key = unpack(n, target);

        EXPECT_EQ(UCS_OK, ucp_atomic_post(n.eps[0].handle, UCP_ATOMIC_POST_OP_ADD, 1, 8,
                                          target.address, key));
        EXPECT_EQ(UCS_OK, n.wait(n.flush(0), 90));
        ucp_rkey_destroy(key);
    });
    await_printed("a flush has waited 10 s for its target, server:" + std::to_string(p.server.pid));
    pause_for(1.5);
    p.server.serve();
    p.client.join();
    EXPECT_EQ(1u, printed("still waiting"));
}
