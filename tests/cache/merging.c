/* Gets that overlap: what merges, how much is pinned, and which rights a region has. */
#include "rig.h"

static void overlaps_merge_and_their_holders_keep_the_old_regions(void **state)
{
    rig_open((reltap_cache_options){0});
    char *memory = map_pages(12);
    const reltap_region *held = get(memory, 3 * page, READ);
    use(memory + 4 * page, page);
    use(memory + 6 * page, 3 * page);
    use(memory + 9 * page, page);
    const reltap_region *merged = get(memory + 2 * page, 5 * page, READ);
    assert_region(merged, memory, 9, READ);
    assert_region(held, memory, 3, READ);
    assert_int_equal(live(), 3);
    put(held);
    put(merged);
    assert_int_equal(live(), 2);
    assert_int_equal(use(memory, 9 * page), 5);
    assert_int_equal(use(memory + 9 * page, page), 4);
    reltap_cache_statistics now = statistics();
    assert_true(now.merges == 3 && now.hits == 2 && now.misses == 5 && now.bytes == 10 * page);
}

static size_t pinned;

static int count_bytes(const reltap_region *region)
{
    pinned += region->length;
    return 0;
}

/* Visits every piece once: `step` is 1, one less than their count, or another number prime to it.
 */
static void walk(char *array, size_t pieces, size_t piece, size_t step)
{
    for (size_t i = 0; i < pieces; i++)
        use(array + i * step % pieces * piece, piece);
}

static void a_walk_in_pieces_pins_a_small_multiple_and_then_hits(void **state)
{
    rig_open((reltap_cache_options){0});
    rig.on_register = count_bytes;
    const size_t sizes[] = {page / 4 + 8, page, page + 8, 16 * page};
    for (size_t pieces = 64; pieces <= 2048; pieces *= 32) {
        char *array = map_pages(16 * pieces + 1) + 16;
        for (size_t size = 0; size < COUNT(sizes); size++) {
            const size_t steps[] = {1, pieces - 1, pieces / 3 | 1};
            for (size_t step = 0; step < COUNT(steps); step++) {
                assert_int_equal(reltap_cache_flush(rig.cache), 0);
                pinned = 0;
                walk(array, pieces, sizes[size], steps[step]);
                assert_in_range(pinned, 1, 5 * pieces * sizes[size]);
                assert_in_range(statistics().bytes, 1, 2 * pieces * sizes[size] + page);
                pinned = 0;
                walk(array, pieces, sizes[size], steps[step]);
                assert_int_equal(pinned, 0);
            }
        }
    }
}

static void a_sliding_window_leaves_little_pinned(void **state)
{
    enum { PAGES = 1000, WINDOW = 50 };
    rig_open((reltap_cache_options){0});
    char *memory = map_pages(PAGES);
    for (size_t i = 0; i + WINDOW <= PAGES; i++)
        use(memory + i * page, WINDOW * page);
    assert_in_range(statistics().bytes, PAGES * page, 2 * page * PAGES);
}

static void a_right_does_not_spread_and_the_wider_region_stays(void **state)
{
    rig_open((reltap_cache_options){0});
    char *memory = map_pages(4);
    use(memory, 3 * page);
    const reltap_region *region = get(memory + 2 * page, 2 * page, WRITE);
    assert_region(region, memory + 2 * page, 2, WRITE);
    put(region);
    region = get(memory + page, 3 * page, READ);
    assert_region(region, memory, 4, READ);
    put(region);
    put(get(memory + 3 * page, 1, WRITE));
    assert_true(rig.registered == 3 && live() == 2);
}

static void the_same_pages_gather_their_rights_in_one_region(void **state)
{
    rig_open((reltap_cache_options){0});
    char *memory = map_pages(2);
    use(memory, 2 * page);
    put(get(memory + 1, page, WRITE));
    for (uint32_t access = 0; access <= (READ | WRITE); access++)
        put(get(memory + page, page, access));
    assert_true(rig.registered == 2 && live() == 1);
    put(get(memory, 1, 1U << 31));
    assert_int_equal(rig.registered, 3);
}

static int refuse_three_pages(const reltap_region *region)
{
    return region->length >= 3 * page ? -EFAULT : 0;
}

