/* The layer over the kernel: descriptors, identities, sockets and shared memory. */
#include "ucs/services.h"

#include <ucs/algorithm/crc.h>
#include <ucs/memory/memfd.h>
#include <ucs/memory/numa.h>
#include <ucs/sys/copy.h>
#include <ucs/sys/endian.h>
#include <ucs/sys/fd.h>
#include <ucs/sys/file.h>
#include <ucs/sys/math.h>
#include <ucs/sys/netdev.h>
#include <ucs/sys/sock.h>
#include <ucs/sys/sys.h>
#include <ucs/sys/unix_sock.h>
#include <ucs/time/time.h>

#include <fcntl.h>
#include <sys/mman.h>
#include <sys/resource.h>

#include <cmath>
#include <fstream>

TEST(math, rounds_at_the_edges)
{
    EXPECT_EQ(64, ucs_align_up(1, 64));
    EXPECT_EQ(64, ucs_align_up(64, 64));
    EXPECT_EQ(UCS_GBYTE * 8, ucs_align_down((UCS_GBYTE * 8) + 63, 64u));
    EXPECT_EQ(1u, ucs_roundup_pow2(0));
    EXPECT_EQ(2u, ucs_roundup_pow2(2));
    EXPECT_EQ(1ul << 63, ucs_roundup_pow2((1ul << 62) + 1));
    EXPECT_FALSE(ucs_is_pow2(0));
    EXPECT_EQ(2, ucs_max(ucs_min(ucs_min(3, 2), 4), 1));
}

TEST(time, conversion_saturates)
{
    EXPECT_EQ(1500 * UCS_NSEC_PER_MSEC, ucs_time_from_sec(1.5));
    EXPECT_EQ(UCS_TIME_INFINITY, ucs_time_from_sec(INFINITY));
    EXPECT_EQ(0u, ucs_time_from_sec(-1));
    EXPECT_EQ(0u, ucs_time_from_sec(NAN));
}

TEST(endian, puts_the_low_byte_first_at_any_alignment)
{
    alignas(8) char bytes[16] = "-";

    ucs_store_le16(bytes + 1, 0x6261);
    ucs_store_le32(bytes + 3, 0x66656463);
    ucs_store_le64(bytes + 7, 0x6e6d6c6b6a696867);
    EXPECT_STREQ("-abcdefghijklmn", bytes);
    EXPECT_EQ(0x6463u, ucs_load_le16(bytes + 3));
    EXPECT_EQ(0x64636261u, ucs_load_le32(bytes + 1));
    EXPECT_EQ(0x6867666564636261u, ucs_load_le64(bytes + 1));
}

TEST(copy, moves_just_its_bytes_however_the_two_sides_lie_in_their_pages)
{
    alignas(4096) static char from[4 * 4096], to[4 * 4096];

    for (size_t i = 0; i < sizeof(from); ++i) {
        from[i] = (char)(1 + (i % 251));
    }
    for (size_t lead : {0, 1, 16, 63, 64, 4095}) {
        for (size_t length : {0, 1, 3, 7, 8, 17, 33, 64, 65, 2048, 2049, 4096, 8257}) {
            std::string expected(sizeof(to), '\0');

            expected.replace(lead, length, from, length);
            for (auto copy : {ucs_copy, ucs_copy_streaming}) {
                memset(to, 0, sizeof(to));
                copy(to + lead, from, length);
                EXPECT_EQ(0, memcmp(expected.data(), to, sizeof(to))) << lead << ", " << length;
            }
        }
    }
}

TEST(crc32, gives_the_standard_check_value_whole_or_in_parts)
{
    EXPECT_EQ(0xcbf43926u, ucs_crc32(0, "123456789", 9));
    EXPECT_EQ(0xcbf43926u, ucs_crc32(ucs_crc32(0, "1234", 4), "56789", 5));
}

