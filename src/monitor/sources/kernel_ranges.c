#include "monitor/sources/kernel_ranges.h"

#include "monitor/events/watch.h"
#include "monitor/sources/userfault.h"

#include <errno.h>
#include <linux/userfaultfd.h>
#include <sys/ioctl.h>

/* Each range can cost two of a process's 65,530 mappings. */
enum { MOST_RANGES = 8192 };

bool kernel_takes_watches;
static unsigned registered;

bool kernel_is_running(void)
{
    return LOAD(kernel_takes_watches, ACQUIRE) && userfault_file() >= 0;
}

static bool is_registered(const struct range *watch)
{
    return LOAD(watch->marks, RELAXED) & WATCH_IN_KERNEL;
}

static void set_registered(struct range *watch, bool is)
{
    STORE(watch->marks, (watch->marks & ~WATCH_IN_KERNEL) | (is ? WATCH_IN_KERNEL : 0), RELAXED);
}

static long register_range(uintptr_t start, uintptr_t end)
{
    struct uffdio_register request = {{start, end - start}, UFFDIO_REGISTER_MODE_WP, 0};
    return start < end ? userfault_control(UFFDIO_REGISTER, &request) : -EINVAL;
}

/* Other memory may have been mapped there since. Older kernels would let us unregister it from
 * another userfaultfd, but not register it. */
void kernel_unregister(uintptr_t start, uintptr_t end)
{
    if (start < end && (userfault_checks_owner() || register_range(start, end) != -EBUSY))
        userfault_control(UFFDIO_UNREGISTER, &(struct uffdio_range){start, end - start});
}

struct toggle {
    uintptr_t start, end;
    bool on;
};

static void apply_toggle(struct toggle toggle)
{
    if (toggle.on)
        register_range(toggle.start, toggle.end);
    else
        kernel_unregister(toggle.start, toggle.end);
}

static void switch_part(struct range *watch, void *argument)
{
    struct toggle part = *(const struct toggle *)argument;
    uintptr_t start = LOAD(watch->start, RELAXED), end = LOAD(watch->end, RELAXED);
    part.start = MAX(start, part.start);
    part.end = MIN(end, part.end);
    if (is_registered(watch))
        apply_toggle(part);
}

void kernel_switch(uintptr_t start, uintptr_t end, bool on)
{
    struct toggle toggle = {start, end, on};
    /* The writer may be the thread that we interrupted, so waiting for it must have an end. */
    for (unsigned steps = 0; steps < 20; sys_pause(&steps))
        if (watches_visit(start, end, switch_part, &toggle))
            return;
    apply_toggle(toggle);
}

bool kernel_watch(struct range *watch)
{
    if (!kernel_is_running())
        return true;
    if ((!is_registered(watch) && registered == MOST_RANGES) ||
        register_range(watch->start, watch->end))
        return false;
    registered += !is_registered(watch);
    set_registered(watch, true);
    return true;
}

/* What other watches still cover must not be off even for a moment. So only what lies in a gap of
 * every subscription's is unregistered. */
void kernel_unwatch(const struct range *watch)
{
    if (!is_registered(watch))
        return;
    registered--;
    struct span gaps[MAX_SUBSCRIPTIONS] = {0};
    for (uintptr_t at = watch->start; at < watch->end;) {
        struct span rest = {at, watch->end}, bare = rest;
        for (uint64_t set = watchers; set; set &= set - 1) {
            struct span *gap = &gaps[first_of(set)->abi.index];
            if (gap->end <= at)
                *gap = ranges_first_gap(&first_of(set)->watches, rest, WATCH_IN_KERNEL);
            bare = (struct span){MAX(bare.start, gap->start), MIN(bare.end, gap->end)};
        }
        kernel_unregister(bare.start, bare.end);
        at = MAX(bare.start, bare.end);
    }
}

static void register_watch(struct range *watch, void *unused)
{
    set_registered(watch, false);
    kernel_watch(watch);
}

/* A child that still holds the descriptor would keep the ranges registered, with no reader. */
static void unregister_watch(struct range *watch, void *unused)
{
    if (is_registered(watch))
        kernel_unregister(watch->start, watch->end);
    set_registered(watch, false);
}

void kernel_accept(bool accept)
{
    watch_lock();
    STORE(kernel_takes_watches, accept, RELEASE);
    registered = 0;
    watches_visit(0, UINTPTR_MAX, accept ? register_watch : unregister_watch, NULL);
    watch_unlock();
}
