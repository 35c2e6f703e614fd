#include "watches.h"

#include "import/locks.h"
#include "import/relay.h"

#include <search.h>
#include <stdlib.h>
#include <unistd.h>

struct watch {
    uintptr_t start, end;
    uint64_t subscription;
};

static void *tree; /* under LOCK_WATCHES */

/* A child can do without its parent's watches: `valid` refuses every entry that it inherits. */
static void lock_tree(void)
{
    lock(LOCK_WATCHES);
    if (lock_was_abandoned(LOCK_WATCHES))
        tree = NULL;
}

/* Ranges that overlap are equal. */
static int compare(const void *left, const void *right)
{
    const struct watch *a = left, *b = right;
    return (a->start >= b->end) - (a->end <= b->start);
}

static struct watch *find_overlap(uintptr_t start, uintptr_t end)
{
    struct watch **node = tfind(&(struct watch){.start = start, .end = end}, &tree, compare);
    return node ? *node : NULL;
}

static bool add(uintptr_t start, uintptr_t end)
{
    struct watch *watch = malloc(sizeof *watch);
    if (!watch)
        return false;
    *watch = (struct watch){start, end, relay_watch(start, end)};
    if (watch->subscription && tsearch(watch, &tree, compare))
        return true;
    relay_unwatch(watch->subscription, start, end);
    free(watch);
    return false;
}

/* The search meets the overlap nearest the root first, so this goes no deeper than the tree. */
static bool fill_gaps(uintptr_t start, uintptr_t end)
{
    if (start >= end)
        return true;
    const struct watch *known = find_overlap(start, end);
    return known ? fill_gaps(start, known->start) && fill_gaps(known->end, end) : add(start, end);
}

bool watches_cover(uintptr_t start, uintptr_t end)
{
    uintptr_t in_page = (uintptr_t)getpagesize() - 1;
    lock_tree();
    bool covered = fill_gaps(start & ~in_page, (end + in_page) & ~in_page);
    unlock(LOCK_WATCHES);
    return covered;
}

static struct watch *take_overlap(uintptr_t start, uintptr_t end)
{
    lock_tree();
    struct watch *watch = find_overlap(start, end);
    if (watch)
        tdelete(watch, &tree, compare);
    unlock(LOCK_WATCHES);
    return watch;
}

/* Once out of the tree a watch gains no new entry, and it stays live until its last has gone. */
void watches_end(uintptr_t start, uintptr_t end, void (*evict)(uintptr_t start, uintptr_t end))
{
    for (struct watch *watch; (watch = take_overlap(start, end)); free(watch)) {
        evict(watch->start, watch->end);
        relay_unwatch(watch->subscription, watch->start, watch->end);
    }
}
