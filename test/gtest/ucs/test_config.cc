/* Config tables: the syntax of values, nesting, ucx.conf, precedence and the messages for slips. */
#include "config_fixture.h"

#include <ucs/config/global_config.h>
#include <ucs/config/host.h>
#include <ucs/config/unused.h>

namespace
{

struct base_opts {
    unsigned depth;
    char    *label;
};

struct test_opts {
    base_opts                base;
    int                      offset;
    unsigned long            count;
    size_t                   size;
    int                      enable;
    int                      maybe;
    int                      automatic;
    double                   delay;
    unsigned long            timeout;
    ucs_range_spec_t         ports;
    unsigned                 colour;
    uint64_t                 colours;
    ucs_config_names_array_t names;
    ucs_config_allow_list_t  devices;
};

const char *colour_names[] = {"red", "green", "blue", nullptr};

ucs_config_field_t base_table[] = {
    {"DEPTH", "1", "How deep.", offsetof(base_opts, depth), UCS_CONFIG_TYPE_UINT},
    {"LABEL", "none", "A label.", offsetof(base_opts, label), UCS_CONFIG_TYPE_STRING},
    {},
};

ucs_config_field_t test_table[] = {
    {"BASE_", "DEPTH=2;LABEL=a=b", nullptr, offsetof(test_opts, base),
     UCS_CONFIG_TYPE_TABLE(base_table)},
    {"OFFSET", "0", "", offsetof(test_opts, offset), UCS_CONFIG_TYPE_INT},
    {"COUNT", "auto", "", offsetof(test_opts, count), UCS_CONFIG_TYPE_ULUNITS},
    {"SIZE", "8k", "", offsetof(test_opts, size), UCS_CONFIG_TYPE_MEMUNITS},
    {"ENABLE", "y", "", offsetof(test_opts, enable), UCS_CONFIG_TYPE_BOOL},
    {"MAYBE", "try", "", offsetof(test_opts, maybe), UCS_CONFIG_TYPE_TERNARY},
    {"AUTOMATIC", "auto", "", offsetof(test_opts, automatic), UCS_CONFIG_TYPE_ON_OFF_AUTO},
    {"DELAY", "250ms", "", offsetof(test_opts, delay), UCS_CONFIG_TYPE_TIME},
    {"TIMEOUT", "2m", "", offsetof(test_opts, timeout), UCS_CONFIG_TYPE_TIME_UNITS},
    {"PORTS", "0", "", offsetof(test_opts, ports), UCS_CONFIG_TYPE_RANGE_SPEC},
    {"COLOUR", "green", "", offsetof(test_opts, colour), UCS_CONFIG_TYPE_ENUM(colour_names)},
    {"COLOURS", "red,blue", "", offsetof(test_opts, colours), UCS_CONFIG_TYPE_BITMAP(colour_names)},
    {"NAMES", "", "", offsetof(test_opts, names), UCS_CONFIG_TYPE_STRING_ARRAY},
    {"DEVICES", "all", "", offsetof(test_opts, devices), UCS_CONFIG_TYPE_ALLOW_LIST},
    {"LENGTH", nullptr, "", offsetof(test_opts, size), UCS_CONFIG_TYPE_MEMUNITS},
    {"RETIRED", "", "", UCS_CONFIG_DEPRECATED_FIELD_OFFSET, UCS_CONFIG_TYPE_DEPRECATED},
    {},
};

UCS_CONFIG_DECLARE_TABLE(test_table, "Test", "T_", test_opts)

class config : public config_fixture
{
  protected:
    void TearDown() override
    {
        release();
        config_fixture::TearDown();
    }

    void release()
    {
        if (m_filled) {
            ucs_config_parser_release_opts(&m_opts, test_table);
        }
    }

    ucs_status_t fill(const char *prefix = "UCX_", int ignore_errors = 0)
    {
        release();
        ucs_status_t status = ucs_config_parser_fill_opts(&m_opts, UCS_CONFIG_GET_TABLE(test_table),
                                                          prefix, ignore_errors);
        m_filled            = (status == UCS_OK);
        return status;
    }

    ucs_status_t set(const char *name, const char *value)
    {
        return ucs_config_parser_set_value(&m_opts, test_table, nullptr, name, value);
    }

    std::string get(const char *name)
    {
        char value[256] = "";

        EXPECT_EQ(UCS_OK,
                  ucs_config_parser_get_value(&m_opts, test_table, name, value, sizeof(value)));
        return value;
    }

