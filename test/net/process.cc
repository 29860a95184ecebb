/* Starts, commands and ends a scenario's processes, and connects them. */
#include "process.h"

#include <csignal>
#include <dirent.h>
#include <fcntl.h>
#include <poll.h>
#include <sys/resource.h>
#include <sys/wait.h>

/* In a commanded process. As a global, the node is no leak if a job exits. */
static node *the_node;
static bool  is_serving;

static pid_t fork_into(int namespaces)
{
    if (!(namespaces & CLONE_NEWPID)) {
        return fork();
    }

    int home = open("/proc/self/ns/pid", O_RDONLY | O_CLOEXEC);
    ASSERT_SYS(unshare(CLONE_NEWPID));
    pid_t pid = fork();
    if (pid != 0) {
        ASSERT_SYS(setns(home, CLONE_NEWPID));
    }
    close(home);
    return pid;
}

process::process(const host &on, const setup &how)
{
    int orders[2], replies[2];

    ASSERT_SYS(pipe2(orders, O_CLOEXEC));
    ASSERT_SYS(pipe2(replies, O_CLOEXEC));
    ASSERT_SYS(pid = fork_into(how.namespaces));
    if (pid == 0) {
        const rlimit no_core = {0, 0};

        setrlimit(RLIMIT_CORE, &no_core);
        on.enter();
        EXPECT_TRUE(!(how.namespaces & CLONE_NEWUSER) || become_root(0)) << strerror(errno);
        for (const auto &[name, value] : how.env) {
            setenv(name.c_str(), value.c_str(), 1);
        }
        if (how.prepare) {
            how.prepare();
        }
        obey(orders[0], replies[1], how.can_sleep);
    }

    close(orders[0]);
    close(replies[1]);
    m_orders  = orders[1];
    m_replies = replies[0];
    join();
}

process::~process()
{
    if (pid != 0) {
        quit();
    }
    close(m_orders);
    close(m_replies);
}

void process::obey(int orders, int replies, bool can_sleep)
{
    pollfd mail = {orders, POLLIN, 0};
    order  next = {};

    the_node = new node(can_sleep);
    for (;;) {
        ASSERT_SYS(write(replies, &next.data, sizeof(next.data)));
        if (is_serving) {
            the_node->try_until([&] { return poll(&mail, 1, 0) > 0; }, 3600, orders);
        }

        EXPECT_EQ(ssize_t(sizeof(next)), read(orders, &next, sizeof(next)));
        if (next.call == nullptr) {
            delete the_node;
            exit(EXIT_SUCCESS);
        }

        testing::ScopedTrace trace(next.from.file, next.from.line, "the order");
        next.call(*the_node, next.data);
    }
}

void process::post(const order &next)
{
    static_assert(sizeof(next) <= PIPE_BUF);
    ASSERT_SYS(write(m_orders, &next, sizeof(next)));
}

void process::join(origin from)
{
    if (read(m_replies, &m_reply, sizeof(m_reply)) != sizeof(m_reply)) {
        ADD_FAILURE_AT(from.file, from.line) << "a process ended, with wait status " << reap();
    }
}

void process::serve(bool does)
{
    run([does](node &) { is_serving = does; });
}

void process::stop()
{
    int status;

    ASSERT_SYS(::kill(pid, SIGSTOP));
    ASSERT_SYS(waitpid(pid, &status, WUNTRACED));
    EXPECT_TRUE(WIFSTOPPED(status));
}

void process::resume()
{
    ASSERT_SYS(::kill(pid, SIGCONT));
}

double process::kill()
{
    double before = now();

    ASSERT_SYS(::kill(pid, SIGKILL));
    EXPECT_EQ(SIGKILL, reap()) << "it had ended by itself";
    return before;
}

void process::quit()
{
    post({});
    EXPECT_EQ(0, reap());
}

int process::reap()
{
    int status;

    ASSERT_SYS(waitpid(pid, &status, 0));
    pid = 0;
    return status;
}

std::string process::proc(const std::string &entry) const
{
    return "/proc/" + std::to_string(pid) + "/" + entry;
}

site::site(route way) : way(way), server_host("server")
{
    if (!way.is_local()) {
        m_client_host = std::make_unique<host>("client");
        server_host.plug("eth0", way.is_ipv6() ? "fd00::1/64" : "10.0.0.1/24");
        m_client_host->plug("eth0", way.is_ipv6() ? "fd00::2/64" : "10.0.0.2/24");
    }
}

setup site::settings(setup how) const
{
    if ((way.over == medium::tcp) || way.is_udp()) {
        how.env["UCX_TLS"] = way.is_udp() ? "udp" : "tcp";
    }
    return how;
}

socket_address site::server_address() const
{
    return {way.is_local() ? "127.0.0.1" : way.is_ipv6() ? "fd00::1" : "10.0.0.1", port};
}

void site::offer(process &server)
{
    if (way.by == meeting::address) {
        m_address = server.run([](node &n) { return n.address(); });
    } else if (m_server != server.pid) {
        server.run([at = server_address()](node &n) { n.listen(at); });
    }
    m_server = server.pid;
}

size_t site::dial(process &client) const
{
    return client.run([by = way.by, address = m_address, at = server_address()](node &n) {
        (by == meeting::address) ? n.connect(address) : n.connect(at);
        return n.eps.size() - 1;
    });
}

void site::connect(process &client, process &server)
{
    offer(server);
    size_t at_server = server.run([](node &n) { return n.eps.size(); });
    size_t at_client = dial(client);

    if (way.by == meeting::address) {
        blob address = client.run([](node &n) { return n.address(); });
        server.run([=](node &n) { n.connect(address); });
    } else {
        server.run([=](node &n) { n.until([&] { return n.eps.size() > at_server; }); });
    }
    exchange(client, at_client, server, at_server);

    const char *expected = (way.over == medium::shm) ? "posix" : way.is_udp() ? "udp" : "tcp";
    client.run([=](node &n) { EXPECT_EQ(expected, n.transport(at_client)); });
    server.run([=](node &n) { EXPECT_EQ(expected, n.transport(at_server)); });
}

void exchange(process &a, size_t a_ep, process &b, size_t b_ep, size_t size, origin from)
{
    static ucp_tag_t next_tag = 1000000000;
    auto             swap     = [size](size_t ep, ucp_tag_t out, ucp_tag_t in) {
        return [=](node &n) {
            operation &received = n.recv(in, size);

            n.finish(n.send(ep, out, size));
            n.finish(received);
        };
    };

    next_tag += 2;
    a.start(swap(a_ep, next_tag, next_tag + 1), from);
    b.run(swap(b_ep, next_tag + 1, next_tag), from);
    a.join(from);
}

std::vector<std::string> descriptors(const std::string &prefix, const std::string &folder)
{
    std::vector<std::string> found;
    DIR                     *list = opendir(folder.c_str());
    char                     target[PATH_MAX];

    EXPECT_NE(nullptr, list) << folder;
    while (const dirent *entry = readdir(list)) {
        ssize_t length = readlinkat(dirfd(list), entry->d_name, target, sizeof(target));

        if ((length > 0) && (std::string(target, length).rfind(prefix, 0) == 0)) {
            found.emplace_back(target, length);
        }
    }
    closedir(list);
    std::sort(found.begin(), found.end());
    return found;
}
