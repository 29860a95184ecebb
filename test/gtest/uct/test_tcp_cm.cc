/* What the TCP connection manager adds to its base: deadlines, sockets and bytes on the wire.
 * All traffic is between sockets that the tests open on loopback. */
#include "cm_fixture.h"

#include <uct/cm/cm_wire.h>
#include <ucs/sys/fd.h>

#include <fstream>
#include <netinet/tcp.h>

using namespace cm_test;
using namespace std::string_literals;

class tcp_cm : public fixture
{
  protected:
    const char *manager() const override
    {
        return "tcp";
    }

    const std::string request_hi = "WFCM\1\1\2\0hi"s;
    const std::string accept_ok  = "WFCM\1\2\2\0ok"s;
    const std::string reject     = "WFCM\1\3\0\0"s;
    const std::string notify     = "WFCM\1\4\0\0"s;
    const std::string disconnect = "WFCM\1\5\0\0"s;

    static std::string service_thread_switches()
    {
        for (const auto &task : std::filesystem::directory_iterator("/proc/self/task")) {
            std::string status;

            std::getline(std::ifstream(task.path() / "status"), status, '\0');
            if (status.find("weft-service") != std::string::npos) {
                return status.substr(status.find("voluntary_ctxt_switches"));
            }
        }
        ADD_FAILURE() << "there is no service thread";
        return "";
    }
};

TEST_F(tcp_cm, a_port_in_use_is_busy_but_a_restarted_server_listens_at_once)
{
    address        at = listen();
    uct_listener_h second;

    EXPECT_EQ(UCS_ERR_BUSY, try_listen(at, &second));
    EXPECT_TRUE(logged(at.text() + ": the port is in use"));

    /* The side that closes first keeps the port in TIME_WAIT. */
    auto [client, server] = connect_pair(at);
    server.destroy();
    client.expect("disconnect");

    for (const char *variable : {"UCX_CM_REUSEADDR", "UCX_TCP_CM_REUSEADDR"}) {
        ASSERT_EQ(UCS_OK, reopen_with(variable, "n"));
        EXPECT_EQ(UCS_ERR_BUSY, try_listen(at, &second));
        EXPECT_TRUE(logged("in use"));
    }

    close_all();
    ASSERT_EQ(UCS_OK, open(worker, &cm));
    connect_pair(listen(at));
}

TEST_F(tcp_cm, a_client_that_came_too_early_is_told_so_and_can_try_again)
{
    raw_socket holder;
    int        yes = 1;

    setsockopt(holder.fd, SOL_SOCKET, SO_REUSEADDR, &yes, sizeof(yes));
    address at = holder.occupy(-1);

    side &plain = dial(at), &resolving = dial(at, source::resolve);
    plain.expect("connect", UCS_ERR_NOT_CONNECTED);
    EXPECT_TRUE(mentions(plain.reason(), at.text() + ": nothing listens"));
    resolving.expect("resolve", UCS_ERR_NOT_CONNECTED);
    EXPECT_TRUE(resolving.stays_empty());

    side &itself = new_side();
    EXPECT_EQ(UCS_OK, dial_from(itself, at, at));
    itself.expect("connect", UCS_ERR_NOT_CONNECTED);

    connect_pair(listen(at));
}

TEST_F(tcp_cm, dropped_packets_end_at_the_deadline)
{
    raw_socket server;
    address    at = server.occupy(0);
    raw_socket filler(at); /* with its queue full, the kernel ignores further connects */
    pollfd     queued = {server.fd, POLLIN, 0};

    ASSERT_EQ(1, poll(&queued, 1, 10000));
    ASSERT_EQ(UCS_OK, reopen_with("UCX_TCP_CM_CONNECT_TIMEOUT", "50ms"));
    side &client = dial(at);
    client.expect("connect", UCS_ERR_UNREACHABLE);
    EXPECT_TRUE(mentions(client.reason(), at.text() + ": timed out after 0.05 s"));
}

