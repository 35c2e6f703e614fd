/* Borrowing a thread on aarch64. */
#include <elf.h>
#include <errno.h>
#include <linux/audit.h>
#include <linux/futex.h>
#include <signal.h>
#include <string.h>
#include <sys/syscall.h>
#include <time.h>
#include <ucontext.h>

#include "audit/attach/cpu.h"

enum { SVC_SIZE = 4, CALL_NUMBER = 8, LINK_REGISTER = 30, BRANCH_TYPE = 3 << 10 };
enum { REGSET_SVE = 0x405, REGSET_STREAMING_SVE = 0x40b, REGSET_ZA = 0x40c, REGSET_GCS = 0x410 };

/* How the register sets of SVE and SME begin. */
struct scalable_header {
    uint32_t size, max_size;
    uint16_t vector_length, max_vector_length, flags, reserved;
};
enum { HOLDS_SVE_REGISTERS = 1 };

const struct attach_cpu attach_cpu = {
    .machine = EM_AARCH64,
    .audit_arch = AUDIT_ARCH_AARCH64,
    .tls_offset_relocation = R_AARCH64_TLS_TPREL,
    .address_bits = (UINT64_C(1) << 48) - 1,
    .sigreturn = "\x68\x11\x80\xd2\x01\x00\x00\xd4", /* mov x8, #139; svc #0 */
    .sigreturn_size = 8,
};

uint64_t cpu_pc(const registers *from)
{
    return from->pc;
}

uint64_t cpu_stack(const registers *from)
{
    return from->sp;
}

uint64_t cpu_thread_pointer(pid_t thread, const registers *from)
{
    uint64_t pointer = 0;
    regset_read(thread, NT_ARM_TLS, &pointer, sizeof pointer);
    return pointer;
}

unsigned cpu_dwarf_registers(const registers *from, uint64_t to[DWARF_REGISTERS_MAX])
{
    memcpy(to, from->regs, sizeof from->regs);
    to[LINK_REGISTER] &= attach_cpu.address_bits;
    to[LINK_REGISTER + 1] = from->sp;
    return LINK_REGISTER + 2;
}

bool cpu_has_shadow_stack(pid_t thread)
{
    uint64_t features[3] = {0};
    regset_read(thread, REGSET_GCS, features, sizeof features);
    return features[0] & 1;
}

static struct scalable_header read_header(pid_t thread, int type)
{
    struct scalable_header header = {0};
    regset_read(thread, type, &header, sizeof header);
    return header;
}

bool cpu_read_vectors(pid_t thread, struct vector_state *state)
{
    if (read_header(thread, REGSET_STREAMING_SVE).flags & HOLDS_SVE_REGISTERS ||
        read_header(thread, REGSET_ZA).size > sizeof(struct scalable_header))
        return false;
    struct scalable_header sve = read_header(thread, REGSET_SVE);
    bool live = sve.flags & HOLDS_SVE_REGISTERS;
    state->type = live ? REGSET_SVE : NT_PRFPREG;
    state->size = regset_read(thread, state->type, state->bytes, sizeof state->bytes);
    return state->size;
}

/* The kernel does not show which calls these are, once it has stopped the thread. */
static bool kernel_keeps_deadline(const struct blocking_call *call)
{
    const uint64_t *arguments = call->arguments;
    return call->number == SYS_nanosleep ||
           (call->number == SYS_clock_nanosleep && !(arguments[1] & TIMER_ABSTIME)) ||
           (call->number == SYS_futex && (arguments[1] & FUTEX_CMD_MASK) == FUTEX_WAIT &&
            arguments[3]);
}

/* By the time of the stop the kernel has rewound a call that it restarts, and has forgotten the
 * first argument of one that failed. So this goes by what the thread slept in just before. */
