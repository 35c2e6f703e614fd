/* What a stack walk must know of each CPU. */
#ifndef HOST_SERVICES_FRAME_CPU_H
#define HOST_SERVICES_FRAME_CPU_H

#include <signal.h>
#include <stddef.h>
#include <stdint.h>

/* DWARF_*: the registers' numbers in unwind tables.
 * SAVED_*: where a signal saves them, from the stack pointer with which its handler returns.
 * SIGNAL_RETURN: the code that it returns to.
 * RECORD_ENDS_FRAME: whether the caller's stack begins right above the two words, its frame pointer
 * and the return address, that a frame pointer leads to. */
#if defined(__x86_64__)
enum { DWARF_FP = 6, DWARF_SP = 7, DWARF_PC = 16, DWARF_LINK = -1, RECORD_ENDS_FRAME = 1 };
#define SAVED(name) offsetof(ucontext_t, uc_mcontext.gregs[REG_##name])
enum { SAVED_SP = SAVED(RSP), SAVED_FP = SAVED(RBP), SAVED_PC = SAVED(RIP), SAVED_LINK = 0 };
#define SIGNAL_RETURN "\x48\xc7\xc0\x0f\x00\x00\x00\x0f\x05" /* mov $15, %rax; syscall */
#define READ_REGISTERS "lea 0(%%rip), %0; mov %%rsp, %1; mov %%rbp, %2"

static inline uintptr_t without_signature(uintptr_t pc)
{
    return pc;
}
#elif defined(__aarch64__)
enum { DWARF_FP = 29, DWARF_SP = 31, DWARF_PC = 32, DWARF_LINK = 30, RECORD_ENDS_FRAME = 0 };
#define SAVED(name) (sizeof(siginfo_t) + offsetof(ucontext_t, uc_mcontext.name))
enum {
    SAVED_SP = SAVED(sp),
    SAVED_FP = SAVED(regs[29]),
    SAVED_PC = SAVED(pc),
    SAVED_LINK = SAVED(regs[30])
};
#define SIGNAL_RETURN "\x68\x11\x80\xd2\x01\x00\x00\xd4" /* mov x8, #139; svc #0 */
#define READ_REGISTERS "adr %0, .; mov %1, sp; mov %2, x29"

/* A saved return address may be signed. The instruction is xpaclri, which older CPUs pass over. */
static inline uintptr_t without_signature(uintptr_t pc)
{
    register uintptr_t x30 __asm__("x30") = pc;
    __asm__("hint #7" : "+r"(x30));
    return x30;
}
#else
#error "add this CPU's registers and signal frame"
#endif

#endif
