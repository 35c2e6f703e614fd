#include "audit/attach/seccomp.h"

#include <errno.h>
#include <stdlib.h>
#include <sys/ptrace.h>
#include <sys/stat.h>
#include <sys/wait.h>
#include <unistd.h>

#include "audit/attach/calls.h"
#include "audit/attach/filter.h"
#include "audit/pid/process.h"

struct seccomp_order seccomp_order;

static bool is_needed(const struct own_call *call)
{
    return !call->is_for_files || seccomp_order.writes_files;
}

static char *in_doubt(const char *why)
{
    return seccomp_order.is_trusted
               ? NULL
               : format_string("%s; if it only makes calls fail, as a container's usual filter "
                               "does, add --trust-seccomp",
                               why);
}

static char *unreadable(void)
{
    return in_doubt("it has a seccomp filter that cannot be read without CAP_SYS_ADMIN, or from "
                    "under another filter");
}

static char *deadly(const char *call)
{
    return format_string("its seccomp filter would kill it for %s, which attaching calls; start it "
                         "with 'patch-audit run' instead",
                         call);
}

/* Makes each call in a child, with arguments for which the kernel does nothing. */
static bool own_filter_is_survived(void)
{
    pid_t child = fork();
    if (child == 0) {
        prctl(PR_SET_DUMPABLE, 0L, 0L, 0L, 0L);
        for (const struct own_call *call = OWN_CALLS; call < OWN_CALLS + COUNT(OWN_CALLS); call++) {
            long a[] = {0, -1, -1, -1, -1, -1, -1};
            a[call->argument] = call->number == SYS_clone ? CLONE_THREAD : call->value;
            if (is_needed(call) && call->number != SYS_rt_sigreturn && call->number != SYS_exit)
                syscall(call->number, a[1], a[2], a[3], a[4], a[5], a[6]);
        }
        syscall(SYS_exit, 0);
    }
    int status = -1;
    return child > 0 && waitpid(child, &status, 0) == child && status == 0;
}

/* All of a container's processes start with the filters of its first one, and can only add more. */
static bool shares_our_filters(pid_t pid, unsigned filters)
{
    char *path = format_string("/proc/%d/ns/pid", pid);
    struct stat theirs, ours;
    bool together = stat(path, &theirs) == 0 && stat("/proc/self/ns/pid", &ours) == 0 &&
                    theirs.st_ino == ours.st_ino;
    free(path);
    return together && filters && filters == thread_read_status(1).filters &&
           filters == thread_read_status(getpid()).filters;
}

static bool may_read_filters(void)
{
    struct thread_status own = thread_read_status(getpid());
    return own.is_admin && own.seccomp == SECCOMP_MODE_DISABLED;
}

/* Hooks run on every thread, but only the one that is stopped has its filters read. */
char *seccomp_check_process(pid_t pid)
{
    struct thread_status first = {0};
    bool alike = true, strict = false;
    pid_list threads = process_threads(pid);
    EACH (id, threads) {
        struct thread_status status = thread_read_status(*id);
        if (!status.state || status.state == 'Z')
            continue;
        first = first.state ? first : status;
        alike &= status.seccomp == first.seccomp && status.filters == first.filters;
        strict |= status.seccomp == SECCOMP_MODE_STRICT;
    }
    free(threads.items);
    if (strict)
        return deadly("openat");
    if (!alike)
        return in_doubt("some of its threads have a seccomp filter that others lack");
    if (first.seccomp == SECCOMP_MODE_DISABLED || may_read_filters())
        return NULL;
    if (!shares_our_filters(pid, first.filters))
        return unreadable();
    return own_filter_is_survived() ? NULL
                                    : in_doubt("its container's seccomp filter killed a trial of "
                                               "the system calls that attaching may make");
}

static enum fate fate_of_call(const struct sock_filter *code, size_t length,
                              const struct own_call *call)
{
    struct seccomp_data data = {.nr = (int)call->number, .arch = attach_cpu.audit_arch};
    unsigned known = 3; /* those two words */
    if (call->argument) {
        data.args[call->argument - 1] = call->value;
        known |= 3U << (offsetof(struct seccomp_data, args) / 4 + 2 * (call->argument - 1));
    }
    return filter_fate(code, length, &data, known);
}

/* Adds each of the thread's filters to `fates`, which has the worst for each call. */
static bool read_fates(pid_t id, enum fate fates[COUNT(OWN_CALLS)])
{
    static struct sock_filter code[BPF_MAXINSNS];
    for (long index = 0;; index++) {
        long length = ptrace(PTRACE_SECCOMP_GET_FILTER, id, index, code);
        if (length < 0)
            return errno == ENOENT;
        for (size_t i = 0; i < COUNT(OWN_CALLS); i++) {
            enum fate fate = fate_of_call(code, (size_t)length, &OWN_CALLS[i]);
            if (is_needed(&OWN_CALLS[i]) && fate != FATE_SURVIVES && fates[i] != FATE_DIES)
                fates[i] = fate;
        }
    }
}

static char *judge(const enum fate fates[COUNT(OWN_CALLS)])
{
    const char *doubtful = NULL;
    for (size_t i = 0; i < COUNT(OWN_CALLS); i++) {
        if (fates[i] == FATE_DIES)
            return deadly(OWN_CALLS[i].name);
        doubtful = !doubtful && fates[i] == FATE_EITHER ? OWN_CALLS[i].name : doubtful;
    }
    return doubtful && !seccomp_order.is_trusted
               ? format_string("its seccomp filter kills it for some arguments of %s, which "
                               "attaching calls; to take that risk, add --trust-seccomp",
                               doubtful)
               : NULL;
}

char *seccomp_check_stopped(struct thread *thread)
{
    if (thread_read_status(thread->id).seccomp == SECCOMP_MODE_DISABLED || !may_read_filters())
        return NULL;
    enum fate fates[COUNT(OWN_CALLS)] = {0};
    bool was_read = read_fates(thread->id, fates);
    char *refusal = was_read ? judge(fates) : unreadable();
    if (refusal && (!was_read || fates[0]))
        thread_avoid_restart_syscall(thread);
    return refusal;
}
