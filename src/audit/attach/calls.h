/* The system calls that loading, running and unloading the bundled plugins may make in a process,
 * with any glibc. The test `attach_seccomp` kills a process for any other. */
#ifndef AUDIT_ATTACH_CALLS_H
#define AUDIT_ATTACH_CALLS_H

#include "base/kernel.h"

#include <sched.h>
#include <stdbool.h>
#include <stdint.h>
#include <sys/prctl.h>
#include <sys/syscall.h>

/* Filters often choose by one argument, so that one is given where it is known. */
struct own_call {
    const char *name;
    uint32_t number;
    int argument; /* from 1, or 0 if none is known */
    uint32_t value;
    bool is_for_files; /* only a plugin that is given file= makes it */
};

// clang-format off
#define CALL(name, ...) {#name, SYS_##name, __VA_ARGS__}
#define FILE_CALL(name) {#name, SYS_##name, .is_for_files = true}
#define THREAD_FLAGS                                                                    \
    (CLONE_VM | CLONE_FS | CLONE_FILES | CLONE_SIGHAND | CLONE_THREAD | CLONE_SYSVSEM | \
     CLONE_SETTLS | CLONE_PARENT_SETTID | CLONE_CHILD_CLEARTID)

static const struct own_call OWN_CALLS[] = {
    /* Going back to what the thread was doing. restart_syscall must be the first. */
    CALL(restart_syscall), CALL(rt_sigreturn),
    /* Memory. */
    CALL(brk), CALL(madvise), CALL(membarrier), CALL(memfd_create), CALL(mmap), CALL(mprotect),
    CALL(mremap), CALL(msync), CALL(munmap),
    /* Threads and signals. */
    CALL(clone, 1, THREAD_FLAGS), CALL(clone3), CALL(exit), CALL(futex), CALL(getpid), CALL(gettid),
    CALL(prctl, 1, PR_SET_NAME), CALL(rseq), CALL(rt_sigaction), CALL(rt_sigpending),
    CALL(rt_sigprocmask), CALL(rt_sigtimedwait), CALL(rt_tgsigqueueinfo), CALL(sched_yield),
    CALL(set_robust_list), CALL(tgkill),
#ifdef SYS_arch_prctl
    CALL(arch_prctl),
#endif
    /* Files. */
    CALL(close), CALL(faccessat), CALL(fcntl), CALL(fstat), CALL(fstatfs), CALL(getcwd),
    CALL(getdents64), CALL(ioctl, 2, QUERY_MAPPING), CALL(lseek), CALL(newfstatat), CALL(openat),
    CALL(ppoll), CALL(pread64), CALL(read), CALL(readlinkat), CALL(statfs), CALL(write),
#ifdef SYS_access
    CALL(access), CALL(lstat), CALL(readlink), CALL(stat),
#endif
    FILE_CALL(fchmod), FILE_CALL(fchown), FILE_CALL(ftruncate),
    FILE_CALL(mkdirat), FILE_CALL(pwrite64), FILE_CALL(renameat), FILE_CALL(unlinkat),
    /* The rest. */
    CALL(clock_gettime), CALL(clock_nanosleep), CALL(geteuid), CALL(getppid), CALL(getrandom),
    CALL(getsid), CALL(nanosleep), CALL(prlimit64), CALL(sched_getaffinity), CALL(sysinfo),
    CALL(uname),
};
// clang-format on

#undef CALL
#undef FILE_CALL

#endif