static void a_merge_that_is_refused_falls_back_to_the_request(void **state)
{
    rig_open((reltap_cache_options){0});
    rig.on_register = refuse_three_pages;
    char *memory = map_pages(4);
    use(memory, 2 * page);
    use(memory + 3 * page, page);
    const reltap_region *region = get(memory + page, 2 * page, READ);
    assert_region(region, memory + page, 2, READ);
    put(region);
    use(memory + page, page);
    reltap_cache_statistics now = statistics();
    assert_true(now.failures == 1 && now.evictions == 0 && now.hits == 1 && now.misses == 3);
    assert_int_equal(now.registrations, 3);
}

/* The model: the regions that are registered, and the rights asked for each page since its last
 * release. Lengths reach past two levels of the index. */
enum { MODEL_PAGES = 1 << 18, MODEL_REGIONS = 64 };
static const reltap_region *registered[MODEL_REGIONS + 1];
static uint8_t asked[MODEL_PAGES];
static char *model;

static const reltap_region **place_of(const reltap_region *region)
{
    size_t i = 0;
    while (registered[i] != region)
        assert_in_range(++i, 0, MODEL_REGIONS);
    return &registered[i];
}

static int check_rights(const reltap_region *region)
{
    uint8_t common = UINT8_MAX;
    const uint8_t *first = asked + ((char *)region->address - model) / page;
    for (size_t i = 0, count = region->length / page; i < count; i++)
        common &= first[i];
    assert_int_equal(region->access & ~common, 0);
    *place_of(NULL) = region;
    return 0;
}

static void note_end(const reltap_region *region)
{
    *place_of(region) = NULL;
}

static size_t count_covering(const char *start, size_t length, uint32_t access)
{
    size_t count = 0;
    for (size_t i = 0; i < COUNT(registered); i++) {
        const reltap_region *region = registered[i];
        count += region && !(access & ~region->access) && start >= (char *)region->address &&
                 start + length <= (char *)region->address + region->length;
    }
    return count;
}

static size_t count_overlapping(const char *start, size_t length)
{
    size_t count = 0;
    for (size_t i = 0; i < COUNT(registered); i++) {
        const reltap_region *region = registered[i];
        count += region && start < (char *)region->address + region->length &&
                 (char *)region->address < start + length;
    }
    return count;
}

static void random_gets_hit_exactly_when_a_region_covers_them(void **state)
{
    rig_open((reltap_cache_options){.max_regions = MODEL_REGIONS});
    rig.on_register = check_rights;
    rig.on_deregister = note_end;
    model = mmap(NULL, MODEL_PAGES * page, PROT_NONE, ANONYMOUS, -1, 0);
    assert_true(model != MAP_FAILED);
    unsigned seed = 1;
    for (int step = 0; step < 12000; step++) {
        size_t reach = (size_t)MODEL_PAGES >> (step < 1000 ? 0 : step < 4000 ? 7 : 12);
        size_t count = 1 + rand_r(&seed) % (reach / 2 >> rand_r(&seed) % 5);
        size_t first = rand_r(&seed) % (reach - count + 1);
        char *start = model + first * page;
        uint32_t access = rand_r(&seed) % 4 ? READ : 1 + rand_r(&seed) % 7;
        if (rand_r(&seed) % 12 == 0) {
            unsigned long survivors = live() - count_overlapping(start, count * page);
            assert_int_equal(reltap_cache_invalidate(rig.cache, start, count * page), 0);
            assert_true(live() == survivors && !count_overlapping(start, count * page));
            memset(asked + first, 0, count);
            continue;
        }
        for (size_t i = first; i < first + count; i++)
            asked[i] |= access;
        unsigned long expected = rig.registered + !count_covering(start, count * page, access);
        put(get(start, count * page, access));
        assert_int_equal(rig.registered, expected);
    }
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        rig_test(overlaps_merge_and_their_holders_keep_the_old_regions),
        rig_test(a_walk_in_pieces_pins_a_small_multiple_and_then_hits),
        rig_test(a_sliding_window_leaves_little_pinned),
        rig_test(a_right_does_not_spread_and_the_wider_region_stays),
        rig_test(the_same_pages_gather_their_rights_in_one_region),
        rig_test(a_merge_that_is_refused_falls_back_to_the_request),
        rig_test(random_gets_hit_exactly_when_a_region_covers_them),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
