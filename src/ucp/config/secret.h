/* A secret is what a client and a server both know before they meet: an authorization key, or the
 * identity in the server's name. It never travels. Each side seals what it sends with it, so that
 * whoever else answers on a port, or repeats a request, learns nothing. Nothing here has state. */
#ifndef UCP_SECRET_H
#define UCP_SECRET_H

#include <uct/md/peer.h>
#include <ucs/type/status.h>

BEGIN_C_DECLS

/* The status of a connection whose two sides do not have the same secret. */
#define UCP_ERR_DENIED UCS_ERR_FIRST_ENDPOINT_FAILURE

enum { UCP_SECRET_SIZE = 32 };

/* The front end that has secrets brings the cryptography, so that the other need not link any. */
typedef struct {
    /* Hashes the byte `use`, and then the others. */
    void (*hash)(uint8_t use, const void *bytes, size_t length, uint8_t digest[UCP_SECRET_SIZE]);

    /* Encrypts up to UCT_CM_PRIVATE_DATA_MAX bytes in place, and returns the tag that authenticates
     * them. `request` is the tag of the message that they answer, or none. Equal messages give
     * equal results, so each should hold something random. */
    uct_id_t (*seal)(const uint8_t key[UCP_SECRET_SIZE], const uct_id_t *request, uint8_t *bytes,
                     size_t length);

    /* Decrypts in place. Returns whether the bytes were sealed with this key and `request`. */
    int (*unseal)(const uint8_t key[UCP_SECRET_SIZE], const uct_id_t *request, const uct_id_t *tag,
                  uint8_t *bytes, size_t length);
} ucp_cipher_t;

typedef struct {
    const ucp_cipher_t *cipher;                 /* NULL only if the front end has none */
    uint8_t             bytes[UCP_SECRET_SIZE]; /* all zeros means that there is no secret */
} ucp_secret_t;

/* An empty key gives none. */
ucp_secret_t ucp_secret_of_key(const ucp_cipher_t *cipher, const void *key, size_t length);
ucp_secret_t ucp_secret_of_identity(const ucp_cipher_t *cipher, const uct_id_t *id);

/* These take the same time whatever the bytes are. */
int ucp_secret_is_none(const ucp_secret_t *secret);
int ucp_secret_is_same(const ucp_secret_t *a, const ucp_secret_t *b);

/* Turns an identity into what a name shows of it, and back, so that the name is of no use without
 * the secret. With no secret the two are the same. */
uct_id_t ucp_secret_mask(const ucp_secret_t *secret, const uct_id_t *id);

END_C_DECLS

#endif
