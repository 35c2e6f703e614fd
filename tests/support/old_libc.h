/* What the tests use of Linux and glibc that the headers of glibc 2.28 lack. */
#ifndef TESTS_OLD_LIBC_H
#define TESTS_OLD_LIBC_H

#include <linux/userfaultfd.h>
#include <malloc.h>
#include <sys/mman.h>
#include <sys/syscall.h>
#include <unistd.h>

/* System calls since Linux 5.1 have one number on every CPU. */
#ifndef SYS_pidfd_open
#define SYS_pidfd_open 434
#endif
#ifndef SYS_close_range
#define SYS_close_range 436
#endif
#ifndef SYS_process_madvise
#define SYS_process_madvise 440
#endif

#ifndef MREMAP_DONTUNMAP
#define MREMAP_DONTUNMAP 4
#endif
#ifndef UFFD_USER_MODE_ONLY
#define UFFD_USER_MODE_ONLY 1
#endif

#if !__GLIBC_PREREQ(2, 30)
#define gettid() ((pid_t)syscall(SYS_gettid))
#define tgkill(process, thread, signal) ((int)syscall(SYS_tgkill, process, thread, signal))
#endif
#if !__GLIBC_PREREQ(2, 33)
struct mallinfo2 {
    size_t arena, hblkhd, uordblks;
};

static inline struct mallinfo2 mallinfo2(void)
{
    struct mallinfo old = mallinfo();
    return (struct mallinfo2){(unsigned)old.arena, (unsigned)old.hblkhd, (unsigned)old.uordblks};
}
#endif

#endif
