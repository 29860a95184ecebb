/* What the tests of the UCS services share: children, waiting and the log. */
#ifndef TEST_UCS_SERVICES_H
#define TEST_UCS_SERVICES_H

#include <ucs/debug/log.h>

#include <gtest/gtest.h>

#include <sys/wait.h>
#include <unistd.h>

#include <string>

/* Runs body in a forked child, and returns whether its expectations held. */
template <typename Body> bool passes_in_child(Body body)
{
    int status;

    fflush(nullptr);
    pid_t pid = fork();
    if (pid == 0) {
        alarm(30);
        body();
        fflush(nullptr);
        _exit(testing::Test::HasFailure());
    }
    return (waitpid(pid, &status, 0) == pid) && (status == 0);
}

/* Returns whether the condition came true within about 20 seconds. */
template <typename Condition> bool comes_true(Condition condition)
{
    for (int i = 0; (i < 20000) && !condition(); ++i) {
        usleep(1000);
    }
    return condition();
}

/* Runs body, and returns whether it logged the text. Nothing reaches the real log. */
template <typename Body> testing::AssertionResult logs(const char *text, Body body)
{
    static std::string log;

    log.clear();
    ucs_log_push_handler([](const char *, unsigned, const char *, ucs_log_level_t,
                            const ucs_log_component_config_t *, const char *format, va_list args) {
        char line[512];

        vsnprintf(line, sizeof(line), format, args);
        log += line;
        return UCS_LOG_FUNC_RC_STOP;
    });
    body();
    ucs_log_pop_handler();
    return testing::AssertionResult(log.find(text) != std::string::npos) << "the log has: " << log;
}

#endif
