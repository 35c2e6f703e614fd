#include "audit/attach/thread.h"

#include <elf.h>
#include <errno.h>
#include <linux/capability.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/ptrace.h>
#include <sys/syscall.h>
#include <unistd.h>

#include "audit/output/files.h"
#include "base/sys.h"

enum {
    STOP_SECONDS = 5,
    STUCK_SECONDS = 2, /* in one system call */
    CALL_SECONDS = 20  /* in all: a lock that others take without pause can be long in coming */
};

static char *read_about(pid_t id, const char *name)
{
    char path[64];
    snprintf(path, sizeof path, "/proc/%d/task/%d/%s", id, id, name);
    return read_whole_file(path, NULL);
}

/* The last column of a line of a status file, or "". */
static const char *status_field(const char *status, const char *label)
{
    const char *line = status ? strstr(status, label) : NULL;
    const char *tab = line ? memrchr(line, '\t', strcspn(line + 1, "\n") + 1) : NULL;
    return tab ? tab + 1 : "";
}

struct thread_status thread_read_status(pid_t id)
{
    char *text = read_about(id, "status");
    struct thread_status status = {
        .state = *status_field(text, "\nState:"),
        .ours = !strncmp(status_field(text, "Name:"), "reltap/", strlen("reltap/")),
        .is_admin = strtoull(status_field(text, "\nCapEff:"), NULL, 16) >> CAP_SYS_ADMIN & 1,
        .seccomp = (unsigned)strtoul(status_field(text, "\nSeccomp:"), NULL, 10),
        .filters = (unsigned)strtoul(status_field(text, "\nSeccomp_filters:"), NULL, 10),
        .tracer = (pid_t)strtol(status_field(text, "\nTracerPid:"), NULL, 10),
        .inner_id = (pid_t)strtol(status_field(text, "\nNSpid:"), NULL, 10),
        .caught_signals = strtoull(status_field(text, "\nSigCgt:"), NULL, 16),
        .pending_signals = strtoull(status_field(text, "\nSigPnd:"), NULL, 16) |
                           strtoull(status_field(text, "\nShdPnd:"), NULL, 16),
    };
    free(text);
    return status;
}

struct blocking_call thread_read_call(pid_t id)
{
    struct blocking_call call = {.number = -1};
    char *text = read_about(id, "syscall"), *at = text;
    if (text && *text >= '0' && *text <= '9') {
        call.number = strtol(at, &at, 10);
        for (size_t i = 0; i < sizeof call.arguments / sizeof *call.arguments; i++)
            call.arguments[i] = strtoull(at, &at, 16);
        call.stack = strtoull(at, &at, 16);
        call.pc = strtoull(at, &at, 16);
    }
    free(text);
    return call;
}

static bool read_general(pid_t id, registers *to)
{
    return regset_read(id, NT_PRSTATUS, to, sizeof *to);
}

static bool write_general(pid_t id, const registers *from)
{
    return regset_write(id, NT_PRSTATUS, from, sizeof *from);
}

int thread_stop(struct thread *thread, pid_t id)
{
    *thread = (struct thread){.id = id};
    if (ptrace(PTRACE_SEIZE, id, 0L, (long)PTRACE_O_TRACESYSGOOD) != 0)
        return errno;
    thread->call = thread_read_call(id);
    ptrace(PTRACE_INTERRUPT, id, 0L, 0L);
    enum stop stop = tracee_wait(id, seconds_now() + STOP_SECONDS, &thread->signal);
    if (stop == STOP_NONE)
        return ETIMEDOUT;
    if (stop == STOP_GONE || !read_general(id, &thread->general) ||
        ptrace(PTRACE_GETSIGMASK, id, sizeof thread->mask, &thread->mask) != 0)
        return ESRCH;
    thread->interruption = cpu_rewind(&thread->general, &thread->call, &thread->keeps_deadline);
    return 0;
}

