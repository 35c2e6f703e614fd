/* What each CPU provides for redirecting system calls. decoder/search.h finds them.
 *
 * A site is redirected by a jump to its stub. Where that jump is longer than the system call
 * instruction, it goes in padding nearby, and the instruction becomes a short jump to it: the hop.
 * Or it goes at the start of a run, which the stub then repeats.
 *
 * The CPU's cpu.h defines:
 *   INSTRUCTIONS its struct instruction_set
 *   CALL_BYTES   the length of the system call instruction
 *   SITE_BYTES   the length of the jump, at most 8
 *   SITE_REACH   how far the jump can go, either way
 */
#ifndef PATCHER_ARCH_SITE_H
#define PATCHER_ARCH_SITE_H

#include "base/sys.h"
#include "cpu.h"
#include "patcher/objects/image.h"

/* If another interposer has replaced the start of a function, returns where that leads, or
 * `function` itself if that cannot be told. Else NULL. A breakpoint leads nowhere, and a direct
 * jump into `own` is the function's own. */
const void *arch_diverted_to(const uint8_t *function, const struct span *own);

/* Whether running code has bytes that look like a system call, or like a breakpoint on one. */
bool arch_may_have_call(const uint8_t *code, size_t size);

/* The word of code that holds `count` bytes and can be stored atomically, or NULL. */
uint64_t *arch_atomic_word(uint8_t *address, size_t count);

/* A jump of `count` bytes, which is SITE_BYTES or CALL_BYTES. Decoding gives NULL for any other
 * instruction. */
void arch_encode_jump(uint8_t *bytes, size_t count, const uint8_t *address, const void *target);
uint8_t *arch_decode_jump(const uint8_t *address, size_t count);

/* Bits that an object's code is mapped with, beside PROT_READ and PROT_EXEC. */
int arch_code_protection(const struct segments *segments);

/* Writes a site's stub, of at most SITE_STUB_CODE bytes. It repeats the site's run, and enters
 * assembled code that calls site_entered with the six arguments and the number. That goes on after
 * the system call with the result, keeping the red zone and each register and flag that the kernel
 * keeps.
 *
 * Where the number varies, a call that is not in site_numbers is made with nothing of ours on the
 * stack, as clone and rt_sigreturn need. */
enum { SITE_STUB_CODE = 192 };
struct site;
void arch_write_site_stub(uint8_t *code, const struct site *site);

__attribute__((visibility("hidden"))) long site_entered(const struct site *site, long arguments[7]);

/* Has the stub at `code` make the call in that way too, once site_entered has returned what this
 * returns. It edits the frame that `arguments` lies in. */
long arch_defer_call(const uint8_t *code, long *arguments);

/* By the low half of a number, so that a stub needs no comparison, which would change the flags. */
INTERNAL bool site_numbers[1 << 16];

#endif
