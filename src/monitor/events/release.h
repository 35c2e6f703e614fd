/* The one path of every release that is heard before it is made. Safe inside a release.
 *
 * A subscriber could pin pages after their event and before their system call, and keep them for
 * good. So a release is pending from before its event until after its call:
 *
 *   the releaser   publishes its range; reads the watches; delivers; makes the call; withdraws
 *   a watcher      adds its watch; looks for a pending release there; pins if it finds none
 *
 * Each has a full fence between its first two steps. So either the releaser sees the watch, or the
 * watcher sees the release and does not cache.
 *
 * A subscription with RELTAP_SUBSCRIBE_AGAIN may pin at any moment. It hears the release again
 * before that is withdrawn, and from any thread that is given the addresses before then.
 * tests/model checks every interleaving of both. */
#ifndef MONITOR_EVENTS_RELEASE_H
#define MONITOR_EVENTS_RELEASE_H

#include "base/jump_guard.h"
#include "monitor/events/pending.h"
#include "monitor/events/watch.h"

/* It must be on the stack. */
struct release {
    jump_guard guard;
    struct pending_list pending;
    struct thread *thread; /* may be NULL */
    bool is_nested;
};

/* Ends the releases and callbacks that the thread left when a jump ran no guard. */
void release_end_lost(void);

/* If the thread leaves by a jump before the end, on_jump(release) runs, and must end it. */
static inline void release_begin(struct release *release, void (*on_jump)(void *release))
{
    struct thread *self = release->thread = thread_self();
    release->pending = (struct pending_list){0};
    release->is_nested = self && self->releasing;
    jump_guard_push(&release->guard, on_jump, release);
    if (unlikely(release->is_nested) && jump_guard_is_outermost(&release->guard)) {
        release_end_lost();
        release->is_nested = false;
    }
    if (self)
        self->releasing = true;
}

/* Before the call, for each range of whole pages that it will release. Returns the subscriptions to
 * which the caller must now dispatch its event. */
static inline uint64_t release_publish(struct release *release, const struct pending *range)
{
    pending_add(&release->pending, release->thread, range);
    return audience_of(range->span) & range->among;
}

/* Before the call, and before the watches are read, for a file that it will cut. The caller finds
 * the file's mappings and delivers their events. `inode` may be ANY_FILE. */
void release_publish_file(struct release *release, uint64_t inode);

/* After the call. It is a `struct release`. */
void release_end(void *release);

/* After a call that has mapped these addresses. */
void release_notice_mapping(struct span mapped);

/* In a forked child: ends the releases of the threads that were left behind. */
void release_end_inherited(void);

#endif