/* A thread that left a restartable sequence to serve us would go back into it unnoticed. */
static bool in_restartable_sequence(pid_t id)
{
    enum { GET_RSEQ_CONFIGURATION = 0x420f, CURRENT_SEQUENCE_AT = 8 };
    uint64_t configuration[3] = {0}, sequence = 0;
    return syscall(SYS_ptrace, GET_RSEQ_CONFIGURATION, id, sizeof configuration, configuration) >
               0 &&
           tracee_read(id, configuration[0] + CURRENT_SEQUENCE_AT, &sequence, sizeof sequence) &&
           sequence;
}

bool thread_borrow(struct thread *thread, uint64_t sigreturn, size_t data_size)
{
    if (thread->signal || !cpu_read_vectors(thread->id, &thread->vectors) ||
        (thread->interruption == CALL_UNTOUCHED && in_restartable_sequence(thread->id)))
        return false;
    thread->sigreturn = sigreturn;
    thread->data = (cpu_stack(&thread->general) - attach_cpu.red_zone - data_size) & -UINT64_C(16);
    struct signal_frame frame = {&thread->general, &thread->vectors, thread->mask, sigreturn};
    thread->frame = cpu_write_frame(thread->id, &frame, thread->data);
    return thread->frame;
}

/* Blocking one of these would make the kernel forget its handler when a fault raises it. */
static uint64_t fault_signals(void)
{
    return signal_bit(SIGSEGV) | signal_bit(SIGBUS) | signal_bit(SIGILL) | signal_bit(SIGFPE);
}

static bool is_fault(pid_t id, int signal)
{
    siginfo_t info;
    return (signal_bit(signal) & fault_signals()) &&
           ptrace(PTRACE_GETSIGINFO, id, 0L, &info) == 0 && info.si_code > 0;
}

/* Whether the thread is entering the rt_sigreturn that ends our call, and not a handler's. */
static bool call_has_returned(const struct thread *thread, registers *now)
{
    return read_general(thread->id, now) && cpu_call_number(now) == SYS_rt_sigreturn &&
           cpu_stack(now) == thread->frame;
}

/* Brings the thread to a stop outside any system call, where all its registers can be written. */
static bool hold(pid_t id)
{
    int signal = 0;
    for (enum stop stop = STOP_NONE; stop != STOP_HELD;) {
        ptrace(PTRACE_INTERRUPT, id, 0L, 0L);
        ptrace(PTRACE_CONT, id, 0L, (long)signal);
        stop = tracee_wait(id, seconds_now() + STOP_SECONDS, &signal);
        if (stop == STOP_NONE || stop == STOP_GONE)
            return false;
    }
    return true;
}

/* `stuck_in` was read before the stop, so this checks that the thread had not just been woken. */
static enum call_end confirm_stuck(struct thread *thread)
{
    registers now;
    bool unused;
    if (!read_general(thread->id, &now))
        return CALL_LOST;
    if (cpu_rewind(&now, &thread->stuck_in, &unused) != CALL_RESTARTS)
        thread->stuck_in.number = -1;
    return CALL_STUCK;
}

static enum call_end run_call(struct thread *thread)
{
    double end = seconds_now() + CALL_SECONDS;
    registers now;
    for (int signal = 0;;) {
        ptrace(PTRACE_SYSCALL, thread->id, 0L, (long)signal);
        double deadline = seconds_now() + STUCK_SECONDS;
        enum stop stop = tracee_wait(thread->id, deadline < end ? deadline : end, &signal);
        bool late = stop == STOP_NONE;
        if (late) {
            thread->stuck_in = thread_read_call(thread->id);
            ptrace(PTRACE_INTERRUPT, thread->id, 0L, 0L);
            stop = tracee_wait(thread->id, seconds_now() + STOP_SECONDS, &signal);
        }
        if (stop == STOP_NONE || stop == STOP_GONE)
            return CALL_LOST;
        if (stop == STOP_SIGNAL && is_fault(thread->id, signal))
            return CALL_CRASHED;
        if (stop == STOP_CALL && call_has_returned(thread, &now))
            return cpu_skip_call(thread->id, &now, thread->sigreturn) && hold(thread->id)
                       ? CALL_RETURNED
                       : CALL_LOST;
        if (late && !signal)
            return stop == STOP_HELD || hold(thread->id) ? confirm_stuck(thread) : CALL_LOST;
    }
}

