/* Remembered frame rules, by address. No one who reads or writes them takes a lock or waits.
 *
 * A writer claims an entry by swapping its `address` from 0 to CLAIMED, fills in the rule, and
 * stores the address with release order. A reader that loads its own address with acquire order
 * has that address's rule: an entry is freed only when its object is unloaded, and so not while
 * that code is on the reader's stack. A claim that a fork or a jump cuts short wastes one entry. */
#ifndef HOST_SERVICES_RULE_CACHE_H
#define HOST_SERVICES_RULE_CACHE_H

#include "base/sys.h"
#include "host/services/frame_rules.h"

#include <reltap/memory.h>

enum { CACHE_FIRST_BITS = 10, CACHE_PROBES = 8 };

struct cached_rule {
    uintptr_t address;
    struct frame_rule rule;
    /* Each object's entries are in one list, so that unloading it visits no others. The list starts
     * at the `first` of the entry to which the object's address hashes. These are indexes plus 1.
     * An entry is pushed by swapping `first`, and a list is only ever taken whole. */
    uint32_t first, next;
};

/* It starts small, to lie on few pages. When it fills, a writer swaps in an empty and larger one,
 * and the old one stays in the pool for those who are still reading it. */
struct rule_cache {
    unsigned bits;
    size_t used;
    _Alignas(16) struct cached_rule entries[]; /* 1 << bits, and CACHE_PROBES more */
};

struct rule_cache *rule_cache_make(reltap_pool *pool, unsigned bits);
void rule_cache_add(reltap_pool *pool, struct rule_cache **current, uintptr_t object,
                    uintptr_t address, struct frame_rule rule);
void rule_cache_forget(struct rule_cache *cache, uintptr_t object, uint64_t length);

/* The index of the first of the entries that may have an address. Each frame of a walk waits for
 * this, so it has no multiplication. */
static inline size_t rule_cache_home(uintptr_t address, unsigned bits)
{
    return (address ^ address >> CACHE_FIRST_BITS) & (((size_t)1 << bits) - 1);
}

/* `bits` is the cache's, which a loop can keep in a register. */
static inline const struct frame_rule *rule_cache_find(const struct rule_cache *cache,
                                                       unsigned bits, uintptr_t address)
{
    const struct cached_rule *entry = &cache->entries[rule_cache_home(address, bits)];
    for (size_t probes = CACHE_PROBES; unlikely(LOAD(entry->address, ACQUIRE) != address); entry++)
        if (!--probes)
            return NULL;
    return &entry->rule;
}

#endif
