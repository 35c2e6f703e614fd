/* Every interleaving of the protocol in src/monitor/events/release.h, with each of its parts left
 * out in turn. One thread releases a page. Two pin it, as caches do for a region that holds a
 * neighbour's bytes too. Another maps the address again. The releaser and the mapper then use the
 * page, and must never find a cached pin of the page that has gone. Another prunes the table of
 * pending releases. Each step is one access to shared memory, in sequential consistency. */
#include "support/support.h"

#include <search.h>
#include <stdlib.h>
#include <string.h>

enum protocol {
    WATCHES = 1 << 0, /* the cache hears only once it has made a watch */
    AGAIN = 1 << 1,   /* it is never refused, and hears the release before and after */
    UNMAPS = 1 << 2,  /* the call is munmap, and not madvise */

    /* The parts that can be left out. */
    NO_FENCE = 1 << 3,       /* the range is visible before the releaser reads the watches */
    NO_REFUSAL = 1 << 4,     /* a watcher that finds the release does not cache */
    NO_LATE_REPORT = 1 << 5, /* the releaser reports again */
    NO_MAPPER = 1 << 6,      /* and so does the mapper */
    NO_OWNING = 1 << 7       /* the pruner owns an entry while it unlists it */
};

enum { PINNERS = 2, RELEASER = PINNERS, MAPPER, PRUNER, THREADS };
enum { ABSENT, BUILDING, CACHED };

struct state {
    uint8_t step[THREADS], saw[THREADS]; /* `saw` is the thread's last read */
    uint8_t entry[PINNERS], pinned[PINNERS];
    uint8_t generation, unmapped, watched, stale;
    uint8_t owned, listed, published; /* the release's entry in the table */
};

static unsigned protocol;

/* An event ends each cached entry, and keeps one that is being built from being cached. */
static void report_if(struct state *s, uint8_t *saw)
{
    if (*saw)
        memset(s->entry, ABSENT, sizeof s->entry);
    *saw = false;
}

static void use(struct state *s)
{
    for (int i = 0; i < PINNERS; i++)
        s->stale |= s->entry[i] == CACHED && s->pinned[i] != s->generation;
}

/* Each of these takes its thread's next step, or returns false if there is none to take now. */

static bool release(struct state *s, uint8_t *saw, int step)
{
    switch (step) {
    case 0:
        return !s->owned++;
    case 1:
        s->listed = true;
        return true;
    case 2:
        s->published = !(protocol & NO_FENCE);
        return true;
    case 3:
        *saw = s->watched || !(protocol & WATCHES);
        return true;
    case 4:
        s->published = true;
        return true;
    case 5:
    case 8:
        report_if(s, saw);
        return true;
    case 6:
        s->generation++;
        s->unmapped = !!(protocol & UNMAPS);
        return true;
    case 7:
        *saw = protocol & AGAIN && !(protocol & NO_LATE_REPORT) &&
               (s->watched || !(protocol & WATCHES));
        return true;
    case 9:
        s->published = s->owned = false;
        return true;
    case 10:
        if (!(protocol & UNMAPS))
            use(s);
        return true;
    default:
        return false;
    }
}

static bool pin(struct state *s, uint8_t *saw, int step, int self)
{
    switch (step) {
    case 0:
        s->entry[self] = BUILDING;
        return true;
    case 1:
        s->watched = true;
        return true;
    case 2:
        *saw = s->listed && !(protocol & (AGAIN | NO_REFUSAL));
        return true;
    case 3:
        s->entry[self] = *saw && s->published ? ABSENT : s->entry[self];
        *saw = false;
        return true;
    case 4:
        s->pinned[self] = s->generation;
        s->entry[self] = s->unmapped ? ABSENT : s->entry[self];
        return true;
    case 5:
        s->entry[self] = s->entry[self] == BUILDING ? CACHED : ABSENT;
        return true;
    default:
        return false;
    }
}