enum call_end thread_call(struct thread *thread, uint64_t function, uint64_t first, uint64_t second)
{
    /* glibc's setuid waits for every thread to handle this one, and holds a lock meanwhile. */
    enum { SIGSETXID = 33 };
    registers calling = thread->general;
    cpu_prepare_call(&calling, function, (uint64_t[]){first, second}, thread->sigreturn,
                     thread->frame);
    thread->changed = true;
    uint64_t mask = thread->mask | ~(fault_signals() | signal_bit(SIGSETXID));
    if (!write_general(thread->id, &calling) || !tracee_set_mask(thread->id, mask))
        return CALL_LOST;
    return run_call(thread);
}

/* The call may be waiting for a thread that waits for this one to take a signal, as a garbage
 * collector does. */
enum call_end thread_continue_call(struct thread *thread)
{
    return tracee_set_mask(thread->id, thread->mask) ? run_call(thread) : CALL_LOST;
}

/* Runs the thread until it is back in its system call. A signal with a handler is kept pending
 * until then, so that it interrupts the call as it would have. Any other takes its course now. */
static void reenter_call(const struct thread *thread)
{
    bool deferred = false;
    int signal = thread->signal;
    for (enum stop stop = STOP_HELD; stop == STOP_HELD || stop == STOP_SIGNAL;) {
        /* The kernel queues a signal again if it is blocked by the time that we pass it on. */
        if (signal && (signal_bit(signal) & thread_read_status(thread->id).caught_signals)) {
            uint64_t mask = 0;
            ptrace(PTRACE_GETSIGMASK, thread->id, sizeof mask, &mask);
            deferred |= tracee_set_mask(thread->id, mask | signal_bit(signal));
        }
        ptrace(PTRACE_SYSCALL, thread->id, 0L, (long)signal);
        stop = tracee_wait(thread->id, seconds_now() + STOP_SECONDS, &signal);
    }
    if (deferred)
        tracee_set_mask(thread->id, thread->mask);
}

/* Detaching from a thread at the entry of a system call interrupts that call once more. So a call
 * that the kernel does not restart is entered under our eyes only if it is owed an EINTR. */
static bool must_reenter(const struct thread *thread)
{
    if (thread->interruption != CALL_FAILED)
        return thread->interruption == CALL_RESTARTS;
    struct thread_status status = thread_read_status(thread->id);
    uint64_t owed = thread->signal ? signal_bit(thread->signal) : 0;
    return (owed | (status.pending_signals & ~thread->mask)) & status.caught_signals;
}

/* On aarch64 the kernel chooses restart_syscall whatever the registers say at this stop. So the
 * thread is run to the entry of that call, which comes before any filter, and taken out again. */
void thread_avoid_restart_syscall(struct thread *thread)
{
    registers entering;
    if (!thread->keeps_deadline)
        return;
    thread->keeps_deadline = false;
    if (!thread->signal && ptrace(PTRACE_SYSCALL, thread->id, 0L, 0L) == 0 &&
        tracee_wait(thread->id, seconds_now() + STOP_SECONDS, &thread->signal) == STOP_CALL &&
        read_general(thread->id, &entering) &&
        cpu_skip_call(thread->id, &entering, cpu_pc(&thread->general)))
        hold(thread->id);
    write_general(thread->id, &thread->general);
}

void thread_release(struct thread *thread)
{
    int signal = thread->signal;
    if (thread->changed) {
        tracee_set_mask(thread->id, thread->mask);
        regset_write(thread->id, thread->vectors.type, thread->vectors.bytes, thread->vectors.size);
    }
    if (thread->changed || thread->interruption == CALL_FAILED) {
        if (thread->keeps_deadline)
            cpu_use_restart_syscall(&thread->general);
        if (write_general(thread->id, &thread->general) && must_reenter(thread)) {
            reenter_call(thread);
            signal = 0;
        }
    }
    ptrace(PTRACE_DETACH, thread->id, 0L, (long)signal);
}

void thread_leave(struct thread *thread)
{
    ptrace(PTRACE_DETACH, thread->id, 0L, 0L);
}
