#ifndef BASE_HASH_H
#define BASE_HASH_H

#include <stdint.h>

/* Adds a word to a hash. Every bit of either affects every bit of the result, so that equal hashes
 * may be taken for equal inputs where nobody chooses those to collide. */
static inline uint64_t hash_word(uint64_t hash, uint64_t word)
{
    unsigned __int128 product =
        (unsigned __int128)((hash ^ word) + 0x2545f4914f6cdd1dU) * 0x9e3779b97f4a7c15U;
    return (uint64_t)product ^ (uint64_t)(product >> 64);
}

#endif
