/* What the tests use of Linux and glibc that the headers of glibc 2.28 lack. */
#ifndef TESTS_OLD_LIBC_H
#define TESTS_OLD_LIBC_H

#include "../../src/base/kernel.h"

#include <malloc.h>
#include <unistd.h>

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
