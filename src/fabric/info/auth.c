/* Reads authorization keys from libfabric's attributes, and makes the engine's secrets of them. */
#include "auth.h"

#include <fabric/base/provider.h>
#include <uct/cm/cm.h>

#include <nettle/sha2.h>
#include <nettle/siv-cmac.h>

/* The cipher: SHA-256, and AES-SIV (RFC 5297), whose output is the tag and then the message. */

UCS_STATIC_ASSERT((UCP_SECRET_SIZE == SIV_CMAC_AES128_KEY_SIZE) && (UCT_ID_SIZE == SIV_DIGEST_SIZE))

static void fab_auth_hash(uint8_t use, const void *bytes, size_t length,
                          uint8_t digest[UCP_SECRET_SIZE])
{
    struct sha256_ctx hash;

    sha256_init(&hash);
    sha256_update(&hash, 1, &use);
    sha256_update(&hash, length, bytes);
    sha256_digest(&hash, UCP_SECRET_SIZE, digest);
}

static uct_id_t fab_auth_seal(const uint8_t key[UCP_SECRET_SIZE], const uct_id_t *request,
                              uint8_t *bytes, size_t length)
{
    uint8_t                    sealed[UCT_ID_SIZE + UCT_CM_PRIVATE_DATA_MAX];
    struct siv_cmac_aes128_ctx siv;
    uct_id_t                   tag;

    siv_cmac_aes128_set_key(&siv, key);
    siv_cmac_aes128_encrypt_message(&siv, UCT_ID_SIZE, request->bytes, 0, request->bytes,
                                    UCT_ID_SIZE + length, sealed, bytes);
    memcpy(tag.bytes, sealed, UCT_ID_SIZE);
    memcpy(bytes, sealed + UCT_ID_SIZE, length);
    return tag;
}

static int fab_auth_unseal(const uint8_t key[UCP_SECRET_SIZE], const uct_id_t *request,
                           const uct_id_t *tag, uint8_t *bytes, size_t length)
{
    uint8_t                    sealed[UCT_ID_SIZE + UCT_CM_PRIVATE_DATA_MAX];
    struct siv_cmac_aes128_ctx siv;

    memcpy(sealed, tag->bytes, UCT_ID_SIZE);
    memcpy(sealed + UCT_ID_SIZE, bytes, length);
    siv_cmac_aes128_set_key(&siv, key);
    return siv_cmac_aes128_decrypt_message(&siv, UCT_ID_SIZE, request->bytes, 0, request->bytes,
                                           length, bytes, sealed);
}

static const ucp_cipher_t fab_auth_cipher = {fab_auth_hash, fab_auth_seal, fab_auth_unseal};
static const ucp_secret_t fab_auth_no_key = {.cipher = &fab_auth_cipher};

/* Keys. */

/* Before 1.5 a program's structures end before these fields. */
static int fab_auth_is_known(const fab_fabric_t *fabric)
{
    return fabric->fid.api_version >= FI_VERSION(1, 5);
}

static int fab_auth_read(const char *attr_name, const uint8_t *bytes, size_t size,
                         ucp_secret_t *key)
{
    if ((size > FAB_AUTH_KEY_MAX) || ((size > 0) && (bytes == NULL))) {
        fab_warn(
            FI_LOG_DOMAIN,
            "%s.auth_key_size is %zu; give a key of that size, of at most %d bytes, or set it to 0",
            attr_name, size, FAB_AUTH_KEY_MAX);
        return -FI_EINVAL;
    }
    *key = ucp_secret_of_key(&fab_auth_cipher, bytes, size);
    return 0;
}

static int fab_auth_read_default(const fab_fabric_t *fabric, const struct fi_info *info,
                                 ucp_secret_t *key)
{
    const struct fi_domain_attr *attr = info->domain_attr;

    *key = fab_auth_no_key;
    return (fab_auth_is_known(fabric) && (attr != NULL))
               ? fab_auth_read("domain_attr", attr->auth_key, attr->auth_key_size, key)
               : 0;
}

int fab_auth_check_domain(const fab_fabric_t *fabric, const struct fi_info *info)
{
    ucp_secret_t key;

    return fab_auth_read_default(fabric, info, &key);
}

/* It cannot fail, as the domain's attributes were checked when it was opened. */
static ucp_secret_t fab_auth_key_of_domain(const fab_domain_t *domain)
{
    ucp_secret_t key;

    fab_auth_read_default(domain->fabric, domain->info, &key);
    return key;
}

int fab_auth_key_of(const fab_fabric_t *fabric, const fab_domain_t *domain,
                    const struct fi_info *info, ucp_secret_t *key)
{
    const struct fi_ep_attr *attr = info->ep_attr;

    if (fab_auth_is_known(fabric) && (attr != NULL) && (attr->auth_key_size > 0)) {
        return fab_auth_read("ep_attr", attr->auth_key, attr->auth_key_size, key);
    }

    /* A key that the program has given anywhere is never passed over for none. */
    *key = (domain != NULL) ? fab_auth_key_of_domain(domain) : fab_auth_no_key;
    return ucp_secret_is_none(key) ? fab_auth_read_default(fabric, info, key) : 0;
}

int fab_auth_admits_to_regions(const fab_domain_t *domain, const ucp_secret_t *key)
{
    const ucp_secret_t wanted = fab_auth_key_of_domain(domain);

    return ucp_secret_is_none(&wanted) || ucp_secret_is_same(&wanted, key);
}

int fab_auth_check_region(const fab_domain_t *domain, const struct fi_mr_attr *attr)
{
    ucp_secret_t key, wanted;

    if (!fab_auth_is_known(domain->fabric) || (attr->auth_key_size == 0)) {
        return 0;
    }
    if (fab_auth_read("fi_mr_attr", attr->auth_key, attr->auth_key_size, &key) != 0) {
        return -FI_EINVAL;
    }

    wanted = fab_auth_key_of_domain(domain);
    if (!ucp_secret_is_same(&key, &wanted)) {
        fab_warn(FI_LOG_MR,
                 "a region's auth_key must be that of its domain; open a domain for each key");
        return -FI_EINVAL;
    }
    return 0;
}

int fab_auth_check_raw(const fab_domain_t *domain)
{
    const ucp_secret_t key = fab_auth_key_of_domain(domain);

    if (!ucp_secret_is_none(&key)) {
        fab_warn(FI_LOG_EP_CTRL, "raw datagrams cannot have their domain's auth_key; open the "
                                 "endpoint in a domain that has none");
        return -FI_EINVAL;
    }
    return 0;
}
