/* A secret is what a client and a server both know before they meet: an authorization key, or the
 * identity in the server's name. It never travels. Each side seals what it sends with it, so that
 * whoever else answers on a port, or repeats a request, learns nothing. Nothing here has state. */
#ifndef UCP_SECRET_H
#define UCP_SECRET_H

#include "hmac.h"

#include <uct/base/peer.h>
#include <ucs/type/status.h>

BEGIN_C_DECLS

/* The status of a connection whose two sides do not have the same secret. */
#define UCP_ERR_DENIED UCS_ERR_FIRST_ENDPOINT_FAILURE

/* All zeros means none. */
typedef struct {
    uint8_t bytes[UCP_HMAC_SIZE];
} ucp_secret_t;

/* An empty key gives none. */
ucp_secret_t ucp_secret_of_key(const void *key, size_t length);
ucp_secret_t ucp_secret_of_identity(const uct_id_t *id);

/* These take the same time whatever the bytes are. */
int ucp_secret_is_none(const ucp_secret_t *secret);
int ucp_secret_is_same(const ucp_secret_t *a, const ucp_secret_t *b);

/* Turns an identity into what a name shows of it, and back, so that the name is of no use without
 * the secret. With no secret the two are the same. */
uct_id_t ucp_secret_mask(const ucp_secret_t *secret, const uct_id_t *id);

/* Encrypts a message in place, and returns the tag that authenticates it. `request` is the tag of
 * the message that this one answers, or none. Equal messages give equal results, so each should
 * hold something random. */
uct_id_t ucp_secret_seal(const ucp_secret_t *secret, const uct_id_t *request, uint8_t *bytes,
                         size_t length);

/* Decrypts in place. Returns whether the message was sealed with this secret and `request`. */
int ucp_secret_unseal(const ucp_secret_t *secret, const uct_id_t *request, const uct_id_t *tag,
                      uint8_t *bytes, size_t length);

END_C_DECLS

#endif
