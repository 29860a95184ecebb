/* Registers scenarios as tests, runs each in its namespaces, and shows its output if it fails. */
#include "scenario.h"

#include <chrono>
#include <csignal>
#include <fcntl.h>
#include <fstream>
#include <list>
#include <sys/mman.h>
#include <sys/mount.h>
#include <sys/prctl.h>
#include <sys/wait.h>
#include <thread>

namespace
{

enum { SKIPPED = 77, QUICK_LIMIT = 60, SLOW_LIMIT = 120 };

struct scenario {
    std::string suite, name;
    route       way;
    void (*body)(route);
    const testing::TestInfo *info   = nullptr;
    pid_t                    pid    = 0;
    int                      output = -1;

    bool is_slow() const
    {
        return suite == "slow";
    }
};

std::list<scenario> &scenarios()
{
    static std::list<scenario> all;
    return all;
}

std::string read_output(int fd)
{
    return read_file("/proc/self/fd/" + std::to_string(fd));
}

struct exit_on_failure : testing::EmptyTestEventListener {
    void OnTestPartResult(const testing::TestPartResult &result) override
    {
        if (result.failed()) {
            dprintf(STDERR_FILENO, "process %d, %s:%d: %s\n", getpid(), result.file_name(),
                    result.line_number(), result.message());
            _exit(EXIT_FAILURE);
        }
    }
};

[[noreturn]] void direct(const scenario &s)
{
    prctl(PR_SET_PDEATHSIG, SIGKILL);
    if ((mount(nullptr, "/", nullptr, MS_REC | MS_PRIVATE, nullptr) != 0) ||
        (mount("proc", "/proc", "proc", 0, nullptr) != 0)) {
        skip_scenario(std::string("mounting /proc is not allowed here: ") + strerror(errno));
    }

    /* Stopped processes are hung up on if their group loses its shell. */
    setsid();
    signal(SIGALRM, [](int) {
        dprintf(STDERR_FILENO, "the scenario hangs\n");
        _exit(EXIT_FAILURE);
    });
    limit_scenario(s.is_slow() ? SLOW_LIMIT : QUICK_LIMIT);
    s.body(s.way);
    _exit(EXIT_SUCCESS);
}

[[noreturn]] void confine(const scenario &s)
{
    const int                    spaces    = CLONE_NEWNET | CLONE_NEWNS | CLONE_NEWPID;
    testing::TestEventListeners &listeners = testing::UnitTest::GetInstance()->listeners();
    int                          status;

    prctl(PR_SET_PDEATHSIG, SIGKILL);
    dup2(s.output, STDOUT_FILENO);
    dup2(s.output, STDERR_FILENO);
    delete listeners.Release(listeners.default_result_printer());
    listeners.Append(new exit_on_failure);

    if ((unshare(spaces) != 0) && !become_root(spaces)) {
        skip_scenario(std::string("making namespaces is not allowed here: ") + strerror(errno));
    }

    pid_t director = fork();
    if (director == 0) {
        direct(s);
    }
    ASSERT_SYS(director);
    ASSERT_SYS(waitpid(director, &status, 0));
    _exit(WIFEXITED(status) ? WEXITSTATUS(status) : EXIT_FAILURE);
}

void launch(scenario &s)
{
    s.output = memfd_create("output", MFD_CLOEXEC);
    ASSERT_SYS(fcntl(s.output, F_SETFL, O_APPEND));
    fflush(nullptr);
    ASSERT_SYS(s.pid = fork());
    if (s.pid == 0) {
        confine(s);
    }
}

struct scenario_test : testing::Test {
    scenario &s;

    explicit scenario_test(scenario &s) : s(s)
    {
    }

