/* A scenario is a test whose body directs other processes. It runs as the first process of its own
 * PID, mount and network namespaces, so it reaches nothing outside and leaves nothing behind. The
 * first failed expectation ends the process in which it failed. */
#ifndef TEST_NET_SCENARIO_H
#define TEST_NET_SCENARIO_H

#include <gtest/gtest.h>

#include <string>
#include <vector>

/* The first two are on one host, and the others between two: by TCP, and by UDP. */
enum class medium { shm, tcp, ipv4, ipv6, udp, udp6 };
enum class meeting { address, listener };

struct route {
    medium  over;
    meeting by;

    bool is_local() const
    {
        return (over == medium::shm) || (over == medium::tcp);
    }

    bool is_udp() const
    {
        return (over == medium::udp) || (over == medium::udp6);
    }

    bool is_ipv6() const
    {
        return (over == medium::ipv6) || (over == medium::udp6);
    }
};

using routes = std::vector<route>;

routes each(std::initializer_list<medium>  media,
            std::initializer_list<meeting> meetings = {meeting::address, meeting::listener});

/* For a promise that does not rest on the kernel of a stopped process. */
routes with_udp(routes others);

#define LOCAL   each({medium::shm, medium::tcp})
#define NETWORK each({medium::ipv4, medium::ipv6})
#define ALL     each({medium::shm, medium::tcp, medium::ipv4, medium::ipv6})

struct scenario_entry {
    scenario_entry(const char *suite, const char *name, const routes &on, void (*body)(route));
};

/* One test for each route. Those of the suite "slow" wait for default timeouts, so they all start
 * with the program and run beside the rest. */
#define SCENARIO(_suite, _name, _routes)                                                        \
    static void           _suite##_##_name(route way);                                          \
    static scenario_entry _suite##_##_name##_entry(#_suite, #_name, _routes, _suite##_##_name); \
    static void           _suite##_##_name(route way)

[[noreturn]] void skip_scenario(const std::string &why);

/* Replaces the time after which the scenario counts as hung. */
void limit_scenario(unsigned seconds);

/* How often the scenario's processes have printed `text` so far. */
size_t printed(const std::string &text);

/* Seconds, on a clock that all processes share. */
double now();
void   pause_for(double seconds);

std::string read_file(const std::string &path);
void        write_file(const std::string &path, const std::string &text);

/* Makes a user namespace, in which the caller is root, and those in `flags`. */
bool become_root(int flags);

#ifdef __SANITIZE_ADDRESS__
constexpr bool is_sanitized = true;
#else
constexpr bool is_sanitized = false;
#endif

#define ASSERT_SYS(_call) EXPECT_GE((long)(_call), 0) << strerror(errno)

#endif
