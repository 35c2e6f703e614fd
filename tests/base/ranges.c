/* The tree of ranges, against a plain array. */
#include "base/ranges.h"
#include "support/support.h"

#include <stdlib.h>

enum { PLACES = 200, STEPS = 20000, SPACE = 400 };

static struct ranges set;
static struct range_pool pool;
static struct range *places[PLACES];

/* Checks each node's `lean` and `highest`, and returns the height. */
static int check_subtree(const struct range *node, uintptr_t *highest)
{
    if (!node)
        return 0;
    uintptr_t own = node->end;
    int left = check_subtree(node->child[0], &own), right = check_subtree(node->child[1], &own);
    assert_true(node->lean == right - left && abs(right - left) <= 1);
    assert_int_equal(node->highest, own);
    *highest = own > *highest ? own : *highest;
    return 1 + (left > right ? left : right);
}

struct visits {
    size_t count;
    uintptr_t start; /* of the latest */
};

static void count_in_order(struct range *node, void *argument)
{
    struct visits *visits = argument;
    assert_true(visits->start <= node->start);
    *visits = (struct visits){visits->count + 1, node->start};
}

static void check_queries(uintptr_t start, uintptr_t end)
{
    size_t overlapping = 0;
    uintptr_t next = UINTPTR_MAX;
    for (size_t i = 0; i < PLACES; i++) {
        const struct range *node = places[i];
        if (!node || node->end <= start)
            continue;
        overlapping += node->start < end;
        next = node->start < next ? node->start : next;
    }
    struct visits visits = {0};
    assert_true(ranges_visit(&set, start, end, count_in_order, &visits));
    assert_int_equal(visits.count, overlapping);
    assert_int_equal(ranges_next(&set, start), next > start ? next : start);
}

static void the_tree_stays_balanced_and_answers_as_an_array_does(void **state)
{
    unsigned seed = 1;
    for (int step = 0; step < STEPS; step++) {
        struct range **place = &places[rand_r(&seed) % PLACES];
        uintptr_t start = (uintptr_t)rand_r(&seed) % SPACE, highest = 0;
        uintptr_t end = start + 1 + (uintptr_t)rand_r(&seed) % (1U << rand_r(&seed) % 6);
        if (*place) {
            assert_ptr_equal(ranges_find(&set, (*place)->start, (*place)->end), *place);
            ranges_remove(&set, &pool, *place);
            *place = NULL;
        } else if (!ranges_find(&set, start, end)) {
            *place = ranges_add(&set, &pool, start, end);
        }
        check_subtree(set.root, &highest);
        start = (uintptr_t)rand_r(&seed) % SPACE;
        check_queries(start, start + 1 + (uintptr_t)rand_r(&seed) % 16);
    }
}

static void a_span_misses_disjoint_ranges_only_between_them(void **state)
{
    enum { EVERY = 8, LENGTH = 3 };
    struct ranges disjoint = {0};
    assert_true(ranges_disjoint_miss(&disjoint, (struct span){0, UINTPTR_MAX}));
    for (uintptr_t start = EVERY; start < SPACE; start += EVERY)
        assert_non_null(ranges_add(&disjoint, &pool, start, start + LENGTH));
    for (uintptr_t start = 0; start < SPACE + EVERY; start++)
        for (uintptr_t end = start + 1; end < start + EVERY + EVERY; end++)
            assert_int_equal(ranges_disjoint_miss(&disjoint, (struct span){start, end}),
                             ranges_next(&disjoint, start) >= end);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(the_tree_stays_balanced_and_answers_as_an_array_does),
        cmocka_unit_test(a_span_misses_disjoint_ranges_only_between_them),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