TEST(fd, fork_closes_owned_descriptors_only)
{
    unsigned generation = ucs_fork_generation();
    int      owned      = ucs_fd_own(open("/dev/null", O_RDONLY));
    int      released   = ucs_fd_own(dup(owned));
    int      number     = released;

    ucs_fd_close(&released);
    EXPECT_EQ(-1, released);
    ASSERT_EQ(number, dup2(owned, number));

    EXPECT_TRUE(passes_in_child([&] {
        EXPECT_NE(generation, ucs_fork_generation());
        EXPECT_EQ(-1, fcntl(owned, F_GETFD));
        EXPECT_EQ(0, fcntl(number, F_GETFD));

        /* The program reuses the number, and then an inherited object is destroyed. */
        int reused = dup2(number, owned);
        ucs_fd_close(&owned);
        EXPECT_EQ(0, fcntl(reused, F_GETFD));
    }));

    EXPECT_EQ(generation, ucs_fork_generation());
    EXPECT_EQ(FD_CLOEXEC, fcntl(owned, F_GETFD));
    ucs_fd_close(&owned);
    close(number);
}

TEST(fd, a_failure_keeps_its_cause_and_gains_a_remedy)
{
    errno  = EMFILE;
    int fd = ucs_fd_own(-1);
    ucs_fd_close(&fd);
    EXPECT_EQ(UCS_ERR_EXCEEDS_LIMIT, ucs_sys_error(errno));
    EXPECT_NE(nullptr, strstr(ucs_sys_strerror(EMFILE), "ulimit -n"));
    EXPECT_STREQ(strerror(EPIPE), ucs_sys_strerror(EPIPE));
}

TEST(sys, fork_renews_the_process_id_alone)
{
    uint64_t host = ucs_sys_host_id(), net = ucs_sys_net_id(), process = ucs_sys_process_id();

    EXPECT_TRUE(passes_in_child([&] {
        EXPECT_EQ(host, ucs_sys_host_id());
        EXPECT_EQ(net, ucs_sys_net_id());
        EXPECT_NE(process, ucs_sys_process_id());
    }));
    EXPECT_EQ(process, ucs_sys_process_id());
}

static sockaddr_storage parse_ip(const char *text)
{
    sockaddr_storage addr = {};

    addr.ss_family = (strchr(text, ':') != nullptr) ? AF_INET6 : AF_INET;
    inet_pton(addr.ss_family, text,
              (addr.ss_family == AF_INET) ? (void *)&((sockaddr_in *)&addr)->sin_addr
                                          : (void *)&((sockaddr_in6 *)&addr)->sin6_addr);
    return addr;
}

TEST(sockaddr, prints_both_families_and_refuses_others)
{
    char     text[UCS_SOCKADDR_STRING_LEN];
    sockaddr other = {AF_UNIX};
    size_t   size;

    for (std::string ip : {"192.0.2.1", "2001:db8:ffff:ffff:ffff:ffff:ffff:ffff"}) {
        sockaddr_storage addr = parse_ip(ip.c_str());

        ASSERT_EQ(UCS_OK, ucs_sockaddr_set_port((sockaddr *)&addr, 65280));
        EXPECT_EQ(ip + ":65280", ucs_sockaddr_str((sockaddr *)&addr, text, sizeof(text)));
        EXPECT_EQ(ip.substr(0, 3), ucs_sockaddr_str((sockaddr *)&addr, text, 4));
    }
    EXPECT_STREQ("<null>", ucs_sockaddr_str(nullptr, text, sizeof(text)));
    EXPECT_STREQ("<invalid address family 1>", ucs_sockaddr_str(&other, text, sizeof(text)));
    EXPECT_EQ(UCS_ERR_INVALID_PARAM, ucs_sockaddr_sizeof(&other, &size));
}

TEST(netdev, lists_loopback_with_its_prefix)
{
    char          text[UCS_SOCKADDR_STRING_LEN];
    std::string   found;
    ucs_netdev_t *devs;
    unsigned      count;

    ASSERT_EQ(UCS_OK, ucs_netdev_list(&devs, &count));
    for (ucs_netdev_t *dev = devs; dev != devs + count; ++dev) {
        if (dev->is_loopback && !dev->is_bridge) {
            ucs_sockaddr_str((sockaddr *)&dev->addrs[0].addr, text, sizeof(text));
            found += std::string(dev->name) + " " + text + "/" +
                     std::to_string(dev->addrs[0].prefix_len);
        }
    }
    EXPECT_EQ("lo 127.0.0.1:0/8", found);
    ucs_netdev_list_free(devs, count);
}

