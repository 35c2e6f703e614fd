/* Between the event of a release and its system call, a watch is refused, or hears it again. */
#include "denial.h"
#include "harness/listener.h"

#include <fcntl.h>
#include <linux/seccomp.h>
#include <signal.h>
#include <sys/shm.h>

enum { PATTERN = 7 };

static char *pages;
static int file;
static int (*volatile saved_munmap)(void *, size_t);
static void *(*volatile saved_mmap)(void *, size_t, int, int, int, off_t);

/* The subscription under test, and what it heard of `pages` while they stood and afterwards. */
static reltap_subscription *cache;
static atomic_int early, late;

static void on_release(const reltap_event *event, void *data)
{
    if (!holds(event->address, event->length, pages))
        return;
    assert_int_equal(peek(pages) != PATTERN, !!(event->flags & RELTAP_FLAG_LATE));
    *(event->flags & RELTAP_FLAG_LATE ? &late : &early) += 1;
}

static atomic_int held, let_go;

/* Holds the first thread that brings it an event with these flags. */
static void hold(const reltap_event *event, void *flag)
{
    if (holds(event->address, event->length, pages) &&
        (event->flags & RELTAP_FLAG_LATE) == (uintptr_t)flag && !held++)
        await(&let_go, 1);
}

static void hold_at(uint32_t flag, int32_t priority)
{
    const reltap_subscribe_options options = {.size = sizeof options,
                                              .events = RELTAP_EVENT_RELEASE,
                                              .flags = RELTAP_SUBSCRIBE_AGAIN,
                                              .priority = priority,
                                              .callback = hold,
                                              .data = (void *)(uintptr_t)flag};
    assert_ok(reltap_subscribe(session(), &options, NULL));
}

static void *by_munmap(void *unused)
{
    assert_int_equal(munmap(pages, page), 0);
    return NULL;
}

static void *by_saved_pointer(void *unused)
{
    assert_int_equal(saved_munmap(pages, page), 0);
    return NULL;
}

static void *by_madvise(void *unused)
{
    assert_int_equal(madvise(pages, page, MADV_DONTNEED), 0);
    return NULL;
}

static void *by_mapping_over(void *unused)
{
    assert_ptr_equal(mmap(pages, page, READ_WRITE, ANONYMOUS | MAP_FIXED, -1, 0), pages);
    return NULL;
}

static void *by_remapping_over(void *unused)
{
    assert_ptr_equal(mremap(map_pages(1), page, page, MREMAP_MAYMOVE | MREMAP_FIXED, pages), pages);
    return NULL;
}

static void *by_truncating(void *unused)
{
    assert_int_equal(ftruncate(file, 0), 0);
    return NULL;
}

static void *by_detaching(void *unused)
{
    assert_int_equal(shmdt(pages), 0);
    return NULL;
}

/* More pieces than one call is given entries for. `pages` is the last. */
enum { PIECES = 40 };

static void *by_detaching_pieces(void *unused)
{
    assert_int_equal(shmdt(pages - (PIECES - 1) * page), 0);
    return NULL;
}

static void *(*const ways[])(void *) = {by_munmap,       by_saved_pointer,   by_madvise,
                                        by_mapping_over, by_truncating,      by_remapping_over,
                                        by_detaching,    by_detaching_pieces};

static bool detaches(void *way)
{
    return way == by_detaching || way == by_detaching_pieces;
}

static void prepare(void *way, uint32_t flags)
{
    saved_munmap = munmap;
    saved_mmap = mmap;
    pages = map_pages(3) + page; /* so that only a mapping of one page fits in its place */
    if (way == by_truncating) {
        assert_int_equal(ftruncate(file = memfd_create("window", 0), (off_t)page), 0);
        assert_ptr_equal(mmap(pages, page, READ_WRITE, MAP_SHARED | MAP_FIXED, file, 0), pages);
    } else if (detaches(way)) {
        size_t pieces = way == by_detaching ? 1 : PIECES;
        int segment = shmget(IPC_PRIVATE, pieces * page, 0600);
        pages = shmat(segment, NULL, 0);
        shmctl(segment, IPC_RMID, NULL);
        for (size_t i = 1; i < pieces; i++, pages += page)
            assert_int_equal(mprotect(pages, page, i % 2 ? PROT_READ : READ_WRITE), 0);
    }
    *pages = PATTERN;
    cache = subscribe(RELTAP_EVENT_RELEASE, flags, on_release, NULL);
}

