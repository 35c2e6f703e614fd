/* The table of releases that are under way, for any number of threads. Safe inside a release.
 *
 * An entry belongs to whoever has swapped its `owner` in. Only the owner writes it, or its bit in
 * its block's `listed`, and the bit is set before the entry is published. Readers visit the listed
 * entries, and may see a torn one only while it is being published or freed.
 *
 * Each thread starts from an entry of its own, whose bit stays set. So a release writes no line
 * that threads share. pending_prune clears the bits of idle entries, so that readers do not pay
 * for threads that are gone. */
#ifndef MONITOR_EVENTS_PENDING_H
#define MONITOR_EVENTS_PENDING_H

#include "base/pool.h"
#include "base/span.h"
#include "base/thread.h"

/* What is being released. */
struct pending {
    struct span span;
    uint64_t among; /* the subscriptions that it concerns */
    uint64_t inode; /* if not 0, only the mappings of that file within `span`, or of ANY_FILE */
    uint16_t cause, source;
};

#define ANY_FILE UINT64_MAX

struct pending_entry {
    _Alignas(
        CACHE_LINE) uint64_t owner; /* 0, or a fork generation above a pending_list's address */
    const struct thread *thread;
    struct pending_entry *next;
    struct pending release;
};

/* The entries of one call. It starts zeroed. */
struct pending_list {
    struct pending_entry *first;
    struct pending_entry *in_hand; /* about to be linked or freed, if its owner is this list */
    unsigned count;
};

typedef void pending_fn(const struct pending *release);

/* Publishes a release, and ends with a full fence. `self` may be NULL. */
void pending_add(struct pending_list *list, const struct thread *self, const struct pending *what);

/* Shows the entries of a list to `visit`, and frees them. Either may be repeated, and may follow a
 * pending_add that was left at any instruction. */
void pending_each(const struct pending_list *list, pending_fn *visit);
void pending_clear(struct pending_list *list);

/* Whether `matches` is true of any release that overlaps a span. It is given a copy, narrowed to
 * the overlap, with no cause or source. Those that a fork has left behind are passed over. */
bool pending_any(struct span span, bool (*matches)(const struct pending *, void *), void *argument);

/* Needs the watch lock. */
void pending_prune(void);

/* The same two for what the calling thread has lost track of, and for what the threads that a fork
 * has left behind were releasing. */
void pending_clear_own(pending_fn *last_look);
void pending_clear_inherited(pending_fn *last_look);

#endif
