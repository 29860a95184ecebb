/* A fixture that gives a test its own environment, home and working directory, and that keeps what
 * the test's threads log. */
#ifndef TEST_UCS_CONFIG_FIXTURE_H_
#define TEST_UCS_CONFIG_FIXTURE_H_

#include <ucs/debug/log.h>

#include <gtest/gtest.h>

#include <climits>
#include <fstream>
#include <ftw.h>
#include <mutex>
#include <sstream>
#include <string>
#include <sys/stat.h>
#include <unistd.h>
#include <vector>

#define EXPECT_CONTAINS(_text, _part) EXPECT_PRED_FORMAT2(testing::IsSubstring, _part, _text)

class config_fixture : public testing::Test
{
  protected:
    void SetUp() override
    {
        char cwd[PATH_MAX];

        /* Read the global options before the environment changes under them. */
        ucs_global_opts_get_value("LOG_LEVEL", m_old_level, sizeof(m_old_level));
        ucs_global_opts_get_value("LOG_FILE", m_old_file, sizeof(m_old_file));
        ucs_global_opts_set_value("LOG_LEVEL", "warn");
        ucs_global_opts_set_value("LOG_FILE", "");
        ucs_log_push_handler(keep_message);
        take_log();

        for (char **entry = environ; *entry != nullptr; ++entry) {
            m_old_environment.push_back(*entry);
        }
        clearenv();

        m_dir = "/tmp/weft-config-XXXXXX";
        ASSERT_NE(nullptr, getcwd(cwd, sizeof(cwd)));
        m_old_dir = cwd;
        ASSERT_NE(nullptr, mkdtemp(m_dir.data()));
        ASSERT_EQ(0, chdir(m_dir.c_str()));
    }

    void TearDown() override
    {
        EXPECT_EQ(0, chdir(m_old_dir.c_str()));
        nftw(
            m_dir.c_str(), [](auto path, auto, auto, auto) { return remove(path); }, 8,
            FTW_DEPTH | FTW_PHYS);

        clearenv();
        for (const std::string &entry : m_old_environment) {
            size_t equals = entry.find('=');
            setenv(entry.substr(0, equals).c_str(), entry.substr(equals + 1).c_str(), 1);
        }

        ucs_log_pop_handler();
        ucs_global_opts_set_value("LOG_FILE", m_old_file);
        ucs_global_opts_set_value("LOG_LEVEL", m_old_level);
    }

    static void write_file(const std::string &path, const std::string &text)
    {
        std::ofstream(path, std::ios::binary) << text;
    }

    static std::string read_file(const std::string &path)
    {
        std::ostringstream text;

        text << std::ifstream(path).rdbuf();
        return text.str();
    }

    /* The messages since the last call, each as "LEVEL text\n". */
    static std::string take_log()
    {
        std::lock_guard<std::mutex> lock(s_mutex);
        std::string                 log;

        log.swap(s_log);
        return log;
    }

    static ucs_log_func_rc_t keep_message(const char *, unsigned, const char *,
                                          ucs_log_level_t level, const ucs_log_component_config_t *,
                                          const char *format, va_list ap)
    {
        char text[8192];

        vsnprintf(text, sizeof(text), format, ap);
        std::lock_guard<std::mutex> lock(s_mutex);
        s_log += std::string(ucs_log_level_names[level]) + " " + text + "\n";
        return UCS_LOG_FUNC_RC_STOP;
    }

    std::string m_dir;

  private:
    static inline std::mutex  s_mutex;
    static inline std::string s_log;

    std::vector<std::string> m_old_environment;
    std::string              m_old_dir;
    char                     m_old_level[16];
    char                     m_old_file[PATH_MAX];
};

#endif
