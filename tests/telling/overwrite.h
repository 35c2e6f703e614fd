/* Makes a function of libc's jump to another, as Open MPI, UCX and libfabric do. */
#ifndef TESTS_OVERWRITE_H
#define TESTS_OVERWRITE_H

#include <dlfcn.h>
#include <stdint.h>
#include <string.h>
#include <sys/mman.h>
#include <unistd.h>

static inline void overwrite(const char *name, void *replacement)
{
#if defined(__x86_64__)
    uint8_t jump[12] = {0x48, 0xb8, [10] = 0xff, 0xe0}; /* by %rax */
    memcpy(jump + 2, &replacement, sizeof replacement);
#elif defined(__aarch64__)
    uint32_t jump[4] = {0x58000050, 0xd61f0200}; /* by x16, which is loaded from behind the jump */
    memcpy(jump + 2, &replacement, sizeof replacement);
#endif
    char *function = dlsym(dlopen("libc.so.6", RTLD_NOW), name);
    char *page = function - (uintptr_t)function % (size_t)getpagesize();
    size_t length = (size_t)(function - page) + sizeof jump;
    mprotect(page, length, PROT_READ | PROT_WRITE | PROT_EXEC);
    memcpy(function, jump, sizeof jump);
    __builtin___clear_cache(function, function + sizeof jump);
    mprotect(page, length, PROT_READ | PROT_EXEC);
}

#endif
