#include "monitor/events/watch.h"

#include "base/debug.h"
#include "base/fork.h"

struct audience audience;

static struct fork_lock lock;
static struct range_pool pool;

/* The watch that is being added or removed. A node is a watch only while its count is not 0. */
static struct range changing;

static void update_tree_only(void)
{
    uint64_t tree_only = 0;
    for (uint64_t set = watchers; set; set &= set - 1)
        tree_only |= first_of(set)->tree_only ? set & -set : 0;
    STORE(audience.tree_only, tree_only, SEQ_CST);
}

static void audience_update(void)
{
    uint64_t releases = listeners_to(RELTAP_EVENT_RELEASE), again = 0, owners[8] = {0};
    unsigned taken = 0;
    for (reltap_subscription *s = subscriptions; s < subscriptions + MAX_SUBSCRIPTIONS; s++)
        taken |= s->column = releases & watchers & bit_of(s) ? s->column : 0;
    for (uint64_t set = releases; set; set &= set - 1) {
        reltap_subscription *s = first_of(set);
        if (watchers & bit_of(s) && !s->column)
            taken |= s->column = (uint8_t)(~taken & (taken + 1));
        if (s->column)
            owners[__builtin_ctz(s->column)] = bit_of(s);
        again |= s->abi.flags & RELTAP_SUBSCRIBE_AGAIN ? bit_of(s) : 0;
    }
    STORE(audience.again, again, SEQ_CST);
    STORE(audience.unfiltered, releases & ~watchers, RELAXED);
    STORE(audience.by_columns[0], audience.unfiltered, RELAXED);
    for (unsigned i = 1; i <= UINT8_MAX; i++)
        STORE(audience.by_columns[i], audience.by_columns[i & (i - 1)] | owners[__builtin_ctz(i)],
              RELAXED);
    update_tree_only();
}

void audience_set_events(reltap_subscription *subscription, uint32_t events)
{
    uint64_t bit = bit_of(subscription);
    STORE(subscription->abi.events, events, SEQ_CST);
    for (int i = 0; i < EVENT_TYPES; i++)
        STORE(listeners[i], events >> i & 1 ? listeners[i] | bit : listeners[i] & ~bit, SEQ_CST);
    bool watches = events && subscription->abi.flags & RELTAP_SUBSCRIBE_WATCHED;
    STORE(watchers, watches ? watchers | bit : watchers & ~bit, RELEASE);
    audience_update();
}

static void count(const struct range *watch, int change)
{
    reltap_subscription *subscription = watch->value;
    subscription->abi.watches += change;
    STORE(statistics.watches, statistics.watches + change, RELAXED);
    STORE(statistics.watch_bytes, pool.nodes.bytes, RELAXED);
    if (!(watch->marks & WATCH_DRAWN) && (subscription->tree_only += change) <= 1)
        update_tree_only();
}

/* What another watch still covers must not be erased even for a moment. */
static void erase(const struct range *watch)
{
    const reltap_subscription *owner = watch->value;
    for (struct span gap = {.end = watch->start}; gap.end < watch->end;) {
        gap = ranges_first_gap(&owner->watches, (struct span){gap.end, watch->end}, WATCH_DRAWN);
        if (gap.start < gap.end)
            watch_map_erase(owner->column, gap.start, gap.end);
    }
}

static struct ranges *count_again(const struct range *node)
{
    if (!node->count)
        return NULL;
    count(node, 1);
    return &((reltap_subscription *)node->value)->watches;
}

static void mend(void)
{
    statistics.watches = 0;
    for (reltap_subscription *s = subscriptions; s < subscriptions + MAX_SUBSCRIPTIONS; s++) {
        s->watches = (struct ranges){.version = 1};
        s->abi.watches = s->tree_only = 0;
    }
    ranges_rebuild(&pool, count_again);
    for (reltap_subscription *s = subscriptions; s < subscriptions + MAX_SUBSCRIPTIONS; s++)
        STORE(s->watches.version, 2, RELEASE);
    if (changing.value)
        erase(&changing);
    audience_update();
}

void watch_lock(void)
{
    if (!fork_lock_take(&lock))
        mend();
}

void watch_unlock(void)
{
    fork_lock_give(&lock);
}

static void begin_change(reltap_subscription *subscription, uintptr_t start, uintptr_t end)
{
    changing.start = start;
    changing.end = end;
    STORE(changing.value, subscription, RELEASE);
    __atomic_signal_fence(__ATOMIC_SEQ_CST);
}

struct range *watch_add(reltap_subscription *subscription, uintptr_t start, uintptr_t end)
{
    struct range *watch = ranges_add(&subscription->watches, &pool, start, end);
    if (!watch)
        return NULL;
    if (!watch->count) {
        begin_change(subscription, start, end);
        STORE(watch->value, subscription, RELAXED);
        STORE(watch->marks,
              watch_map_draw(subscription->column, start, end, statistics.watches) ? WATCH_DRAWN
                                                                                   : 0,
              RELAXED);
        count(watch, 1);
    }
    /* A count that saturates lasts for good. */
    STORE(watch->count, watch->count + (watch->count < UINT32_MAX), RELEASE);
    STORE(changing.value, NULL, RELEASE);
    __atomic_thread_fence(__ATOMIC_SEQ_CST);
    return watch;
}

void watch_remove(struct range *watch)
{
    const struct range gone = *watch;
    reltap_subscription *subscription = gone.value;
    begin_change(subscription, gone.start, gone.end);
    watch->count = 0;
    ranges_remove(&subscription->watches, &pool, watch);
    if (gone.marks & WATCH_DRAWN)
        erase(&gone);
    count(&gone, -1);
    if (!statistics.watches)
        watch_map_shrink();
    STORE(changing.value, NULL, RELEASE);
}

bool watches_visit(uintptr_t start, uintptr_t end, range_fn *visit, void *argument)
{
    bool steady = true;
    for (uint64_t set = LOAD(watchers, ACQUIRE); set; set &= set - 1)
        steady &= ranges_visit(&first_of(set)->watches, start, end, visit, argument);
    return steady;
}

uintptr_t watches_next(uint64_t among, uintptr_t address)
{
    uintptr_t next = among & LOAD(audience.unfiltered, RELAXED) ? address : UINTPTR_MAX;
    for (uint64_t set = among & LOAD(watchers, ACQUIRE); set && next > address; set &= set - 1) {
        uintptr_t own = ranges_next(&first_of(set)->watches, address);
        next = MIN(own, next);
    }
    return next;
}

/* Adds to `known` those in a set whose trees have a watch in the span. */
NOINLINE static uint64_t ask_trees(uint64_t set, struct span span, uint64_t known)
{
    for (; set; set &= set - 1)
        if (ranges_next(&first_of(set)->watches, span.start) < span.end)
            known |= set & -set;
    return known;
}

uint64_t audience_of(struct span span)
{
    if (unlikely(!watch_map_spans(span.start, span.end - 1)))
        return ask_trees(LOAD(watchers, ACQUIRE), span, LOAD(audience.unfiltered, RELAXED));
    uint64_t set = LOAD(audience.by_columns[watch_map_read(span.start, span.end - 1)], RELAXED);
    uint64_t unknown = LOAD(audience.tree_only, RELAXED) & ~set;
    return unlikely(unknown) ? ask_trees(unknown, span, set) : set;
}
