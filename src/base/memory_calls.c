#include "base/memory_calls.h"

#include <string.h>

const struct memory_call memory_calls[] = {
    {SYS_munmap, "munmap", NULL, CALL_IN_MALLOC | CALL_OVERWRITTEN},
    {SYS_madvise, "madvise", NULL, CALL_IN_MALLOC | CALL_OVERWRITTEN},
    {SYS_mmap, "mmap", "mmap64", CALL_IN_MALLOC | CALL_OVERWRITTEN},
    {SYS_mremap, "mremap", NULL, CALL_IN_MALLOC | CALL_OVERWRITTEN},
    {SYS_brk, "brk", NULL, CALL_IN_MALLOC | CALL_OVERWRITTEN},
    {SYS_shmat, "shmat", NULL, CALL_OVERWRITTEN},
    {SYS_shmdt, "shmdt", NULL, CALL_OVERWRITTEN},
    {SYS_process_madvise, "process_madvise", NULL, 0},
    {SYS_remap_file_pages, "remap_file_pages", NULL, 0},
    {SYS_truncate, "truncate", "truncate64", 0},
    {SYS_ftruncate, "ftruncate", "ftruncate64", 0},
    {SYS_fallocate, "fallocate", "fallocate64", 0},
};

const char *memory_call_name(long number)
{
    for (size_t i = 0; i < MEMORY_CALLS; i++)
        if (memory_calls[i].number == number)
            return memory_calls[i].name;
    return NULL;
}

bool is_interposers_target(const char *symbol)
{
    for (const struct memory_call *call = memory_calls; call < memory_calls + MEMORY_CALLS; call++)
        if (!strcmp(call->name, symbol) || (call->other_name && !strcmp(call->other_name, symbol)))
            return call->flags & CALL_OVERWRITTEN;
    return !strcmp(symbol, "sbrk");
}
