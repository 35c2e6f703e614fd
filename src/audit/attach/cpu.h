/* What borrowing a thread needs to know of the CPU. Each has a file of its own name. */
#ifndef AUDIT_ATTACH_CPU_H
#define AUDIT_ATTACH_CPU_H

#include <sys/user.h>

#include "audit/attach/ptrace.h"

enum { VECTOR_STATE_MAX = 16 << 10, DWARF_REGISTERS_MAX = 32 };

typedef struct user_regs_struct registers;

/* The floating-point and vector registers, as the ptrace register set `type`. */
struct vector_state {
    int type;
    size_t size;
    _Alignas(16) uint8_t bytes[VECTOR_STATE_MAX];
};

/* A system call in which a thread sleeps, as /proc/PID/syscall shows it. */
struct blocking_call {
    long number; /* -1 if there is none */
    uint64_t arguments[6], stack, pc;
};

/* What stopping a thread did to its system call. */
enum interruption {
    CALL_UNTOUCHED, /* it was in none, or the call has returned */
    CALL_RESTARTS,  /* the kernel will go on with it by itself */
    CALL_FAILED     /* the program would see EINTR */
};

struct attach_cpu {
    uint16_t machine;
    uint32_t audit_arch; /* as a seccomp filter is told it */
    uint32_t tls_offset_relocation;
    uint64_t address_bits; /* those of a return address that are not its signature */
    unsigned red_zone;     /* bytes below the stack pointer that a function may be using */
    const char *sigreturn; /* the instructions that call rt_sigreturn */
    unsigned sigreturn_size;
};
extern const struct attach_cpu attach_cpu;

uint64_t cpu_pc(const registers *from);
uint64_t cpu_stack(const registers *from);
uint64_t cpu_thread_pointer(pid_t thread, const registers *from);

/* Lists the registers in DWARF's order, and returns how many there are. */
unsigned cpu_dwarf_registers(const registers *from, uint64_t to[DWARF_REGISTERS_MAX]);

/* Whether the CPU checks return addresses, and so would refuse the one that we supply. */
bool cpu_has_shadow_stack(pid_t thread);

/* False if the thread is in a mode in which an ordinary function cannot be called. */
bool cpu_read_vectors(pid_t thread, struct vector_state *state);

/* Takes the registers of a thread that has just been stopped, and makes them those of a thread
 * that is about to make its interrupted call again. `call` is what the thread slept in just before
 * the stop, and becomes the call that was interrupted. `keeps_deadline` is set for a timed wait
 * whose end the kernel remembers, and which restart_syscall can therefore finish. */
enum interruption cpu_rewind(registers *stopped, struct blocking_call *call, bool *keeps_deadline);
void cpu_use_restart_syscall(registers *rewound);

/* What rt_sigreturn is to restore, and the address of the instructions that call it. */
struct signal_frame {
    const registers *general;
    const struct vector_state *vectors;
    uint64_t mask, sigreturn;
};

/* Writes the frame below `top`. Returns the stack pointer with which to call rt_sigreturn, or 0. */
uint64_t cpu_write_frame(pid_t thread, const struct signal_frame *frame, uint64_t top);

/* Sets `to` for a call that returns to `sigreturn` with the stack pointer `stack`. */
void cpu_prepare_call(registers *to, uint64_t function, const uint64_t arguments[2],
                      uint64_t sigreturn, uint64_t stack);

/* For a thread that is stopped on entry to a system call: makes getpid in its place, and goes
 * on at `pc`. The usual way to skip a call, as number -1, would be shown to a seccomp filter. */
bool cpu_skip_call(pid_t thread, registers *at_entry, uint64_t pc);

/* The number of the system call that a thread is entering. */
long cpu_call_number(const registers *at_entry);

#endif
