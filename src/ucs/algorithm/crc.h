/* The CRC-32 of Ethernet and zlib, for short records such as addresses. */
#ifndef UCS_ALGORITHM_CRC_H
#define UCS_ALGORITHM_CRC_H

#include <ucs/sys/compiler_def.h>

#include <stddef.h>
#include <stdint.h>

BEGIN_C_DECLS

/* prev_crc is 0, or the result for the bytes that came before. */
uint32_t ucs_crc32(uint32_t prev_crc, const void *buffer, size_t size);

END_C_DECLS

#endif
