/* The system calls that can release memory, which every source of the monitor goes by. */
#ifndef BASE_MEMORY_CALLS_H
#define BASE_MEMORY_CALLS_H

#include "base/kernel.h"
#include "base/sys.h"

enum memory_call_flag {
    CALL_IN_MALLOC = 1 << 0,  /* libc makes it for itself, so every libc has a site for it */
    CALL_OVERWRITTEN = 1 << 1 /* other interposers look up libc's function and overwrite it */
};

struct memory_call {
    long number;
    const char *name, *other_name; /* of libc's function for it; the second may be NULL */
    unsigned flags;
};

enum { MEMORY_CALLS = 12 };
INTERNAL const struct memory_call memory_calls[MEMORY_CALLS];

/* NULL for any other system call. */
const char *memory_call_name(long number);

static inline bool call_is_memory(long number)
{
    return memory_call_name(number);
}

/* Whether other interposers look this symbol up with dlsym in order to overwrite its code. */
bool is_interposers_target(const char *symbol);

#endif
