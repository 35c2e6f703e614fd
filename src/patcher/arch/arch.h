/* What each CPU provides, in a folder of its own beside this file.
 *
 * Its cpu.h, which assembly can include too, defines:
 *   RELOC_JUMP_SLOT, RELOC_GLOB_DAT, RELOC_ABSOLUTE   the relocation types that hold a function
 *   STUB_BYTES       the stride of arch_stubs
 *   REGISTER_WORDS   how many integer arguments a call passes in registers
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

/* Calls the link's `steer` (links.h), and jumps to what that returns as if nothing had run. */
void arch_thunk_steer(void);

/* Takes the call into a struct frame for link_captured (links.h), and returns the frame's result
 * both as an integer and as a real. */
void arch_thunk_capture(void);

#endif
