#include "monitor/sources/kernel_ranges.h"

#include "base/maps.h"
#include "monitor/events/watch.h"
#include "monitor/sources/evidence.h"
#include "monitor/sources/userfault.h"

#include <errno.h>
#include <linux/userfaultfd.h>
#include <string.h>
#include <sys/ioctl.h>

/* Where the mappings cannot be read, a range is registered alone, and can cost two of a process's
 * 65,530 mappings. */
enum { MOST_RANGES = 8192 };

bool kernel_takes_watches;

/* Written under the watch lock. No two ranges of a set overlap. `registered` holds every watch that
 * was taken, and may hold addresses that have been unmapped since. */
static struct spans {
    struct ranges set;
    size_t count;
} registered, advised;
static struct range_pool pool;
static bool advised_is_incomplete; /* memory ran out */

struct pick {
    const struct range *except;
    struct range *node;
};

static void pick_first(struct range *node, void *argument)
{
    struct pick *pick = argument;
    if (!pick->node && node != pick->except)
        pick->node = node;
}

static struct range *first_in(const struct spans *spans, struct span span)
{
    struct pick pick = {0};
    uintptr_t start = ranges_next(&spans->set, span.start);
    if (start < span.end)
        ranges_visit(&spans->set, start, start + 1, pick_first, &pick);
    return pick.node;
}

static struct span take_out(struct spans *spans, struct range *node)
{
    struct span span = {node->start, node->end};
    ranges_remove(&spans->set, &pool, node);
    spans->count--;
    return span;
}

/* The joined range goes in before its parts come out, so that a reader never finds a hole. */
static bool put_in(struct spans *spans, struct span span)
{
    if (span_is_empty(span))
        return true;
    const struct range *low = first_in(spans, (struct span){span.start, span.start + 1});
    const struct range *high = first_in(spans, (struct span){span.end - 1, span.end});
    if (low && low == high)
        return true;
    span = (struct span){low ? low->start : span.start, high ? high->end : span.end};
    const struct range *joined = ranges_add(&spans->set, &pool, span.start, span.end);
    if (!joined)
        return false;
    for (spans->count++;;) {
        struct pick pick = {joined};
        ranges_visit(&spans->set, span.start, span.end, pick_first, &pick);
        if (!pick.node)
            return true;
        take_out(spans, pick.node);
    }
}

static long register_range(struct span span)
{
    struct uffdio_register request = {{span.start, span.end - span.start}, UFFDIO_REGISTER_MODE_WP};
    return span_is_empty(span) ? -EINVAL : userfault_control(UFFDIO_REGISTER, &request);
}

/* Other memory may have been mapped there since. Older kernels would let us unregister it from
 * another userfaultfd, but not register it. */
void kernel_unregister(struct span span)
{
    if (!span_is_empty(span) && (userfault_checks_owner() || register_range(span) != -EBUSY))
        userfault_control(UFFDIO_UNREGISTER,
                          &(struct uffdio_range){span.start, span.end - span.start});
}

struct toggle {
    struct span span;
    bool on;
};

static void toggle_part(struct range *node, void *argument)
{
    const struct toggle *toggle = argument;
    struct span part = toggle->span;
    if (node)
        part =
            span_overlap(part, (struct span){LOAD(node->start, RELAXED), LOAD(node->end, RELAXED)});
    if (toggle->on)
        register_range(part);
    else
        kernel_unregister(part);
}

static void toggle_registered(struct toggle toggle)
{
    /* The writer may be the thread that we interrupted, so waiting for it must have an end. */
    for (unsigned steps = 0; steps < 20; sys_pause(&steps))
        if (ranges_visit(&registered.set, toggle.span.start, toggle.span.end, toggle_part, &toggle))
            return;
    toggle_part(NULL, &toggle);
}

/* Only the kernel's own event can end what kernel_heard_madvise began, since a release takes no
 * lock.
 */
void kernel_suspend(struct span span, bool unmaps)
{
    if (!unmaps || ranges_next(&advised.set, span.start) >= span.end)
        toggle_registered((struct toggle){span, false});
}

void kernel_resume(struct span span)
{
    toggle_registered((struct toggle){span, true});
}

struct extent {
    struct span watch, mappings;
    bool is_system_v;
};

static uintptr_t widen(const struct mapping *mapping, void *argument)
{
    struct extent *extent = argument;
    struct span span = {mapping->start, mapping->end};
    if (!span_is_empty(span_overlap(span, extent->watch))) {
        extent->mappings = span_union(extent->mappings, span);
        extent->is_system_v |= !strncmp(mapping->path, "/SYSV", 5);
    }
    return span.end < extent->watch.end ? extent->watch.end - 1 : MAPS_END;
}

bool kernel_watch(struct range *watch)
{
    struct span span = {watch->start, watch->end};
    if (!kernel_is_running())
        return true;
    struct extent extent = {span, span};
    maps_walk(span.start, widen, &extent);
    if ((registered.count >= MOST_RANGES && !first_in(&registered, span)) ||
        register_range(extent.mappings))
        return false;
    /* The kernel has no event for shmdt. */
    return put_in(&registered, extent.mappings) && !(extent.is_system_v && inline_calls_escape()) &&
           !advised_is_incomplete && !first_in(&advised, span);
}

static void unregister_idle(struct span span)
{
    for (struct range *node; (node = first_in(&registered, span));) {
        struct span whole = {node->start, node->end};
        if (watches_next(watchers, whole.start) >= whole.end && !first_in(&advised, whole))
            kernel_unregister(take_out(&registered, node));
        span.start = whole.end;
    }
}

void kernel_unwatch(const struct range *watch)
{
    unregister_idle((struct span){watch->start, watch->end});
}

void kernel_heard_madvise(struct span span)
{
    watch_lock();
    if (kernel_takes_watches)
        advised_is_incomplete |= !put_in(&advised, span);
    watch_unlock();
}

void kernel_heard_unmap(struct span span)
{
    watch_lock();
    struct span cut = {0};
    for (struct range *node; (node = first_in(&advised, span));)
        cut = span_union(cut, take_out(&advised, node));
    if (!span_is_empty(cut)) {
        advised_is_incomplete |= !put_in(&advised, (struct span){cut.start, span.start}) ||
                                 !put_in(&advised, (struct span){span.end, cut.end});
        unregister_idle(span);
    }
    watch_unlock();
}

static void register_watch(struct range *watch, void *unused)
{
    kernel_watch(watch);
}

/* A child that still holds the descriptor would keep the ranges registered, with no reader. */
void kernel_accept(bool accept)
{
    watch_lock();
    STORE(kernel_takes_watches, accept, RELEASE);
    while (registered.set.root)
        kernel_unregister(take_out(&registered, registered.set.root));
    while (advised.set.root)
        take_out(&advised, advised.set.root);
    advised_is_incomplete = false;
    if (accept)
        watches_visit(0, UINTPTR_MAX, register_watch, NULL);
    watch_unlock();
}

/* The fork may have come in the middle of a change. */
void kernel_ranges_after_fork(void)
{
    kernel_takes_watches = false;
    registered = advised = (struct spans){0};
    pool = (struct range_pool){.free = NULL};
}
