/* Borrowing a thread on x86-64. */
#include <cpuid.h>
#include <elf.h>
#include <errno.h>
#include <linux/audit.h>
#include <signal.h>
#include <string.h>
#include <sys/syscall.h>
#include <ucontext.h>

#include "audit/attach/cpu.h"

enum { SYSCALL_SIZE = 2, DIRECTION_FLAG = 1 << 10, REGSET_SHADOW_STACK = 0x204 };

/* What the kernel's system calls return to have themselves restarted. */
enum { RESTART_SYS = 512, RESTART_NO_INTERRUPT, RESTART_NO_HANDLER, RESTART_BLOCK = 516 };

const struct attach_cpu attach_cpu = {
    .machine = EM_X86_64,
    .audit_arch = AUDIT_ARCH_X86_64,
    .tls_offset_relocation = R_X86_64_TPOFF64,
    .address_bits = UINT64_MAX,
    .red_zone = 128,
    .sigreturn = "\x48\xc7\xc0\x0f\x00\x00\x00\x0f\x05", /* mov $15, %rax; syscall */
    .sigreturn_size = 9,
};

uint64_t cpu_pc(const registers *from)
{
    return from->rip;
}

uint64_t cpu_stack(const registers *from)
{
    return from->rsp;
}

uint64_t cpu_thread_pointer(pid_t thread, const registers *from)
{
    return from->fs_base;
}

unsigned cpu_dwarf_registers(const registers *from, uint64_t to[DWARF_REGISTERS_MAX])
{
    const uint64_t ordered[] = {from->rax, from->rdx, from->rcx, from->rbx, from->rsi, from->rdi,
                                from->rbp, from->rsp, from->r8,  from->r9,  from->r10, from->r11,
                                from->r12, from->r13, from->r14, from->r15, from->rip};
    memcpy(to, ordered, sizeof ordered);
    return sizeof ordered / sizeof *ordered;
}

bool cpu_has_shadow_stack(pid_t thread)
{
    uint64_t pointer;
    return regset_read(thread, REGSET_SHADOW_STACK, &pointer, sizeof pointer);
}

bool cpu_read_vectors(pid_t thread, struct vector_state *state)
{
    state->type = NT_X86_XSTATE;
    state->size = regset_read(thread, state->type, state->bytes, sizeof state->bytes);
    return state->size && state->size < sizeof state->bytes;
}

enum interruption cpu_rewind(registers *stopped, struct blocking_call *call, bool *keeps_deadline)
{
    long number = (long)stopped->orig_rax, error = -(long)stopped->rax;
    bool restarts = (error >= RESTART_SYS && error <= RESTART_NO_HANDLER) || error == RESTART_BLOCK;
    stopped->orig_rax = -1;
    /* An interrupted close has closed its descriptor. */
    if (number < 0 || number == SYS_close || !(restarts || error == EINTR))
        return CALL_UNTOUCHED;
    *call = (struct blocking_call){
        .number = number,
        .arguments = {stopped->rdi, stopped->rsi, stopped->rdx, stopped->r10, stopped->r8,
                      stopped->r9},
    };
    *keeps_deadline = error == RESTART_BLOCK;
    stopped->rax = number;
    stopped->rip -= SYSCALL_SIZE;
    return restarts ? CALL_RESTARTS : CALL_FAILED;
}

void cpu_use_restart_syscall(registers *rewound)
{
    rewound->rax = SYS_restart_syscall;
}

/* How much of the XSAVE area the given features reach into. The kernel ignores a frame that is
 * larger than the thread may use, as the whole area is on a CPU with AMX. */
static uint32_t xsave_size(uint64_t features)
{
    enum { XSAVE_LEAF = 0xd, LEGACY_AND_HEADER = 576 };
    uint32_t size = LEGACY_AND_HEADER, length, offset, unused[2];
    for (unsigned feature = 2; feature < 64; feature++) {
        if (!(features >> feature & 1))
            continue;
        __cpuid_count(XSAVE_LEAF, feature, length, offset, unused[0], unused[1]);
        size = offset + length > size ? offset + length : size;
    }
    return size;
}

/* Returns the address of the copy, or 0. */
static uint64_t write_vectors(pid_t thread, const struct vector_state *state, uint64_t top)
{
    enum { SOFTWARE_BYTES_AT = 464, FEATURES_AT = 512, X87_AND_SSE = 3, XSAVE_ALIGNMENT = 64 };
    struct vector_state copy = *state;
    uint64_t features;
    memcpy(&features, copy.bytes + FEATURES_AT, sizeof features);
    uint32_t size = xsave_size(features), end_mark = FP_XSTATE_MAGIC2;
    struct _fpx_sw_bytes description = {.magic1 = FP_XSTATE_MAGIC1,
                                        .extended_size = size + sizeof end_mark,
                                        .xstate_bv = features | X87_AND_SSE,
                                        .xstate_size = size};
    memcpy(copy.bytes + SOFTWARE_BYTES_AT, &description, sizeof description);
    memcpy(copy.bytes + size, &end_mark, sizeof end_mark);
    /* XRSTOR may touch the places of features that it does not load. */
    uint64_t address = (top - state->size - sizeof end_mark) & -(uint64_t)XSAVE_ALIGNMENT;
    return tracee_write(thread, address, copy.bytes, description.extended_size) ? address : 0;
}

uint64_t cpu_write_frame(pid_t thread, const struct signal_frame *frame, uint64_t top)
{
    enum { HAS_XSTATE_AND_SS = 7 };
    const registers *from = frame->general;
    uint64_t vectors = write_vectors(thread, frame->vectors, top);
    const uint64_t ordered[] = {from->r8,
                                from->r9,
                                from->r10,
                                from->r11,
                                from->r12,
                                from->r13,
                                from->r14,
                                from->r15,
                                from->rdi,
                                from->rsi,
                                from->rbp,
                                from->rbx,
                                from->rdx,
                                from->rax,
                                from->rcx,
                                from->rsp,
                                from->rip,
                                from->eflags,
                                from->cs | from->ss << 48};
    /* The kernel rejects these stack flags, and so leaves the signal stack as it is. */
    ucontext_t context = {.uc_flags = HAS_XSTATE_AND_SS,
                          .uc_stack.ss_flags = -1,
                          .uc_mcontext.fpregs = (void *)vectors};
    memcpy(context.uc_mcontext.gregs, ordered, sizeof ordered);
    memcpy(&context.uc_sigmask, &frame->mask, sizeof frame->mask);
    uint64_t stack = (vectors - sizeof context) & -UINT64_C(16);
    return vectors && tracee_write(thread, stack, &context, sizeof context) &&
                   tracee_write(thread, stack - 8, &frame->sigreturn, sizeof frame->sigreturn)
               ? stack
               : 0;
}

void cpu_prepare_call(registers *to, uint64_t function, const uint64_t arguments[2],
                      uint64_t sigreturn, uint64_t stack)
{
    to->rip = function;
    to->rdi = arguments[0];
    to->rsi = arguments[1];
    to->rsp = stack - 8; /* where cpu_write_frame put the return address */
    to->eflags &= ~(uint64_t)DIRECTION_FLAG;
}

bool cpu_skip_call(pid_t thread, registers *at_entry, uint64_t pc)
{
    at_entry->orig_rax = SYS_getpid;
    at_entry->rip = pc;
    return regset_write(thread, NT_PRSTATUS, at_entry, sizeof *at_entry);
}

long cpu_call_number(const registers *at_entry)
{
    return (long)at_entry->orig_rax;
}
