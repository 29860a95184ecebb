/* The config bundles that UCT's API hands out. */
#include <uct/api/uct.h>
#include <uct/components.h>
#include <uct/md/config.h>

#include <gtest/gtest.h>

namespace
{

struct sample {
    char *word;
};

ucs_config_field_t sample_table[] = {
    {"WORD", "default", "A word.", ucs_offsetof(sample, word), UCS_CONFIG_TYPE_STRING}, {}};

UCS_CONFIG_DECLARE_TABLE(sample_table, "Sample", "SAMPLE_", sample)

std::string word_with_prefix(const char *prefix)
{
    void *config;

    EXPECT_EQ(UCS_OK, uct_config_read(UCS_CONFIG_GET_TABLE(sample_table), prefix, &config));
    std::string word = static_cast<sample *>(config)->word;
    uct_config_release(config);
    return word;
}

TEST(uct_config, a_prefixed_variable_overrides_the_plain_one)
{
    setenv("UCX_SAMPLE_WORD", "plain", 1);
    setenv("APP_UCX_SAMPLE_WORD", "prefixed", 1);
    EXPECT_EQ("plain", word_with_prefix(nullptr));
    EXPECT_EQ("plain", word_with_prefix(""));
    EXPECT_EQ("prefixed", word_with_prefix("APP"));
    unsetenv("UCX_SAMPLE_WORD");
    unsetenv("APP_UCX_SAMPLE_WORD");
}

TEST(uct_config, changes_by_either_name_and_leaves_its_copy_alone)
{
    void *config, *copy;
    char  text[16];

    ASSERT_EQ(UCS_OK, uct_config_read(UCS_CONFIG_GET_TABLE(sample_table), nullptr, &config));
    ASSERT_EQ(UCS_OK, uct_config_clone(config, &copy));
    for (const char *name : {"WORD", "SAMPLE_WORD"}) {
        EXPECT_EQ(UCS_OK, uct_config_modify(config, name, name));
        EXPECT_EQ(UCS_OK, uct_config_get(config, "WORD", text, sizeof(text)));
        EXPECT_STREQ(name, text);
    }
    EXPECT_EQ(UCS_ERR_NO_ELEM, uct_config_modify(config, "OTHER", "1"));
    uct_config_release(config);

    EXPECT_STREQ("default", static_cast<sample *>(copy)->word);
    uct_config_release(copy);
}

TEST(uct_config, a_field_that_is_inherited_answers_to_its_bare_name)
{
    for (const char *transport : {"tcp", "udp"}) {
        void *config;
        char  text[16];

        ASSERT_EQ(UCS_OK,
                  uct_config_read(uct_component_find(transport)->iface_config, nullptr, &config));
        EXPECT_EQ(UCS_OK, uct_config_modify(config, "PORT_RANGE", "7000-7001"));
        EXPECT_EQ(UCS_OK, uct_config_get(config, "PORT_RANGE", text, sizeof(text)));
        EXPECT_STREQ("7000-7001", text);
        uct_config_release(config);
    }
}

} // namespace
