#include "monitor/events/release.h"

#include "monitor/events/dispatch.h"

static void report_again_among(const struct pending *release, uint64_t among)
{
    among &= release->among & LOAD(audience.again, SEQ_CST);
    if (among && !release->inode)
        dispatch_among(RELEASE_OF(release->span.start, release->span.end, .cause = release->cause,
                                  .source = release->source, .flags = LATE_REPORT_FLAGS),
                       among);
}

static void report_again(const struct pending *release)
{
    report_again_among(release, EVERYONE);
}

void release_end_lost(void)
{
    thread_end_lost_callbacks(this_thread);
    pending_clear_own(report_again);
}

void release_publish_file(struct release *release, uint64_t inode)
{
    pending_add(&release->pending, release->thread,
                &(struct pending){{0, UINTPTR_MAX}, EVERYONE, inode ? inode : ANY_FILE});
}

void release_end(void *argument)
{
    struct release *release = argument;
    if (unlikely(LOAD(audience.again, SEQ_CST)))
        pending_each(&release->pending, report_again);
    pending_clear(&release->pending);
    if (release->thread)
        release->thread->releasing = release->is_nested;
    jump_guard_pop(&release->guard, false);
}

/* A callback that maps memory may hold a lock that it would want again, and is often given the very
 * addresses that it is being told of. */
static bool report_to_others(const struct pending *release, void *unused)
{
    uint64_t entered = 0;
    for (size_t i = 0; this_thread && i < MAX_SUBSCRIPTIONS; i++)
        entered |= (uint64_t) !!this_thread->inside[i] << i;
    report_again_among(release, ~entered);
    return false;
}

void release_notice_mapping(struct span mapped)
{
    pending_any(mapped, report_to_others, NULL);
}

void release_end_inherited(void)
{
    pending_clear_inherited(report_again);
}
