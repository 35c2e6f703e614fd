/* The size convention of public structs, for libreltap and the libraries that link it. A failure
 * leaves its message for reltap_error. */
#ifndef BASE_SIZED_H
#define BASE_SIZED_H

#include <stddef.h>

/* Copies a caller's struct, which may be older or newer than ours or NULL, into `ours`. */
int struct_read(void *ours, size_t our_size, const void *theirs, const char *type);

/* Fills as much of a caller's struct as both sides know. Safe inside a release. */
int struct_write(void *theirs, const void *ours, size_t our_size);

#endif
