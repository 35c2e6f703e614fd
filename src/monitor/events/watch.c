#include "monitor/events/watch.h"

#include "base/debug.h"
#include "base/fork.h"

struct audience audience;
uint64_t watch_serial;

static struct fork_lock lock;
static struct range_pool pool;

/* The watch that is being added or removed. A node is a watch only while its count is not 0. */
static struct range changing;

static struct {
    const struct thread *thread;
    uintptr_t page;
    int file;
    bool heard;
} test;

static bool is_tester(void)
{
    const struct thread *tester = LOAD(test.thread, RELAXED);
    return tester && tester == this_thread;
}

static void update_summary(void)
{
    uint64_t undrawn = 0;
    for (uint64_t set = watchers; set; set &= set - 1)
        undrawn |= first_of(set)->undrawn ? set & -set : 0;
    STORE(audience.undrawn, undrawn, SEQ_CST);
    STORE(audience.unusual, undrawn || audience.again || test.thread, SEQ_CST);
    STORE(audience.unmarked, audience.unfiltered || undrawn || test.thread, SEQ_CST);
}

void audience_update(void)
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
    STORE(audience.again, again, RELAXED);
    STORE(audience.unfiltered, releases & ~watchers, RELAXED);
    STORE(audience.by_columns[0], audience.unfiltered, RELAXED);
    for (unsigned i = 1; i <= UINT8_MAX; i++)
        STORE(audience.by_columns[i], audience.by_columns[i & (i - 1)] | owners[__builtin_ctz(i)],
              RELAXED);
    update_summary();
}

static void count(const struct range *watch, int change)
{
    reltap_subscription *subscription = watch->value;
    subscription->abi.watches += change;
    STORE(statistics.watches, statistics.watches + change, RELAXED);
    STORE(statistics.watch_bytes, pool.nodes.bytes, RELAXED);
    if (!(watch->marks & WATCH_DRAWN) && (subscription->undrawn += change) <= 1)
        update_summary();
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
        s->abi.watches = s->undrawn = 0;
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
        STORE(watch->marks, watch_map_draw(subscription->column, start, end) ? WATCH_DRAWN : 0,
              RELAXED);
        count(watch, 1);
    }
    /* A count that saturates lasts for good. */
    STORE(watch->count, watch->count + (watch->count < UINT32_MAX), RELEASE);
    STORE(changing.value, NULL, RELEASE);
    STORE(subscription->watched_at, watch_serial + 1, RELAXED);
    ADD(watch_serial, 1, SEQ_CST);
    fence_after_swap();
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
    if (is_tester() && address <= test.page)
        next = MIN(next, test.page);
    for (uint64_t set = among & LOAD(watchers, ACQUIRE); set && next > address; set &= set - 1) {
        uintptr_t own = ranges_next(&first_of(set)->watches, address);
        next = MIN(own, next);
    }
    return next;
}

uint64_t may_have_pinned_since(uint64_t serial)
{
    uint64_t since = 0, set = LOAD(watch_serial, SEQ_CST) == serial ? 0 : LOAD(watchers, ACQUIRE);
    for (; set; set &= set - 1)
        since |= LOAD(first_of(set)->watched_at, RELAXED) > serial ? set & -set : 0;
    return since | LOAD(audience.again, RELAXED);
}

static uint64_t ask_trees(uint64_t set, const reltap_event *release)
{
    uintptr_t start = (uintptr_t)release->address;
    for (uint64_t rest = set; rest; rest &= rest - 1)
        if (ranges_next(&first_of(rest)->watches, start) - start >= release->length)
            set &= ~(rest & -rest);
    return set;
}

uint64_t audience_refine(uint64_t set, const reltap_event *release)
{
    if (audience_hides(release))
        return 0;
    return set | ask_trees(LOAD(audience.undrawn, RELAXED) & ~set, release);
}

uint64_t audience_of(const reltap_event *release)
{
    uintptr_t start = (uintptr_t)release->address, last = start + release->length - 1;
    bool is_mapped = watch_map_spans(start, last);
    uint8_t columns = is_mapped ? watch_map_columns(watch_map_read(start, last)) : 0;
    return audience_refine(LOAD(audience.by_columns[columns], RELAXED) |
                               (is_mapped ? 0 : ask_trees(LOAD(watchers, ACQUIRE), release)),
                           release);
}

static void set_tester(const struct thread *thread)
{
    watch_lock();
    STORE(test.thread, thread, RELAXED);
    update_summary();
    watch_unlock();
}

void audience_expect(const void *page, int file)
{
    test.page = (uintptr_t)page;
    test.file = file;
    test.heard = false;
    set_tester(this_thread);
}

bool audience_heard(void)
{
    set_tester(NULL);
    return test.heard;
}

bool audience_hides_file(int file)
{
    return is_tester() && file >= 0 && file == test.file;
}

bool audience_hides(const reltap_event *event)
{
    if (!is_tester() || event->cause == RELTAP_CAUSE_GAP ||
        test.page - (uintptr_t)event->address >= event->length)
        return false;
    test.heard |= event->type == RELTAP_EVENT_RELEASE;
    return true;
}
