/* Which releases a subscriber to watched ranges hears. */
#include "harness/listener.h"

#define TIB ((uint64_t)1 << 40)

static struct listener *listener;

/* Whether a release of those pages is heard. They need not be mapped. */
static bool hears(const char *address, size_t pages)
{
    listener->count = 0;
    assert_ok(reltap_report_release(session(), address, pages * page, 0));
    return listener->count > 0;
}

static void only_a_release_that_overlaps_is_heard_and_it_is_heard_whole(void)
{
    listener = listen_to_watched();
    char *pages = map_pages(7);
    assert_ok(reltap_watch(listener->subscription, pages + 3 * page, page));
    assert_int_equal(madvise(pages, 3 * page, MADV_DONTNEED), 0);
    assert_int_equal(madvise(pages + 4 * page, 3 * page, MADV_DONTNEED), 0);
    assert_int_equal(listener->count, 0);
    assert_int_equal(munmap(pages, 7 * page), 0);
    assert_int_equal(only_event(listener, RELTAP_EVENT_RELEASE, pages).length, 7 * page);
}

static void a_watch_takes_every_page_that_its_bytes_touch(void)
{
    listener = listen_to_watched();
    char *pages = map_pages(4);
    assert_ok(reltap_watch(listener->subscription, pages + 2 * page - 1, 2));
    for (size_t i = 0; i < 4; i++)
        assert_int_equal(hears(pages + i * page, 1), i == 1 || i == 2);
    assert_ok(reltap_unwatch(listener->subscription, pages + page, 2 * page));
    assert_false(hears(pages, 4));
}

static void watches_are_counted_and_outlast_a_release(void)
{
    listener = listen_to_watched();
    char *pages = watched_pages(listener, 2);
    assert_ok(reltap_watch(listener->subscription, pages, 2 * page));
    assert_int_equal(statistics().watches, 1);
    assert_int_equal(munmap(pages, 2 * page), 0);
    assert_int_equal(releases_of(listener, pages), 1);
    assert_fails(reltap_unwatch(listener->subscription, pages, page), ENOENT, "");
    assert_ok(reltap_unwatch(listener->subscription, pages, 2 * page));
    assert_true(hears(pages, 1));
    assert_ok(reltap_unwatch(listener->subscription, pages, 2 * page));
    assert_false(hears(pages, 2));
    assert_fails(reltap_unwatch(listener->subscription, pages, 2 * page), ENOENT, "");
    assert_int_equal(statistics().watches, 0);
}

static void watches_belong_to_their_subscription(void)
{
    struct listener *other = listen_to_watched();
    char *pages = watched_pages(other, 1);
    listener = listen_to_watched();
    assert_false(hears(pages, 1));
    assert_int_equal(other->count, 1);
    assert_fails(reltap_unwatch(listener->subscription, pages, page), ENOENT, "");
    assert_ok(reltap_unsubscribe(other->subscription));
    listener = listen_to_watched(); /* takes the place that was left */
    assert_false(hears(pages, 1));
    assert_int_equal(statistics().watches, 0);
}

static void a_terabyte_is_watched_in_no_more_memory_than_a_page(void)
{
    listener = listen_to_watched();
    watched_pages(listener, 1);
    uint64_t before = statistics().watch_bytes;
    char *start = (char *)TIB;
    assert_ok(reltap_watch(listener->subscription, start, TIB));
    assert_true(statistics().watch_bytes - before <= page);
    assert_false(hears(start - page, 1));
    assert_true(hears(start, 1) && hears(start + TIB / 3, 1) && hears(start + TIB - page, 1));
    assert_false(hears(start + TIB, 1));
}

static void many_ranges_take_under_128_bytes_each(void)
{
    const size_t ranges = 200000;
    listener = listen_to_watched();
    for (size_t i = 0; i < ranges; i++)
        assert_ok(reltap_watch(listener->subscription, (char *)TIB + 2 * i * page, page));
    assert_int_equal(statistics().watches, ranges);
    assert_in_range(statistics().watch_bytes, ranges, 128 * ranges - 1);
    for (size_t i = 0; i < 2 * ranges; i += 997)
        assert_int_equal(hears((char *)TIB + i * page, 1), i % 2 == 0);
}

