#include "import/registrations.h"

#include "base/ranges.h"
#include "import/locks.h"

#include <stdlib.h>

/* Under LOCK_WATCHES. A node counts the registrations of its pages, and its value is the newest
 * watch that any of them was given. */
static struct ranges registrations;
static struct range_pool pool;
static atomic_bool any_checked;

/* A child can do without its parent's: the library is told that they are all released. */
static void lock_tree(void)
{
    if (!lock(LOCK_WATCHES)) {
        registrations = (struct ranges){0};
        pool = (struct range_pool){0};
    }
}

static void end_watch(struct watch *watch)
{
    if (watch)
        relay_unwatch(watch);
    free(watch);
}

bool registration_add(uintptr_t start, uintptr_t end, enum watch_kind kind)
{
    struct span pages = pages_of(start, end);
    struct watch *spare = malloc(sizeof *spare);
    bool watched = spare && relay_watch(spare, pages, kind);
    if (watched && spare->check)
        any_checked = true;
    lock_tree();
    struct range *node = ranges_add(&registrations, &pool, pages.start, pages.end);
    if (node)
        node->count++;
    if (node && watched) {
        struct watch *older = node->value;
        node->value = spare;
        spare = older;
    }
    unlock(LOCK_WATCHES);
    end_watch(spare);
    return node && watched;
}

void registration_remove(uintptr_t start, uintptr_t end)
{
    struct span pages = pages_of(start, end);
    struct watch *watch = NULL;
    lock_tree();
    struct range *node = ranges_find(&registrations, pages.start, pages.end);
    if (node && !--node->count) {
        watch = node->value;
        ranges_remove(&registrations, &pool, node);
    }
    unlock(LOCK_WATCHES);
    end_watch(watch);
}

struct inquiry {
    struct span range;
    bool cut;
};

static void check_node(struct range *node, void *argument)
{
    struct inquiry *inquiry = argument;
    inquiry->cut |= node->value && relay_was_cut(node->value, inquiry->range);
}

bool registrations_were_cut(uintptr_t start, uintptr_t end)
{
    struct inquiry inquiry = {{start, end}, false};
    if (any_checked) {
        lock_tree();
        ranges_visit(&registrations, start, end, check_node, &inquiry);
        unlock(LOCK_WATCHES);
    }
    return inquiry.cut;
}
