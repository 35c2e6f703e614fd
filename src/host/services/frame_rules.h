/* How to get from a frame to its caller's, at one place in the code. Safe inside a release.
 *
 * No library's unwinder can serve inside a hook. libgcc's and libunwind take locks that the hooked
 * call may hold, and allocate. */
#ifndef HOST_SERVICES_FRAME_RULES_H
#define HOST_SERVICES_FRAME_RULES_H

#include <stdint.h>

/* A register of the caller's is one of these plus an offset, or with RULE_LOAD the word there. */
enum rule_base { RULE_NONE, RULE_SP, RULE_FP, RULE_CALLER_SP, RULE_LINK, RULE_LOAD = 8 };

enum frame_shape {
    SHAPE_OTHER,
    /* The plain shapes, in which one register points to the frame. The caller's sp lies whole words
     * above it, and its pc, and its fp unless that is unchanged, are words between the two. */
    SHAPE_BY_SP,
    SHAPE_BY_FP,
    SHAPE_SIGNAL, /* the caller was interrupted, so its pc is no return address */
    SHAPE_GUESSED /* no table describes the code, so it is taken to keep a frame pointer */
};

/* `pc_from` is RULE_NONE where the stack ends. */
struct frame_rule {
    int32_t sp_offset, pc_offset, fp_offset;
    uint8_t sp_from, pc_from, fp_from;
    uint8_t shape;
};

/* The rule at the instruction that holds `address`. `entry` is the place in .eh_frame that may
 * describe it, or 0. */
struct frame_rule frame_rule_at(uintptr_t address, uintptr_t entry);

#endif
