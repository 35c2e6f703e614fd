/* A service for plugins: call stacks, of code built with or without frame pointers. Since ABI 1.1.
 */
#ifndef RELTAP_STACKS_H
#define RELTAP_STACKS_H

#include "base.h"

#ifdef __cplusplus
extern "C" {
#endif

/* It lasts as a reltap_pool does. */
typedef struct reltap_stacks reltap_stacks;

#define RELTAP_SERVICE_STACKS "reltap.stacks/1"
typedef struct reltap_stacks_service {
    uint32_t size;
    uint32_t reserved;
    /* The other functions are callback-safe and keep errno. */
    int (*open)(reltap_session *, reltap_stacks **);
    /* Stores the calling thread's return addresses, innermost first, and returns how many. They
     * start at `from`, an event's or a hook's `caller`, which leaves out the frames of reltap and
     * the plugin; or with NULL, in the function that called `capture`. If `from` is not among the
     * nearest 64 frames, it is stored alone. Code with no unwind tables, in its object or from
     * __register_frame, is crossed by its frame pointer, and ends the stack if it keeps none. */
    uint32_t (*capture)(reltap_stacks *, const void *from, const void **frames, uint32_t capacity);
    /* The symbol of the function that holds `address` in the file `path`, or NULL. Those are a
     * reltap_object's `path`, and a frame less 1 and less the object's `bias`, so it works after
     * the object was unloaded. It reads each file once. The name lasts as the handle does. */
    const char *(*function_name)(reltap_stacks *, const char *path, uint64_t address);
} reltap_stacks_service;

/* One build of a file that has been loaded. It lasts as the reltap_stacks does. Since ABI 1.2. */
typedef struct reltap_module {
    uint32_t size;
    uint32_t reserved;
    const char *path;     /* absolute and free of links, if the file was found */
    const char *build_id; /* in hexadecimal, or "" */
    /* Its executable segment. Add an object's `bias` to the address. */
    uint64_t code_address, code_length, code_offset, code_alignment;
} reltap_module;

/* Names that stay right when a file is deleted, replaced or unloaded. Both functions are
 * callback-safe and keep errno. Since ABI 1.2. */
#define RELTAP_SERVICE_MODULES "reltap.modules/1"
typedef struct reltap_modules_service {
    uint32_t size;
    uint32_t reserved;
    /* The module at an address, or NULL. Its object must stay loaded during the call, as one on the
     * caller's stack does. The first call reads the names from the file or its separate debug file.
     * If the file is gone or is another build, it takes those that the object exports. Keep the
     * result until the object is unloaded: with no build id, each call reads all the code. */
    const reltap_module *(*find)(reltap_stacks *, const void *address);
    /* The symbol of the function that holds an address, less the bias; or NULL. `module` may be
     * NULL. */
    const char *(*function_name)(const reltap_module *module, uint64_t address);
} reltap_modules_service;

#ifdef __cplusplus
}
#endif
#endif
