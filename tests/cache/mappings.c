/* File and shared mappings, which another process can cut with no release being heard. */
#include "rig.h"

#include <fcntl.h>
#include <sys/shm.h>

enum { PAGES = 4 };

static char data[3 << 16] = {1};

static int new_file(size_t pages)
{
    int file = memfd_create("buffer", 0);
    assert_int_equal(ftruncate(file, (off_t)(pages * page)), 0);
    return file;
}

static char *map_file(void *at, size_t pages, int flags, int file)
{
    char *memory = mmap(at, pages * page, READ_WRITE, flags | (at ? MAP_FIXED : 0), file, 0);
    assert_ptr_not_equal(memory, MAP_FAILED);
    return memory;
}

static bool is_cached(const char *memory, size_t length)
{
    uint64_t key = use(memory, length);
    return use(memory, length) == key;
}

static void need_checks(void)
{
    if (EMULATED)
        skip_because("an emulator has no pagemap of the program's");
    rig_open((reltap_cache_options){0});
}

static void hits_until_cut(char *memory)
{
    uint64_t key = use(memory, PAGES * page);
    assert_int_equal(use(memory, PAGES * page), key);
    cut_from_another_process(memory + (PAGES - 1) * page);
    memset(memory, 1, PAGES * page);
    assert_int_equal(use(memory, page), key);
    const reltap_region *region;
    assert_int_equal(reltap_cache_lookup(rig.cache, memory, PAGES * page, READ, &region), -ENOENT);
    assert_int_equal(use(memory, PAGES * page), key + 1);
    assert_int_equal(use(memory, PAGES * page), key + 1);
}

static void map_each_shared_kind(char *memory[static 5])
{
    int file = new_file(PAGES), zeros = open("/dev/zero", O_RDWR);
    int segment = shmget(IPC_PRIVATE, PAGES * page, 0600);
    memory[0] = map_file(NULL, PAGES, MAP_SHARED, file);
    memory[1] = map_file(NULL, PAGES, MAP_SHARED | MAP_ANONYMOUS, -1);
    memory[2] = map_file(NULL, PAGES, MAP_SHARED, zeros);
    memory[3] = shmat(segment, NULL, 0);
    memory[4] = map_pages(PAGES); /* private, then two shared mappings */
    map_file(memory[4] + page, 1, MAP_SHARED | MAP_ANONYMOUS, -1);
    map_file(memory[4] + 2 * page, PAGES - 2, MAP_SHARED | MAP_ANONYMOUS, -1);
    shmctl(segment, IPC_RMID, NULL);
    close(file);
    close(zeros);
}

static void shared_memory_hits_until_another_process_cuts_it(void **state)
{
    char *memory[10];
    map_each_shared_kind(memory);
    need_checks();
    map_each_shared_kind(memory + 5);
    for (size_t i = 0; i < COUNT(memory); i++)
        hits_until_cut(memory[i]);
    assert_int_equal(statistics().uncached, 0);
}

static void shared_memory_is_known_wherever_it_is_moved(void **state)
{
    need_checks();
    char *memory = map_file(NULL, PAGES, MAP_SHARED | MAP_ANONYMOUS, -1);
    const size_t length = PAGES * page;
    hits_until_cut(mremap(memory, 0, length, MREMAP_MAYMOVE));
    hits_until_cut(mremap(memory, length, length, MREMAP_MAYMOVE | MREMAP_FIXED, map_pages(PAGES)));
}

static void private_files_are_refused_and_counted(void **state)
{
    int file = new_file(1);
    char *early = map_file(NULL, 1, MAP_PRIVATE, file);
    rig_open((reltap_cache_options){0});
    char *late = map_pages(2);
    map_file(late + page, 1, MAP_PRIVATE, file);
    reltap_set_error(EIO, "an earlier error");
    assert_false(is_cached(early, page));
    assert_false(is_cached(late, 2 * page));
    assert_string_equal(reltap_error(), "an earlier error");
    assert_int_equal(statistics().refused, 4);
    assert_int_equal(statistics().uncached, 4);
    assert_int_equal(live(), 0);
    assert_true(is_cached(late, page));
    map_again(late + page, 1);
    assert_true(is_cached(late + page, page));
    close(file);
}

