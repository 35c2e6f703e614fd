/* Small pieces of the x86-64 encoding. */
#ifndef PATCHER_ARCH_ENCODING_H
#define PATCHER_ARCH_ENCODING_H

#include <stdbool.h>
#include <stdint.h>
#include <string.h>

enum { JUMP = 0xe9, SHORT_JUMP = 0xeb };

static inline bool starts_with(const uint8_t *code, const char *bytes)
{
    while (*bytes && *code == (uint8_t)*bytes)
        code++, bytes++;
    return !*bytes;
}

static inline int32_t read32(const uint8_t *at)
{
    int32_t value;
    memcpy(&value, at, sizeof value);
    return value;
}

#endif
