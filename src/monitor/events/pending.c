#include "monitor/events/pending.h"

/* A call's ranges past MOST_IN_CALL widen its latest entry. */
enum { ENTRIES = THREAD_STRIPES, MOST_IN_CALL = 16, ADDRESS_BITS = 48 };

/* Blocks are added while all entries are taken, and are never unmapped. */
static struct block {
    uint64_t listed;
    struct block *next;
    struct pending_entry entries[ENTRIES];
} first_block;

/* At least the number of listed entries in later blocks, which readers pass over while it is 0. */
static size_t listed_later;

static uint64_t owner_of(const void *address)
{
    return (uint64_t)fork_generation() << ADDRESS_BITS | (uintptr_t)address;
}

static const void *address_in(uint64_t owner)
{
    return (const void *)(uintptr_t)(owner % (UINT64_C(1) << ADDRESS_BITS));
}

static bool is_inherited(uint64_t owner)
{
    return owner && owner != owner_of(address_in(owner));
}

static bool try_to_own(struct pending_entry *entry, const void *by)
{
    return CAS(entry->owner, &(uint64_t){0}, owner_of(by));
}

/* NULL if memory has run out. */
static struct block *block_after(struct block *block)
{
    struct block *next = LOAD(block->next, ACQUIRE),
                 *fresh = next ? NULL : sys_map_aside(sizeof *fresh);
    if (fresh && !CAS(block->next, &next, fresh))
        sys_unmap(fresh, sizeof *fresh);
    return LOAD(block->next, ACQUIRE);
}

static inline bool take_entry(struct pending_list *list, struct block *block, size_t index)
{
    struct pending_entry *entry = &block->entries[index];
    if (LOAD(entry->owner, RELAXED) || !try_to_own(list->in_hand = entry, list))
        return false;
    if (unlikely(!(LOAD(block->listed, RELAXED) >> index & 1))) {
        ADD(listed_later, block != &first_block, SEQ_CST);
        __atomic_or_fetch(&block->listed, UINT64_C(1) << index, __ATOMIC_SEQ_CST);
    }
    return true;
}

static void describe(struct pending_entry *entry, const struct pending *what)
{
    STORE(entry->release.among, what->among, RELAXED);
    STORE(entry->release.inode, what->inode, RELAXED);
    STORE(entry->release.cause, what->cause, RELAXED);
    STORE(entry->release.source, what->source, RELAXED);
    STORE(entry->release.span.start, what->span.start, RELAXED);
    STORE(entry->release.span.end, what->span.end, RELEASE);
    __atomic_thread_fence(__ATOMIC_SEQ_CST);
}

/* Every store only widens, so no reader sees less than was there. */
static void widen(struct pending_entry *entry, struct pending what)
{
    what.span = span_union(what.span, entry->release.span);
    what.among |= entry->release.among;
    if (what.inode != entry->release.inode)
        what.inode = what.inode && entry->release.inode ? ANY_FILE : 0;
    describe(entry, &what);
}

static inline void publish_in_hand(struct pending_list *list, const struct thread *self,
                                   const struct pending *what)
{
    struct pending_entry *entry = list->in_hand;
    STORE(entry->thread, self, RELAXED);
    entry->next = list->first;
    STORE(list->first, entry, RELEASE);
    list->count++;
    describe(entry, what);
}

static size_t own_index(const struct thread *self)
{
    return self ? self->stripe : 0;
}

NOINLINE static void add_elsewhere(struct pending_list *list, const struct thread *self,
                                   const struct pending *what)
{
    size_t from = own_index(self);
    /* With no memory for a block, it waits until another release ends. */
    for (unsigned steps = 0;; sys_pause(&steps)) {
        for (struct block *b = &first_block; b && list->count < MOST_IN_CALL; b = block_after(b))
            for (size_t i = from; i < from + ENTRIES; i++)
                if (take_entry(list, b, i % ENTRIES))
                    return publish_in_hand(list, self, what);
        if (list->first)
            return widen(list->first, *what);
    }
}

FLATTEN void pending_add(struct pending_list *list, const struct thread *self,
                         const struct pending *what)
{
    if (likely(take_entry(list, &first_block, own_index(self))))
        publish_in_hand(list, self, what);
    else
        add_elsewhere(list, self, what);
}

