#include "host/services/rule_cache.h"

#include "host/services/memory.h"

enum { MAX_BITS = 20 };
#define CLAIMED UINTPTR_MAX

static size_t count_entries(unsigned bits)
{
    return ((size_t)1 << bits) + CACHE_PROBES;
}

struct rule_cache *rule_cache_make(reltap_pool *pool, unsigned bits)
{
    struct rule_cache *cache =
        memory_allocate(pool, sizeof *cache + count_entries(bits) * sizeof *cache->entries);
    if (cache)
        cache->bits = bits;
    return cache;
}

static uint32_t *list_of(struct rule_cache *cache, uintptr_t object)
{
    return &cache->entries[object * UINT64_C(0x9e3779b97f4a7c15) >> (64 - cache->bits)].first;
}

static void push(struct rule_cache *cache, uintptr_t object, struct cached_rule *entry)
{
    uint32_t *list = list_of(cache, object), first = LOAD(*list, RELAXED);
    do
        STORE(entry->next, first, RELAXED);
    while (!CAS(*list, &first, (uint32_t)(entry - cache->entries) + 1));
}

/* Returns false if the cache should grow. The rule may take the place of an unloaded object's,
 * whose last readers the loader waited for. */
RACY static bool insert(struct rule_cache *cache, uintptr_t object, uintptr_t address,
                        struct frame_rule rule)
{
    struct cached_rule *entry = &cache->entries[rule_cache_home(address, cache->bits)];
    for (size_t probes = CACHE_PROBES; probes; probes--, entry++) {
        uintptr_t held = 0;
        if (CAS(entry->address, &held, CLAIMED)) {
            entry->rule = rule;
            push(cache, object, entry);
            STORE(entry->address, address, RELEASE);
            return ADD(cache->used, 1, RELAXED) <= count_entries(cache->bits) / 4;
        }
        if (held == address)
            return true;
    }
    return false;
}

void rule_cache_add(reltap_pool *pool, struct rule_cache **current, uintptr_t object,
                    uintptr_t address, struct frame_rule rule)
{
    struct rule_cache *cache = LOAD(*current, ACQUIRE);
    if (insert(cache, object, address, rule) || cache->bits == MAX_BITS)
        return;
    struct rule_cache *larger = rule_cache_make(pool, cache->bits + 2);
    if (larger && !CAS(*current, &cache, larger))
        memory_free(pool, larger);
}

void rule_cache_forget(struct rule_cache *cache, uintptr_t object, uint64_t length)
{
    uint32_t next = __atomic_exchange_n(list_of(cache, object), 0, __ATOMIC_SEQ_CST);
    while (next) {
        struct cached_rule *entry = &cache->entries[next - 1];
        next = LOAD(entry->next, RELAXED);
        if (LOAD(entry->address, RELAXED) - object < length) {
            STORE(entry->address, 0, RELEASE);
            ADD(cache->used, -1, RELAXED);
        } else {
            push(cache, object, entry); /* another object has the same list */
        }
    }
}
