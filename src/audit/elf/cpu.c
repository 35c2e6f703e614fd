#include "audit/elf/cpu.h"

#include <elf.h>

#include "decoder/search.h"

static const struct system_call x86_64_calls[] = {
    {9, "mmap"},
    {11, "munmap"},
    {12, "brk"},
    {25, "mremap"},
    {28, "madvise"},
    {30, "shmat"},
    {67, "shmdt"},
    {76, "truncate"},
    {77, "ftruncate"},
    {285, "fallocate"},
    {440, "process_madvise"},
    {216, "remap_file_pages"},
    {10, "mprotect"},
    {0, NULL},
};

const struct cpu cpu_x86_64 = {
    .machine = EM_X86_64,
    .name = "x86-64",
    .triplet = "x86_64-linux-gnu",
    .cache_flags = 0x0303,
    .relocations = {{R_X86_64_JUMP_SLOT, "R_X86_64_JUMP_SLOT"},
                    {R_X86_64_GLOB_DAT, "R_X86_64_GLOB_DAT"},
                    {R_X86_64_64, "R_X86_64_64"},
                    {R_X86_64_IRELATIVE, "R_X86_64_IRELATIVE"}},
    .got_ignores_addends = true,
    .system_calls = x86_64_calls,
    .idioms = &idioms_x86_64,
    .instructions = &instructions_x86_64,
};

static const struct system_call aarch64_calls[] = {
    {222, "mmap"},
    {215, "munmap"},
    {214, "brk"},
    {216, "mremap"},
    {233, "madvise"},
    {196, "shmat"},
    {197, "shmdt"},
    {45, "truncate"},
    {46, "ftruncate"},
    {47, "fallocate"},
    {440, "process_madvise"},
    {234, "remap_file_pages"},
    {226, "mprotect"},
    {0, NULL},
};

const struct cpu cpu_aarch64 = {
    .machine = EM_AARCH64,
    .name = "aarch64",
    .triplet = "aarch64-linux-gnu",
    .cache_flags = 0x0a03,
    .relocations = {{R_AARCH64_JUMP_SLOT, "R_AARCH64_JUMP_SLOT"},
                    {R_AARCH64_GLOB_DAT, "R_AARCH64_GLOB_DAT"},
                    {R_AARCH64_ABS64, "R_AARCH64_ABS64"},
                    {R_AARCH64_IRELATIVE, "R_AARCH64_IRELATIVE"}},
    .system_calls = aarch64_calls,
    .idioms = &idioms_aarch64,
    .instructions = &instructions_aarch64,
};

#if defined(__x86_64__)
const struct cpu *const cpu_native = &cpu_x86_64;
#elif defined(__aarch64__)
const struct cpu *const cpu_native = &cpu_aarch64;
#endif
