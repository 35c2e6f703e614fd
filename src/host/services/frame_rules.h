/* How to get from a frame to its caller's, for one place in the code. libunwind works that out from
 * the unwind tables, and stacks.c remembers and applies it.
 *
 * libunwind's own unw_backtrace cannot serve inside a hook. It keeps its cache in dynamic TLS,
 * which allocates; it never forgets an unloaded object; it takes the loader's lock; and it tests
 * addresses by writing to a pipe whose descriptors the program may have reused. */
#ifndef HOST_SERVICES_FRAME_RULES_H
#define HOST_SERVICES_FRAME_RULES_H

#include <reltap/base.h>

/* A register of the caller's is one of these plus an offset, or with RULE_LOAD the word there. */
enum rule_base { RULE_NONE = 0, RULE_SP = 1, RULE_FP = 2, RULE_CALLER_SP = 3, RULE_LOAD = 4 };

enum frame_shape {
    SHAPE_OTHER,
    /* The plain shapes, in which one register points to the frame. The caller's sp lies whole words
     * above it, and its pc, and its fp unless that is unchanged, are words between the two. */
    SHAPE_BY_SP,
    SHAPE_BY_FP,
    SHAPE_SIGNAL /* the caller was interrupted, so its pc is no return address */
};

/* `pc_from` is RULE_NONE where the stack ends. */
struct frame_rule {
    int32_t sp_offset, pc_offset, fp_offset;
    uint8_t sp_from, pc_from, fp_from;
    uint8_t shape;
};

/* Loads libunwind, for good. */
int frame_rules_load(reltap_session *session);

/* The rule for the code that a signal handler returns to, where that has no unwind tables and may
 * lie in no object. For any other `address` the rule is zeroed. Any thread may call it. */
struct frame_rule frame_rule_of_signal(uintptr_t address);

/* The rule at the instruction that holds `address`. One thread at a time may call it. */
struct frame_rule frame_rule_at(uintptr_t address);

#endif
