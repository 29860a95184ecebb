/* The match queue against a model that searches plain lists. */
#include <ucp/match/match.h>

#include <gtest/gtest.h>

#include <algorithm>
#include <list>
#include <random>
#include <set>

class ucp_match : public testing::TestWithParam<unsigned> /* how many masks are in use */
{
  protected:
    struct receive {
        ucp_match_recv_t entry;
        ucp_match_bits_t bits, mask;
    };

    void SetUp() override
    {
        ucp_match_init(&queue);
    }

    void TearDown() override
    {
        ucp_match_cleanup(&queue);
    }

    /* Few values in each of four fields, so that tags often repeat, in whole and in part. */
    ucp_match_bits_t random_bits()
    {
        return {random() & 0x8001000300030007, sources[random() % 3]};
    }

    static bool matches(ucp_match_bits_t a, ucp_match_bits_t b, ucp_match_bits_t mask)
    {
        return !((a.tag ^ b.tag) & mask.tag) && (!mask.source || (a.source == b.source));
    }

    void choose_masks()
    {
        masks = {{UINT64_MAX, 0}};
        while (masks.size() < GetParam()) {
            masks.push_back({(masks.size() == 11) ? 0 : (random() | random()),
                             (random() % 2) ? UINT64_MAX : 0});
        }
    }

    void arrive()
    {
        auto bits   = random_bits();
        auto oldest = std::find_if(receives.begin(), receives.end(),
                                   [&](receive &r) { return matches(r.bits, bits, r.mask); });

        if (oldest != receives.end()) {
            ASSERT_EQ(&oldest->entry, ucp_match_find_recv(&queue, bits));
            ucp_match_unpost(&queue, &oldest->entry);
            receives.erase(oldest);
        } else {
            ASSERT_EQ(nullptr, ucp_match_find_recv(&queue, bits));
            ucp_match_add_message(&queue, &messages.emplace_back(), bits);
        }
    }

    void look(bool is_probe)
    {
        auto bits = random_bits(), mask = masks[random() % masks.size()];
        auto oldest = std::find_if(messages.begin(), messages.end(), [&](ucp_match_message_t &m) {
            return matches(m.bits, bits, mask);
        });

        ASSERT_EQ((oldest != messages.end()) ? &*oldest : nullptr,
                  ucp_match_find_message(&queue, bits, mask));
        if (is_probe) {
            return;
        }

        if (oldest != messages.end()) {
            ucp_match_remove_message(&queue, &*oldest);
            messages.erase(oldest);
        } else {
            ucp_match_post(&queue, &receives.emplace_back(receive{{}, bits, mask}).entry, bits,
                           mask);
        }
    }

    void cancel()
    {
        if (!receives.empty()) {
            auto doomed = std::next(receives.begin(), random() % receives.size());

            ucp_match_unpost(&queue, &doomed->entry);
            receives.erase(doomed);
        }
        if (!messages.empty()) {
            auto doomed = std::next(messages.begin(), random() % messages.size());

            ucp_match_remove_message(&queue, &*doomed);
            messages.erase(doomed);
        }
    }

    std::mt19937_64                random{GetParam()};
    ucp_match_queue_t              queue;
    const uint64_t                 sources[3] = {0, random(), random()};
    std::vector<ucp_match_bits_t>  masks;
    std::list<receive>             receives;
    std::list<ucp_match_message_t> messages;
};

TEST_P(ucp_match, always_pairs_the_oldest_entries)
{
    /* Phases make each side long in turn, change the masks, and sometimes empty both sides. */
    for (unsigned phase = 0; phase < 40; ++phase) {
        unsigned arrivals = 5 + 40 * (random() % 3);

        choose_masks();
        for (unsigned steps = random() % 1000; steps > 0; --steps) {
            unsigned choice = random() % 100;

            (choice < arrivals) ? arrive() : (choice < 96) ? look(choice >= 90) : cancel();
            ASSERT_FALSE(HasFailure()) << "in phase " << phase;
        }
        while ((phase % 4 == 3) && !(receives.empty() && messages.empty())) {
            cancel();
        }
    }
}

INSTANTIATE_TEST_SUITE_P(masks, ucp_match, testing::Values(1, 3, 5, 9, 30));

TEST(ucp_match_index, gives_a_run_of_tags_a_bucket_each_and_no_key_a_bucket_outside)
{
    std::mt19937_64               random{1};
    std::vector<ucp_match_node_t> nodes(3000);

    for (unsigned shift = 0; shift <= 52; ++shift) {
        ucp_match_queue_t           queue;
        ucp_match_index_t          *index = &queue.recv_indexes[0];
        std::set<ucs_list_link_t *> used;

        ucp_match_init(&queue);
        for (uint64_t i = 0; i < nodes.size(); ++i) {
            ucp_match_index_add(index, &nodes[i], ~(i << shift));
            for (uint64_t key : {uint64_t{random()}, i, ~i}) {
                EXPECT_EQ(ucp_match_bucket(index, key), &index->buckets[key % index->num_buckets]);
            }
        }
        for (const ucp_match_node_t &node : nodes) {
            used.insert(ucp_match_bucket(index, node.key));
        }
        EXPECT_EQ(used.size(), nodes.size()) << "at bit " << shift;
        ucp_match_cleanup(&queue);
    }
}
