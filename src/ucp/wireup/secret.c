/* Sealing is encryption with a synthetic IV: the tag is a keyed hash of the plain message, and the
 * key stream is a run of keyed hashes of the tag. */
#include "secret.h"

#include <ucs/sys/endian.h>

/* The first byte of what is hashed, which keeps the result of one use from serving another. */
typedef enum {
    UCP_SECRET_USE_KEY      = 'K',
    UCP_SECRET_USE_IDENTITY = 'I',
    UCP_SECRET_USE_MASK     = 'M',
    UCP_SECRET_USE_TAG      = 'T',
    UCP_SECRET_USE_STREAM   = 'S'
} ucp_secret_use_t;

static const ucp_secret_t ucp_secret_none;
static const uct_id_t     ucp_secret_no_id;

static ucp_secret_t ucp_secret_hash(const ucp_secret_t *secret, ucp_secret_use_t use,
                                    const uct_id_t *id, const void *bytes, size_t length)
{
    uint8_t            first   = use;
    const struct iovec parts[] = {{&first, 1},
                                  {ucs_const_cast(uint8_t *, id->bytes), UCT_ID_SIZE},
                                  {ucs_const_cast(void *, bytes), length}};
    ucp_secret_t       result;

    ucp_hmac(secret->bytes, sizeof(secret->bytes), parts, ucs_static_array_size(parts),
             result.bytes);
    return result;
}

ucp_secret_t ucp_secret_of_key(const void *key, size_t length)
{
    return (length > 0) ? ucp_secret_hash(&ucp_secret_none, UCP_SECRET_USE_KEY, &ucp_secret_no_id,
                                          key, length)
                        : ucp_secret_none;
}

ucp_secret_t ucp_secret_of_identity(const uct_id_t *id)
{
    return ucp_secret_hash(&ucp_secret_none, UCP_SECRET_USE_IDENTITY, id, NULL, 0);
}

int ucp_secret_is_same(const ucp_secret_t *a, const ucp_secret_t *b)
{
    return uct_secret_bytes_match(a->bytes, b->bytes, sizeof(a->bytes));
}

int ucp_secret_is_none(const ucp_secret_t *secret)
{
    return ucp_secret_is_same(secret, &ucp_secret_none);
}

/* Doing it twice restores the bytes. */
static void ucp_secret_encrypt(const ucp_secret_t *secret, ucp_secret_use_t use,
                               const uct_id_t *tag, uint8_t *bytes, size_t length)
{
    for (size_t start = 0; start < length; start += UCP_HMAC_SIZE) {
        uint8_t      position[sizeof(uint32_t)];
        ucp_secret_t stream;

        ucs_store_le32(position, start);
        stream = ucp_secret_hash(secret, use, tag, position, sizeof(position));
        for (size_t i = 0; (i < UCP_HMAC_SIZE) && (start + i < length); ++i) {
            bytes[start + i] ^= stream.bytes[i];
        }
    }
}

uct_id_t ucp_secret_mask(const ucp_secret_t *secret, const uct_id_t *id)
{
    uct_id_t result = *id;

    if (!ucp_secret_is_none(secret)) {
        ucp_secret_encrypt(secret, UCP_SECRET_USE_MASK, &ucp_secret_no_id, result.bytes,
                           UCT_ID_SIZE);
    }
    return result;
}

uct_id_t ucp_secret_seal(const ucp_secret_t *secret, const uct_id_t *request, uint8_t *bytes,
                         size_t length)
{
    const ucp_secret_t hash = ucp_secret_hash(secret, UCP_SECRET_USE_TAG, request, bytes, length);
    uct_id_t           tag;

    memcpy(tag.bytes, hash.bytes, UCT_ID_SIZE);
    ucp_secret_encrypt(secret, UCP_SECRET_USE_STREAM, &tag, bytes, length);
    return tag;
}

int ucp_secret_unseal(const ucp_secret_t *secret, const uct_id_t *request, const uct_id_t *tag,
                      uint8_t *bytes, size_t length)
{
    ucp_secret_t hash;

    ucp_secret_encrypt(secret, UCP_SECRET_USE_STREAM, tag, bytes, length);
    hash = ucp_secret_hash(secret, UCP_SECRET_USE_TAG, request, bytes, length);
    return uct_secret_bytes_match(hash.bytes, tag->bytes, UCT_ID_SIZE);
}