TEST(netdev, names_the_holder_of_local_addresses_only)
{
    char             name[IFNAMSIZ];
    sockaddr_storage addr;

    for (const char *ip : {"127.0.0.1", "127.1.2.3", "::ffff:127.0.0.1"}) {
        addr = parse_ip(ip);
        ASSERT_EQ(UCS_OK, ucs_netdev_name_of((sockaddr *)&addr, name, sizeof(name)));
        EXPECT_STREQ("lo", name);
    }
    addr = parse_ip("0.0.0.0");
    EXPECT_EQ(UCS_ERR_NO_DEVICE, ucs_netdev_name_of((sockaddr *)&addr, name, sizeof(name)));
}

TEST(memfd, is_shared_and_sealed)
{
    size_t size = ucs_get_page_size();
    void  *first, *second;
    int    fd;

    ASSERT_EQ(UCS_OK, ucs_memfd_create("test", size, &fd));
    EXPECT_EQ(-1, ftruncate(fd, 0));
    EXPECT_EQ(UCS_ERR_INVALID_PARAM, ucs_memfd_map(fd, size + 1, &first));
    ASSERT_EQ(UCS_OK, ucs_memfd_map(fd, size, &first));
    ASSERT_EQ(UCS_OK, ucs_memfd_map(fd, size, &second));

    ucs_numa_prefer_local(first, size);
    strcpy((char *)first, "shared");
    munmap(first, size);
    EXPECT_STREQ("shared", (char *)second);
    munmap(second, size);
    ucs_fd_close(&fd);
}

TEST(memfd, refuses_to_map_a_file_that_could_shrink)
{
    int   fd = memfd_create("unsealed", MFD_ALLOW_SEALING);
    void *addr;

    ASSERT_EQ(0, ftruncate(fd, 4096));
    EXPECT_EQ(UCS_ERR_INVALID_PARAM, ucs_memfd_map(fd, 4096, &addr));
    close(fd);
}

class unix_sock : public testing::Test
{
  protected:
    void SetUp() override
    {
        ASSERT_EQ(UCS_OK, ucs_unix_listen(nullptr, name.c_str(), &listener));
        ASSERT_EQ(UCS_OK, ucs_unix_connect("", name.c_str(), &client));
        ASSERT_EQ(UCS_OK, ucs_unix_accept(listener, &server));
    }

    void TearDown() override
    {
        ucs_fd_close(&listener);
        ucs_fd_close(&client);
        ucs_fd_close(&server);
    }

    ucs_status_t receive()
    {
        return ucs_unix_recv(server, data, sizeof(data), &length, fds, &num_fds);
    }

    int lowest_free_fd()
    {
        int fd = dup(server);

        close(fd);
        return fd;
    }

    std::string name     = "weft-test-" + std::to_string(ucs_sys_process_id());
    int         listener = -1, client = -1, server = -1;
    char        data[4];
    size_t      length;
    int         fds[UCS_UNIX_MAX_FDS];
    unsigned    num_fds;
};

TEST_F(unix_sock, carries_a_message_descriptors_and_credentials)
{
    int   sent[] = {listener, listener, listener, listener, listener};
    ucred cred;

    EXPECT_EQ(UCS_ERR_NO_MESSAGE, receive());
    EXPECT_EQ(UCS_ERR_INVALID_PARAM, ucs_unix_send(client, "abcd", 4, sent, 5));
    ASSERT_EQ(UCS_OK, ucs_unix_send(client, "abcd", 4, sent, 4));
    ASSERT_EQ(UCS_OK, receive());
    EXPECT_EQ("abcd", std::string(data, length));
    ASSERT_EQ(4u, num_fds);
    EXPECT_TRUE(passes_in_child([&] { EXPECT_EQ(-1, fcntl(fds[3], F_GETFD)); }));
    for (int &fd : fds) {
        EXPECT_EQ(UCS_ERR_NO_PROGRESS, ucs_unix_accept(fd, sent));
        ucs_fd_close(&fd);
    }

    ASSERT_EQ(UCS_OK, ucs_unix_peer_cred(server, &cred));
    EXPECT_EQ(getpid(), cred.pid);
    EXPECT_EQ(geteuid(), cred.uid);
}

TEST_F(unix_sock, truncation_is_an_error_and_leaks_no_descriptor)
{
    int free_fd = lowest_free_fd();

    ASSERT_EQ(UCS_OK, ucs_unix_send(client, "abcde", 5, &listener, 1));
    EXPECT_EQ(UCS_ERR_MESSAGE_TRUNCATED, receive());
    ASSERT_EQ(UCS_OK, ucs_unix_send(client, "a", 1, &listener, 1));
    EXPECT_EQ(UCS_ERR_MESSAGE_TRUNCATED,
              ucs_unix_recv(server, data, sizeof(data), &length, nullptr, nullptr));
    EXPECT_EQ(free_fd, lowest_free_fd());
}

