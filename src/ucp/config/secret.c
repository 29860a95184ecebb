/* Derives and compares secrets. */
#include "secret.h"

/* The first byte of what is hashed, which keeps the result of one use from serving another. */
enum { UCP_SECRET_USE_KEY = 'K', UCP_SECRET_USE_IDENTITY = 'I', UCP_SECRET_USE_MASK = 'M' };

ucp_secret_t ucp_secret_of_key(const ucp_cipher_t *cipher, const void *key, size_t length)
{
    ucp_secret_t secret = {.cipher = cipher};

    if (length > 0) {
        cipher->hash(UCP_SECRET_USE_KEY, key, length, secret.bytes);
    }
    return secret;
}

ucp_secret_t ucp_secret_of_identity(const ucp_cipher_t *cipher, const uct_id_t *id)
{
    ucp_secret_t secret = {.cipher = cipher};

    cipher->hash(UCP_SECRET_USE_IDENTITY, id->bytes, UCT_ID_SIZE, secret.bytes);
    return secret;
}

int ucp_secret_is_same(const ucp_secret_t *a, const ucp_secret_t *b)
{
    return uct_secret_bytes_match(a->bytes, b->bytes, sizeof(a->bytes));
}

int ucp_secret_is_none(const ucp_secret_t *secret)
{
    return ucp_secret_is_same(secret, &(ucp_secret_t){0});
}

uct_id_t ucp_secret_mask(const ucp_secret_t *secret, const uct_id_t *id)
{
    uct_id_t result = *id;
    uint8_t  mask[UCP_SECRET_SIZE];

    if (!ucp_secret_is_none(secret)) {
        secret->cipher->hash(UCP_SECRET_USE_MASK, secret->bytes, sizeof(secret->bytes), mask);
        for (size_t i = 0; i < UCT_ID_SIZE; ++i) {
            result.bytes[i] ^= mask[i];
        }
    }
    return result;
}
