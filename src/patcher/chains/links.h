/* A link is one hook's place in one chain. A stub is the code that enters a link. Assembly runs
 * links (thunks.S), and so does links.c for a call whose arguments have been taken into memory. */
#ifndef PATCHER_CHAINS_LINKS_H
#define PATCHER_CHAINS_LINKS_H

#include "base/trail.h"
#include "patcher/arch/arch.h"

#include <reltap/debug.h>
#include <reltap/hooks.h>

/* The most integer or pointer arguments, and the most real ones, that can be passed on. */
enum { MAX_WORDS = 16, MAX_REALS = 8 };

/* A call in memory. A float is the low half of its double. */
struct frame {
    long words[MAX_WORDS + 2]; /* with room for a typed hook's link and caller */
    double reals[MAX_REALS];
    const long *stack; /* the arguments that frame_load has yet to fetch, or NULL */
    void *caller;
    union {
        long word;
        double real;
    } result;
    bool returns_real;
};
_Static_assert(offsetof(struct frame, reals) == FRAME_REALS &&
                   offsetof(struct frame, stack) == FRAME_STACK &&
                   offsetof(struct frame, caller) == FRAME_CALLER &&
                   offsetof(struct frame, result) == FRAME_RESULT &&
                   sizeof(struct frame) == FRAME_BYTES,
               "layout.h is out of step");

/* For `words`: the function is a gate_fn. A gate either makes the call itself, leaves the result
 * in arguments[0] and returns true, or returns false to send it on with no frame of ours between,
 * which dlsym and syscall(SYS_vfork) need. It is only for functions of integers and pointers. */
#define HOOK_GATE 0xfffffffeU
typedef bool gate_fn(long arguments[7], const reltap_link *link, void *caller);

/* For `words`: the function is a frame_fn. It calls frame_load first, and leaves a result. */
#define HOOK_FRAME 0xfffffffdU
typedef void frame_fn(struct frame *frame, const reltap_link *link);

/* Says where a call that has entered arch_thunk_steer is to go. It must keep errno. */
typedef reltap_function steer_fn(const struct link *link, struct call_site site);

/* Lets a hook that was written for one function take the calls of another. */
struct adapter {
    unsigned words; /* of the function that is hooked, which takes no reals */
    /* Turns the call into one that the hook understands, or returns false to bypass the hook. */
    bool (*enter)(const struct adapter *adapter, struct frame *frame);
    /* Turns the hook's call of link->next back, and passes it on. link->data is the adapter. */
    frame_fn *resume;
};

/* Where a link stands in its chain: by priority, and then by when its hook was added. */
struct rank {
    int64_t priority;
    uint64_t added;
};

/* routes.h says which of these may change under a running thread, and when. */
struct link {
    reltap_link abi;
    reltap_function thunk, function;
    uint64_t words;
    steer_fn *steer;
    struct exact *exact;     /* its hook's */
    struct link *resume;     /* with an adapter, the link that `abi.next` always enters */
    const struct hook *hook; /* NULL while the link is idle */

    struct route *route;
    struct link *next_of_route;
    reltap_function stub; /* NULL if the link has only ever stood first, or has given it away */
    struct rank rank;
    uint64_t idle_since;
    unsigned lane;
    reltap_debug_hook listed;
};
_Static_assert(offsetof(struct link, abi.next) == LINK_NEXT &&
                   offsetof(struct link, thunk) == LINK_THUNK &&
                   offsetof(struct link, function) == LINK_FUNCTION &&
                   offsetof(struct link, words) == LINK_WORDS &&
                   offsetof(struct link, steer) == LINK_STEER,
               "layout.h is out of step");

/* How the library's own hooks read their link, which may change under them. */
static inline reltap_function link_next(const reltap_link *link)
{
    return LOAD(link->next, ACQUIRE);
}

static inline void *link_data(const reltap_link *link)
{
    return LOAD(link->data, ACQUIRE);
}

/* The thunk that runs a link's function. */
reltap_function link_thunk(const struct link *link);

/* Completes the first `count` of the frame's words. */
void frame_load(struct frame *frame, size_t count);

/* Sends a call to `next`, as if the frame's caller had made it, for as long as that is a hook of
 * ours. Returns NULL once a hook has taken it, or else the function that it is due to reach. */
reltap_function frame_run_hooks(struct frame *frame, reltap_function next);

/* The same, and calls that function. */
void frame_pass_on(struct frame *frame, reltap_function next);

/* What arch_thunk_capture calls. */
__attribute__((visibility("hidden"))) void link_captured(struct frame *frame,
                                                         const struct link *link);

#endif
