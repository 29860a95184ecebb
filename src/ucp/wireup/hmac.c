/* SHA-256, and the keyed hash that is built on it. */
#include "hmac.h"

#include <string.h>

enum { UCP_SHA_BLOCK = 64, UCP_SHA_WORDS = 8, UCP_SHA_ROUNDS = 64 };

typedef struct {
    uint32_t state[UCP_SHA_WORDS];
    uint8_t  block[UCP_SHA_BLOCK];
    uint64_t length; /* of all that has been added, in bytes */
} ucp_sha_t;

/* The fractions of the square roots of the first primes, and those of their cube roots. */
static const ucp_sha_t ucp_sha_start = {.state = {0x6a09e667, 0xbb67ae85, 0x3c6ef372, 0xa54ff53a,
                                                  0x510e527f, 0x9b05688c, 0x1f83d9ab, 0x5be0cd19}};

static const uint32_t ucp_sha_constants[UCP_SHA_ROUNDS] = {
    0x428a2f98, 0x71374491, 0xb5c0fbcf, 0xe9b5dba5, 0x3956c25b, 0x59f111f1, 0x923f82a4, 0xab1c5ed5,
    0xd807aa98, 0x12835b01, 0x243185be, 0x550c7dc3, 0x72be5d74, 0x80deb1fe, 0x9bdc06a7, 0xc19bf174,
    0xe49b69c1, 0xefbe4786, 0x0fc19dc6, 0x240ca1cc, 0x2de92c6f, 0x4a7484aa, 0x5cb0a9dc, 0x76f988da,
    0x983e5152, 0xa831c66d, 0xb00327c8, 0xbf597fc7, 0xc6e00bf3, 0xd5a79147, 0x06ca6351, 0x14292967,
    0x27b70a85, 0x2e1b2138, 0x4d2c6dfc, 0x53380d13, 0x650a7354, 0x766a0abb, 0x81c2c92e, 0x92722c85,
    0xa2bfe8a1, 0xa81a664b, 0xc24b8b70, 0xc76c51a3, 0xd192e819, 0xd6990624, 0xf40e3585, 0x106aa070,
    0x19a4c116, 0x1e376c08, 0x2748774c, 0x34b0bcb5, 0x391c0cb3, 0x4ed8aa4a, 0x5b9cca4f, 0x682e6ff3,
    0x748f82ee, 0x78a5636f, 0x84c87814, 0x8cc70208, 0x90befffa, 0xa4506ceb, 0xbef9a3f7, 0xc67178f2};

static uint32_t ucp_sha_rotate(uint32_t word, unsigned bits)
{
    return (word >> bits) | (word << (32 - bits));
}

static void ucp_sha_expand(const uint8_t *block, uint32_t words[UCP_SHA_ROUNDS])
{
    for (unsigned i = 0; i < 16; ++i, block += 4) {
        words[i] = ((uint32_t)block[0] << 24) | (block[1] << 16) | (block[2] << 8) | block[3];
    }
    for (unsigned i = 16; i < UCP_SHA_ROUNDS; ++i) {
        uint32_t early = words[i - 15], late = words[i - 2];

        words[i] = words[i - 16] + words[i - 7] +
                   (ucp_sha_rotate(early, 7) ^ ucp_sha_rotate(early, 18) ^ (early >> 3)) +
                   (ucp_sha_rotate(late, 17) ^ ucp_sha_rotate(late, 19) ^ (late >> 10));
    }
}

static void ucp_sha_compress(ucp_sha_t *sha)
{
    uint32_t words[UCP_SHA_ROUNDS];
    uint32_t work[UCP_SHA_WORDS]; /* the standard's a to h */

    ucp_sha_expand(sha->block, words);
    memcpy(work, sha->state, sizeof(work));
    for (unsigned i = 0; i < UCP_SHA_ROUNDS; ++i) {
        uint32_t a = work[0], e = work[4];
        uint32_t first = work[7] + ucp_sha_constants[i] + words[i] +
                         ((e & work[5]) ^ (~e & work[6])) +
                         (ucp_sha_rotate(e, 6) ^ ucp_sha_rotate(e, 11) ^ ucp_sha_rotate(e, 25));
        uint32_t second = ((a & work[1]) ^ (a & work[2]) ^ (work[1] & work[2])) +
                          (ucp_sha_rotate(a, 2) ^ ucp_sha_rotate(a, 13) ^ ucp_sha_rotate(a, 22));

        for (unsigned j = UCP_SHA_WORDS - 1; j > 0; --j) {
            work[j] = work[j - 1];
        }
        work[4] += first;
        work[0] = first + second;
    }
    for (unsigned i = 0; i < UCP_SHA_WORDS; ++i) {
        sha->state[i] += work[i];
    }
}

static void ucp_sha_add_byte(ucp_sha_t *sha, uint8_t byte)
{
    sha->block[sha->length++ % UCP_SHA_BLOCK] = byte;
    if (sha->length % UCP_SHA_BLOCK == 0) {
        ucp_sha_compress(sha);
    }
}

static void ucp_sha_finish(ucp_sha_t *sha, uint8_t digest[UCP_HMAC_SIZE])
{
    uint64_t bits = sha->length * 8;

    ucp_sha_add_byte(sha, 0x80);
    while (sha->length % UCP_SHA_BLOCK != UCP_SHA_BLOCK - sizeof(bits)) {
        ucp_sha_add_byte(sha, 0);
    }
    for (int shift = 56; shift >= 0; shift -= 8) {
        ucp_sha_add_byte(sha, bits >> shift);
    }
    for (unsigned i = 0; i < UCP_HMAC_SIZE; ++i) {
        digest[i] = sha->state[i / 4] >> (24 - 8 * (i % 4));
    }
}

/* Hashes a block of the key, each byte changed by `pad`, and then the parts. */
static void ucp_hmac_pass(const uint8_t *key, size_t key_length, uint8_t pad,
                          const struct iovec *parts, unsigned num_parts,
                          uint8_t digest[UCP_HMAC_SIZE])
{
    ucp_sha_t sha = ucp_sha_start;

    for (size_t i = 0; i < UCP_SHA_BLOCK; ++i) {
        ucp_sha_add_byte(&sha, ((i < key_length) ? key[i] : 0) ^ pad);
    }
    for (const struct iovec *part = parts; part < parts + num_parts; ++part) {
        for (size_t i = 0; i < part->iov_len; ++i) {
            ucp_sha_add_byte(&sha, ((const uint8_t *)part->iov_base)[i]);
        }
    }
    ucp_sha_finish(&sha, digest);
}

void ucp_hmac(const void *key, size_t key_length, const struct iovec *parts, unsigned num_parts,
              uint8_t digest[UCP_HMAC_SIZE])
{
    uint8_t inner[UCP_HMAC_SIZE];

    ucp_hmac_pass(key, key_length, 0x36, parts, num_parts, inner);
    ucp_hmac_pass(key, key_length, 0x5c, &(struct iovec){inner, sizeof(inner)}, 1, digest);
}
