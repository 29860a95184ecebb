/* The log: levels, handlers, destinations, threads and forks; and what is reported through it. */
#include "config_fixture.h"

#include <ucs/debug/assert.h>
#include <ucs/debug/memtrack.h>

#include <set>
#include <sys/wait.h>
#include <thread>

namespace
{

class logging : public config_fixture
{
  protected:
    /* Runs `body` with the default handler on top. */
    template <typename F> static void write_log(const char *destination, F body)
    {
        ASSERT_EQ(UCS_OK, ucs_global_opts_set_value("LOG_FILE", destination));
        ucs_log_push_handler(ucs_log_default_handler);
        body();
        ucs_log_pop_handler();
    }
};

TEST_F(logging, a_new_level_takes_effect_at_once_and_a_bad_one_does_not)
{
    int evaluated = 0;

    ucs_info("hidden %d", ++evaluated);
    EXPECT_EQ(0, evaluated);

    ASSERT_EQ(UCS_OK, ucs_global_opts_set_value("LOG_LEVEL", "Info"));
    ucs_info("shown");
    ucs_debug("hidden");
    EXPECT_EQ("INFO shown\n", take_log());

    EXPECT_EQ(UCS_ERR_INVALID_PARAM, ucs_global_opts_set_value("LOG_LEVEL", "loud"));
    EXPECT_EQ(UCS_ERR_NO_ELEM, ucs_global_opts_set_value("LOUDNESS", "11"));
    EXPECT_TRUE(ucs_log_is_enabled(UCS_LOG_LEVEL_INFO));
    EXPECT_FALSE(ucs_log_is_enabled(UCS_LOG_LEVEL_DEBUG));
}

TEST_F(logging, each_handler_gets_the_arguments_and_errno_until_one_stops)
{
    static std::string seen;
    unsigned           count = ucs_log_num_handlers();

    ucs_log_push_handler([](auto, auto, auto, auto, auto, const char *format, va_list ap) {
        char text[64];

        vsnprintf(text, sizeof(text), format, ap);
        seen  = text;
        errno = EIO;
        return UCS_LOG_FUNC_RC_CONTINUE;
    });

    testing::internal::CaptureStderr();
    errno = ENOENT;
    ucs_warn("%d: %m", 7);
    EXPECT_EQ(ENOENT, errno);
    EXPECT_EQ("", testing::internal::GetCapturedStderr());
    ucs_log_pop_handler();

    EXPECT_EQ(std::string("7: ") + strerror(ENOENT), seen);
    EXPECT_EQ("WARN " + seen + "\n", take_log());
    EXPECT_EQ(count, ucs_log_num_handlers());
}

TEST_F(logging, messages_go_to_stderr_under_wefts_name_whole_up_to_4_kib)
{
    const std::string longest(4096, 'x');

    testing::internal::CaptureStderr();
    write_log("", [&] {
        ucs_error("one\ntwo\n");
        ucs_warn("%s", longest.c_str());
        ucs_warn("%sy", longest.c_str());
    });
    std::string text = testing::internal::GetCapturedStderr();

    EXPECT_CONTAINS(text, " Weft ERROR one\ntwo\n[");
    EXPECT_CONTAINS(text, " Weft WARN " + longest + "\n");
    EXPECT_CONTAINS(text, " Weft WARN " + longest + "[...]\n");
}

TEST_F(logging, a_file_that_cannot_be_written_loses_no_message)
{
    testing::internal::CaptureStderr();
    write_log("absent/log", [] { ucs_warn("kept"); });
    EXPECT_CONTAINS(testing::internal::GetCapturedStderr(), "WARN kept\n");
}

TEST_F(logging, a_forked_child_writes_its_own_file_wherever_it_goes)
{
    char  host[HOST_NAME_MAX + 1];
    pid_t child = -1;

    ASSERT_EQ(0, gethostname(host, sizeof(host)));
    ASSERT_EQ(0, mkdir("elsewhere", 0700));
    write_log("%h.%p", [&] {
        ucs_warn("parent");
        child = fork();
        if (child == 0) {
            ucs_warn("child %d", chdir("elsewhere"));
            _exit(0);
        }
    });
    ASSERT_EQ(child, waitpid(child, nullptr, 0));

    EXPECT_CONTAINS(read_file(host + ("." + std::to_string(getpid()))), "WARN parent\n");
    EXPECT_CONTAINS(read_file(host + ("." + std::to_string(child))), "WARN child 0\n");
}

TEST_F(logging, threads_keep_their_lines_whole_while_options_change)
{
    write_log("log", [] {
        std::thread threads[4];

        for (std::thread &thread : threads) {
            thread = std::thread([] {
                for (int i = 0; i < 50; ++i) {
                    ucs_global_opts_set_value("LOG_LEVEL", (i % 2) ? "warn" : "diag");
                    ucs_warn("whole");
                }
            });
        }
        for (std::thread &thread : threads) {
            thread.join();
        }
    });

    std::ifstream file("log");
    int           count = 0;
    for (std::string line; std::getline(file, line); ++count) {
        ASSERT_EQ(" Weft WARN whole", line.substr(line.find(" Weft")));
    }
    EXPECT_EQ(200, count);
    EXPECT_EQ(UCS_LOG_LEVEL_WARN, ucs_global_opts.log_component.log_level);
}

TEST_F(logging, a_fatal_message_reaches_stderr_and_the_file_and_aborts)
{
    auto die = [] { write_log("log", [] { ucs_fatal("lost %d", 3); }); };

    testing::GTEST_FLAG(death_test_style) = "fast"; /* the child must share this directory */
    EXPECT_EXIT(die(), testing::KilledBySignal(SIGABRT), "Weft FATAL lost 3");
    EXPECT_CONTAINS(read_file("log"), "Weft FATAL lost 3\n");
    EXPECT_EXIT(ucs_assert_always(5 % 2 == 0), testing::KilledBySignal(SIGABRT), "5 % 2 == 0");
}

TEST_F(logging, reported_memory_is_totalled_by_name)
{
    char a, b, c;

    ucs_global_opts_set_value("LOG_LEVEL", "debug");
    ucs_memtrack_allocated(&a, 100, "pool");
    ucs_memtrack_allocated(&c, 7, "other");
    ucs_memtrack_allocated(&b, 20, "pool");
    EXPECT_CONTAINS(take_log(), "'pool': 120 bytes in 2 blocks");

    ucs_memtrack_releasing(&a);
    ucs_memtrack_releasing(&a);
    EXPECT_EQ("DEBUG memory for 'pool': 20 bytes in 1 blocks, at most 120 bytes so far\n",
              take_log());
    ucs_memtrack_releasing(&b);
    ucs_memtrack_releasing(&c);

    ucs_free(ucs_malloc(30, "block"));
    EXPECT_CONTAINS(take_log(), "'block': 0 bytes in 0 blocks, at most 30 bytes");
}

TEST(logging_startup, the_first_message_reads_the_options_and_keeps_errno)
{
    auto start = [] {
        setenv("UCX_LOG_LEVEL", "info", 1);
        setenv("UCX_LOG_FILE", "stderr", 1);
        setenv("UCX_WARN_UNUSED_ENV_VARS", "bad", 1);
        errno = EIO;
        ucs_debug("hidden");
        ucs_info("%m");
        _exit(0);
    };

    /* This style runs the child from the start, so that nothing has logged before. */
    testing::GTEST_FLAG(death_test_style) = "threadsafe";
    EXPECT_EXIT(start(), testing::ExitedWithCode(0), "^[^\n]* Weft INFO Input/output error\n$");
}

TEST(status, every_code_has_its_own_text)
{
    std::set<std::string> texts;

    for (int code = UCS_ERR_CONNECTION_RESET; code <= UCS_INPROGRESS; ++code) {
        std::string text = ucs_status_string((ucs_status_t)code);

        EXPECT_EQ(std::string::npos, text.find("Unknown")) << code;
        EXPECT_TRUE(texts.insert(text).second) << code;
    }
    EXPECT_STREQ("Unknown error -99", ucs_status_string((ucs_status_t)-99));
}

} // namespace
