/* How many of a host's addresses an endpoint's name holds. */
#include <ucp/match/name.h>

#include <gtest/gtest.h>

#include <arpa/inet.h>

namespace
{

using ips = std::vector<std::string>;

/* What a peer reads from a name that was given these; nothing if they do not fit. */
ips carried(const ips &given, ucp_name_t *packed = nullptr)
{
    std::vector<sockaddr_storage> addresses(std::max<size_t>(given.size(), UCP_NAME_MAX_ADDRESSES));
    uct_peer_t                    peer = {};
    ucp_name_t                    name;
    ips                           found;

    auto ip_of = [&](size_t i) -> void * {
        return (addresses[i].ss_family == AF_INET)
                   ? (void *)&((sockaddr_in *)&addresses[i])->sin_addr
                   : (void *)&((sockaddr_in6 *)&addresses[i])->sin6_addr;
    };

    for (size_t i = 0; i < given.size(); ++i) {
        addresses[i].ss_family = (given[i].find(':') == std::string::npos) ? AF_INET : AF_INET6;
        EXPECT_EQ(1, inet_pton(addresses[i].ss_family, given[i].c_str(), ip_of(i)));
    }
    peer.id.bytes[0] = 1;
    ucp_name_init_full(&name, &peer);
    ucp_name_set_addresses(&name, addresses.data(), (1u << given.size()) - 1);
    EXPECT_TRUE(ucp_name_is_valid(&name));

    for (size_t i = 0, count = ucp_name_addresses(&name, nullptr, addresses.data()); i < count;
         ++i) {
        char text[INET6_ADDRSTRLEN];

        found.push_back(inet_ntop(addresses[i].ss_family, ip_of(i), text, sizeof(text)));
    }
    if (packed != nullptr) {
        *packed = name;
    }
    return found;
}

} // namespace

TEST(endpoint_name, holds_nine_rails_and_another_network_but_no_eleventh_address)
{
    ips all;

    for (int rail = 1; rail <= 9; ++rail) {
        all.push_back("192.168." + std::to_string(rail) + ".17");
    }
    all.push_back("10.20.30.40");
    EXPECT_EQ(all, carried(all));
    all.push_back("10.20.30.41");
    EXPECT_EQ(ips(), carried(all));
}

TEST(endpoint_name, holds_several_ipv6_networks)
{
    for (const ips &all : {ips{"10.0.0.5", "fd00:1::5", "fd00:2::5", "2001:db8:0:7::5"},
                           ips{"2001:db8:1111:2201:a1a2:a3ff:fea4:a5a6",
                               "2001:db8:1111:2202:a1a2:a3ff:fea4:a5a7"}}) {
        EXPECT_EQ(all, carried(all));
    }
}

TEST(endpoint_name, holds_what_the_manual_says_of_addresses_with_no_byte_in_common)
{
    for (ips all : {ips{"1.1.1.1", "2.2.2.2", "3.3.3.3", "4.4.4.4", "5.5.5.5"},
                    ips{"1.1.1.1", "2222:2222:2222:2222:2222:2222:2222:2222"}}) {
        EXPECT_EQ(all, carried(all));
        all.push_back("6.6.6.6");
        EXPECT_EQ(ips(), carried(all));
    }
}

TEST(endpoint_name, has_the_documented_layout_and_may_not_claim_more_than_it_holds)
{
    const uint8_t wire[26] = {10, 1, 5, 2, 0xfd, 5, 0, 0, 0, 0, 0,    0,    0,
                              0,  0, 0, 0, 0,    0, 0, 0, 0, 0, 0x80, 0x01, 0x4d};
    ucp_name_t    name;

    carried({"10.0.1.5", "fd00::5", "10.0.2.5"}, &name);
    EXPECT_EQ(0x12, name.bytes[1]);
    EXPECT_EQ(0, memcmp(wire, name.bytes + 22, sizeof(wire)));

    memset(name.bytes + 22, 0xff, sizeof(wire));
    EXPECT_FALSE(ucp_name_is_valid(&name));
}
