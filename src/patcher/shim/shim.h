/* The shim: the one object that reltap puts in global scope. Every copy of libreltap in a process
 * shares it, so these structs only ever grow at the end. */
#ifndef PATCHER_SHIM_H
#define PATCHER_SHIM_H

#include <stddef.h>

#define SHIM_FILE "libreltap-shim.so.1"

/* One copy of libreltap. Copies are pushed onto the list and never leave it. */
struct shim_copy {
    size_t size;
    struct shim_copy *next;
    /* This thread holds the loader's lock, because it looked up reltap_shim_lock. */
    void (*locked)(void);
    /* The object that holds `inside` is relocated, and about to run its constructors. */
    void (*starting)(const void *inside);
    /* If `function` is one of this copy's stubs, what it ends up calling. Else NULL. */
    void *(*beneath)(const void *function);
};

/* Exported as reltap_shim. */
struct shim {
    size_t size;
    struct shim_copy *copies;
    /* Calls through the shim's own relocations, for the self-test. */
    int (*munmap)(void *address, size_t length);
    int (*ftruncate)(int file, long length);
    void (*free)(void *block);
};

#endif
