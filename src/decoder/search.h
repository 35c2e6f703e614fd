/* Finding the system calls in a CPU's code, the numbers that they run with, and the places from
 * which they can be redirected. The patcher and patch-audit share it, on any host. */
#ifndef DECODER_SEARCH_H
#define DECODER_SEARCH_H

#include "decoder/code.h"

/* A set of system call numbers. */
enum { SYSTEM_CALLS = 512 };
struct numbers {
    uint32_t bits[SYSTEM_CALLS / 32];
};

static inline bool numbers_hold(const struct numbers *set, unsigned long number)
{
    return number < SYSTEM_CALLS && set->bits[number / 32] >> number % 32 & 1;
}

static inline void numbers_add(struct numbers *set, unsigned long number)
{
    set->bits[number / 32] |= 1U << number % 32;
}

enum { LONGEST_RUN = 96 };

/* A system call instruction that may run with a wanted number.
 *
 * A run is the instructions that lead straight to the call, with no jump into or out of them, and
 * that do the same at any address. A jump at its start can lead to a copy of it. */
struct found_call {
    const uint8_t *call;
    const uint8_t *function; /* its start, or NULL if the code around the call cannot be decoded */
    long number;             /* a wanted number that reaches it, or -1 if none is known to */
    bool varies;             /* it may run with other numbers than that */
    /* The shortest run whose first instruction is as long as a jump, or NULL. */
    const uint8_t *run;
    /* The shortest in which a jump fits at all, or NULL. It covers several instructions, so it may
     * be written only while no thread can be among them. */
    const uint8_t *tight_run;
};

struct instruction_set;
extern const struct instruction_set instructions_x86_64, instructions_aarch64;

struct search {
    const struct instruction_set *cpu;
    const struct numbers *wanted;
    /* Passes over each call that no wanted constant reaches, but those of the function `except`. */
    bool only_constants;
    const uint8_t *except;
    void (*found)(struct search *search, const struct code *code, const struct found_call *call);
};

/* Tells `found` of each such call, in order. It passes over those that base/sys.h makes. This is a
 * `visit` for code_each_section. */
void search_code(const struct code *code, void *search);

/* The first place from `from` on where a jump fits in padding, and that a short jump in place of
 * `call` can reach. NULL if there is none. */
const uint8_t *search_padding(const struct instruction_set *cpu, const struct code *code,
                              const uint8_t *call, const uint8_t *from);

#endif