static bool map(struct state *s, uint8_t *saw, int step)
{
    switch (step) {
    case 0:
        *saw = s->unmapped;
        s->unmapped = false;
        return *saw;
    case 1:
        *saw = s->listed && protocol & AGAIN && !(protocol & NO_MAPPER);
        return true;
    case 2:
        *saw &= s->published;
        return true;
    case 3:
        *saw &= s->watched || !(protocol & WATCHES);
        return true;
    case 4:
        report_if(s, saw);
        return true;
    case 5:
        use(s);
        return true;
    default:
        return false;
    }
}

static bool prune(struct state *s, uint8_t *saw, int step)
{
    switch (step) {
    case 0:
        *saw = !s->owned;
        s->owned |= !(protocol & NO_OWNING);
        return *saw;
    case 1:
        s->listed = false;
        return true;
    case 2:
        s->owned &= !!(protocol & NO_OWNING);
        return true;
    default:
        return false;
    }
}

static int compare(const void *one, const void *other)
{
    return memcmp(one, other, sizeof(struct state));
}

struct search {
    void *seen;
    size_t states, stale, cached_at_the_end;
};

static void explore(struct search *search, const struct state *from)
{
    if (search->stale || tfind(from, &search->seen, compare))
        return;
    struct state *kept = malloc(sizeof *kept);
    assert_non_null(kept);
    *kept = *from;
    assert_non_null(tsearch(kept, &search->seen, compare));
    search->states++;
    search->stale += from->stale;
    bool ended = true;
    for (int thread = 0; thread < THREADS; thread++) {
        struct state next = *from;
        uint8_t *saw = &next.saw[thread];
        int step = next.step[thread]++;
        if (thread == RELEASER ? release(&next, saw, step)
            : thread == MAPPER ? map(&next, saw, step)
            : thread == PRUNER ? prune(&next, saw, step)
                               : pin(&next, saw, step, thread)) {
            explore(search, &next);
            ended = false;
        }
    }
    search->cached_at_the_end += ended && from->entry[0] == CACHED;
}

static bool can_be_stale(unsigned tried)
{
    struct search search = {0};
    protocol = tried;
    explore(&search, &(struct state){.listed = true});
    tdestroy(search.seen, free);
    if (search.stale)
        return true;
    assert_true(search.states > 1000);
    assert_true(search.cached_at_the_end > 0); /* a cache that keeps nothing would prove nothing */
    return false;
}

static const unsigned caches[] = {WATCHES, AGAIN, WATCHES | AGAIN};

static void the_whole_protocol_is_never_stale(void **state)
{
    for (size_t i = 0; i < sizeof caches / sizeof *caches; i++) {
        assert_false(can_be_stale(caches[i]));
        assert_false(can_be_stale(caches[i] | UNMAPS));
    }
}

static void an_event_before_the_call_is_not_enough(void **state)
{
    assert_true(can_be_stale(WATCHES | NO_REFUSAL));
    assert_true(can_be_stale(AGAIN | NO_LATE_REPORT));
}

static void a_late_report_is_not_enough_where_the_address_can_be_mapped_again(void **state)
{
    assert_true(can_be_stale(AGAIN | UNMAPS | NO_MAPPER));
    assert_false(can_be_stale(AGAIN | NO_MAPPER));
}

static void the_range_must_be_visible_before_the_watches_are_read(void **state)
{
    assert_true(can_be_stale(WATCHES | NO_FENCE));
}

static void only_its_owner_may_unlist_an_entry(void **state)
{
    assert_true(can_be_stale(WATCHES | NO_OWNING));
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(the_whole_protocol_is_never_stale),
        cmocka_unit_test(an_event_before_the_call_is_not_enough),
        cmocka_unit_test(a_late_report_is_not_enough_where_the_address_can_be_mapped_again),
        cmocka_unit_test(the_range_must_be_visible_before_the_watches_are_read),
        cmocka_unit_test(only_its_owner_may_unlist_an_entry),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
