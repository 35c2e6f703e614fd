/* Facts about this process. All are safe in a RELEASE callback. */
#ifndef TRACE_PROCESS_H
#define TRACE_PROCESS_H

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

/* 0 if it cannot be learned. */
uint64_t process_mapped_bytes(void);

/* Copies as much as fits of a string that the program passed, or returns false where the function
 * that it called would find no memory. */
bool process_read_string(const char *string, char *copy, size_t capacity);

#endif
