/* The keyed hash, and the sealing of messages with it. */
#include <ucp/wireup/secret.h>

#include <gtest/gtest.h>

#include <string>
#include <vector>

namespace
{

std::string hmac_in_hex(const std::string &key, std::string message)
{
    const iovec part = {&message[0], message.size()};
    uint8_t     digest[UCP_HMAC_SIZE];
    std::string text;

    ucp_hmac(key.data(), key.size(), &part, 1, digest);
    for (uint8_t byte : digest) {
        text += {"0123456789abcdef"[byte >> 4], "0123456789abcdef"[byte & 15]};
    }
    return text;
}

/* The lengths are on both sides of each change in the padding. Python's hmac gave the digests. */
TEST(ucp_secret, the_keyed_hash_is_hmac_sha_256)
{
    EXPECT_EQ("5d5d139563c95b5967b9bd9a8c9b233a9dedb45072794cd232dc1b74832607d0",
              hmac_in_hex("key", std::string(0, 'm')));
    EXPECT_EQ("7435020c46cf8de53b8635605e185d34426bf37a0a0f0293abcf30860a58370e",
              hmac_in_hex("key", std::string(55, 'm')));
    EXPECT_EQ("89d0ea3a1e32e5f3c1778ea1f4669418195dc09a20de52b710d3a7da7ce9d3a6",
              hmac_in_hex("key", std::string(56, 'm')));
    EXPECT_EQ("598ad0490c427fcccbc595f0f755c8efa047857dd3b76336a02f8001c949cacc",
              hmac_in_hex("key", std::string(64, 'm')));
    EXPECT_EQ("2a67f55224467dddd46d50e64d1f82b66030d7117c3d13fd72ee42d09b5a8878",
              hmac_in_hex("key", std::string(300, 'm')));
}

TEST(ucp_secret, a_sealed_message_opens_only_whole_and_with_its_secret_and_request)
{
    const ucp_secret_t secret = ucp_secret_of_key("a", 1), other = ucp_secret_of_key("a", 2);
    const uct_id_t     request = {{1}}, another_request = {{2}};
    const std::vector<uint8_t> plain(70, 'x');
    std::vector<uint8_t>       sealed = plain, copy;
    const uct_id_t tag   = ucp_secret_seal(&secret, &request, sealed.data(), sealed.size());
    const auto     opens = [&](const ucp_secret_t &key, const uct_id_t &id, size_t length) {
        copy = sealed;
        return ucp_secret_unseal(&key, &id, &tag, copy.data(), length);
    };

    EXPECT_EQ(nullptr, memmem(sealed.data(), sealed.size(), "xxxx", 4));
    EXPECT_NE(0, memcmp(&sealed[0], &sealed[UCP_HMAC_SIZE], UCP_HMAC_SIZE));
    EXPECT_TRUE(opens(secret, request, plain.size()));
    EXPECT_EQ(plain, copy);

    EXPECT_FALSE(opens(other, request, plain.size()));
    EXPECT_FALSE(opens(secret, another_request, plain.size()));
    EXPECT_FALSE(opens(secret, request, plain.size() - 1));
    for (uint8_t &byte : sealed) {
        byte ^= 1;
        EXPECT_FALSE(opens(secret, request, plain.size()));
        byte ^= 1;
    }
}

} // namespace
