/* What a program is told when a connection breaks, or memory runs short. */
#include "process.h"

#include <csignal>
#include <sys/resource.h>

/* Breaks. */

#define EVERY_NETWORK each({medium::ipv4, medium::udp}, {meeting::address})

/* A client and a server whose endpoints to each other may have no error handling. */
struct impatient_pair : site {
    impatient_pair(route way, bool handles_errors)
        : site(way), server(server_host, impatient()), client(client_host(), impatient())
    {
        blob to_server = server.run([](node &n) { return n.address(); });
        blob to_client = client.run([](node &n) { return n.address(); });

        server.run([=](node &n) { n.connect(to_client, handles_errors); });
        client.run([=](node &n) { n.connect(to_server, handles_errors); });
        exchange(client, 0, server, 0);
        server.serve();
        client.run([](node &n) { n.idle(0.3); }); /* for the last acknowledgements */
    }

    setup impatient() const
    {
        return settings(
            {.env = {{"UCX_TCP_SILENCE_TIMEOUT", "2s"}, {"UCX_UDP_SILENCE_TIMEOUT", "2s"}}});
    }

    process server, client;
};

SCENARIO(slow, a_break_that_loses_a_completed_send_ends_a_process_that_handles_no_errors,
         EVERY_NETWORK)
{
    impatient_pair p(way, false);

    p.silence();
    p.client.start([](node &n) { n.finish(n.send(0, 1, 8)), n.idle(node::patience); });
    EXPECT_EQ(SIGABRT, p.client.reap());
    EXPECT_EQ(1u, printed("may not have arrived"));
    EXPECT_EQ(1u, printed("UCP_ERR_HANDLING_MODE_PEER"));
}

SCENARIO(slow, a_break_that_loses_a_completed_send_fails_the_flush_and_the_close, EVERY_NETWORK)
{
    impatient_pair p(way, true);

    p.silence();
    p.client.run([](node &n) {
        n.finish(n.send(0, 1, 8));
        EXPECT_EQ(UCS_ERR_ENDPOINT_TIMEOUT, n.wait_error(0));
        EXPECT_EQ(UCS_ERR_ENDPOINT_TIMEOUT, n.wait(n.flush(0)));
        EXPECT_EQ(UCS_ERR_ENDPOINT_TIMEOUT, n.wait(n.close(0)));
    });
    EXPECT_EQ(1u, printed("may not have arrived"));
}

SCENARIO(slow, a_break_that_loses_nothing_is_only_logged, EVERY_NETWORK)
{
    impatient_pair p(way, false);

    p.silence();
    p.client.run([](node &n) {
        EXPECT_TRUE(n.look_until([] { return printed("has ended") == 2; }));
        n.finish(n.flush(0));
        n.finish(n.close(0));
    });
    EXPECT_EQ(0u, printed("may not have arrived"));
}

/* Deaths. */

#define EVERY_MEDIUM each({medium::shm, medium::tcp, medium::udp}, {meeting::address})

SCENARIO(loss, a_death_fails_the_close_of_only_the_endpoint_whose_work_it_cut_off, EVERY_MEDIUM)
{
    connected_pair p(way, {.env = {{"UCX_UNEXPECTED_LIMIT", "1m"}}});

    p.connect(p.client, p.server);
    p.server.serve();
    p.client.run([](node &n) {
        operation          &op    = n.ops.emplace_back(8 * MiB);
        ucp_request_param_t param = op.for_send();

        fill(op.data.get(), op.size, 0);
        op.track(ucp_stream_send_nbx(n.eps[0].handle, op.data.get(), op.size, &param));
        n.close(0);
        n.idle(0.3); /* for all that has credit to be read */
    });
    p.server.kill();
    p.client.run([](node &n) {
        EXPECT_EQ(UCS_ERR_CONNECTION_RESET, n.wait(n.ops.back()));
        n.wait_error(1);
        EXPECT_EQ(printed("may not have arrived") ? UCS_ERR_CONNECTION_RESET : UCS_OK,
                  n.wait(n.close(1)));
    });
}