TEST_F(unix_sock, running_out_of_descriptors_is_told_from_truncation)
{
    rlimit saved, limit;

    ASSERT_EQ(UCS_OK, ucs_unix_send(client, "a", 1, &listener, 1));
    ASSERT_EQ(0, getrlimit(RLIMIT_NOFILE, &saved));
    limit = {(rlim_t)lowest_free_fd(), saved.rlim_max};
    ASSERT_EQ(0, setrlimit(RLIMIT_NOFILE, &limit));
    ucs_status_t status = receive();
    setrlimit(RLIMIT_NOFILE, &saved);
    EXPECT_EQ(UCS_ERR_EXCEEDS_LIMIT, status);
}

TEST_F(unix_sock, last_words_arrive_though_the_sender_closed_with_unread_input)
{
    ASSERT_EQ(UCS_OK, ucs_unix_send(server, "hi", 2, nullptr, 0));
    ASSERT_EQ(UCS_OK, ucs_unix_send(client, "bye", 3, nullptr, 0));
    ucs_fd_close(&client);

    ASSERT_EQ(UCS_OK, receive());
    EXPECT_EQ("bye", std::string(data, length));
    EXPECT_EQ(UCS_ERR_CONNECTION_RESET, receive());
    EXPECT_EQ(UCS_ERR_CONNECTION_RESET, ucs_unix_send(server, "hi", 2, nullptr, 0));
}

/* An empty message reads like the end that comes early when the sender closes during a read. */
TEST_F(unix_sock, last_words_arrive_though_the_end_was_reported_twice_before_them)
{
    ASSERT_EQ(UCS_OK, ucs_unix_send(server, "hi", 2, nullptr, 0));
    ASSERT_EQ(0, send(client, "", 0, 0));
    ASSERT_EQ(UCS_OK, ucs_unix_send(client, "bye", 3, &listener, 1));
    ucs_fd_close(&client);

    ASSERT_EQ(UCS_OK, receive());
    EXPECT_EQ("bye", std::string(data, length));
    ASSERT_EQ(1u, num_fds);
    ucs_fd_close(&fds[0]);
    EXPECT_EQ(UCS_ERR_CONNECTION_RESET, receive());
}

TEST_F(unix_sock, names_live_in_a_folder_or_the_abstract_namespace)
{
    std::string folder = testing::TempDir();
    int         fd, peer;

    EXPECT_EQ(UCS_ERR_BUSY, ucs_unix_listen(nullptr, name.c_str(), &fd));
    EXPECT_EQ(UCS_ERR_INVALID_ADDR, ucs_unix_listen(nullptr, std::string(108, 'x').c_str(), &fd));
    ASSERT_EQ(UCS_OK, ucs_unix_listen(folder.c_str(), name.c_str(), &fd));
    ASSERT_EQ(UCS_OK, ucs_unix_connect(folder.c_str(), name.c_str(), &peer));
    ucs_fd_close(&peer);

    ucs_unix_unlink(folder.c_str(), name.c_str());
    EXPECT_EQ(UCS_ERR_UNREACHABLE, ucs_unix_connect(folder.c_str(), name.c_str(), &peer));
    ucs_fd_close(&fd);
    ucs_fd_close(&listener);
    EXPECT_EQ(UCS_ERR_UNREACHABLE, ucs_unix_connect(nullptr, name.c_str(), &peer));
}

TEST(file, gives_as_much_of_its_first_line_as_fits_or_nothing)
{
    std::string path = testing::TempDir() + "weft-line-" + std::to_string(getpid());
    char        line[16];

    std::ofstream(path) << "first\nsecond\n";
    EXPECT_STREQ("first\n", ucs_file_read_line(path.c_str(), line, sizeof(line)));
    EXPECT_STREQ("fir", ucs_file_read_line(path.c_str(), line, 4));
    EXPECT_STREQ("", ucs_file_read_line(testing::TempDir().c_str(), line, sizeof(line)));

    strcpy(line, "stale");
    unlink(path.c_str());
    EXPECT_STREQ("", ucs_file_read_line(path.c_str(), line, sizeof(line)));
}
