/* The heap plugin's mappings and peaks against an array of pages, over seeded random changes. */
#include "heap/mappings.h"
#include "support/support.h"

#include <stdlib.h>
#include <string.h>

enum { PAGES = 200, SITES = 6, UNMAPPED = -2, RESERVED = -1 };

static long blocks;

static void *take(reltap_pool *pool, uint64_t bytes)
{
    blocks++;
    return calloc(1, bytes);
}

static void give(reltap_pool *pool, void *block)
{
    blocks--;
    free(block);
}

static const reltap_memory_service SERVICE = {.allocate = take, .free = give};
static const struct memory MEMORY = {&SERVICE};

static struct mappings mappings;
static struct site *sites[SITES];
static int owners[PAGES];

static void change_at_random(unsigned *seed)
{
    unsigned start = rand_r(seed) % PAGES, end = start + 1 + rand_r(seed) % 20 % (PAGES - start);
    int way = rand_r(seed) % 3, owner = rand_r(seed) % (SITES + 1) - 1;
    struct site *site = owner < 0 ? NULL : sites[owner];
    unsigned kinds = 0;
    for (unsigned i = start; i < end; i++) {
        kinds |= owners[i] == RESERVED ? HAS_RESERVED : owners[i] >= 0 ? HAS_USABLE : 0;
        if (way < 2 || owners[i] == RESERVED || (owners[i] >= 0 && !site))
            owners[i] = way ? owner : UNMAPPED;
    }
    assert_int_equal(mappings_in(&mappings, start, end), kinds);
    if (way)
        (way == 1 ? mappings_add : mappings_protect)(&mappings, &MEMORY, start, end, site);
    else
        mappings_remove(&mappings, &MEMORY, start, end);
}

static void each_site_has_its_pages_now_and_at_the_peak(void **state)
{
    for (int i = 0; i < PAGES; i++)
        owners[i] = UNMAPPED;
    for (int i = SITES; i-- > 0; mappings.ledger.site_count++) {
        sites[i] = calloc(1, sizeof **sites);
        sites[i]->next = mappings.ledger.sites;
        mappings.ledger.sites = sites[i];
    }
    long at_peak[SITES] = {0}, peak = 0;
    for (unsigned seed = 1, round = 0; round < 20000; round++) {
        change_at_random(&seed);
        long live[SITES] = {0}, total = 0;
        for (int i = 0; i < PAGES; i++)
            if (owners[i] >= 0 && ++total)
                live[owners[i]]++;
        if (total > peak) {
            peak = total;
            memcpy(at_peak, live, sizeof live);
        }
        struct snapshot snapshot = ledger_snapshot(&mappings.ledger, &MEMORY);
        for (int i = 0; i < SITES; i++) {
            assert_int_equal(snapshot.rows[i].live.bytes, live[i]);
            assert_int_equal(snapshot.rows[i].at_peak.bytes, at_peak[i]);
        }
        deallocate(&MEMORY, snapshot.rows);
    }
    mappings_remove(&mappings, &MEMORY, 0, PAGES);
    assert_int_equal(blocks, 0);
}

static void a_lock_that_is_never_given_back_is_waited_for_only_once(void **state)
{
    struct ledger ledger = {0};
    struct hold hold, other;
    assert_true(ledger_lock(&ledger, &hold));
    for (int i = 0; i < 100000; i++)
        assert_false(ledger_lock(&ledger, &other));
    assert_true(ledger.incomplete);
    ledger_unlock(&hold);
    assert_true(ledger_lock(&ledger, &hold));
    assert_false(ledger.stuck);
    ledger_unlock(&hold);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(each_site_has_its_pages_now_and_at_the_peak),
        cmocka_unit_test(a_lock_that_is_never_given_back_is_waited_for_only_once),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
