#include "monitor/sources/mapping_table.h"

#include "base/debug.h"
#include "base/fork.h"
#include "base/pool.h"
#include "base/ranges.h"

/* The `value` of a node of `by_address`. */
struct entry {
    struct backing backing;
    uint64_t serial;
    struct entry *next_spare;
};

static struct {
    bool heard;
    uint64_t doubts;

    /* Written under the lock. */
    uint64_t version;
    uint64_t read_at; /* what count_doubts gave before /proc was read */
    bool incomplete;  /* /proc could not be read, or memory ran out */
    struct ranges by_address, by_file;
    struct range_pool nodes;
    struct pool entries;
    struct entry *spare;

    struct fork_lock lock;
    uint64_t holders_signals;
} table;

uint64_t table_serial;

/* A key of `by_file` has a hash of the inode number above the number of a 4 KiB page. */
enum { KEY_GRAIN = 12, KEY_PAGE_BITS = 48, KEY_HASHES = 65521 };
#define KEY_PAGES (((uintptr_t)1 << KEY_PAGE_BITS) - 1)

static struct span keys_of(uint64_t inode, struct span span)
{
    uintptr_t hash = inode % KEY_HASHES << KEY_PAGE_BITS;
    return (struct span){hash | MIN(span.start >> KEY_GRAIN, KEY_PAGES),
                         hash | MIN(span.end >> KEY_GRAIN, KEY_PAGES)};
}

/* The lowest address of the span that may show the file, or the span's end. */
static uintptr_t first_candidate(uint64_t inode, struct span span)
{
    if (inode == ANY_FILE) {
        uintptr_t next = ranges_next(&table.by_address, span.start);
        return MIN(next, span.end);
    }
    struct span keys = keys_of(inode, span);
    uintptr_t key = ranges_next(&table.by_file, keys.start);
    return key < keys.end ? (key & KEY_PAGES) << KEY_GRAIN : span.end;
}

static uint64_t count_doubts(void)
{
    return LOAD(table.doubts, SEQ_CST) + LOAD(statistics.gaps, SEQ_CST);
}

static bool is_current(void)
{
    return LOAD(table.read_at, ACQUIRE) == count_doubts();
}

bool table_is_wanted(void)
{
    return LOAD(table.heard, SEQ_CST);
}

bool table_surely_lacks(uint64_t inode, struct span span)
{
    uint64_t version = LOAD(table.version, ACQUIRE);
    return !(version & 1) && table_is_wanted() && is_current() &&
           !LOAD(table.incomplete, ACQUIRE) &&
           (inode == ANY_FILE ? ranges_disjoint_miss(&table.by_address, span)
                              : first_candidate(inode, span) == span.end) &&
           LOAD(table.version, ACQUIRE) == version;
}

static void keep_node(struct range *node, void *found)
{
    *(struct range **)found = node;
}

/* The node that holds an address which first_candidate has given. */
static struct range *node_at(uintptr_t address)
{
    struct range *node = NULL;
    ranges_visit(&table.by_address, address, address + 1, keep_node, &node);
    return node;
}

static struct backed_range range_of(const struct range *node)
{
    return (struct backed_range){{node->start, node->end}, ((struct entry *)node->value)->backing};
}

bool table_find(uint64_t inode, struct span span, struct backed_range *found)
{
    for (; (span.start = first_candidate(inode, span)) < span.end; span.start = found->span.end) {
        *found = range_of(node_at(span.start));
        if (inode == ANY_FILE || found->backing.inode == inode)
            return true;
    }
    return false;
}

static void keep_spare(void *record, void *unused)
{
    struct entry *entry = record;
    entry->next_spare = table.spare;
    table.spare = entry;
}

static void add(const struct backed_range *range, uint64_t serial)
{
    if (span_is_empty(range->span) || table.incomplete)
        return;
    struct span keys = keys_of(range->backing.inode, range->span);
    struct entry *entry = table.spare ? table.spare : pool_take(&table.entries, sizeof *entry);
    struct range *node = NULL;
    if (entry && ranges_add(&table.by_file, &table.nodes, keys.start, keys.end))
        node = ranges_add(&table.by_address, &table.nodes, range->span.start, range->span.end);
    STORE(table.incomplete, !node, RELEASE);
    if (!node)
        return;
    table.spare = entry->next_spare;
    *entry = (struct entry){.backing = range->backing, .serial = serial};
    node->value = entry;
}

