/* Hooks on any imported function.
 *
 * A hook takes the calls that objects make through their relocations, in objects loaded now or
 * later, and the calls through pointers that dlsym and dlvsym return from then on. The exception
 * is dlsym of the mmap family, which other libraries use to find libc's code and overwrite it.
 * Hooking a lazy slot binds it, and if that is to an RTLD_GLOBAL library that the caller does not
 * depend on, the library stays loaded for good. Exceptions, thread cancellation and backtraces pass
 * through a hook.
 *
 * When another interposer overwrites a hooked slot, reltap takes it back and passes calls on to
 * that interposer, so that both hear them. `displaced` in reltap_statistics counts the slots whose
 * calls may have been missed meanwhile.
 *
 * A hook that stands from the start of a call to its end sees that call exactly once, whatever
 * other hooks come and go. If no loaded object defines a hook's name by the time that the hook is
 * removed, or that its plugin exits, the session's log gets a warning.
 */
#ifndef RELTAP_HOOKS_H
#define RELTAP_HOOKS_H

#include "events.h"

#ifdef __cplusplus
extern "C" {
#endif

typedef struct reltap_hook reltap_hook;

/* Says whether an object's calls are to be hooked: 1 or 0. It is asked when the object is patched,
 * not on each call, must answer the same each time, and runs as a LOAD callback does. */
typedef int (*reltap_caller_fn)(const reltap_object *object, void *data);

/* A typed hook's place in the chain of one caller. It stays readable for ever, but its fields can
 * change while the hook runs: read each once. */
typedef struct reltap_link {
    uint32_t size;
    uint32_t reserved;
    reltap_function next; /* the next hook, or what the caller would have reached unhooked */
    void *data;
} reltap_link;

/* For `words`: pass the arguments on untouched and add none, as a hook with `...` needs. To
 * pass such a call on, set `next`. */
#define RELTAP_HOOK_VARIADIC 0xffffffffU

enum reltap_hook_flag {
    /* Also take the calls that libc's headers turn into other names: `open64` and `__open_2` for
     * `open`, `__read_chk` for `read`, and so on. The hook sees the plain function's arguments, and
     * passes those on. A fortified call that overflows its buffer still aborts. The fortified forms
     * of printf and its kin are not taken. Since ABI 1.1. */
    RELTAP_HOOK_ALIASES = 1 << 0,
    /* It is no mistake if nothing defines the name, so do not warn. Since ABI 1.1. */
    RELTAP_HOOK_OPTIONAL = 1 << 1,
    /* For a signature hook: signals wait while a callback runs, so that no handler jumps out of it,
     * and a handler's own calls are heard. It costs two system calls a callback. Since ABI 1.2. */
    RELTAP_HOOK_BLOCK_SIGNALS = 1 << 2
};

/* A typed hook has the function's own parameters and then two more, of which it may omit the last:
 *
 *     ssize_t on_write(int fd, const void *p, size_t n, const reltap_link *link, void *caller)
 *     {
 *         return ((ssize_t (*)(int, const void *, size_t))link->next)(fd, p, n);
 *     }
 *
 * It runs wherever the function is called, and is bound by what that place allows. Where hooks
 * stack, `caller` may be in the hook before. */
typedef struct reltap_hook_options {
    uint32_t size;
    int32_t priority; /* lower is nearer the caller; equals in the order that they were added */
    const char *symbol;
    reltap_function function;
    /* How many of the function's parameters are integers or pointers: 3 for write, at most 16. Up
     * to 8 float or double parameters may stand among them and are not counted. On x86-64,
     * count one more if the result is a struct that is returned in memory, as one of more than 16
     * bytes is: its address is a hidden first parameter. A hook with `next` needs no count. */
    uint32_t words;
    uint32_t flags;      /* reltap_hook_flag */
    void *data;          /* for link->data and for `accept` */
    const char *callers; /* hook only objects whose path or file name matches this glob */
    reltap_caller_fn accept;
    /* Gives the hook the function's exact signature, whatever that is, and no link. `words` is
     * ignored. The hook passes its call on, from the same thread, through this variable:
     *
     *     static int (*next_fcntl)(int, int, ...);
     *     options.next = (reltap_function *)&next_fcntl;
     *
     * It is set before the hook can run, and from then on leads to the rest of the chain, even once
     * the hook is removed. It may also be called outside the hook, if some object defined the
     * function when the hook was added. Each hook needs a variable of its own, or fails with
     * -EEXIST. Since ABI 1.2. */
    reltap_function *next;
} reltap_hook_options;

/* No object need import the symbol yet. `hook` may be NULL. It takes the loader's lock. */
RELTAP_API int reltap_add_hook(reltap_session *session, const reltap_hook_options *options,
                               reltap_hook **hook);

enum reltap_value_type {
    RELTAP_TYPE_VOID = 0,
    RELTAP_TYPE_SIGNED = 1,   /* in `i` */
    RELTAP_TYPE_UNSIGNED = 2, /* in `u` */
    RELTAP_TYPE_POINTER = 3,  /* in `p` */
    RELTAP_TYPE_STRING = 4,   /* in `p` */
    RELTAP_TYPE_REAL = 5      /* in `d` */
};

typedef union reltap_value {
    int64_t i;
    uint64_t u;
    void *p;
    double d;
} reltap_value;

/* One call, as a signature hook sees it. */
typedef struct reltap_call {
    uint32_t size;
    uint32_t count; /* of arguments */
    const char *symbol;
    const void *caller;
    const uint8_t *types;    /* a reltap_value_type for each argument */
    reltap_value *arguments; /* `before` may change them */
    reltap_value result;     /* `after` may change it; `before` sets it when it skips */
    uint32_t result_type;
    uint32_t skip; /* `before` sets it to 1 to leave out the call; `after` still runs */
    int32_t error; /* the errno that the caller will find; either may change it */
    uint32_t reserved;
    reltap_value scratch; /* 0 at first, and carried from `before` to `after` */
} reltap_call;

/* Runs on the calling thread, and is bound by what that place allows. It must not longjmp out,
 * throw, or reach a cancellation point. Its own calls are not shown to signature hooks. */
typedef void (*reltap_call_fn)(reltap_call *call, void *data);

typedef struct reltap_signature_options {
    uint32_t size;
    int32_t priority;
    const char *signature; /* such as "ssize_t write(int, ptr, size_t)" */
    reltap_call_fn before; /* either may be NULL */
    reltap_call_fn after;  /* not called if the call throws or is cancelled */
    void *data;
    const char *callers;
    reltap_caller_fn accept;
    uint64_t flags; /* reltap_hook_flag. Since ABI 1.1. */
} reltap_signature_options;

/* A signature that cannot be read gives -EINVAL, and the message has the column. One that cannot
 * be forwarded safely (setjmp, vfork, unknown variadics) gives -ENOTSUP. */
RELTAP_API int reltap_add_signature_hook(reltap_session *session,
                                         const reltap_signature_options *options,
                                         reltap_hook **hook);

/* Takes a hook out of its chain. It never waits for a hooked call, which may block for ever.
 *
 * A thread may so be inside a typed hook long after: its object is kept loaded for good, and its
 * `data` must stay valid. A signature hook's callbacks have all returned, and no more are made. */
RELTAP_API int reltap_remove_hook(reltap_hook *hook);

#ifdef __cplusplus
}
#endif
#endif