    void TestBody() override
    {
        int status;

        if (s.pid == 0) {
            launch(s);
        }
        ASSERT_GT(s.pid, 0);
        ASSERT_EQ(s.pid, waitpid(s.pid, &status, 0));
        std::string output = read_output(s.output);
        close(s.output);
        s.pid = 0;

        if (WIFEXITED(status) && (WEXITSTATUS(status) == SKIPPED)) {
            GTEST_SKIP() << output;
        }
        if (status != 0) {
            FAIL() << output;
        }
        if (getenv("WEFT_TEST_VERBOSE") != nullptr) {
            fputs(output.c_str(), stdout);
        }
    }
};

struct slow_starter : testing::Environment {
    void SetUp() override
    {
        for (scenario &s : scenarios()) {
            if (s.is_slow() && s.info->should_run()) {
                launch(s);
                pause_for(0.05); /* so that they do not all set up at once */
            }
        }
    }
};

} // namespace

routes each(std::initializer_list<medium> media, std::initializer_list<meeting> meetings)
{
    routes result;

    for (medium over : media) {
        for (meeting by : meetings) {
            result.push_back({over, by});
        }
    }
    return result;
}

routes with_udp(routes others)
{
    routes result = others;

    for (route way : others) {
        if (way.over == others.front().over) {
            result.push_back({medium::udp, way.by});
        }
    }
    return result;
}

scenario_entry::scenario_entry(const char *suite, const char *name, const routes &on,
                               void (*body)(route))
{
    static const char *const media[]    = {"/shm", "/tcp", "/ipv4", "/ipv6", "/udp", "/udp6"};
    static const char *const meetings[] = {"_address", "_listener"};

    for (route way : on) {
        std::string suffix = std::string(media[int(way.over)]) + meetings[int(way.by)];

        scenarios().push_back({suite, name + ((on.size() > 1) ? suffix : ""), way, body});
    }
}

void skip_scenario(const std::string &why)
{
    dprintf(STDERR_FILENO, "%s\n", why.c_str());
    _exit(SKIPPED);
}

void limit_scenario(unsigned seconds)
{
    alarm(seconds);
}

size_t printed(const std::string &text)
{
    std::string output = read_output(STDERR_FILENO);
    size_t      count  = 0;

    for (size_t at = 0; (at = output.find(text, at)) != std::string::npos; ++at) {
        ++count;
    }
    return count;
}

double now()
{
    return std::chrono::duration<double>(std::chrono::steady_clock::now().time_since_epoch())
        .count();
}

void pause_for(double seconds)
{
    std::this_thread::sleep_for(std::chrono::duration<double>(seconds));
}

std::string read_file(const std::string &path)
{
    std::ifstream file(path);

    EXPECT_TRUE(file.is_open()) << path;
    return {std::istreambuf_iterator<char>(file), {}};
}

void write_file(const std::string &path, const std::string &text)
{
    EXPECT_TRUE((std::ofstream(path) << text << std::flush).good()) << path;
}

bool become_root(int flags)
{
    std::string user = std::to_string(geteuid()), group = std::to_string(getegid());

    return (unshare(CLONE_NEWUSER | flags) == 0) &&
           (std::ofstream("/proc/self/setgroups") << "deny" << std::flush) &&
           (std::ofstream("/proc/self/uid_map") << "0 " + user + " 1" << std::flush) &&
           (std::ofstream("/proc/self/gid_map") << "0 " + group + " 1" << std::flush);
}

/* The promises are about default settings. */
static void forget_settings()
{
    for (char **entry = environ; *entry != nullptr;) {
        if (strncmp(*entry, "UCX_", 4) == 0) {
            unsetenv(std::string(*entry, strcspn(*entry, "=")).c_str());
            entry = environ;
        } else {
            ++entry;
        }
    }
}

int main(int argc, char **argv)
{
    forget_settings();
    testing::InitGoogleTest(&argc, argv);

    scenarios().sort(
        [](const scenario &a, const scenario &b) { return a.is_slow() < b.is_slow(); });
    for (scenario &s : scenarios()) {
        s.info = testing::RegisterTest(s.suite.c_str(), s.name.c_str(), nullptr, nullptr, __FILE__,
                                       __LINE__, [&s] { return new scenario_test(s); });
    }
    testing::AddGlobalTestEnvironment(new slow_starter);
    return RUN_ALL_TESTS();
}
