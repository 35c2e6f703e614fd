/* What each CPU provides, in a folder of its own beside this file.
 *
 * Its cpu.h, which assembly can include too, defines:
 *   RELOC_JUMP_SLOT, RELOC_GLOB_DAT, RELOC_ABSOLUTE   the relocation types that hold a function
 *   STUB_BYTES       the stride of arch_stubs
 *   REGISTER_WORDS   how many integer arguments a call passes in registers
 *   SITE_BYTES       how much code a site's jump replaces, at most 8
 *   SITE_REACH       how far that jump can go, either way
 */
#ifndef PATCHER_ARCH_H
#define PATCHER_ARCH_H

#include "base/sys.h"
#include "cpu.h"
#include "patcher/arch/layout.h"
#include "patcher/objects/image.h"

/* ---- Calls through a slot ----
 *
 * Stubs and thunks are assembled, not generated, so hooks work where code cannot be written. All
 * have CFI and a landing pad, and leave the floating-point arguments alone.
 *
 * Stub i takes the link that stub_links[i] points to, in a scratch register, and jumps to the
 * link's thunk. */
INTERNAL const char arch_stubs[];
INTERNAL struct link *stub_links[STUB_COUNT];

void arch_thunk_pass(void);     /* jumps to the link's `next` */
void arch_thunk_variadic(void); /* jumps to the link's `function` */

/* Element n puts the link and the return address after n arguments, and jumps to `function`. */
INTERNAL void (*const arch_thunk_registers[REGISTER_WORDS - 1])(void);

/* The same for more `words`, from a frame of its own that holds a copy of the stack arguments. */
void arch_thunk_frame(void);

/* Calls `function` as a gate_fn (links.h), with the first seven arguments in an array. Returns the
 * array's first element if the gate says true, and else jumps to `next` as if nothing had run. */
void arch_thunk_gate(void);

/* Takes the call into a struct frame for link_captured (links.h), and returns the frame's result
 * both as an integer and as a real. */
void arch_thunk_capture(void);

/* ---- System call sites ---- */

struct site;

/* The number of the site in libc's syscall(). Its stub enters only for the calls in the bit set
 * site_numbers, and passes the number as a seventh argument. */
#define SITE_ANY 0xffffffffL
INTERNAL uint32_t site_numbers[SITE_NUMBERS / 32];

/* A system call whose number is a constant, or whose place holds a jump to a site stub. */
struct candidate {
    uint8_t *address; /* of the SITE_BYTES to replace */
    long number;      /* or -1 for a jump */
};

/* Finds the next one from *cursor up to `end`, and moves the cursor past it. It may be no more
 * than bytes that look like one. */
bool arch_next_candidate(uint8_t **cursor, const uint8_t *end, struct candidate *found);

/* Whether `address` is sure to start an instruction of the function that starts at `function`. */
bool arch_starts_instruction(const uint8_t *function, const uint8_t *address);

/* An aligned or otherwise atomic word of code that holds a site's bytes, or NULL if there is no
 * such word, so that a running thread could see half of a change. */
uint64_t *arch_site_word(uint8_t *address);

void arch_encode_jump(uint8_t bytes[SITE_BYTES], const uint8_t *address, const void *target);

/* Where the SITE_BYTES `bytes` would jump if they stood at `address`, or NULL if they are no such
 * jump. */
void *arch_decode_jump(const uint8_t bytes[SITE_BYTES], const uint8_t *address);

/* Writes at most SITE_STUB_CODE bytes at `code`, to be jumped to from the site at `address`. They
 * enter assembled code that calls site_entered(site, the six arguments), and go on after the
 * system call with its result, keeping the red zone and each live register that the kernel keeps.
 */
enum { SITE_STUB_CODE = 48 };
void arch_write_site_stub(uint8_t *code, const uint8_t *address, const struct site *site);
__attribute__((visibility("hidden"))) long site_entered(const struct site *site,
                                                        const long *arguments);

/* If another hooker has replaced the start of a function, returns where that leads, or `function`
 * itself if that cannot be told. Else NULL. A direct jump into `own` is the function's own. */
const void *arch_diverted_to(const uint8_t *function, const struct extent *own);

/* Bits that an object's code is mapped with, beside PROT_READ and PROT_EXEC. */
int arch_code_protection(const struct segments *segments);

#endif
