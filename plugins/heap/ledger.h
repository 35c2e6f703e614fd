/* What each call stack holds of one kind of memory, now and at that kind's peak. */
#ifndef HEAP_LEDGER_H
#define HEAP_LEDGER_H

#include "base/jump_guard.h"
#include "base/sys.h"
#include "table.h"

#include <reltap/plugin.h>

/* Blocks are counted in fractions, since a sample stands for no whole number of them. */
enum { MAX_DEPTH = 128, ONE_BLOCK = 256 };

struct amount {
    int64_t blocks, bytes;
};

/* A return address, and the code that was there. */
struct place {
    struct place *next;
    uint64_t number; /* from 1 */
    uintptr_t address, bias;
    const reltap_module *module; /* NULL for generated code */
    const char *function;        /* or NULL */
};

/* A call stack. */
struct site {
    struct amount allocated, live;
    /* `at_peak` is what was live at the peak of that number. If the ledger has had a later one, the
     * site has not changed since, and what is live now was live then. */
    uint64_t peak_number;
    struct amount at_peak;
    struct site *next;
    uint32_t depth;
    const struct place *places[];
};

/* Zeroed, it is empty. It changes only under its lock. A place or a site is complete before it is
 * pushed onto its list with release order, and is never taken off, so a last call can follow the
 * lists whatever it has interrupted. */
struct ledger {
    struct hold *lock;
    bool stuck;      /* the lock was waited for in vain; relaxed */
    bool incomplete; /* something went unrecorded; relaxed */
    int64_t live_bytes, peak_bytes;
    uint64_t peak_number; /* how many times the peak has risen */
    uint64_t unloads;
    struct table recent; /* sites by their return addresses, and `unloads` when that was so */
    struct table known;  /* sites and places by their code */
    struct table loaded; /* modules by the address of their object */
    struct site *sites;
    struct place *places;
    uint64_t site_count;
};

struct services {
    struct memory memory;
    const reltap_events_service *events;
    const reltap_stacks_service *stacks;
    const reltap_modules_service *modules;
    reltap_stacks *unwinder;
};

struct stack {
    uint32_t depth;
    uint64_t hash;
    const void *frames[MAX_DEPTH];
};

/* The calling thread's, from `caller` on. It needs no lock. */
void stack_capture(struct stack *stack, const struct services *services, const void *caller);

/* A thread's hold on a ledger's lock, on its stack. A signal handler that jumps out of it or exits
 * gives the lock back, and the one block that was being entered may then be miscounted. So whatever
 * would be unsafe if it were left half done is done with signals blocked. */
struct hold {
    jump_guard guard;
    struct ledger *ledger;
};

void ledger_abandon(void *hold);

/* A signal handler may stop the lock's holder for good, as one that waits for ever does. So this
 * gives up after a few seconds, and from then on at once until it finds the lock free. */
bool ledger_wait(struct hold *hold);

static inline bool ledger_lock(struct ledger *ledger, struct hold *hold)
{
    hold->ledger = ledger;
    jump_guard_push(&hold->guard, ledger_abandon, hold);
    return likely(CAS(ledger->lock, &(struct hold *){NULL}, hold)) || ledger_wait(hold);
}

static inline void ledger_unlock(struct hold *hold)
{
    STORE(hold->ledger->stuck, false, RELAXED);
    STORE(hold->ledger->lock, NULL, RELEASE);
    jump_guard_pop(&hold->guard, false);
}

/* The site of the calling thread's stack, or NULL if memory has run out. */
struct site *ledger_site(struct ledger *ledger, const struct services *services,
                         const struct stack *stack);

void ledger_note_unload(struct ledger *ledger, const void *object);

/* Adds to what a site holds, or with negative numbers takes from it. */
static inline void ledger_change(struct ledger *ledger, struct site *site, struct amount change)
{
    if (site->peak_number != ledger->peak_number) {
        site->peak_number = ledger->peak_number;
        site->at_peak = site->live;
    }
    site->live.blocks += change.blocks;
    site->live.bytes += change.bytes;
    ledger->live_bytes += change.bytes;
    if (ledger->live_bytes > ledger->peak_bytes) {
        STORE(ledger->peak_bytes, ledger->live_bytes, RELAXED);
        ledger->peak_number++;
    }
}

/* One site's figures, in whole blocks. */
struct row {
    const struct site *site;
    struct amount allocated, live, at_peak;
};

/* A ledger's figures at one moment. */
struct snapshot {
    struct row *rows; /* NULL if memory has run out; the caller frees it */
    size_t count;
    struct row total;
    const struct place *places;
};

/* It takes the lock if it can. Safe in a last call. */
struct snapshot ledger_snapshot(struct ledger *ledger, const struct memory *memory);

#endif
