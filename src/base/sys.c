#include "base/sys.h"

#include <errno.h>
#include <fcntl.h>
#include <limits.h>
#include <linux/futex.h>
#include <linux/membarrier.h>
#include <signal.h>
#include <sys/mman.h>
#include <time.h>

uintptr_t page_mask;
unsigned sys_sandboxed;

void sys_unmap(void *address, size_t length)
{
    sys2(SYS_munmap, (long)address, (long)length);
}

static void *map_near(uintptr_t hint, size_t length)
{
    enum { PROTECTION = PROT_READ | PROT_WRITE, FLAGS = MAP_PRIVATE | MAP_ANONYMOUS };
#ifdef __SANITIZE_THREAD__
    /* Only its own mmap makes ThreadSanitizer forget who last used these addresses. */
    extern __typeof__(mmap) sanitizers_mmap __asm__("__interceptor_mmap")
        __attribute__((visibility("default")));
    int saved_errno = errno;
    long address = (long)sanitizers_mmap(NULL, length, PROTECTION, FLAGS, -1, 0);
    errno = saved_errno;
#else
    long address = sys6(SYS_mmap, (long)hint, (long)length, PROTECTION, FLAGS, -1, 0);
#endif
    return sys_failed(address) ? NULL : (void *)address;
}

void *sys_map(size_t length)
{
    return map_near(0, length);
}

/* Half way to the stacks lies far from both the heap and the kernel's own choices. */
void *sys_map_aside(size_t length)
{
    enum { LARGEST_PAGE = 64 << 10 };
    static uintptr_t next;
    CAS(next, &(uintptr_t){0},
        (uintptr_t)__builtin_frame_address(0) / 2 & -(uintptr_t)LARGEST_PAGE);
    size_t room = (length + LARGEST_PAGE - 1) & -(size_t)LARGEST_PAGE;
    return map_near(__atomic_fetch_add(&next, room, __ATOMIC_RELAXED), length);
}

long sys_open(const char *path, int flags)
{
    return LOAD(sys_sandboxed, RELAXED) ? -EPERM
                                        : sys3(SYS_openat, AT_FDCWD, (long)path, flags | O_CLOEXEC);
}

long sys_keep_descriptor(long file)
{
    if (file < 0 || file > 2)
        return file;
    long moved = sys3(SYS_fcntl, file, F_DUPFD_CLOEXEC, 3);
    sys2(SYS_close, file, 0);
    return moved == -EINVAL ? -EMFILE : moved;
}

/* Compares a word, and would wake or move no waiter even if it matched. */
bool sys_readable(const void *address)
{
    static uint32_t nobody_waits_here;
    return sys6(SYS_futex, (long)address & ~3L, FUTEX_CMP_REQUEUE_PRIVATE, 0, 0,
                (long)&nobody_waits_here, 0) != -EFAULT;
}

uint64_t sys_block_signals(void)
{
    uint64_t before = 0, more = ~(signal_bit(SIGSEGV) | signal_bit(SIGBUS) | signal_bit(SIGTRAP) |
                                  signal_bit(SIGSYS));
    sys6(SYS_rt_sigprocmask, SIG_BLOCK, (long)&more, (long)&before, sizeof more, 0, 0);
    return before;
}

void sys_wait(const uint32_t *word, uint32_t while_it_is)
{
    sys3(SYS_futex, (long)word, FUTEX_WAIT_PRIVATE, while_it_is);
}

void sys_wake(const uint32_t *word)
{
    sys3(SYS_futex, (long)word, FUTEX_WAKE_PRIVATE, INT_MAX);
}

static void sleep_for(long nanoseconds)
{
    struct timespec left = {0, nanoseconds};
    for (int tries = 0; tries < 1000 && sys2(SYS_nanosleep, (long)&left, (long)&left); tries++)
        ;
}

void sys_pause(unsigned *steps)
{
    if (++*steps < 50)
        sys2(SYS_sched_yield, 0, 0);
    else
        sleep_for(*steps < 500 ? 50000 : 1000000);
}

void sys_barrier(void)
{
    if (!sys2(SYS_membarrier, MEMBARRIER_CMD_REGISTER_PRIVATE_EXPEDITED, 0) &&
        !sys2(SYS_membarrier, MEMBARRIER_CMD_PRIVATE_EXPEDITED, 0))
        return;
    /* Denied. A CPU drains its stores within microseconds, and two timer ticks force it to. */
    __atomic_thread_fence(__ATOMIC_SEQ_CST);
    sleep_for(20000000);
}