void table_add(const struct backed_range *range)
{
    add(range, ADD(table_serial, 1, SEQ_CST));
}

/* Replaces an entry by its parts on either side of a span. */
static void cut_out(struct range *node, struct span span)
{
    struct backed_range below = range_of(node), above = below;
    struct span keys = keys_of(below.backing.inode, below.span);
    uint64_t serial = ((struct entry *)node->value)->serial;
    keep_spare(node->value, NULL);
    ranges_remove(&table.by_file, &table.nodes, ranges_find(&table.by_file, keys.start, keys.end));
    ranges_remove(&table.by_address, &table.nodes, node);
    below.span.end = span.start;
    add(&below, serial);
    above.backing.offset += span.end - above.span.start;
    above.span.start = span.end;
    add(&above, serial);
}

void table_erase(struct span span, uint64_t serial)
{
    for (struct span rest = span; (rest.start = first_candidate(ANY_FILE, rest)) < rest.end;) {
        struct range *node = node_at(rest.start);
        rest.start = MIN(node->end, rest.end);
        if (((struct entry *)node->value)->serial <= serial)
            cut_out(node, span);
    }
}

/* The list can show a range twice if it changes while it is read. */
static bool add_listed(const struct mapping *mapping, void *unused)
{
    struct backed_range range = {.span = {mapping->start, mapping->end}};
    if (backing_of_listed(mapping, &range.backing)) {
        table_erase(range.span, UINT64_MAX);
        table_add(&range);
    }
    return true;
}

static struct ranges *no_set(const struct range *node)
{
    return NULL;
}

/* It believes nothing but the pools, since a fork may have cut a change short. */
static void read_from_proc(void)
{
    STORE(table.read_at, count_doubts(), RELEASE);
    STORE(table.incomplete, false, RELEASE);
    struct ranges *trees[] = {&table.by_address, &table.by_file};
    for (size_t i = 0; i < COUNT(trees); i++) {
        STORE(trees[i]->root, NULL, RELEASE);
        STORE(trees[i]->version, 0, RELEASE);
    }
    ranges_rebuild(&table.nodes, no_set);
    table.spare = NULL;
    pool_each(&table.entries, sizeof(struct entry), keep_spare, NULL);
    if (!maps_each(add_listed, NULL))
        STORE(table.incomplete, true, RELEASE);
}

bool table_lock(void)
{
    if (!table_is_wanted() || (is_current() && LOAD(table.incomplete, ACQUIRE)))
        return false;
    uint64_t signals = sys_mask_signals(ALL_SIGNALS);
    bool whole = fork_lock_take(&table.lock);
    table.holders_signals = signals;
    STORE(table.version, table.version | 1, SEQ_CST);
    if (!whole || !is_current())
        read_from_proc();
    if (!table.incomplete)
        return true;
    table_unlock();
    return false;
}

void table_unlock(void)
{
    uint64_t signals = table.holders_signals;
    STORE(table.version, table.version + 1, RELEASE);
    fork_lock_give(&table.lock);
    sys_mask_signals(signals);
}

NOINLINE static void lock_and_erase(struct span span, uint64_t serial)
{
    if (table_lock()) {
        table_erase(span, serial);
        table_unlock();
    }
}

FLATTEN void table_forget(struct span span, uint64_t serial)
{
    if (!table_surely_lacks(ANY_FILE, span))
        lock_and_erase(span, serial);
}

void mappings_doubt(void)
{
    ADD(table.doubts, 1, SEQ_CST);
}

void mappings_set_heard(bool heard)
{
    if (heard != LOAD(table.heard, RELAXED) || LOAD(table.incomplete, ACQUIRE))
        mappings_doubt();
    STORE(table.heard, heard, SEQ_CST);
    if (table_lock())
        table_unlock();
}
