/* A process that owns a node and runs what the director sends down its pipe. It is a fork, so a
 * lambda that captures plain values by copy means the same there as here. Between two of them it
 * makes no call, unless it has been told to serve. */
#ifndef TEST_NET_PROCESS_H
#define TEST_NET_PROCESS_H

#include "host.h"
#include "node.h"

#include <map>

/* The line that gave an order, for the report of a failure. */
struct origin {
    origin(const char *file = __builtin_FILE(), int line = __builtin_LINE())
        : file(file), line(line)
    {
    }

    const char *file;
    int         line;
};

struct setup {
    std::map<std::string, std::string> env;
    bool                               can_sleep  = true;
    int                                namespaces = 0; /* CLONE_NEWUSER, CLONE_NEWPID */
    std::function<void()>              prepare;        /* runs before the node is made */
};

class process
{
  public:
    process(const host &on, const setup &how = {});
    process(const process &) = delete;
    ~process();

    /* Has it start `job`, which takes a node&. join() waits for the end of that. */
    template <typename F> void start(const F &job, origin from = {})
    {
        static_assert(std::is_trivially_copyable_v<F> && (sizeof(F) <= sizeof(parcel)));
        order next = {from, [](node &n, parcel &data) {
                          F copy = *reinterpret_cast<F *>(&data);

                          if constexpr (std::is_void_v<decltype(copy(n))>) {
                              copy(n);
                          } else {
                              new (&data) auto(copy(n));
                          }
                      }};

        new (&next.data) F(job);
        post(next);
    }

    void join(origin from = {});

    template <typename F> auto run(const F &job, origin from = {})
    {
        using result = std::invoke_result_t<F, node &>;

        start(job, from);
        join(from);
        if constexpr (!std::is_void_v<result>) {
            static_assert(std::is_trivially_copyable_v<result> &&
                          (sizeof(result) <= sizeof(parcel)));
            return *reinterpret_cast<result *>(&m_reply);
        }
    }

    /* Whether it progresses, and sleeps, between jobs. */
    void serve(bool does = true);

    void stop();
    void resume();

    /* Returns the time just before. */
    double kill();

    /* Has it destroy its node and exit. Its sanitizers, if any, must have nothing to report. */
    void quit();

    /* Waits for an end that a job brings about, and returns the wait status. */
    int reap();

    /* Of its /proc folder. */
    std::string proc(const std::string &entry) const;

    pid_t pid = 0;

  private:
    struct alignas(max_align_t) parcel {
        uint8_t bytes[3072];
    };

    struct order {
        origin from;
        void (*call)(node &, parcel &); /* or null, to quit */
        parcel data;
    };

    [[noreturn]] static void obey(int orders, int replies, bool can_sleep);
    void                     post(const order &next);

    int    m_orders, m_replies;
    parcel m_reply;
};

/* The hosts of a route: one for servers and one for clients, which may be the same. */
class site
{
  public:
    static constexpr uint16_t port = 7000;

    explicit site(route way);

    const host &client_host() const
    {
        return way.is_local() ? server_host : *m_client_host;
    }

    /* Both ways: a host that is heard retransmitting, or giving up with a reset, is not silent. */
    void silence() const
    {
        server_host.drop();
        client_host().drop();
    }

    /* What makes a process take the route. */
    setup          settings(setup how = {}) const;
    socket_address server_address() const;

    /* The steps of connect(), for a test to come between. dial() returns the endpoint's index. */
    void   offer(process &server);
    size_t dial(process &client) const;

    /* Gives each one more endpoint, to the other, and checks that it works and takes the route. */
    void connect(process &client, process &server);

    const route way;
    const host  server_host;

  private:
    std::unique_ptr<host> m_client_host;
    pid_t                 m_server = 0;
    blob                  m_address;
};

/* Sends a message each way between two endpoints. */
void exchange(process &a, size_t a_ep, process &b, size_t b_ep, size_t size = 64, origin from = {});

/* A client and a server, each with its endpoint 0 to the other. */
struct connected_pair : site {
    explicit connected_pair(route way, const setup &how = {})
        : site(way), server(server_host, settings(how)), client(client_host(), settings(how))
    {
        connect(client, server);
    }

    process server, client;
};

/* What the descriptors of a process lead to, such as "socket:[123]", as far as they start so. */
std::vector<std::string> descriptors(const std::string &prefix = "",
                                     const std::string &folder = "/proc/self/fd");

#endif
