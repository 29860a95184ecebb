/* Little-endian wire fields, at any alignment. */
#ifndef UCS_SYS_ENDIAN_H
#define UCS_SYS_ENDIAN_H

#include <ucs/sys/compiler_def.h>

#include <endian.h>
#include <stdint.h>
#include <string.h>

BEGIN_C_DECLS

static inline uint16_t ucs_load_le16(const void *src)
{
    uint16_t value;

    memcpy(&value, src, sizeof(value));
    return le16toh(value);
}

static inline uint32_t ucs_load_le32(const void *src)
{
    uint32_t value;

    memcpy(&value, src, sizeof(value));
    return le32toh(value);
}

static inline uint64_t ucs_load_le64(const void *src)
{
    uint64_t value;

    memcpy(&value, src, sizeof(value));
    return le64toh(value);
}

static inline void ucs_store_le16(void *dst, uint16_t value)
{
    value = htole16(value);
    memcpy(dst, &value, sizeof(value));
}

static inline void ucs_store_le32(void *dst, uint32_t value)
{
    value = htole32(value);
    memcpy(dst, &value, sizeof(value));
}

static inline void ucs_store_le64(void *dst, uint64_t value)
{
    value = htole64(value);
    memcpy(dst, &value, sizeof(value));
}

END_C_DECLS

#endif
