/* HMAC-SHA-256 (RFC 2104, FIPS 180-4), for the few short messages that open a connection. It is
 * written for size, not speed. Nothing here has state. */
#ifndef UCP_HMAC_H
#define UCP_HMAC_H

#include <ucs/sys/compiler_def.h>

#include <stddef.h>
#include <stdint.h>
#include <sys/uio.h>

BEGIN_C_DECLS

enum { UCP_HMAC_SIZE = 32, UCP_HMAC_KEY_MAX = 64 };

/* The message is the parts in a row. */
void ucp_hmac(const void *key, size_t key_length, const struct iovec *parts, unsigned num_parts,
              uint8_t digest[UCP_HMAC_SIZE]);

END_C_DECLS

#endif