static pthread_t start_and_hold(void *way)
{
    hold_at(0, 1);
    pthread_t releaser = spawn(way, NULL);
    await(&held, 1);
    return releaser;
}

static void let_finish(pthread_t releaser)
{
    let_go = 1;
    join(releaser);
}

static void watch_meanwhile(void *way)
{
    prepare(way, RELTAP_SUBSCRIBE_WATCHED);
    pthread_t releaser = start_and_hold(way);
    assert_fails(reltap_watch(cache, pages, page), EAGAIN, "being released");
    assert_int_equal(statistics().watches, 0);
    let_finish(releaser);
    assert_int_equal(early + late, 0);
    assert_ok(reltap_watch(cache, pages, page));
}

static void watch_again_meanwhile(void *way)
{
    prepare(way, RELTAP_SUBSCRIBE_WATCHED);
    assert_ok(reltap_watch(cache, pages, page));
    pthread_t releaser = start_and_hold(way);
    assert_fails(reltap_watch(cache, pages, page), EAGAIN, "being released");
    let_finish(releaser);
    assert_int_equal(early, 1);
    assert_int_equal(late, 0);
    assert_ok(reltap_unwatch(cache, pages, page));
    assert_int_equal(statistics().watches, 0);
}

static void watch_in_part_meanwhile(void *way)
{
    prepare(way, RELTAP_SUBSCRIBE_WATCHED | RELTAP_SUBSCRIBE_PARTIAL);
    pthread_t releaser = start_and_hold(way);
    assert_int_equal(reltap_watch(cache, pages, page), RELTAP_WATCH_PARTIAL);
    let_finish(releaser);
    assert_int_equal(statistics().watches, 1);
}

static void watch_meanwhile_and_hear_again(void *way)
{
    prepare(way, RELTAP_SUBSCRIBE_WATCHED | RELTAP_SUBSCRIBE_AGAIN);
    pthread_t releaser = start_and_hold(way);
    assert_ok(reltap_watch(cache, pages, page));
    let_finish(releaser);
    assert_int_equal(early, 0);
    assert_int_equal(late, 1);
}

static void watch_before(void *way)
{
    prepare(way, RELTAP_SUBSCRIBE_WATCHED);
    assert_ok(reltap_watch(cache, pages, page));
    join(spawn(way, NULL));
    assert_int_equal(early, 1);
    assert_int_equal(late, 0);
}

static void hear_again(void *way)
{
    prepare(way, RELTAP_SUBSCRIBE_AGAIN);
    join(spawn(way, NULL));
    assert_int_equal(early, 1);
    assert_int_equal(late, 1);
}

static void in_each_way(void **body)
{
    for (size_t i = 0; i < COUNT(ways); i++)
        if ((!EMULATED || !detaches(ways[i])) && /* qemu-user names no segment in its maps */
            (!UNDER_TSAN || ways[i] != by_saved_pointer))
            in_child(*body, ways[i], PATIENCE_SECONDS);
}

#define each_way(name, body) ((struct CMUnitTest){#name, in_each_way, NULL, NULL, (void *)(body)})

static void map_before_the_releaser_reports(void *way, bool by_name)
{
    prepare(way, RELTAP_SUBSCRIBE_AGAIN);
    hold_at(RELTAP_FLAG_LATE, -1);
    pthread_t releaser = spawn(way, NULL);
    await(&held, 1);
    assert_int_equal(late, 0);
    assert_ptr_equal((by_name ? mmap : saved_mmap)(pages, page, READ_WRITE, ANONYMOUS, -1, 0),
                     pages);
    assert_true(late > 0);
    let_finish(releaser);
}

