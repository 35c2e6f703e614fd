/* The functions that map, allocate and release memory. */
#ifndef AUDIT_FUNCTIONS_H
#define AUDIT_FUNCTIONS_H

#include <stdbool.h>
#include <stdint.h>

#include "audit/elf/image.h"
#include "decoder/code.h"

/* A loaded segment's bytes, with the unwind table that shows its functions. */
struct code code_of_segment(const struct image *image, const Elf64_Phdr *segment);

bool is_memory_function(const char *name);

/* The global operator new and delete in all their standard forms, but not the placement ones. */
bool is_allocation_operator(const char *name);

/* "mmap" for "mmap64" and the like, which are one function under two names; otherwise `name`. */
const char *function_family(const char *name);

/* The name of a memory system call, or NULL for any other. */
const char *system_call_name(const struct cpu *cpu, uint32_t number);

/* The memory system calls that a file's code makes itself, found as reltap finds them. One whose
 * number is not a constant is named "syscall". The caller frees `items`. */
struct system_call_site {
    const char *name;
    uint64_t address;
    uint64_t run;        /* where a jump may take the place of the instructions before it, or 0 */
    const char *trouble; /* why reltap cannot always redirect it, or NULL */
};
typedef ARRAY(struct system_call_site) system_call_list;
system_call_list find_system_calls(const struct image *image);

/* Whether a file's own calls are known to release only memory that it keeps to itself. */
bool releases_only_its_own(const struct image *image);

#endif
