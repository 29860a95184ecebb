/* The fixture of UCT's public API, run over every transport: a domain, and the errors logged. */
#ifndef TEST_UCT_TRANSPORT_H
#define TEST_UCT_TRANSPORT_H

#include "rdma.h"

#include <uct/components.h>
#include <uct/md/component.h>

#include <gtest/gtest.h>

#include <cstring>
#include <mutex>
#include <string>
#include <vector>

class uct_transport_test : public testing::TestWithParam<uct_component_h>
{
  public:
    static std::vector<uct_component_h> components()
    {
        std::vector<uct_component_h> list;

        for (auto component = uct_components(); *component != nullptr; ++component) {
            if ((*component)->iface_new != nullptr) {
                list.push_back(*component);
            }
        }
        return list;
    }

    static std::string case_name(const testing::TestParamInfo<uct_component_h> &info)
    {
        return info.param->name;
    }

  protected:
    void SetUp() override
    {
        uct_md_config_t *config;

        ucs_log_push_handler(record);
        ASSERT_EQ(UCS_OK, uct_md_config_read(GetParam(), nullptr, nullptr, &config));
        ASSERT_EQ(UCS_OK, uct_md_open(GetParam(), name(), config, &md));
        uct_config_release(config);
    }

    void TearDown() override
    {
        uct_md_close(md);
        ucs_log_pop_handler();
        EXPECT_EQ("", take_log()) << "no test expected this message";
    }

    const char *name() const
    {
        return GetParam()->name;
    }

    const char *device(unsigned side = 0) const
    {
        if (strcmp(name(), "rc_verbs") == 0) {
            static const std::string ports[] = {rdma_port(0), rdma_port(1)};

            return ports[side].c_str();
        }
        return (GetParam()->dev_type == UCT_DEVICE_TYPE_NET) ? "lo" : "memory";
    }

    /* Whether the warnings and errors since the last call include the text. */
    static testing::AssertionResult logged(const char *text)
    {
        std::string log = take_log();

        return testing::AssertionResult(log.find(text) != std::string::npos) << "log: " << log;
    }

    uct_md_h md = nullptr;

  private:
    static std::string take_log()
    {
        std::lock_guard<std::mutex> guard(s_mutex);
        std::string                 log;

        log.swap(s_log);
        return log;
    }

    static ucs_log_func_rc_t record(const char *, unsigned, const char *, ucs_log_level_t level,
                                    const ucs_log_component_config_t *, const char *format,
                                    va_list args)
    {
        std::lock_guard<std::mutex> guard(s_mutex);
        char                        text[1024];

        if (level <= UCS_LOG_LEVEL_WARN) {
            vsnprintf(text, sizeof(text), format, args);
            s_log += std::string(text) + "\n";
        }
        return UCS_LOG_FUNC_RC_STOP;
    }

    static inline std::mutex  s_mutex;
    static inline std::string s_log;
};

#define UCT_TEST_EVERY_TRANSPORT(_suite)                                          \
    INSTANTIATE_TEST_SUITE_P(transports, _suite,                                  \
                             testing::ValuesIn(uct_transport_test::components()), \
                             uct_transport_test::case_name)

#endif