TEST_F(tcp_cm, a_slow_server_is_waited_for_with_one_warning)
{
    raw_socket server;
    address    at = server.occupy(1);

    ASSERT_EQ(UCS_OK, reopen_with("UCX_CM_CONNECT_TIMEOUT", "50ms"));
    side &client = dial(at, source::params, "hi");
    EXPECT_TRUE(logged(at.text()));
    EXPECT_EQ("nothing", client.take(150ms).kind);

    raw_socket peer(::accept(server.fd, nullptr, nullptr));
    EXPECT_EQ(request_hi, peer.read(request_hi.size()));
    peer.write(accept_ok);
    EXPECT_EQ("ok", client.expect("connect").data);
}

TEST_F(tcp_cm, a_server_that_is_gone_or_foreign_gives_a_status_and_a_sentence)
{
    const struct {
        std::string  reply;
        ucs_status_t status;
        const char  *words;
    } cases[] = {{"", UCS_ERR_CONNECTION_RESET, "closed it"},
                 {accept_ok.substr(0, 9), UCS_ERR_CONNECTION_RESET, "closed it"},
                 {"HTTP/1.1 400 Bad Request\r\n", UCS_ERR_UNSUPPORTED, "run on Weft"},
                 {"WFCM\2\3\0\0"s, UCS_ERR_UNSUPPORTED, "same version"},
                 {"WFCM\1\2\1\10"s, UCS_ERR_IO_ERROR, "malformed"},
                 {notify, UCS_ERR_IO_ERROR, "a notice out of turn"}};
    raw_socket server;
    address    at = server.occupy(1);

    for (const auto &c : cases) {
        side &client = dial(at, source::params, "hi");
        {
            raw_socket peer(::accept(server.fd, nullptr, nullptr));
            EXPECT_EQ(request_hi, peer.read(request_hi.size()));
            peer.write(c.reply);
        }
        client.expect("connect", c.status);
        EXPECT_TRUE(mentions(client.reason(), at.text()));
        EXPECT_TRUE(mentions(client.reason(), c.words));
    }
}

TEST_F(tcp_cm, a_server_reads_messages_however_they_are_cut)
{
    raw_socket client(listen());

    for (char byte : request_hi) {
        client.write({byte});
        usleep(1000);
    }
    event request = requests.expect("request");
    EXPECT_EQ("hi", request.data);
    side &server = accept(request.request, source::params, "ok");
    EXPECT_EQ(accept_ok, client.read(accept_ok.size()));

    client.write(notify + disconnect);
    server.expect("notify");
    server.expect("disconnect");
    EXPECT_EQ(UCS_OK, uct_ep_disconnect(server.ep, 0));
    EXPECT_EQ(disconnect + "<end>", client.read(9));
}

TEST_F(tcp_cm, scans_health_checks_and_silence_are_not_requests)
{
    address    at = listen();
    raw_socket silent(at), unfinished(at);

    unfinished.write(request_hi.substr(0, 9));
    for (linger on_close : {linger{0, 0}, linger{1, 0}}) {
        raw_socket scan(at);
        setsockopt(scan.fd, SOL_SOCKET, SO_LINGER, &on_close, sizeof(on_close));
    }
    for (const std::string &bytes :
         {"GET /healthz HTTP/1.1\r\n\r\n"s, "\n"s, noise(4000, 3), accept_ok, "WFCM\1\1\1\10"s}) {
        raw_socket stranger(at);
        stranger.write(bytes);
        EXPECT_EQ("<end>", stranger.read(1));
    }

    raw_socket newer(at);
    newer.write("WFCM\2\1\0\0"s);
    EXPECT_EQ(reject + "<end>", newer.read(9));
    EXPECT_TRUE(counts(UCT_CM_STAT_STRANGERS, 8));

    connect_pair(at);
    EXPECT_TRUE(requests.stays_empty());
    stop_listening();
    EXPECT_EQ("<end>", silent.read(1));
}

