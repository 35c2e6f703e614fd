/* The fields of an aarch64 instruction. */
#ifndef DECODER_AARCH64_H
#define DECODER_AARCH64_H

#include <stdint.h>
#include <string.h>

static inline uint32_t word_at(const uint8_t *code)
{
    uint32_t word;
    memcpy(&word, code, sizeof word);
    return word;
}

/* The signed field of `width` bits that starts at bit `low`. */
static inline uint64_t signed_field(uint32_t word, unsigned low, unsigned width)
{
    uint64_t sign = 1ULL << (width - 1);
    return ((word >> low & (2 * sign - 1)) ^ sign) - sign;
}

#endif
