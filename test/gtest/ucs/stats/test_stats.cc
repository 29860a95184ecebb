/* The statistics report. Each test counts in a forked child, whose report starts empty. */
#include "ucs/services.h"

#include <ucs/config/global_opts.h>
#include <ucs/stats/report.h>
#include <ucs/sys/sys.h>

#include <algorithm>
#include <fstream>

class stats : public testing::Test
{
  protected:
    void TearDown() override
    {
        unlink(path.c_str());
    }

    static ucs_stats_node_t *node(const std::string &name, unsigned tx,
                                  ucs_stats_node_t *parent = nullptr)
    {
        static const char             *names[] = {"tx_bytes", "rx_bytes"};
        static const ucs_stats_class_t cls     = {"iface", 2, names};
        ucs_stats_node_t              *made    = nullptr;

        EXPECT_EQ(UCS_OK, ucs_stats_node_create(&cls, parent, &made, "%s", name.c_str()));
        ucs_stats_add(made, 0, tx);
        ucs_stats_add(made, 1, 2);
        return made;
    }

    /* A report's nodes, without its heading. */
    static std::string body(const std::string &text)
    {
        std::string heading = std::string("---\nhost: \"") + ucs_get_host_name() +
                              "\"\npid: " + std::to_string(getpid()) + "\ntime: ";

        EXPECT_EQ(heading, text.substr(0, heading.size()));
        return text.substr(text.find("\n\"") + 1);
    }

    static std::string contents(const std::string &file)
    {
        std::string text;

        std::getline(std::ifstream(file), text, '\0');
        return text;
    }

    std::string report()
    {
        unlink(path.c_str());
        EXPECT_EQ(UCS_OK, ucs_stats_report(("file:" + path).c_str(), "call"));
        return body(contents(path));
    }

    std::string path = testing::TempDir() + "weft-stats-" + std::to_string(ucs_sys_process_id());
};

TEST_F(stats, reports_live_nodes_and_the_totals_of_destroyed_ones)
{
    EXPECT_TRUE(passes_in_child([&] {
        ucs_stats_node_t *parent = node("posix/memory", 1);

        ucs_stats_node_destroy(node("tcp/lo", 10));
        ucs_stats_node_destroy(node("tcp/lo", 20));
        node("child", 5, parent);

        EXPECT_EQ("\"iface posix/memory\": {tx_bytes: 1, rx_bytes: 2,\n"
                  "  \"iface child\": {tx_bytes: 5, rx_bytes: 2}}\n"
                  "\"iface tcp/lo\": {tx_bytes: 30, rx_bytes: 4}\n",
                  report());
    }));
}

TEST_F(stats, a_shared_counter_counts_once_toward_the_parent_whoever_goes_first)
{
    EXPECT_TRUE(passes_in_child([&] {
        ucs_stats_node_t *parent = node("parent", 1);
        ucs_stats_node_t *early = node("early", 10, parent), *late = node("late", 100, parent);

        ucs_stats_node_share(early, 1);
        ucs_stats_node_share(late, 1);
        EXPECT_EQ(111u, ucs_stats_total(parent, 0));
        EXPECT_EQ(2u, ucs_stats_total(parent, 1));

        std::string expected = report();
        for (ucs_stats_node_t *gone : {early, parent, late}) {
            ucs_stats_node_destroy(gone);
            EXPECT_EQ(expected, report());
        }
    }));
}

TEST_F(stats, a_name_stays_text)
{
    EXPECT_TRUE(passes_in_child([&] {
        node("a\": {b\n\\\xff", 1);
        EXPECT_EQ("\"iface a\\x22: {b\\x0a\\x5c\\xff\": {tx_bytes: 1, rx_bytes: 2}\n", report());
    }));
}

TEST_F(stats, endless_names_make_a_bounded_report_that_loses_no_count)
{
    EXPECT_TRUE(passes_in_child([&] {
        ucs_global_opts_set_value("STATS_DEST", "file:/dev/null");
        for (int i = 0; i < 32768 + 2000; ++i) {
            ucs_stats_node_destroy(node(std::to_string(i), 1));
        }

        std::string text = report();
        EXPECT_EQ(32769, std::count(text.begin(), text.end(), '\n'));
        EXPECT_NE(std::string::npos, text.find("(others)\": {tx_bytes: 2000, rx_bytes: 4000}"));
    }));
}

TEST_F(stats, a_child_does_not_repeat_its_parents_counts)
{
    ucs_stats_node_t *inherited = node("forked", 100);

    ucs_stats_node_destroy(node("forked", 1000));
    EXPECT_TRUE(passes_in_child([&] {
        ucs_stats_node_destroy(inherited);
        ucs_stats_node_destroy(node("forked", 1));
        EXPECT_EQ("\"iface forked\": {tx_bytes: 1, rx_bytes: 2}\n", report());
    }));
    ucs_stats_node_destroy(inherited);
}

TEST_F(stats, a_file_name_expands_to_the_host_and_process)
{
    EXPECT_TRUE(passes_in_child([&] {
        std::string file = path + "-" + ucs_get_host_name() + "-" + std::to_string(getpid());

        node("a", 1);
        EXPECT_EQ(UCS_OK, ucs_stats_report(("file:" + path + "-%h-%p").c_str(), "call"));
        EXPECT_EQ("\"iface a\": {tx_bytes: 1, rx_bytes: 2}\n", body(contents(file)));
        unlink(file.c_str());
    }));
}

TEST_F(stats, a_bad_destination_is_explained)
{
    ucs_stats_node_t *live = node("a", 1);

    EXPECT_TRUE(logs("Not a directory", [] { ucs_stats_report("file:/dev/null/stats", "call"); }));
    ucs_stats_node_destroy(live);
}

TEST_F(stats, are_written_at_exit)
{
    auto count_and_exit = [] {
        ucs_global_opts_set_value("STATS_DEST", "stderr");
        ucs_stats_node_destroy(node("last", 7));
        exit(0);
    };

    EXPECT_EXIT(count_and_exit(), testing::ExitedWithCode(0),
                "trigger: exit\n.iface last.: .tx_bytes: 7, rx_bytes: 2");
}
