/* What each CPU provides for finding and redirecting system calls.
 *
 * A site is redirected by a jump to its stub. Where that jump is longer than the system call
 * instruction, it goes in padding nearby, and the instruction becomes a short jump to it: the hop.
 *
 * The CPU's cpu.h defines:
 *   CALL_BYTES   the length of the system call instruction
 *   SITE_BYTES   the length of the jump, at most 8
 *   SITE_REACH   how far the jump can go, either way
 */
#ifndef PATCHER_ARCH_SITE_H
#define PATCHER_ARCH_SITE_H

#include "base/sys.h"
#include "cpu.h"
#include "patcher/arch/layout.h"
#include "patcher/sites/original.h"

/* ---- Finding ---- */

/* The number of the site in libc's syscall(). */
#define SITE_ANY 0xffffffffL

/* A set of system call numbers. */
struct numbers {
    uint32_t bits[SITE_NUMBERS / 32];
};

static inline bool numbers_hold(const struct numbers *set, unsigned long number)
{
    return number < SITE_NUMBERS && set->bits[number / 32] >> number % 32 & 1;
}

static inline void numbers_add(struct numbers *set, unsigned long number)
{
    set->bits[number / 32] |= 1U << number % 32;
}

/* A system call instruction that may run with a wanted number. */
struct found_call {
    const uint8_t *function, *call;
    /* An instruction that the jump can replace with no hop, or NULL. */
    const uint8_t *replaceable;
    long number; /* the wanted number, or SITE_ANY */
};

struct search {
    const struct original *code;
    const struct numbers *wanted;
    void (*found)(struct search *search, const struct found_call *call);
};

/* The next bytes from `from` on that look like a system call instruction, or NULL. */
const uint8_t *arch_next_call(const struct original *code, const uint8_t *from);

/* Tells of each such call in a function, and returns how far it could decode the function. */
const uint8_t *arch_search_function(struct search *search, const struct function *function);

/* The number that the bytes just before `call` seem to load, or -1. */
long arch_number_before(const struct original *code, const uint8_t *call);

/* The first SITE_BYTES of padding from `from` on that a hop at `call` can reach, or NULL. */
const uint8_t *arch_next_padding(const struct original *code, const uint8_t *call,
                                 const uint8_t *from);

/* If another interposer has replaced the start of a function, returns where that leads, or
 * `function` itself if that cannot be told. Else NULL. A breakpoint leads nowhere, and a direct
 * jump into `own` is the function's own. */
const void *arch_diverted_to(const uint8_t *function, const struct span *own);

/* ---- Redirecting ---- */

/* The word of code that holds `count` bytes and can be stored atomically, or NULL. */
uint64_t *arch_atomic_word(uint8_t *address, size_t count);

/* A jump of `count` bytes, which is SITE_BYTES or CALL_BYTES. Decoding gives NULL for any other
 * instruction. */
void arch_encode_jump(uint8_t *bytes, size_t count, const uint8_t *address, const void *target);
uint8_t *arch_decode_jump(const uint8_t *address, size_t count);

/* Bits that an object's code is mapped with, beside PROT_READ and PROT_EXEC. */
int arch_code_protection(const struct segments *segments);

/* Writes a site's stub, of at most SITE_STUB_CODE bytes. It enters assembled code that calls
 * site_entered with the six arguments and the number, and goes on after the system call with the
 * result, keeping the red zone and each live register that the kernel keeps.
 *
 * The assembled code makes some calls itself:
 * - in syscall(), those that are not in site_numbers;
 * - if the CPU's code cares to, an mmap with none of site_mmap_flags. If site_mmap_afterwards is
 *   then not 0, it calls site_entered with no site, and with the result in place of the number. */
enum { SITE_STUB_CODE = 48 };
struct site;
void arch_write_site_stub(uint8_t *code, const struct site *site);

__attribute__((visibility("hidden"))) long site_entered(const struct site *site,
                                                        const long arguments[7]);
INTERNAL struct numbers site_numbers;
INTERNAL uint32_t site_mmap_flags;
INTERNAL uint64_t site_mmap_afterwards;

#endif