enum interruption cpu_rewind(registers *stopped, struct blocking_call *call, bool *keeps_deadline)
{
    bool same_call = call->number >= 0 && call->number == (long)stopped->regs[CALL_NUMBER] &&
                     call->stack == stopped->sp &&
                     !memcmp(call->arguments + 1, stopped->regs + 1, 5 * sizeof(uint64_t));
    if (same_call && stopped->pc == call->pc - SVC_SIZE) {
        *keeps_deadline = kernel_keeps_deadline(call);
        return CALL_RESTARTS;
    }
    /* An interrupted close has closed its descriptor. */
    if (!same_call || stopped->pc != call->pc || (long)stopped->regs[0] != -EINTR ||
        call->number == SYS_close)
        return CALL_UNTOUCHED;
    stopped->regs[0] = call->arguments[0];
    stopped->pc -= SVC_SIZE;
    return CALL_FAILED;
}

void cpu_use_restart_syscall(registers *rewound)
{
    rewound->regs[CALL_NUMBER] = SYS_restart_syscall;
}

/* Adds the record of the SVE registers, if they are in use. False if they do not fit. */
static bool add_sve_record(const struct vector_state *state, uint8_t *to, size_t room)
{
    struct scalable_header header;
    if (state->type != REGSET_SVE)
        return true;
    memcpy(&header, state->bytes, sizeof header);
    size_t size = SVE_SIG_REGS_SIZE(sve_vq_from_vl(header.vector_length));
    struct sve_context record = {.head = {SVE_MAGIC, (sizeof record + size + 15) & -16U},
                                 .vl = header.vector_length};
    if (record.head.size > room)
        return false;
    memcpy(mempcpy(to, &record, sizeof record), state->bytes + sizeof header, size);
    return true;
}

uint64_t cpu_write_frame(pid_t thread, const struct signal_frame *frame, uint64_t top)
{
    struct user_fpsimd_struct floats;
    if (!regset_read(thread, NT_PRFPREG, &floats, sizeof floats))
        return 0;
    struct fpsimd_context record = {
        .head = {FPSIMD_MAGIC, sizeof record}, .fpsr = floats.fpsr, .fpcr = floats.fpcr};
    memcpy(record.vregs, floats.vregs, sizeof record.vregs);

    /* The kernel rejects these stack flags, and so leaves the signal stack as it is. */
    struct {
        siginfo_t unused;
        ucontext_t context;
    } whole = {.context.uc_stack.ss_flags = -1};
    mcontext_t *machine = &whole.context.uc_mcontext;
    memcpy(machine->regs, frame->general->regs, sizeof machine->regs);
    machine->sp = frame->general->sp;
    machine->pc = frame->general->pc;
    machine->pstate = frame->general->pstate;
    memcpy(&whole.context.uc_sigmask, &frame->mask, sizeof frame->mask);
    uint8_t *rest = mempcpy(machine->__reserved, &record, sizeof record);
    size_t room = sizeof machine->__reserved - sizeof record - sizeof record.head;
    uint64_t stack = (top - sizeof whole) & -UINT64_C(16);
    return add_sve_record(frame->vectors, rest, room) &&
                   tracee_write(thread, stack, &whole, sizeof whole)
               ? stack
               : 0;
}

void cpu_prepare_call(registers *to, uint64_t function, const uint64_t arguments[2],
                      uint64_t sigreturn, uint64_t stack)
{
    to->pc = function;
    to->regs[0] = arguments[0];
    to->regs[1] = arguments[1];
    to->regs[LINK_REGISTER] = sigreturn;
    to->sp = stack;
    to->pstate &= ~(uint64_t)BRANCH_TYPE;
}

bool cpu_skip_call(pid_t thread, registers *at_entry, uint64_t pc)
{
    at_entry->pc = pc;
    return regset_write(thread, NT_PRSTATUS, at_entry, sizeof *at_entry) &&
           regset_write(thread, NT_ARM_SYSTEM_CALL, &(int){SYS_getpid}, sizeof(int));
}

long cpu_call_number(const registers *at_entry)
{
    return (long)at_entry->regs[CALL_NUMBER];
}
