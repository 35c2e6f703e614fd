/* Releases memory by system call instructions of its own, as Rust's rustix does. When loaded, it
 * discards the page that OWN_CALLS_DISCARD gives. */
#include <stdlib.h>
#include <sys/mman.h>
#include <sys/syscall.h>

#if defined(__x86_64__)
#define CALL(number, a, b, c, d, e)                                                   \
    ({                                                                                \
        long result = (number);                                                       \
        register long r10 __asm__("r10") = (d), r8 __asm__("r8") = (e);               \
        register long r9 __asm__("r9") = 0;                                           \
        __asm__ volatile("syscall"                                                    \
                         : "+a"(result)                                               \
                         : "D"(a), "S"(b), "d"((long)(c)), "r"(r10), "r"(r8), "r"(r9) \
                         : "rcx", "r11", "memory");                                   \
        result;                                                                       \
    })
#else
#define CALL(number, a, b, c, d, e)                                              \
    ({                                                                           \
        register long x8 __asm__("x8") = (number), x0 __asm__("x0") = (long)(a); \
        register long x1 __asm__("x1") = (long)(b), x2 __asm__("x2") = (c);      \
        register long x3 __asm__("x3") = (d), x4 __asm__("x4") = (e);            \
        register long x5 __asm__("x5") = 0;                                      \
        __asm__ volatile("svc #0"                                                \
                         : "+r"(x0)                                              \
                         : "r"(x8), "r"(x1), "r"(x2), "r"(x3), "r"(x4), "r"(x5)  \
                         : "memory");                                            \
        x0;                                                                      \
    })
#endif

int unmap(void *address, size_t length)
{
    return (int)CALL(SYS_munmap, address, length, 0, 0, 0);
}

int discard(void *address, size_t length)
{
    return (int)CALL(SYS_madvise, address, length, MADV_DONTNEED, 0, 0);
}

int map_over(void *address, size_t length)
{
    return CALL(SYS_mmap, address, length, PROT_READ | PROT_WRITE,
                MAP_PRIVATE | MAP_ANONYMOUS | MAP_FIXED, -1) != (long)address;
}

__attribute__((noinline)) long any_call(long number, long a, long b)
{
    return CALL(number, a, b, 0, 0, 0);
}

int unmap_by_wrapper(void *address, size_t length)
{
    return (int)any_call(SYS_munmap, (long)address, (long)length);
}

__attribute__((constructor)) static void construct(void)
{
    const char *address = getenv("OWN_CALLS_DISCARD");
    if (address)
        discard((void *)strtoul(address, NULL, 0), 1);
}
