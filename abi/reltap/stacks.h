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

#ifdef __cplusplus
}
#endif
#endif
