/* The order of the paths to a peer. */
#include <ucp/wireup/rank.h>

#include <gtest/gtest.h>

#include <map>
#include <random>

namespace
{

struct rail {
    const char *device, *remote_device;
    unsigned    rank, speed, remote_speed;
};

/* Each rail as "device-remote_device", best first. */
std::vector<std::string> order(const std::vector<rail> &rails, const uct_id_t &self,
                               const uct_id_t &peer)
{
    static uct_link_iface_t  iface;
    std::vector<uct_path_t>  paths(UCP_MAX_PATHS);
    ucp_ranking_t            ranking = ucp_ranking_start(paths.data(), &self, &peer);
    std::vector<std::string> names;

    for (const rail &r : rails) {
        uct_path_t path = {};

        path.iface        = &iface;
        path.rank         = r.rank;
        path.speed        = r.speed;
        path.remote_speed = r.remote_speed;
        strcpy(path.device, r.device);
        strcpy(path.remote_device, r.remote_device);
        strcpy((char *)&path.address, r.remote_device);
        ucp_ranking_add(&ranking, &path);
    }
    for (unsigned i = 0, count = ucp_ranking_finish(&ranking); i < count; ++i) {
        names.push_back(std::string(paths[i].device) + "-" + paths[i].remote_device);
    }
    return names;
}

} // namespace

TEST(ucp_rank, reach_comes_before_the_speed_of_the_slower_end_and_that_before_equal_names)
{
    const std::vector<rail> rails = {{"a", "a", 2, 400000, 400000}, {"b", "b", 1, 100000, 1000},
                                     {"c", "c", 1, 0, 0},           {"d", "e", 1, 25000, 25000},
                                     {"e", "e", 1, 25000, 100000},  {"e", "e", 1, 25000, 100000}};

    EXPECT_EQ((std::vector<std::string>{"e-e", "d-e", "c-c", "b-b", "a-a"}),
              order(rails, {{1}}, {{2}}));
}

TEST(ucp_rank, pairs_of_workers_spread_over_equal_devices_and_both_ends_agree)
{
    const std::vector<rail>    rails = {{"eth0", "eth0", 1, 0, 0},
                                        {"eth1", "eth1", 1, 0, 0},
                                        {"eth2", "eth2", 1, 0, 0},
                                        {"eth3", "eth3", 1, 0, 0}};
    std::map<std::string, int> firsts;
    std::mt19937               random(1);

    for (int pair = 0; pair < 400; ++pair) {
        uct_id_t ids[2];

        for (uct_id_t &id : ids) {
            std::generate(id.bytes, id.bytes + UCT_ID_SIZE, std::ref(random));
        }
        ++firsts[order(rails, ids[0], ids[1])[0]];
        EXPECT_EQ(order(rails, ids[0], ids[1]),
                  order({rails.rbegin(), rails.rend()}, ids[1], ids[0]));
    }

    EXPECT_EQ(4u, firsts.size());
    for (const auto &[name, count] : firsts) {
        EXPECT_GT(count, 60) << name;
    }
}

TEST(ucp_rank, a_full_list_drops_the_worst)
{
    std::vector<std::string> names;
    std::vector<rail>        rails;

    for (unsigned i = 0; i < 2 * UCP_MAX_PATHS; ++i) {
        names.push_back(std::to_string(i));
    }
    for (unsigned i = 0; i < names.size(); ++i) {
        rails.push_back({"eth0", names[i].c_str(), 1, 1000, 1 + (i * 7) % 64});
    }

    const std::vector<std::string> kept = order(rails, {{1}}, {{2}});

    ASSERT_EQ((size_t)UCP_MAX_PATHS, kept.size());
    EXPECT_EQ("eth0-9", kept.front());
    EXPECT_EQ("eth0-32", kept.back());
}