/* It need not be, if a sweep has freed it. */
static bool is_in(const struct pending_list *list, const struct pending_entry *entry)
{
    return entry && address_in(LOAD(entry->owner, RELAXED)) == list;
}

static void show(const struct pending_entry *entry, pending_fn *visit)
{
    if (entry->release.span.end)
        visit(&entry->release);
}

void pending_each(const struct pending_list *list, pending_fn *visit)
{
    for (const struct pending_entry *entry = list->first; is_in(list, entry); entry = entry->next)
        show(entry, visit);
}

static void free_entry(struct pending_entry *entry)
{
    STORE(entry->release.span.end, 0, RELEASE);
    STORE(entry->thread, NULL, RELAXED);
    STORE(entry->owner, 0, RELEASE);
}

void pending_clear(struct pending_list *list)
{
    for (struct pending_entry *entry; (entry = list->in_hand);) {
        bool is_ours = is_in(list, entry);
        if (entry == list->first)
            STORE(list->first, is_ours ? entry->next : NULL, RELEASE);
        if (is_ours)
            free_entry(entry);
        STORE(list->in_hand, list->first, RELEASE);
    }
}

/* Stops at the first listed entry of which `visit` is true. */
static inline bool any_listed(bool (*visit)(struct block *, struct pending_entry *, void *),
                              void *argument)
{
    for (struct block *block = &first_block; block;
         block = LOAD(listed_later, SEQ_CST) ? LOAD(block->next, ACQUIRE) : NULL)
        for (uint64_t set = LOAD(block->listed, SEQ_CST); set; set &= set - 1)
            if (visit(block, &block->entries[__builtin_ctzll(set)], argument))
                return true;
    return false;
}

struct search {
    struct span span;
    bool (*matches)(const struct pending *, void *);
    void *argument;
};

static bool is_match(struct block *block, struct pending_entry *entry, void *argument)
{
    const struct search *search = argument;
    const struct pending *release = &entry->release;
    struct span span = {.end = LOAD(release->span.end, ACQUIRE)};
    span.start = LOAD(release->span.start, RELAXED);
    span = span_overlap(span, search->span);
    if (span_is_empty(span) || is_inherited(LOAD(entry->owner, RELAXED)))
        return false;
    struct pending copy = {span, LOAD(release->among, RELAXED), LOAD(release->inode, RELAXED)};
    return search->matches(&copy, search->argument);
}

bool pending_any(struct span span, bool (*matches)(const struct pending *, void *), void *argument)
{
    return any_listed(is_match, &(struct search){span, matches, argument});
}

static bool unlist_if_idle(struct block *block, struct pending_entry *entry, void *unused)
{
    if (try_to_own(entry, block)) {
        __atomic_and_fetch(&block->listed, ~(UINT64_C(1) << (entry - block->entries)),
                           __ATOMIC_SEQ_CST);
        ADD(listed_later, -(block != &first_block), SEQ_CST);
        STORE(entry->owner, 0, RELEASE);
    }
    return false;
}

void pending_prune(void)
{
    any_listed(unlist_if_idle, NULL);
}

static bool is_own(const struct pending_entry *entry)
{
    return this_thread && LOAD(entry->thread, RELAXED) == this_thread;
}

static bool free_if_own(struct block *block, struct pending_entry *entry, void *last_look)
{
    if (is_own(entry)) {
        show(entry, last_look);
        free_entry(entry);
    }
    return false;
}

void pending_clear_own(pending_fn *last_look)
{
    any_listed(free_if_own, last_look);
}

/* A signal handler or a callback may have forked inside a release, which goes on in the child. */
static bool free_if_inherited(struct block *block, struct pending_entry *entry, void *last_look)
{
    uint64_t owner = LOAD(entry->owner, ACQUIRE);
    if (is_inherited(owner) && CAS(entry->owner, &owner, owner_of(address_in(owner))) &&
        !is_own(entry)) {
        show(entry, last_look);
        free_entry(entry);
    }
    return false;
}

void pending_clear_inherited(pending_fn *last_look)
{
    any_listed(free_if_inherited, last_look);
}
