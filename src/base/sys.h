/* System calls that no hook sees, ours included, and page arithmetic. All safe inside a release. */
#ifndef BASE_SYS_H
#define BASE_SYS_H

#include <signal.h>
#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>
#include <sys/syscall.h>

#define likely(x) __builtin_expect(!!(x), 1)
#define unlikely(x) __builtin_expect(!!(x), 0)
#define ALWAYS_INLINE __attribute__((always_inline)) static inline
#define NOINLINE __attribute__((noinline))
/* Its callers save no registers until they call it. */
#define COLD __attribute__((noinline, cold))
#define FLATTEN __attribute__((flatten)) /* inlines what the function calls */
#define COUNT(array) (sizeof(array) / sizeof *(array))
#define CONTAINER(pointer, type, member) ((type *)((char *)(pointer)-offsetof(type, member)))

/* Atomic access to plain fields, many of which belong to public structs. */
#define LOAD(field, order) __atomic_load_n(&(field), __ATOMIC_##order)
#define STORE(field, value, order) __atomic_store_n(&(field), value, __ATOMIC_##order)
#define ADD(field, value, order) __atomic_add_fetch(&(field), value, __ATOMIC_##order)

/* Compares and swaps, sequentially consistent. If it fails, *expected gets what was there. */
#define CAS(field, expected, value)                                                 \
    __atomic_compare_exchange_n(&(field), expected, value, false, __ATOMIC_SEQ_CST, \
                                __ATOMIC_SEQ_CST)

/* For a function whose races are by design, or ordered where ThreadSanitizer cannot see. */
#if defined(__SANITIZE_THREAD__) && !defined(__clang__)
#define RACY                                                                            \
    __attribute__((no_sanitize("thread"), noclone)) /* a clone's loads go to its caller \
                                                     */
#else
#define RACY __attribute__((no_sanitize("thread")))
#endif

RACY static inline uint64_t load_unaligned64(const void *address)
{
    typedef uint64_t unaligned __attribute__((aligned(1), may_alias));
    return *(const unaligned *)address;
}

/* Declared here so that the compiler addresses a variable directly, and not through the GOT. */
#define INTERNAL extern __attribute__((visibility("hidden")))

/* sys2 and sys6 return the kernel's result: a negative errno on failure. OWN_SYSTEM_CALL ends in an
 * instruction that does nothing, by which decoder/search.h knows to leave the call alone. */
#if defined(__x86_64__)
#define OWN_SYSTEM_CALL "syscall; nopl 0x72(%%rax)"

static inline long sys2(long number, long a, long b)
{
    __asm__ volatile(OWN_SYSTEM_CALL : "+a"(number) : "D"(a), "S"(b) : "rcx", "r11", "memory");
    return number;
}

static inline long sys6(long number, long a, long b, long c, long d, long e, long f)
{
    register long r10 __asm__("r10") = d, r8 __asm__("r8") = e, r9 __asm__("r9") = f;
    __asm__ volatile(OWN_SYSTEM_CALL
                     : "+a"(number)
                     : "D"(a), "S"(b), "d"(c), "r"(r10), "r"(r8), "r"(r9)
                     : "rcx", "r11", "memory");
    return number;
}

static inline long sys3(long number, long a, long b, long c)
{
    register long r10 __asm__("r10") = 0; /* such as futex's time limit */
    __asm__ volatile(OWN_SYSTEM_CALL
                     : "+a"(number)
                     : "D"(a), "S"(b), "d"(c), "r"(r10)
                     : "rcx", "r11", "memory");
    return number;
}

enum { ADDRESS_TAG_BITS = 0 };
#elif defined(__aarch64__)
#define OWN_SYSTEM_CALL "svc #0; mov xzr, x8"

static inline long sys6(long number, long a, long b, long c, long d, long e, long f)
{
    register long x8 __asm__("x8") = number, x0 __asm__("x0") = a, x1 __asm__("x1") = b;
    register long x2 __asm__("x2") = c, x3 __asm__("x3") = d, x4 __asm__("x4") = e;
    register long x5 __asm__("x5") = f;
    __asm__ volatile(OWN_SYSTEM_CALL
                     : "+r"(x0)
                     : "r"(x8), "r"(x1), "r"(x2), "r"(x3), "r"(x4), "r"(x5)
                     : "memory");
    return x0;
}

static inline long sys2(long number, long a, long b)
{
    return sys6(number, a, b, 0, 0, 0, 0);
}

static inline long sys3(long number, long a, long b, long c)
{
    return sys6(number, a, b, c, 0, 0, 0);
}

enum { ADDRESS_TAG_BITS = 8 };
#else
#error "add this CPU's system call instruction to src/base/sys.h"
#endif

/* An address as the kernel reads it: without the tag that aarch64 allows in the top byte. */
static inline uintptr_t untagged(uintptr_t address)
{
    return (uintptr_t)((intptr_t)(address << ADDRESS_TAG_BITS) >> ADDRESS_TAG_BITS);
}

static inline bool sys_failed(long result)
{
    return (unsigned long)result > -4096UL;
}

/* Zeroed private memory, or NULL. */
void *sys_map(size_t length);
void sys_unmap(void *address, size_t length);

/* The same, away from the hole that a program has just made and may be about to map over. */
void *sys_map_aside(size_t length);

/* How many seccomp filters the program has added or is adding. One may kill it for a call that only
 * we make, so whatever can do without asking the kernel then must. */
INTERNAL unsigned sys_sandboxed;

/* Opens a file for a moment, close-on-exec, and not at all in a sandbox. */
long sys_open(const char *path, int flags);

/* Moves a descriptor that we have just opened off 0, 1 and 2, where the program's own reads and
 * writes would reach it. Passes a negative errno through, and closes the descriptor if it fails. */
long sys_keep_descriptor(long file);

/* Whether the page that holds an address can be read, asked without risking a signal. */
bool sys_readable(const void *address);

/* A signal's bit in the kernel's sets. */
static inline uint64_t signal_bit(int number)
{
    return UINT64_C(1) << (number - 1);
}

/* Sets which signals the thread blocks, and returns which it did before. */
#define ALL_SIGNALS UINT64_MAX
static inline uint64_t sys_mask_signals(uint64_t mask)
{
    enum { SET_MASK = 2 };
    uint64_t before = 0;
    sys6(SYS_rt_sigprocmask, SET_MASK, (long)&mask, (long)&before, sizeof mask, 0, 0);
    return before;
}

/* Adds those that come from outside the thread, and returns which it blocked before. A fault or a
 * trap, such as a sandbox's, would kill if it were blocked. */
uint64_t sys_block_signals(void);

void sys_wait(const uint32_t *word, uint32_t while_it_is);
void sys_wake(const uint32_t *word);

/* One step of waiting for another thread: yields at first, then sleeps. `steps` starts at 0. */
void sys_pause(unsigned *steps);

/* Returns once every store that any thread made before the call is visible to this one. */
void sys_barrier(void);

/* The page size less one. Valid once a session has been opened. */
INTERNAL uintptr_t page_mask;

static inline uintptr_t page_size(void)
{
    return page_mask + 1;
}

static inline uintptr_t page_down(uintptr_t address)
{
    return address & ~page_mask;
}

static inline uintptr_t page_up(uintptr_t address)
{
    return page_down(address + page_mask);
}

/* The end of the last page that a range touches, stopping short of wrapping. */
static inline uintptr_t page_end(uintptr_t address, uint64_t length)
{
    uintptr_t top = page_down(UINTPTR_MAX);
    return address > top || length > top - address ? top : page_up(address + length);
}

#endif
