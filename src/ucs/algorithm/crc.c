/* CRC-32, a bit at a time: its inputs are too short to repay a table. */
#include <ucs/algorithm/crc.h>

#define UCS_CRC32_POLYNOMIAL 0xedb88320u /* bit-reversed */

uint32_t ucs_crc32(uint32_t prev_crc, const void *buffer, size_t size)
{
    const uint8_t *bytes = buffer;
    uint32_t       crc   = ~prev_crc;

    for (size_t i = 0; i < size; ++i) {
        crc ^= bytes[i];
        for (int bit = 0; bit < 8; ++bit) {
            crc = (crc >> 1) ^ (UCS_CRC32_POLYNOMIAL & -(crc & 1));
        }
    }
    return ~crc;
}