static void a_thread_that_maps_the_address_makes_the_late_report(void)
{
    map_before_the_releaser_reports(by_munmap, true);
}

static void so_does_one_that_maps_it_inside_libc(void)
{
    map_before_the_releaser_reports(by_munmap, UNDER_TSAN);
}

static void so_does_one_that_maps_the_last_of_many_ranges_of_one_call(void)
{
    if (EMULATED)
        give_up("qemu-user names no segment in its maps");
    map_before_the_releaser_reports(by_detaching_pieces, true);
}

/* Its callback may want a lock that is held around mmap. */
static void a_mapper_does_not_call_a_watcher(void)
{
    prepare(by_munmap, RELTAP_SUBSCRIBE_WATCHED);
    assert_ok(reltap_watch(cache, pages, page));
    hold_at(RELTAP_FLAG_LATE, -1);
    pthread_t releaser = spawn(by_munmap, NULL);
    await(&held, 1);
    assert_ptr_equal(mmap(pages, page, READ_WRITE, ANONYMOUS, -1, 0), pages);
    let_finish(releaser);
    assert_int_equal(late, 0);
}

static void *map_file(int descriptor)
{
    assert_int_equal(ftruncate(descriptor, (off_t)page), 0);
    void *mapped = mmap(NULL, page, READ_WRITE, MAP_SHARED, descriptor, 0);
    assert_ptr_not_equal(mapped, MAP_FAILED);
    return mapped;
}

static void a_cut_of_a_file_keeps_no_other_memory_from_being_watched(void)
{
    prepare(by_truncating, RELTAP_SUBSCRIBE_WATCHED);
    pthread_t releaser = start_and_hold(by_truncating);
    assert_ok(reltap_watch(cache, map_pages(1), page));
    assert_ok(reltap_watch(cache, map_file(memfd_create("other", 0)), page));
    let_finish(releaser);
}

static void it_does_keep_a_new_mapping_of_that_file(void)
{
    prepare(by_truncating, RELTAP_SUBSCRIBE_WATCHED);
    pthread_t releaser = start_and_hold(by_truncating);
    assert_fails(reltap_watch(cache, map_file(file), page), EAGAIN, "being released");
    let_finish(releaser);
}

enum { CROWD = 200 };
static char *crowded;
static atomic_int parked;
static pthread_barrier_t dispersal;

static void park(const reltap_event *event, void *data)
{
    if (holds(crowded, CROWD * page, event->address)) {
        parked++;
        pthread_barrier_wait(&dispersal);
    }
}

static void *discard(void *address)
{
    return (void *)(long)madvise(address, page, MADV_DONTNEED);
}

static void any_number_of_threads_may_be_in_a_release(void)
{
    static pthread_t threads[CROWD];
    prepare(by_munmap, RELTAP_SUBSCRIBE_WATCHED);
    crowded = map_pages(CROWD);
    pthread_barrier_init(&dispersal, NULL, CROWD + 1);
    subscribe(RELTAP_EVENT_RELEASE, 0, park, NULL);
    for (int i = 0; i < CROWD; i++) {
        threads[i] = spawn(discard, crowded + i * page);
        await(&parked, i + 1);
    }
    for (int i = 0; i < CROWD; i++) /* enough to prune the table */
        assert_ok(reltap_watch(cache, pages, page));
    for (int i = CROWD - 1; i >= 0; i -= 33)
        assert_fails(reltap_watch(cache, crowded + i * page, page), EAGAIN, "being released");
    pthread_barrier_wait(&dispersal);
    for (int i = 0; i < CROWD; i++)
        join(threads[i]);
    assert_ok(reltap_watch(cache, crowded, CROWD * page));
}

