/* madvise(MADV_DONTNEED) by routes that pass no function of libc's. */
#ifndef TESTS_DISCARD_H
#define TESTS_DISCARD_H

#include <stddef.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/syscall.h>

/* An instruction in the program's own code, which reltap finds. */
__attribute__((noinline, unused)) static long discard_by_instruction(void *pages, size_t length)
{
#if defined(__x86_64__)
    long result = SYS_madvise;
    __asm__ volatile("syscall"
                     : "+a"(result)
                     : "D"(pages), "S"(length), "d"((long)MADV_DONTNEED)
                     : "rcx", "r11", "memory");
#elif defined(__aarch64__)
    register long result __asm__("x0") = (long)pages, size __asm__("x1") = (long)length;
    register long advice __asm__("x2") = MADV_DONTNEED, number __asm__("x8") = SYS_madvise;
    __asm__ volatile("svc 0" : "+r"(result) : "r"(size), "r"(advice), "r"(number) : "memory");
#endif
    return result;
}

/* An instruction that is written at run time, which nothing hears. */
static inline long discard_from_generated_code(void *pages, size_t length)
{
#if defined(__x86_64__)
    static const unsigned char CODE[] = {0xb8, SYS_madvise, 0, 0, 0, 0x0f, 0x05, 0xc3};
#elif defined(__aarch64__)
    static const unsigned CODE[] = {0xd2800008 | SYS_madvise << 5, 0xd4000001, 0xd65f03c0};
#endif
    static char *code;
    if (!code) {
        code = mmap(NULL, sizeof CODE, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
        memcpy(code, CODE, sizeof CODE);
        mprotect(code, sizeof CODE, PROT_READ | PROT_EXEC);
        __builtin___clear_cache(code, code + sizeof CODE);
    }
    return ((long (*)(void *, size_t, long))code)(pages, length, MADV_DONTNEED);
}

#endif
