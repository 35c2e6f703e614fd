#include "watches.h"

#include "import/locks.h"
#include "import/relay.h"

#include <search.h>
#include <stdlib.h>

static void *tree; /* of struct watch, under LOCK_WATCHES */
static atomic_bool any_checked;

/* A child can do without its parent's watches: `valid` refuses every entry that it inherits. */
static void lock_tree(void)
{
    if (!lock(LOCK_WATCHES))
        tree = NULL;
}

/* Ranges that overlap are equal. */
static int compare(const void *left, const void *right)
{
    const struct span *a = &((const struct watch *)left)->pages;
    const struct span *b = &((const struct watch *)right)->pages;
    return (a->start >= b->end) - (a->end <= b->start);
}

static struct watch *find_overlap(uintptr_t start, uintptr_t end)
{
    struct watch **node = tfind(&(struct watch){.pages = {start, end}}, &tree, compare);
    return node ? *node : NULL;
}

static bool add(uintptr_t start, uintptr_t end)
{
    struct watch *watch = malloc(sizeof *watch);
    if (!watch)
        return false;
    if (relay_watch(watch, (struct span){start, end}, WATCH_CHECKED) &&
        tsearch(watch, &tree, compare)) {
        any_checked = any_checked || watch->check;
        return true;
    }
    relay_unwatch(watch);
    free(watch);
    return false;
}

/* The search meets the overlap nearest the root first, so this goes no deeper than the tree. */
static bool fill_gaps(uintptr_t start, uintptr_t end)
{
    if (start >= end)
        return true;
    const struct watch *known = find_overlap(start, end);
    if (!known)
        return add(start, end);
    return fill_gaps(start, known->pages.start) && fill_gaps(known->pages.end, end);
}

/* Even where the pages are watched already, only a new watch shows a release that is under way. */
bool watches_cover(uintptr_t start, uintptr_t end)
{
    struct watch whole;
    if (!relay_watch(&whole, pages_of(start, end), WATCH_ANY))
        return false;
    lock_tree();
    bool covered = fill_gaps(whole.pages.start, whole.pages.end);
    unlock(LOCK_WATCHES);
    relay_unwatch(&whole);
    return covered;
}

static bool any_cut(struct span range)
{
    const struct watch *known = span_is_empty(range) ? NULL : find_overlap(range.start, range.end);
    return known && (relay_was_cut(known, range) ||
                     any_cut((struct span){range.start, known->pages.start}) ||
                     any_cut((struct span){known->pages.end, range.end}));
}

bool watches_were_cut(uintptr_t start, uintptr_t end)
{
    if (!any_checked)
        return false;
    lock_tree();
    bool cut = any_cut((struct span){start, end});
    unlock(LOCK_WATCHES);
    return cut;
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
        evict(watch->pages.start, watch->pages.end);
        relay_unwatch(watch);
    }
}