    std::string label(const char *prefix = "UCX_")
    {
        return (fill(prefix) == UCS_OK) ? m_opts.base.label : take_log();
    }

    std::string print(unsigned flags, const char *filter)
    {
        FILE *stream = fopen("printed", "w");

        ucs_config_parser_print_opts(stream, "Title", &m_opts, test_table, "T_", "UCX_",
                                     (ucs_config_print_flags_t)flags, filter);
        fclose(stream);
        return read_file("printed");
    }

    std::string unused(const char *prefix = "UCX_")
    {
        const ucs_config_global_list_entry_t *tables[] = {UCS_CONFIG_GET_TABLE(test_table),
                                                          nullptr};

        ucs_config_report_unused(prefix, tables);
        return take_log();
    }

    test_opts m_opts;
    bool      m_filled = false;
};

TEST_F(config, defaults_fill_members_in_their_units)
{
    ASSERT_EQ(UCS_OK, fill());
    EXPECT_EQ(2u, m_opts.base.depth);
    EXPECT_STREQ("a=b", m_opts.base.label);
    EXPECT_EQ(UCS_ULUNITS_AUTO, m_opts.count);
    EXPECT_EQ(8192u, m_opts.size);
    EXPECT_EQ(UCS_TRY, m_opts.maybe);
    EXPECT_EQ(UCS_CONFIG_AUTO, m_opts.automatic);
    EXPECT_EQ(0.25, m_opts.delay);
    EXPECT_EQ(120000000000ul, m_opts.timeout);
    EXPECT_EQ(1u, m_opts.colour);
    EXPECT_EQ(5u, m_opts.colours);
    EXPECT_EQ(0u, m_opts.names.count);
    EXPECT_EQ(UCS_CONFIG_ALLOW_LIST_ALLOW_ALL, m_opts.devices.mode);
}

TEST_F(config, values_are_read_in_any_case_and_spacing_and_written_plainly)
{
    const char *cases[][3] = {
        {"OFFSET", "-2147483648", "-2147483648"},
        {"OFFSET", "0x10", "16"},
        {"OFFSET", "010", "10"},
        {"BASE_DEPTH", "INF", "inf"},
        {"COUNT", " 7\r", "7"},
        {"SIZE", "8193b", "8193"},
        {"SIZE", "2048 Kb", "2M"},
        {"SIZE", "1t", "1T"},
        {"SIZE", "Auto", "auto"},
        {"SIZE", "0", "0"},
        {"ENABLE", "OFF", "n"},
        {"MAYBE", "Yes", "y"},
        {"AUTOMATIC", "1", "on"},
        {"DELAY", "1.5", "1500ms"},
        {"DELAY", ".1US", "100ns"},
        {"TIMEOUT", "Inf", "inf"},
        {"TIMEOUT", "0", "0s"},
        {"PORTS", "10 - 20", "10-20"},
        {"PORTS", "5-5", "5"},
        {"COLOUR", "BLUE", "blue"},
        {"COLOURS", "blue, Green", "green,blue"},
        {"COLOURS", "", ""},
        {"NAMES", "a, b,,c,", "a,b,c"},
        {"DEVICES", "^a,^b", "^a,^b"},
        {"DEVICES", "ALL", "all"},
    };

    ASSERT_EQ(UCS_OK, fill());
    for (auto [name, text, plain] : cases) {
        EXPECT_EQ(UCS_OK, set(name, text)) << name << "=" << text;
        EXPECT_EQ(plain, get(name)) << name << "=" << text;
    }
}

TEST_F(config, a_bad_value_is_refused_and_the_old_one_stays)
{
    const char *cases[][2] = {
        {"OFFSET", "2147483648"},
        {"OFFSET", "3x"},
        {"OFFSET", ""},
        {"BASE_DEPTH", "-1"},
        {"BASE_DEPTH", "4294967296"},
        {"COUNT", "18446744073709551616"},
        {"SIZE", "1.5k"},
        {"SIZE", "8KiB"},
        {"SIZE", "-1"},
        {"SIZE", "16777216t"},
        {"ENABLE", "try"},
        {"MAYBE", "auto"},
        {"DELAY", "1h"},
        {"DELAY", "-1"},
        {"DELAY", "nan"},
        {"DELAY", "1,5s"},
        {"TIMEOUT", "1e30"},
        {"PORTS", "9-1"},
        {"PORTS", "1-"},
        {"COLOUR", "pink"},
        {"COLOURS", "red,pink"},
        {"DEVICES", "a,all"},
        {"DEVICES", "^all"},
    };

    ASSERT_EQ(UCS_OK, fill());
    ASSERT_EQ(UCS_OK, set("DEVICES", "eth0"));
    for (auto [name, text] : cases) {
        std::string before = get(name);

        EXPECT_EQ(UCS_ERR_INVALID_PARAM, set(name, text)) << name << "=" << text;
        EXPECT_EQ(before, get(name));
        EXPECT_CONTAINS(take_log(), std::string(name) + "='" + text + "' (set by the program");
    }
}

TEST_F(config, an_error_names_the_variable_its_value_its_origin_and_the_choices)
{
    write_file("ucx.conf", "# colours\n\nUCX_T_COLOUR=pink\n");
    EXPECT_EQ(UCS_ERR_INVALID_PARAM, fill());
    EXPECT_EQ("ERROR UCX_T_COLOUR='pink' (set in " + m_dir +
                  "/ucx.conf, line 3) is not valid; expected red, green or blue\n",
              take_log());

    setenv("UCX_T_COLOUR", "grey", 1);
    EXPECT_EQ(UCS_ERR_INVALID_PARAM, fill());
    EXPECT_CONTAINS(take_log(), "UCX_T_COLOUR='grey' (set in the environment)");

    ASSERT_EQ(UCS_OK, fill("UCX_", 1));
    EXPECT_EQ("green", get("COLOUR"));
    EXPECT_EQ("", take_log());
}

TEST_F(config, each_source_overrides_the_one_before)
{
    mkdir("home", 0700);
    mkdir("custom", 0700);
    setenv("HOME", "home", 1);
    setenv("UCX_CONFIG_DIR", "custom", 1);

    write_file("home/ucx.conf", "UCX_T_LABEL=first\nUCX_T_LABEL=home\n");
    EXPECT_EQ("home", label());
    write_file("custom/ucx.conf", "UCX_T_LABEL=custom\n");
    EXPECT_EQ("custom", label());
    write_file("ucx.conf", "UCX_T_LABEL=here\nMPI_UCX_T_LABEL=prefixed\n");
    EXPECT_EQ("here", label());
    setenv("UCX_T_LABEL", "environment", 1);
    EXPECT_EQ("environment", label());
    EXPECT_EQ("prefixed", label("MPI_UCX_"));
}

TEST_F(config, another_librarys_prefix_falls_back_on_its_own_last_word)
{
    setenv("UCX_T_LABEL", "ucx", 1);
    EXPECT_EQ("a=b", label("OMPI_UCC_"));
    setenv("UCC_T_LABEL", "ucc", 1);
    EXPECT_EQ("ucc", label("OMPI_UCC_"));
    setenv("OMPI_UCC_T_LABEL", "ompi", 1);
    EXPECT_EQ("ompi", label("OMPI_UCC_"));
}

TEST_F(config, a_nested_field_answers_to_both_prefixes_and_the_outer_wins)
{
    setenv("UCX_BASE_LABEL", "inner", 1);
    EXPECT_EQ("inner", label());
    setenv("UCX_T_LABEL", "outer", 1);
    EXPECT_EQ("outer", label());

    EXPECT_TRUE(ucs_config_parser_has_field(test_table, "T_", "T_DEPTH"));
    EXPECT_TRUE(ucs_config_parser_has_field(test_table, "T_", "BASE_DEPTH"));
    EXPECT_FALSE(ucs_config_parser_has_field(test_table, "T_", "DEPTH"));
    EXPECT_FALSE(ucs_config_parser_has_field(test_table, nullptr, "DEPTH"));
}

TEST_F(config, aliases_work_and_deprecated_names_warn)
{
    setenv("UCX_T_LENGTH", "3", 1);
    setenv("UCX_T_RETIRED", "y", 1);
    ASSERT_EQ(UCS_OK, fill());
    EXPECT_EQ(3u, m_opts.size);
    EXPECT_CONTAINS(take_log(), "WARN UCX_T_RETIRED (set in the environment) is deprecated");

    EXPECT_EQ(UCS_ERR_NO_ELEM, set("RETIRED", "y"));
    EXPECT_EQ(UCS_ERR_NO_ELEM, set("ABSENT", "y"));
    EXPECT_EQ("", take_log());
}

TEST_F(config, a_clone_outlives_its_original)
{
    test_opts clone;

    setenv("UCX_T_DEVICES", "^a,b", 1);
    ASSERT_EQ(UCS_OK, fill());
    std::string before = print(UCS_CONFIG_PRINT_CONFIG, nullptr);

    ASSERT_EQ(UCS_OK, ucs_config_parser_clone_opts(&m_opts, &clone, test_table));
    release();
    m_opts = clone;
    EXPECT_EQ(before, print(UCS_CONFIG_PRINT_CONFIG, nullptr));
    EXPECT_EQ(UCS_CONFIG_ALLOW_LIST_NEGATE, clone.devices.mode);
    EXPECT_STREQ("a", clone.devices.array.names[0]);
}

TEST_F(config, what_is_printed_reads_back_as_a_file)
{
    const unsigned flags = UCS_CONFIG_PRINT_CONFIG | UCS_CONFIG_PRINT_HEADER | UCS_CONFIG_PRINT_DOC;

    ASSERT_EQ(UCS_OK, fill());
    ASSERT_EQ(UCS_OK, set("DELAY", "1234567ns"));
    std::string printed = print(flags | UCS_CONFIG_PRINT_HIDDEN, nullptr);

    write_file("ucx.conf", printed);
    ASSERT_EQ(UCS_OK, fill());
    EXPECT_EQ("1234567ns", get("DELAY"));
    EXPECT_EQ("#\n# Title\n#\n\n# A label.\n#   syntax: text\n#   inherits: "
              "UCX_BASE_LABEL\nUCX_T_LABEL=a=b\n\n",
              print(flags, "LABEL"));

    write_file("ucx.conf", "UCX_T_COLOUR=red\n");
    ASSERT_EQ(UCS_OK, fill());
    EXPECT_EQ("UCX_T_COLOUR=red\n# UCX_T_COLOURS=red,blue\n",
              print(UCS_CONFIG_PRINT_CONFIG | UCS_CONFIG_PRINT_COMMENT_DEFAULT, "COLOUR"));
}

TEST_F(config, names_match_as_globs_and_ranges_in_any_case)
{
    ASSERT_EQ(UCS_OK, fill());
    ASSERT_EQ(UCS_OK, set("NAMES", "TCP,eth*,mlx5_[2-11]:1,ib[01]"));
    EXPECT_EQ(0, ucs_config_names_search(&m_opts.names, "tcp"));
    EXPECT_EQ(1, ucs_config_names_search(&m_opts.names, "eth12"));
    EXPECT_EQ(2, ucs_config_names_search(&m_opts.names, "mlx5_10:1"));
    EXPECT_EQ(3, ucs_config_names_search(&m_opts.names, "ib1"));
    for (const char *name : {"mlx5_1:1", "mlx5_12:1", "mlx5_3:2", "mlx", "tcp0"}) {
        EXPECT_EQ(-1, ucs_config_names_search(&m_opts.names, name)) << name;
    }
}

TEST_F(config, a_file_as_people_save_it_reads_like_a_clean_one)
{
    const std::string files[] = {
        "UCX_T_LABEL=x y",
        "\xef\xbb\xbfUCX_T_LABEL=x y\r\n",
        "# note\rUCX_T_LABEL=x y\r",
        "UCX_T_SIZE=1\n\t UCX_T_LABEL = x y \n",
        "export  UCX_T_LABEL=\"x y\" # it's quoted\n",
        "ucx_t_label='x y' ; note\n",
        "[any] # note\nUCX_T_LABEL=x y\n",
        "#" + std::string(5000, '-') + "\nUCX_T_LABEL=x y #" + std::string(5000, '-'),
    };

    for (const std::string &file : files) {
        write_file("ucx.conf", file);
        EXPECT_EQ("x y", label()) << file;
    }

    write_file("ucx.conf", "UCX_T_LABEL=\"a #1\"\n");
    EXPECT_EQ("a #1", label());
    write_file("ucx.conf", "UCX_T_LABEL='a ;1'\n");
    EXPECT_EQ("a ;1", label());
    write_file("ucx.conf", "UCX_T_LABEL = \"" + std::string(9000, 'x') + "\"\r\n");
    EXPECT_EQ(std::string(9000, 'x'), label());
}

TEST_F(config, a_damaged_file_is_refused_with_its_line_and_the_cause)
{
    const std::string cases[][2] = {
        {"\r\nUCX_T_LABEL x\r\n", ", line 2: cannot read 'UCX_T_LABEL x'"},
        {"[open\n", ", line 1: cannot read '[open'"},
        {"setenv UCX_T_DEVICES mlx5_0:1\n", ", line 1: 'setenv UCX_T_DEVICES mlx5_0' is not"},
        {"UCX_T_LABEL=\"x\n", ", line 1: the quotes"},
        {"UCX_T_LABEL=\u201cx\u201d\n", "contains a curly quote"},
        {"UCX_T_LABEL=x\u00a0\n", "contains a no-break space"},
        {std::string("\xff\xfeU\0C\0", 6), "UTF-16"},
        {std::string((1 << 20) + 1, '\n'), "over the limit of 1048576 bytes"},
    };

    for (const auto &[file, cause] : cases) {
        write_file("ucx.conf", file);
        EXPECT_EQ(UCS_ERR_INVALID_PARAM, fill());
        std::string log = take_log();
        EXPECT_CONTAINS(log, "ERROR " + m_dir + "/ucx.conf");
        EXPECT_CONTAINS(log, cause);
    }
}

TEST_F(config, a_file_that_cannot_be_read_only_warns)
{
    ASSERT_EQ(0, mkfifo("ucx.conf", 0600));
    EXPECT_EQ(UCS_OK, fill());
    EXPECT_CONTAINS(unused(), "ucx.conf is ignored: it is not a regular file");
}

TEST_F(config, a_file_in_the_working_folder_that_others_may_write_is_skipped)
{
    write_file("ucx.conf", "UCX_T_LABEL=here\n");
    ASSERT_EQ(0, chmod("ucx.conf", 0646));
    EXPECT_EQ("a=b", label());
    EXPECT_CONTAINS(unused(),
                    "/ucx.conf is ignored: other users may write to it; run 'chmod go-w'");

    setenv("HOME", ".", 1);
    EXPECT_EQ("here", label());
    ASSERT_EQ(0, chmod(".", 01777));
    EXPECT_EQ("a=b", label());
    setenv("UCX_CONFIG_DIR", ".", 1);
    EXPECT_EQ("here", label());
    EXPECT_EQ("", unused());
}

TEST_F(config, the_users_own_symbolic_links_are_followed)
{
    mkdir("sub", 0700);
    write_file("sub/real", "UCX_T_LABEL=linked\n");
    ASSERT_EQ(0, chmod("sub/real", 0644));
    ASSERT_EQ(0, symlink("real", "sub/link"));
    ASSERT_EQ(0, symlink((m_dir + "/sub/link").c_str(), "ucx.conf"));
    EXPECT_EQ("linked", label());
    ASSERT_EQ(0, chmod("sub/real", 0666));
    EXPECT_EQ("a=b", label());
}

TEST_F(config, another_users_file_link_or_group_has_no_say_in_the_working_folder)
{
    const uid_t stranger = 54321;

    write_file("ucx.conf", "UCX_T_LABEL=here\n");
    ASSERT_EQ(0, chmod("ucx.conf", 0664));
    if ((getegid() != 0) || (chown("ucx.conf", 0, stranger) != 0)) {
        GTEST_SKIP() << "only root can give a file away";
    }
    EXPECT_EQ("a=b", label());
    ASSERT_EQ(0, chown("ucx.conf", 0, 0));
    EXPECT_EQ("here", label()) << "the group is the user's own";

    ASSERT_EQ(0, rename("ucx.conf", "mine"));
    ASSERT_EQ(0, symlink("mine", "ucx.conf"));
    ASSERT_EQ(0, lchown("ucx.conf", stranger, stranger));
    EXPECT_EQ("a=b", label());

    /* Nor can it stop the program by being damaged. */
    ASSERT_EQ(0, unlink("ucx.conf"));
    write_file("ucx.conf", std::string(2 << 20, '?'));
    ASSERT_EQ(0, chown("ucx.conf", stranger, stranger));
    EXPECT_EQ("a=b", label());
    EXPECT_CONTAINS(unused(), "/ucx.conf is ignored: it belongs to another user; make a copy");
}

TEST_F(config, a_section_applies_only_to_the_hosts_that_it_names)
{
    char vendor[64];

    ASSERT_TRUE(ucs_config_host_property("CPU vendor", vendor, sizeof(vendor)));
    write_file("ucx.conf", std::string("[ours]\nCPU vendor=") + vendor +
                               "\nProduct name=*\nUCX_T_LABEL=ours\n"
                               "[theirs]\nCPU model=Abacus*\nCPU vendor=*\nUCX_T_LABEL=theirs\n"
                               "[all]\nUCX_T_SIZE=5\n");
    ASSERT_EQ("ours", label());
    EXPECT_EQ(5u, m_opts.size);
}

TEST_F(config, an_unknown_variable_draws_a_warning_with_the_likely_name)
{
    setenv("MPI_UCX_T_DEVICE", "eth0", 1);
    EXPECT_EQ("", unused());
    EXPECT_EQ("WARN MPI_UCX_T_DEVICE (set in the environment) is not a known setting; did you mean "
              "MPI_UCX_T_DEVICES?\n",
              unused("MPI_UCX_"));

    write_file("ucx.conf", "UCX_LOGLEVEL=info\nT_SIZE=1\nUCX_SOMETHING_ELSE=1\n");
    std::string log = unused();
    EXPECT_CONTAINS(log, "line 1) is not a known setting; did you mean UCX_LOG_LEVEL?");
    EXPECT_CONTAINS(log, "line 2) is not a known setting; did you mean UCX_T_SIZE?");
    EXPECT_CONTAINS(log, "line 3) is not a known setting; remove it");

    ASSERT_EQ(UCS_OK, ucs_global_opts_set_value("WARN_UNUSED_ENV_VARS", "n"));
    EXPECT_EQ("", unused());
    ASSERT_EQ(UCS_OK, ucs_global_opts_set_value("WARN_UNUSED_ENV_VARS", "y"));
}

TEST_F(config, settings_that_only_ucx_uses_draw_no_warning)
{
    for (const char *name : {"UCX_T_SIZE", "UCX_BASE_DEPTH", "UCX_LOG_FILE", "UCX_CONFIG_DIR",
                             "UCX_IB_GID_INDEX", "UCX_RC_TIMEOUT"}) {
        setenv(name, "1", 1);
    }
    EXPECT_EQ("", unused());

    ucs_global_opts_set_value("LOG_LEVEL", "info");
    EXPECT_EQ("INFO these settings of UCX's have no effect here: UCX_IB_GID_INDEX UCX_RC_TIMEOUT\n",
              unused());

    for (const char *name :
         {"HANDLE_ERRORS", "MEMTYPE_COPY_ENABLE", "CM_REUSEADDR", "DC_MLX5_TX_POLICY"}) {
        EXPECT_TRUE(ucs_config_is_ignored_ucx_name(name)) << name;
    }
    for (const char *name : {"TCP_PORT_RNGE", "RNDV_TRESH", "TLS", ""}) {
        EXPECT_FALSE(ucs_config_is_ignored_ucx_name(name)) << name;
    }
}

TEST_F(config, a_bad_global_option_fails_the_check)
{
    EXPECT_EQ(UCS_OK, ucs_global_opts_check());
    setenv("UCX_LOG_LEVEL", "loud", 1);
    EXPECT_EQ(UCS_ERR_INVALID_PARAM, ucs_global_opts_check());
    EXPECT_CONTAINS(take_log(), "UCX_LOG_LEVEL='loud' (set in the environment) is not valid");
}

TEST(string_buffer, grows_or_is_cut_and_stays_terminated)
{
    ucs_string_buffer_t grown = UCS_STRING_BUFFER_INITIALIZER;
    UCS_STRING_BUFFER_ONSTACK(fixed, 6);

    EXPECT_STREQ("", ucs_string_buffer_cstr(&grown));
    for (int i = 0; i < 1000; ++i) {
        ucs_string_buffer_appendf(&grown, "%d,", i % 10);
        ucs_string_buffer_appendf(&fixed, "%d,", i % 10);
    }
    ucs_string_buffer_rtrim(&grown, ",");
    EXPECT_EQ(1999u, ucs_string_buffer_length(&grown));
    EXPECT_STREQ("8,9", ucs_string_buffer_cstr(&grown) + 1996);
    EXPECT_STREQ("0,1,2", ucs_string_buffer_cstr(&fixed));
    ucs_string_buffer_cleanup(&grown);
}

TEST(string, sizes_and_copies_fit_their_buffer)
{
    char buf[16];

    EXPECT_STREQ("1K..inf", ucs_memunits_range_str(1024, UCS_MEMUNITS_INF, buf, sizeof(buf)));
    EXPECT_STREQ("8E", ucs_memunits_range_str(1ul << 63, 1ul << 63, buf, sizeof(buf)));
    EXPECT_STREQ("abc", ucs_strncpy_safe(buf, "abcdef", 4));
    ucs_fill_filename_template("%%p%z%", buf, sizeof(buf));
    EXPECT_STREQ("%p%z%", buf);
}

} // namespace