static void a_watch_of_other_pages_meanwhile_changes_nothing(void)
{
    prepare(by_madvise, RELTAP_SUBSCRIBE_WATCHED);
    assert_ok(reltap_watch(cache, pages, page));
    pthread_t releaser = start_and_hold(by_madvise);
    assert_ok(reltap_watch(cache, pages - page, page));
    assert_ok(reltap_watch(cache, pages + page, page));
    let_finish(releaser);
    assert_int_equal(late, 0);
}

static void a_subscriber_that_starts_meanwhile_and_asks_hears_it_late(void)
{
    prepare(by_munmap, RELTAP_SUBSCRIBE_WATCHED);
    pthread_t releaser = start_and_hold(by_munmap);
    subscribe(RELTAP_EVENT_RELEASE, RELTAP_SUBSCRIBE_AGAIN, on_release, NULL);
    let_finish(releaser);
    assert_int_equal(late, 1);
}

/* As UCX's callback does to queue an event, with a lock held that it would want again. */
static void map_the_address(const reltap_event *event, void *data)
{
    if (event->address == pages && event->flags & RELTAP_FLAG_LATE && !held++)
        assert_ptr_equal(mmap(pages, page, READ_WRITE, ANONYMOUS, -1, 0), pages);
}

static void a_callback_that_maps_the_address_is_not_entered_again(void)
{
    prepare(by_munmap, RELTAP_SUBSCRIBE_WATCHED);
    subscribe(RELTAP_EVENT_RELEASE, RELTAP_SUBSCRIBE_AGAIN, map_the_address, NULL);
    by_munmap(NULL);
    assert_int_equal(held, 1);
}

static void watch_unmap_and_map(int signal)
{
    assert_ok(reltap_watch(cache, pages, page));
    assert_int_equal(inline_syscall(SYS_munmap, (long)pages, (long)page, 0, 0, 0, 0), 0);
    assert_ptr_equal(mmap(pages, page, READ_WRITE, ANONYMOUS, -1, 0), pages);
    held = late;
}

/* No callback runs in this window, so a trap stands in for the system call. */
static void a_mapper_reports_a_detach_that_began_with_nothing_watched(void)
{
    prepare(by_munmap, RELTAP_SUBSCRIBE_WATCHED | RELTAP_SUBSCRIBE_AGAIN);
    signal(SIGSYS, watch_unmap_and_map);
    filter_system_call(SYS_shmdt, SECCOMP_RET_TRAP);
    shmdt(pages);
    assert_true(held > 0);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        each_way(a_watch_made_meanwhile_is_refused, watch_meanwhile),
        each_way(so_is_a_watch_that_is_repeated_meanwhile, watch_again_meanwhile),
        each_way(a_partial_watch_is_kept, watch_in_part_meanwhile),
        each_way(one_that_hears_again_is_kept_and_hears_it_late, watch_meanwhile_and_hear_again),
        each_way(a_watch_made_before_hears_it_once, watch_before),
        each_way(a_subscriber_that_asks_hears_it_before_and_after, hear_again),
        isolated(a_thread_that_maps_the_address_makes_the_late_report),
        isolated(so_does_one_that_maps_it_inside_libc),
        isolated(so_does_one_that_maps_the_last_of_many_ranges_of_one_call),
        isolated(a_mapper_does_not_call_a_watcher),
        isolated(a_cut_of_a_file_keeps_no_other_memory_from_being_watched),
        isolated(it_does_keep_a_new_mapping_of_that_file),
        isolated(any_number_of_threads_may_be_in_a_release),
        isolated(a_watch_of_other_pages_meanwhile_changes_nothing),
        isolated(a_subscriber_that_starts_meanwhile_and_asks_hears_it_late),
        isolated(a_callback_that_maps_the_address_is_not_entered_again),
        isolated(a_mapper_reports_a_detach_that_began_with_nothing_watched),
    };
    setenv("RELTAP_SOURCES", "site", true); /* the kernel source would refuse unmapped ranges */
    return cmocka_run_group_tests(tests, NULL, NULL);
}
