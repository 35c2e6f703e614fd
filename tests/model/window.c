/* Every interleaving of the protocol in src/monitor/events/flight.h, with each of its parts left
 * out in turn. One thread releases a page. Two pin it, as caches do for a region that holds a
 * neighbour's bytes too. Another maps the address again. The releaser and the mapper then use the
 * page, and must never find a cached pin of the page that has gone. A bystander maps other
 * addresses, and tells mappers to stop looking if it finds nothing owed. Each step is one access to
 * shared memory, in sequential consistency. */
#include "support/support.h"

#include <search.h>
#include <stdlib.h>
#include <string.h>

struct protocol {
    bool joins;   /* a watcher joins the flights that it overlaps */
    bool settles; /* a mapper makes the reports that are owed */
    bool fenced;  /* the flight is visible before the releaser reads the watches */
    bool again;   /* the cache watches nothing, and hears every release before and after */
    bool unmaps;  /* the call is munmap, and not madvise */
    bool repeats; /* every debt stores the same value in the word that mappers look at */
};

enum { PINNERS = 2, RELEASER = PINNERS, MAPPER, BYSTANDER, THREADS };
enum { ABSENT, BUILDING, CACHED };

struct state {
    uint8_t step[THREADS], saw[THREADS]; /* `saw` is the thread's last read */
    uint8_t entry[PINNERS], pinned[PINNERS];
    uint8_t generation, unmapped, watched, flying, placed, owed, afterwards, stale;
    uint8_t latest; /* what the bystander read from `afterwards` */
};

static struct protocol protocol;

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

/* The model starts with what an earlier debt left in `afterwards`. */
enum { EARLIER_DEBT = 1 };

static void tell_mappers(struct state *s, int self)
{
    s->afterwards = protocol.repeats ? EARLIER_DEBT : EARLIER_DEBT + 1 + self;
}

/* Each of these takes its thread's next step, or returns false if there is none to take now. */

static bool release(struct state *s, uint8_t *saw, int step)
{
    switch (step) {
    case 0:
        s->flying = protocol.fenced;
        return true;
    case 1:
        s->placed = true;
        return true;
    case 2:
        s->owed = false;
        return true;
    case 3:
        *saw = s->watched || protocol.again;
        return true;
    case 4:
        s->flying = true;
        s->owed |= protocol.again && protocol.joins;
        return true;
    case 5:
        if (protocol.again && protocol.joins)
            tell_mappers(s, RELEASER);
        return true;
    case 6:
        report_if(s, saw);
        return true;
    case 7:
        s->generation++;
        s->unmapped = protocol.unmaps;
        return true;
    case 8:
        *saw = s->owed;
        return true;
    case 9:
        report_if(s, saw);
        return true;
    case 10:
        s->flying = false;
        return true;
    case 11:
        if (!protocol.unmaps)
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
        s->watched = !protocol.again;
        return true;
    case 2:
        *saw = s->flying && protocol.joins && !protocol.again;
        return true;
    case 3:
        *saw &= s->placed;
        return true;
    case 4:
        s->owed |= *saw;
        return true;
    case 5:
        if (*saw)
            tell_mappers(s, self);
        *saw = false;
        return true;
    case 6:
        s->pinned[self] = s->generation;
        s->entry[self] = s->unmapped ? ABSENT : s->entry[self];
        return true;
    case 7:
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
        *saw = s->afterwards && protocol.settles;
        return true;
    case 2:
        *saw &= s->flying;
        return true;
    case 3:
        *saw &= s->owed;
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

static bool stand_by(struct state *s, uint8_t *saw, int step)
{
    switch (step) {
    case 0:
        s->latest = s->afterwards;
        return protocol.unmaps;
    case 1:
        *saw = s->flying;
        return true;
    case 2:
        *saw &= s->owed;
        return true;
    case 3:
        if (!*saw && s->afterwards == s->latest)
            s->afterwards = 0;
        *saw = s->latest = 0;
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
        if (thread == RELEASER    ? release(&next, saw, step)
            : thread == MAPPER    ? map(&next, saw, step)
            : thread == BYSTANDER ? stand_by(&next, saw, step)
                                  : pin(&next, saw, step, thread)) {
            explore(search, &next);
            ended = false;
        }
    }
    search->cached_at_the_end += ended && from->entry[0] == CACHED;
}

static bool can_be_stale(struct protocol tried)
{
    struct search search = {0};
    protocol = tried;
    explore(&search, &(struct state){.afterwards = EARLIER_DEBT});
    tdestroy(search.seen, free);
    if (search.stale)
        return true;
    assert_true(search.states > 1000);
    assert_true(search.cached_at_the_end > 0); /* a cache that keeps nothing would prove nothing */
    return false;
}

static void the_whole_protocol_is_never_stale(void **state)
{
    for (int i = 0; i < 4; i++)
        assert_false(can_be_stale((struct protocol){true, true, true, i & 1, i & 2}));
}

static void an_event_before_the_call_is_not_enough(void **state)
{
    for (int i = 0; i < 4; i++)
        assert_true(can_be_stale((struct protocol){false, false, true, i & 1, i & 2}));
}

static void a_late_report_is_not_enough_where_the_address_can_be_mapped_again(void **state)
{
    for (int again = 0; again < 2; again++) {
        assert_true(can_be_stale((struct protocol){true, false, true, again, true}));
        assert_false(can_be_stale((struct protocol){true, false, true, again, false}));
    }
}

static void the_flight_must_be_visible_before_the_watches_are_read(void **state)
{
    assert_true(can_be_stale((struct protocol){true, true, false, false, false}));
}

static void each_debt_must_give_mappers_a_new_value(void **state)
{
    for (int again = 0; again < 2; again++)
        assert_true(can_be_stale((struct protocol){true, true, true, again, true, true}));
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(the_whole_protocol_is_never_stale),
        cmocka_unit_test(an_event_before_the_call_is_not_enough),
        cmocka_unit_test(a_late_report_is_not_enough_where_the_address_can_be_mapped_again),
        cmocka_unit_test(the_flight_must_be_visible_before_the_watches_are_read),
        cmocka_unit_test(each_debt_must_give_mappers_a_new_value),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
