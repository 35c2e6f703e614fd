/* Which allocators may be asked for an aligned block in place of a plain one. A block must go back
 * to the allocator that made it, by a call and with a size that this allocator accepts for it.
 * Needs patcher_run. */
#ifndef MONITOR_ALLOC_ALIGNER_H
#define MONITOR_ALLOC_ALIGNER_H

#include "monitor/alloc/allocator.h"

/* The allocator behind a slot. Links may outlive any hook, so these are shared and never freed. */
struct aligner {
    int (*posix_memalign)(void **block, size_t alignment, size_t size);
    void (*free)(void *block);
    /* It finds a block's size class from the size that a sized free tells it, and an aligned block
     * may lie in a larger class. Its sized frees must be hooked. */
    bool trusts_sizes;
    struct aligner *next;
};

/* For allocating hooks: the struct aligner for calls that end at `original`, or NULL to leave them
 * alone. */
void *aligner_bind(const struct hook *hook, void *original);

/* For hooks on sized frees: a function that takes the block and the call's third argument, and
 * frees it with no need of its size. NULL to leave the calls alone. */
void *aligner_bind_unsized(const struct hook *hook, void *original);

/* Whether the process's own allocator trusts sizes. */
bool aligner_is_size_trusting(void);

/* Why aligner_bind has left some caller's malloc alone, or "". The caller may clear it. */
INTERNAL char aligner_refusal[352];

#endif
