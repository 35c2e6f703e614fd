#include "base/foreign_thread.h"

#include "base/hash.h"
#include "base/sys.h"

#include <sys/auxv.h>

/* glibc gives each of its threads a copy, at the same distance from the thread pointer. */
#define MARK 0x5be1c7a40d93f268U
static __thread uint64_t mark __attribute__((tls_model("initial-exec"))) = MARK;
static uintptr_t distance;
uint8_t foreign_threads;

#if defined(__x86_64__)
static bool has_rdfsbase;

/* Not from %fs:0, which may not be mapped. */
static uintptr_t thread_pointer(void)
{
    enum { ARCH_GET_FS = 0x1003 };
    uintptr_t pointer = 0;
    if (has_rdfsbase)
        __asm__ volatile("rdfsbase %0" : "=r"(pointer));
    else if (LOAD(sys_sandboxed, RELAXED) || sys2(SYS_arch_prctl, ARCH_GET_FS, (long)&pointer))
        __asm__("mov %%fs:0, %0" : "=r"(pointer));
    return pointer;
}
#else
static uintptr_t thread_pointer(void)
{
    return (uintptr_t)__builtin_thread_pointer();
}
#endif

void foreign_threads_prepare(void)
{
#if defined(__x86_64__)
    enum { FSGSBASE = 1 << 1 };
    has_rdfsbase = getauxval(AT_HWCAP2) & FSGSBASE;
#endif
    distance = (uintptr_t)&mark - thread_pointer();
}

bool thread_is_foreign(void)
{
    static const uint64_t *found[256]; /* marks, of which the kernel need not be asked again */
    uintptr_t pointer = thread_pointer();
    const uint64_t *at = (const uint64_t *)(pointer + distance);
    const uint64_t **place = &found[hash_word(0, (uintptr_t)at) % COUNT(found)];
    bool is_known = LOAD(*place, RELAXED) == at || LOAD(sys_sandboxed, RELAXED);
    if (!pointer || !(is_known || sys_readable(at)) || load_unaligned64(at) != MARK) {
        foreign_threads_note();
        return true;
    }
    if (!is_known)
        STORE(*place, at, RELAXED);
    return false;
}

void foreign_threads_note(void)
{
    uint8_t none = FOREIGN_NONE;
    CAS(foreign_threads, &none, FOREIGN_UNTOLD);
}