TEST_F(tcp_cm, a_released_socket_keeps_every_byte_that_follows)
{
    address at        = listen();
    side   &client    = new_side();
    int     client_fd = -1;

    client.hook = [&](const event &) { client_fd = uct_cm_ep_release_socket(client.ep); };
    EXPECT_EQ(UCS_OK, create(client, ep_params(client), at));
    side &server = accept(next_request());
    client.expect("connect");

    /* The client speaks while the server's endpoint still watches. */
    raw_socket near(dup(client_fd));
    near.write("WEFT, early");
    EXPECT_TRUE(server.stays_empty());
    int        server_fd = uct_cm_ep_release_socket(server.ep);
    raw_socket far(dup(server_fd));
    ucs_fd_close(&client_fd);
    ucs_fd_close(&server_fd);

    server.destroy();
    EXPECT_EQ("WEFT, early", far.read(11));
    far.write("reply");
    shutdown(far.fd, SHUT_WR);
    EXPECT_TRUE(client.stays_empty());
    EXPECT_EQ("reply<end>", near.read(6));
}

TEST_F(tcp_cm, a_client_reads_no_further_than_the_acceptance_and_leaves_no_deadline)
{
    raw_socket server;
    side      &client = dial(server.occupy(1));
    raw_socket peer(::accept(server.fd, nullptr, nullptr));
    int        fd = -1;

    ucs_async_lock(cm->async);
    client.hook = [&](const event &) { fd = uct_cm_ep_release_socket(client.ep); };
    ucs_async_unlock(cm->async);
    peer.write(accept_ok + "next");
    client.expect("connect");
    EXPECT_EQ("next", raw_socket(dup(fd)).read(4));

    /* With this left set, the kernel would drop a peer that is merely not reading. */
    int       timeout = -1;
    socklen_t size    = sizeof(timeout);
    getsockopt(fd, IPPROTO_TCP, TCP_USER_TIMEOUT, &timeout, &size);
    EXPECT_EQ(0, timeout);
    ucs_fd_close(&fd);
}

TEST_F(tcp_cm, there_is_no_socket_to_release_once_the_peer_has_gone)
{
    side &client = dial(listen()), &server = accept(next_request());

    client.destroy();
    server.expect("notify", UCS_ERR_CONNECTION_RESET);
    EXPECT_EQ(-1, uct_cm_ep_release_socket(server.ep));
}

TEST_F(tcp_cm, nothing_wakes_while_idle)
{
    address    at = listen();
    raw_socket silent(at), unfinished(at);

    unfinished.write("WF");
    connect_pair(at);
    auto [client, server] = connect_pair(at);
    client.destroy();
    server.expect("disconnect");

    /* The thread needs a moment to fall asleep, but one that ticks or spins is never still. */
    bool is_still = false;
    for (int i = 0; (i < 10) && !is_still; ++i) {
        std::string before = service_thread_switches();
        clock_t     cpu    = clock();

        usleep(300000);
        is_still = (before == service_thread_switches()) && (clock() - cpu < CLOCKS_PER_SEC / 10);
    }
    EXPECT_TRUE(is_still);
}

TEST(tcp_cm_wire, only_requests_and_acceptances_have_data_and_at_most_2048_bytes)
{
    for (unsigned type = 0; type < 256; ++type) {
        for (size_t length : {0, 1, 2048, 2049, 65535}) {
            std::string  bytes = "WFCM\1"s + char(type) + char(length) + char(length >> 8);
            bool         valid = (type >= 1) && (type <= 5) && (length <= ((type <= 2) ? 2048 : 0));
            uct_cm_msg_t msg;

            bytes.resize(8 + length);
            EXPECT_EQ(valid ? UCT_CM_WIRE_WHOLE : UCT_CM_WIRE_MALFORMED,
                      uct_cm_wire_parse((const uint8_t *)bytes.data(), bytes.size(), &msg));
            for (size_t size = 0; valid && (size < bytes.size()); ++size) {
                EXPECT_EQ(UCT_CM_WIRE_PARTIAL,
                          uct_cm_wire_parse((const uint8_t *)bytes.data(), size, &msg));
            }
        }
    }
}