static void an_objects_data_and_private_zeros_hit_with_no_check(void **state)
{
    int zeros = open("/dev/zero", O_RDWR), file = new_file(1);
    char *early = map_file(NULL, 1, MAP_PRIVATE, zeros);
    rig_open((reltap_cache_options){0});
    size_t descriptors = count_entries("/proc/self/fd");
    assert_true(is_cached(data, sizeof data));
    assert_true(is_cached("constant", 8));
    assert_true(is_cached(early, page));
    assert_true(is_cached(map_file(NULL, 1, MAP_PRIVATE, zeros), page));
    assert_int_equal(count_entries("/proc/self/fd"), descriptors);
    assert_false(is_cached(map_file(page_above(data), 1, MAP_PRIVATE, file), page));
    close(zeros);
    close(file);
}

static void a_private_heap_on_huge_pages_hits(void **state)
{
    const int flags = ANONYMOUS | MAP_HUGETLB | MAP_NORESERVE;
    char *early = mmap(NULL, page, READ_WRITE, flags, -1, 0);
    if (early == MAP_FAILED || EMULATED)
        skip_because("no huge pages can be mapped");
    rig_open((reltap_cache_options){0});
    assert_true(is_cached(early, page));
    assert_true(is_cached(map_file(NULL, 1, flags, -1), page));
    int file = memfd_create("passed on", MFD_HUGETLB);
    assert_false(is_cached(map_file(NULL, 1, MAP_PRIVATE | MAP_NORESERVE, file), page));
    close(file);
}

static void an_embedder_can_vouch_for_any_memory(void **state)
{
    rig_open((reltap_cache_options){.flags = RELTAP_CACHE_TRUST_ALL});
    int file = new_file(1);
    char *memory = map_file(NULL, 1, MAP_PRIVATE, file);
    uint64_t key = use(memory, page);
    assert_int_equal(use(memory, page), key);
    assert_int_equal(ftruncate(file, 0), 0);
    assert_int_equal(use(memory, page), key + 1);
    close(file);
}

static void ignore(const reltap_event *event, void *unused)
{
}

static reltap_subscription *new_watcher(void)
{
    const reltap_subscribe_options options = {.size = sizeof options,
                                              .events = RELTAP_EVENT_RELEASE,
                                              .flags = RELTAP_SUBSCRIBE_WATCHED |
                                                       RELTAP_SUBSCRIBE_PARTIAL,
                                              .callback = ignore};
    reltap_subscription *watcher;
    assert_int_equal(reltap_subscribe(rig.session, &options, &watcher), 0);
    return watcher;
}

static void a_refusal_leaves_no_watch(void **state)
{
    rig_open((reltap_cache_options){0});
    reltap_subscription *watcher = new_watcher();
    char *memory = map_file(NULL, 1, MAP_SHARED | MAP_ANONYMOUS, -1);
    assert_int_equal(reltap_watch_checked(watcher, memory, page, NULL), -ENOTSUP);
    assert_contains(reltap_error(), "shared memory");
    assert_int_equal(reltap_unwatch(watcher, memory, page), -ENOENT);
    assert_int_equal(reltap_watch_checked(watcher, map_pages(1), page, NULL), 0);
    assert_int_equal(reltap_watch_checked(NULL, memory, page, NULL), -EINVAL);
}

static void a_ring_is_a_devices_mapping(void **state)
{
    rig_open((reltap_cache_options){0});
    int ring = (int)syscall(425 /* io_uring_setup */, 1, (char[256]){0});
    if (ring < 0)
        skip_because("io_uring is denied: %s", strerror(errno));
    char *memory = mmap(NULL, page, READ_WRITE, MAP_SHARED, ring, 0);
    reltap_check *check;
    assert_int_equal(reltap_watch_checked(new_watcher(), memory, page, &check), -ENODEV);
    munmap(memory, page);
    close(ring);
}