static size_t resident_bytes(void)
{
    size_t pages = 0;
    FILE *file = fopen("/proc/self/statm", "r");
    assert_int_equal(fscanf(file, "%*u %zu", &pages), 1);
    fclose(file);
    return pages * (EMULATED ? 4096 : page);
}

static void scattered_ranges_take_little_more(void)
{
    const size_t ranges = 100000, apart = 4 * MIB;
    listener = listen_to_watched();
    size_t before = resident_bytes();
    for (size_t i = 0; i < ranges; i++)
        assert_ok(reltap_watch(listener->subscription, (char *)TIB + i * apart, page));
    if (!UNDER_TSAN) /* whose shadow is several times as large */
        assert_in_range((resident_bytes() - before) / ranges, 1, 256);
    for (size_t i = 0; i < 2 * ranges; i += 997)
        assert_int_equal(hears((char *)TIB + i * apart / 2, 1), i % 2 == 0);
    size_t with_watches = resident_bytes();
    for (size_t i = 0; i < ranges; i++)
        assert_ok(reltap_unwatch(listener->subscription, (char *)TIB + i * apart, page));
    if (!EMULATED) /* which keeps what it is told to discard */
        assert_true(resident_bytes() < with_watches - MIB);
    assert_ok(reltap_watch(listener->subscription, (char *)TIB, page));
    assert_true(hears((char *)TIB, 1));
}

static void overlapping_watches_agree_with_a_count_for_each_page(void)
{
    enum { PAGES = 2048, RANGES = 96, STEPS = 20000 };
    static int counts[PAGES];
    struct {
        size_t first, length;
    } ranges[RANGES] = {{0}}, *range;
    unsigned seed = 1;
    char *base = (char *)TIB - PAGES / 2 * page;
    listener = listen_to_watched();
    for (int step = 0; step < STEPS; step++) {
        range = &ranges[rand_r(&seed) % RANGES];
        bool adding = !range->length;
        if (adding) {
            range->length = 1 + (size_t)rand_r(&seed) % (1U << rand_r(&seed) % 8);
            range->first = (size_t)rand_r(&seed) % (PAGES - range->length);
        }
        assert_ok((adding ? reltap_watch : reltap_unwatch)(
            listener->subscription, base + range->first * page, range->length * page));
        for (size_t i = 0; i < range->length; i++)
            counts[range->first + i] += adding ? 1 : -1;
        if (!adding)
            range->length = 0;
        size_t probe = (size_t)rand_r(&seed) % (PAGES - 2);
        assert_int_equal(hears(base + probe * page, 3),
                         counts[probe] || counts[probe + 1] || counts[probe + 2]);
    }
}

static atomic_int changes, stopping;

static void *churn(void *around)
{
    for (; !stopping; changes++) {
        for (int pass = 0; pass < 2; pass++)
            for (long i = -63; i < 64; i += 2)
                assert_ok((pass ? reltap_unwatch : reltap_watch)(
                    listener->subscription, (char *)around + i * (long)page, page));
    }
    return NULL;
}

static void a_standing_watch_is_never_missed_while_others_change(void)
{
    listener = listen_to_watched();
    char *standing = (char *)TIB;
    assert_ok(reltap_watch(listener->subscription, standing, page));
    pthread_t thread = spawn(churn, standing);
    while (changes < 500)
        assert_true(hears(standing, 1));
    stopping = 1;
    join(thread);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        isolated(only_a_release_that_overlaps_is_heard_and_it_is_heard_whole),
        isolated(a_watch_takes_every_page_that_its_bytes_touch),
        isolated(watches_are_counted_and_outlast_a_release),
        isolated(watches_belong_to_their_subscription),
        isolated(a_terabyte_is_watched_in_no_more_memory_than_a_page),
        isolated(many_ranges_take_under_128_bytes_each),
        isolated(scattered_ranges_take_little_more),
        isolated(overlapping_watches_agree_with_a_count_for_each_page),
        isolated(a_standing_watch_is_never_missed_while_others_change),
    };
    setenv("RELTAP_SOURCES", "site", 1); /* the kernel source would refuse unmapped ranges */
    return cmocka_run_group_tests(tests, NULL, NULL);
}