/* A link that is never idle may go on holding answers that the peer has long since read. */
SCENARIO(loss, sustained_gets_do_not_count_as_unread_answers, EVERY_MEDIUM)
{
    connected_pair p(way, {.can_sleep = false});
    region         remote = p.server.run([](node &n) { return n.map(4096, false); });

    p.server.serve();
    p.client.run([=](node &n) {
        const ucp_request_param_t plain = {};
        static uint64_t           word;
        ucp_rkey_h                key;

        EXPECT_EQ(UCS_OK, ucp_ep_rkey_unpack(n.eps[0].handle, remote.key.bytes, &key));
        for (unsigned i = 0; i < 200000; ++i) {
            ucp_request_free(ucp_get_nbx(n.eps[0].handle, &word, 8, remote.address, key, &plain));
        }
        n.finish(n.flush(0));
        ucp_rkey_destroy(key);
    });
}

/* Memory. */

/* A sanitizer's allocator has its address space from the start, so no limit makes it fail. */
#define UNLESS_SANITIZED (is_sanitized ? routes() : EVERY_MEDIUM)

/* Leaves the process that much more address space than it has. */
static void leave_room(size_t room)
{
    const rlimit limit = {std::stoul(read_file("/proc/self/statm")) * getpagesize() + room,
                          RLIM_INFINITY};

    ASSERT_SYS(setrlimit(RLIMIT_AS, &limit));
}

static void flood(node &n, size_t count, size_t size)
{
    for (size_t i = 0; i < count; ++i) {
        n.send(0, i, size);
    }
}

static void take_flood(node &n, size_t count, size_t size)
{
    for (size_t i = 0; i < count; ++i) {
        n.finish(n.recv(i, size));
        n.ops.pop_back();
    }
}

SCENARIO(memory, a_receiver_that_runs_short_stops_lending_and_loses_nothing, UNLESS_SANITIZED)
{
    constexpr size_t count = 4000, size = 16 * KiB;

    connected_pair p(way);

    p.server.run([](node &) { leave_room(48 * MiB); });
    p.client.run([](node &n) { flood(n, count, size); });
    p.client.serve();
    p.server.run([](node &n) {
        n.until([&] { return n.has_message(count - 1); });
        take_flood(n, count, size);
    });
    p.client.run([](node &n) { n.finish_all(); });
    EXPECT_EQ(1u, printed("short of memory"));
}

SCENARIO(memory, what_had_credit_arrives_after_the_program_has_taken_all_the_memory,
         UNLESS_SANITIZED)
{
    constexpr size_t count = 100, size = 16 * KiB;

    connected_pair p(way);

    p.server.run([](node &) {
        leave_room(0);
        for (void *volatile hoard = (void *)&hoard; hoard != nullptr;) {
            hoard = malloc(size);
        }
    });
    p.client.run([](node &n) { flood(n, count, size); });
    p.client.serve();
    p.server.run([](node &n) {
        n.until([&] { return n.has_message(count - 1); });
        take_flood(n, count, size);
    });
    p.client.run([](node &n) { n.finish_all(); });
}

SCENARIO(memory, an_active_message_that_finds_no_room_fails_alone, UNLESS_SANITIZED)
{
    connected_pair p(way);

    p.server.run([](node &n) {
        ucp_am_handler_param_t param = {};

        param.field_mask = UCP_AM_HANDLER_PARAM_FIELD_ID | UCP_AM_HANDLER_PARAM_FIELD_CB;
        param.cb = [](void *, const void *, size_t, void *, size_t, const ucp_am_recv_param_t *) {
            return UCS_OK;
        };
        EXPECT_EQ(UCS_OK, ucp_worker_set_am_recv_handler(n.worker, &param));
        leave_room(16 * MiB);
    });
    p.server.serve();
    p.client.run([](node &n) {
        operation          &op    = n.ops.emplace_back(64 * MiB);
        ucp_request_param_t param = op.for_send(UCP_AM_SEND_FLAG_EAGER);

        op.track(ucp_am_send_nbx(n.eps[0].handle, 0, nullptr, 0, op.data.get(), op.size, &param));
        EXPECT_EQ(UCS_ERR_NO_MEMORY, n.wait(op));
    });
    exchange(p.client, 0, p.server, 0);
    EXPECT_EQ(1u, printed("refusing a message of 67108864 bytes"));
}