static void find_the_check_stale(void *check)
{
    assert_int_equal(reltap_check_pages(check, NULL, UINT64_MAX), -ESTALE);
    assert_int_equal(reltap_check_close(check), 0);
    if (statistics().caching) /* under ThreadSanitizer a child can start no kernel source */
        hits_until_cut(map_file(NULL, PAGES, MAP_SHARED | MAP_ANONYMOUS, -1));
}

static void checks_end_with_their_subscription_and_serve_no_child(void **state)
{
    need_checks();
    reltap_subscription *watcher = new_watcher();
    int segment = shmget(IPC_PRIVATE, page, 0600);
    char *memory = shmat(segment, NULL, 0);
    shmctl(segment, IPC_RMID, NULL);
    size_t descriptors = count_entries("/proc/self/fd");
    reltap_check *check;
    assert_int_equal(reltap_watch_checked(watcher, memory, page, &check), 0);
    in_child(find_the_check_stale, check, PATIENCE_SECONDS);
    assert_int_equal(reltap_check_pages(check, memory, page), 0);
    assert_int_equal(shmdt(memory), 0);
    assert_int_equal(reltap_unsubscribe(watcher), 0);
    assert_int_equal(shmctl(segment, IPC_STAT, &(struct shmid_ds){0}), -1);
    assert_int_equal(count_entries("/proc/self/fd"), descriptors);
}

static int pagemap_descriptor(void)
{
    for (int file = 3;; file++) {
        char link[32], target[64] = "";
        snprintf(link, sizeof link, "/proc/self/fd/%d", file);
        if (readlink(link, target, sizeof target - 1) > 0 && strstr(target, "/pagemap"))
            return file;
        assert_true(file < 100);
    }
}

/* mlockall fills every mapping that may be read, and the program may take any descriptor. */
static void a_cut_is_not_hidden_by_what_the_program_does_next(void **state)
{
    need_checks();
    char *memory = map_file(NULL, 1, MAP_SHARED | MAP_ANONYMOUS, -1);
    uint64_t key = use(memory, page);
    cut_from_another_process(memory);
    if (mapped_kib() < 1 << 20 && !mlockall(MCL_CURRENT))
        munlockall();
    assert_int_equal(use(memory, page), key + 1);
    int file = new_file(1), taken = pagemap_descriptor();
    assert_int_equal(dup2(file, taken), taken);
    assert_int_equal(use(memory, page), key + 2);
    assert_int_equal(use(memory, page), key + 2);
    assert_int_equal(reltap_cache_flush(rig.cache), 0);
    assert_int_equal(close(taken), 0);
    close(file);
}

static void checks_leave_the_program_most_of_its_mappings(void **state)
{
    enum { MOST = 4096, TRIED = MOST + 10 };
    need_checks();
    char *memory = map_file(NULL, TRIED, MAP_SHARED | MAP_ANONYMOUS, -1);
    for (size_t i = 0; i < TRIED; i++)
        use(memory + i * page, page);
    assert_int_equal(statistics().refused, TRIED - MOST);
    munmap(memory, TRIED * page);
    assert_true(is_cached(map_file(NULL, 1, MAP_SHARED | MAP_ANONYMOUS, -1), page));
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        rig_test(shared_memory_hits_until_another_process_cuts_it),
        rig_test(shared_memory_is_known_wherever_it_is_moved),
        rig_test(private_files_are_refused_and_counted),
        rig_test(an_objects_data_and_private_zeros_hit_with_no_check),
        rig_test(a_private_heap_on_huge_pages_hits),
        rig_test(an_embedder_can_vouch_for_any_memory),
        rig_test(a_refusal_leaves_no_watch),
        rig_test(a_ring_is_a_devices_mapping),
        rig_test(checks_end_with_their_subscription_and_serve_no_child),
        rig_test(a_cut_is_not_hidden_by_what_the_program_does_next),
        rig_test(checks_leave_the_program_most_of_its_mappings),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
