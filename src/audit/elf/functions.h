/* The functions that map, allocate and release memory. */
#ifndef AUDIT_FUNCTIONS_H
#define AUDIT_FUNCTIONS_H

#include <stdbool.h>
#include <stdint.h>

#include "audit/elf/cpu.h"

bool is_memory_function(const char *name);

/* "mmap" for "mmap64" and the like, which are one function under two names; otherwise `name`. */
const char *function_family(const char *name);

/* NULL unless it is a memory system call. */
const char *system_call_name(const struct cpu *cpu, uint32_t number);

#endif
