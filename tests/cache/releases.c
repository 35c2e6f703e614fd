/* What a release does to the cache, and where and when it may happen. */
#include "rig.h"

#include <malloc.h>
#include <signal.h>
#include <sys/shm.h>
#include <sys/time.h>

enum { LARGE = 1 << 20 };

static void discard(char *memory)
{
    assert_int_equal(madvise(memory, page, MADV_DONTNEED), 0);
}

static void unmap(char *memory)
{
    assert_int_equal(munmap(memory, page), 0);
}

static void unmap_by_number(char *memory)
{
    assert_int_equal(syscall(SYS_munmap, memory, page), 0);
}

static void map_over(char *memory)
{
    map_again(memory, 1);
}

static void move_away(char *memory)
{
    char *target = map_pages(1);
    assert_ptr_equal(mremap(memory, page, page, MREMAP_MAYMOVE | MREMAP_FIXED, target), target);
}

static void report(char *memory)
{
    assert_int_equal(reltap_report_release(rig.session, memory, page, 0), 0);
}

static void no_hit_after_any_release_of_any_page(void **state)
{
    void (*const ways[])(char *) = {discard, unmap, unmap_by_number, map_over, move_away, report};
    rig_open((reltap_cache_options){0});
    for (size_t way = 0; way < COUNT(ways); way++) {
        for (size_t victim = 0; victim < 3; victim++) {
            char *memory = map_pages(4);
            uint64_t key = use(memory, 3 * page), beside = use(memory + 3 * page, page);
            ways[way](memory + victim * page);
            assert_true(use(memory + (victim + 1) % 3 * page, page) != key);
            assert_int_equal(use(memory + 3 * page, page), beside);
        }
    }
    assert_int_equal(statistics().invalidations, 3 * COUNT(ways));
}

static void no_region_outlives_free_shmdt_or_truncation(void **state)
{
    rig_open((reltap_cache_options){0});
    char *block = malloc(LARGE);
    use(block, LARGE);
    free(block);
    assert_int_equal(statistics().regions, 0);

    int segment = shmget(IPC_PRIVATE, page, 0600);
    char *attached = shmat(segment, NULL, 0);
    assert_int_equal(shmctl(segment, IPC_RMID, NULL), 0);
    use(attached, page);
    assert_int_equal(shmdt(attached), 0);
    assert_int_equal(statistics().regions, 0);

    int file = memfd_create("cached", 0);
    assert_int_equal(ftruncate(file, page), 0);
    use(mmap(NULL, page, PROT_READ, MAP_SHARED, file, 0), page);
    assert_int_equal(ftruncate(file, 0), 0);
    assert_int_equal(statistics().regions, 0);
    close(file);
}

static atomic_uint allocations;

static void count_allocation(const reltap_event *event, void *data)
{
    allocations++;
}

static void a_release_neither_deregisters_nor_allocates(void **state)
{
    rig_open((reltap_cache_options){0});
    char *memory = map_pages(2);
    use(memory, page);
    use(memory + page, page);
    listen_for(RELTAP_EVENT_MAP, 0, count_allocation);
    size_t heap = mallinfo2().uordblks;
    allocations = 0;
    unmap(memory);
    assert_int_equal(allocations, 0);
    assert_int_equal(mallinfo2().uordblks, heap);
    assert_int_equal(live(), 2);
    assert_int_equal(use(memory + page, page), 2);
    assert_int_equal(live(), 1);
}

static void a_holder_keeps_its_region_through_a_partial_release(void **state)
{
    rig_open((reltap_cache_options){0});
    char *memory = map_pages(4);
    const reltap_region *held = get(memory, 4 * page, READ);
    map_over(memory + 3 * page);
    assert_int_equal(use(memory, 4 * page), 2);
    assert_true(held->key == 1 && held->address == memory && held->length == 4 * page);
    assert_int_equal(live(), 2);
    put(held);
    assert_int_equal(live(), 1);

    held = get(memory, page, READ);
    discard(memory);
    put(held);
    assert_int_equal(live(), 0);
}

static void too_many_pending_releases_flush_everything(void **state)
{
    enum { FEW = 500, MANY = 2000 };
    rig_open((reltap_cache_options){0});
    char *memory = map_pages(2 * MANY + 1), *bystander = memory + 2 * page * MANY;
    for (size_t i = 0; i <= MANY; i++)
        use(memory + 2 * i * page, page);
    for (size_t i = 0; i < FEW; i++)
        discard(memory + 2 * i * page);
    assert_int_equal(use(bystander, page), MANY + 1);
    for (size_t i = FEW; i < MANY; i++)
        discard(memory + 2 * i * page);
    assert_int_equal(use(bystander, page), MANY + 2);
    assert_int_equal(live(), 1);
    assert_int_equal(statistics().overflows, 1);
    assert_int_equal(use(bystander, page), MANY + 2);
}

static void any_number_of_releases_of_one_buffer_forget_one_region(void **state)
{
    enum { ROUNDS = 2000, PAGES = 2 * ROUNDS };
    rig_open((reltap_cache_options){0});
    char *memory = map_pages(PAGES + 1), *bystander = memory + PAGES * page;
    use(bystander, page);
    for (int pattern = 0; pattern < 3; pattern++) {
        use(memory, PAGES * page);
        for (size_t i = 0; i < ROUNDS; i++) {
            /* The same page, a growing range, and pages that do not touch. */
            char *start = pattern == 2 ? memory + 2 * i * page : memory;
            assert_int_equal(madvise(start, pattern == 1 ? (i + 1) * page : page, MADV_DONTNEED),
                             0);
        }
        assert_int_equal(use(bystander, page), 1);
        assert_int_equal(live(), 1);
    }
}

static char *victim;

static int release_the_victim(const reltap_region *region)
{
    discard(victim);
    return 0;
}

static void a_release_during_a_registration_keeps_it_out_of_the_cache(void **state)
{
    rig_open((reltap_cache_options){0});
    victim = map_pages(3);
    use(victim, 2 * page);
    rig.on_register = release_the_victim;
    const reltap_region *merged = get(victim + page, 2 * page, READ);
    rig.on_register = NULL;
    assert_int_equal(use(victim, page), 3);
    put(merged);
    assert_int_equal(live(), 1);
}

static atomic_int announced, may_release;

static void stall_the_release(const reltap_event *event, void *data)
{
    if (event->address != victim)
        return;
    announced = true;
    await(&may_release, 1);
}

static void *discard_victim(void *unused)
{
    discard(victim);
    return NULL;
}

/* The release is stalled just before the cache hears of it, and then just after. */
static void pages_that_are_about_to_go_are_not_cached_by_a_merge(void **state)
{
    rig_open((reltap_cache_options){0});
    for (int priority = -1; priority <= 1; priority += 2) {
        victim = map_pages(3);
        announced = may_release = false;
        use(victim, 2 * page);
        reltap_subscription *staller =
            listen_for(RELTAP_EVENT_RELEASE, priority, stall_the_release);
        pthread_t thread = spawn(discard_victim, NULL);
        await(&announced, 1);
        uint64_t key = use(victim + page, 2 * page);
        may_release = true;
        join(thread);
        assert_true(use(victim, page) > key);
        assert_int_equal(reltap_unsubscribe(staller), 0);
    }
}

static pthread_mutex_t driver = PTHREAD_MUTEX_INITIALIZER;

static void churn_under_the_drivers_lock(const reltap_region *region)
{
    pthread_mutex_lock(&driver);
    void *volatile block = malloc(LARGE);
    free(block);
    discard(victim);
    pthread_mutex_unlock(&driver);
}

static int register_with_churn(const reltap_region *region)
{
    churn_under_the_drivers_lock(region);
    return 0;
}

static void *use_heap_blocks(void *unused)
{
    for (int i = 0; i < 500; i++) {
        char *block = malloc(LARGE);
        use(block, LARGE);
        use(victim, page);
        pthread_mutex_lock(&driver);
        free(block);
        pthread_mutex_unlock(&driver);
    }
    return NULL;
}

static void a_driver_may_free_and_unmap_under_its_own_lock(void **state)
{
    rig_open((reltap_cache_options){.max_regions = 4});
    victim = map_pages(1);
    rig.on_register = register_with_churn;
    rig.on_deregister = churn_under_the_drivers_lock;
    pthread_t thread = spawn(use_heap_blocks, NULL);
    use_heap_blocks(NULL);
    join(thread);
    assert_int_equal(statistics().hits, 0);
}

static atomic_uint signals;

static void release_in_handler(int signal)
{
    madvise(victim, page, MADV_DONTNEED);
    signals++;
}

static void a_signal_handler_may_release_while_the_cache_is_at_work(void **state)
{
    rig_open((reltap_cache_options){.max_regions = 4});
    victim = map_pages(8);
    signal(SIGALRM, release_in_handler);
    setitimer(ITIMER_REAL, &(struct itimerval){{0, 500}, {0, 500}}, NULL);
    for (unsigned i = 0; signals < 500; i++) {
        uint64_t key = use(victim, page);
        unsigned before = signals;
        use(victim + (1 + i % 7) * page, page);
        if (signals != before)
            assert_true(use(victim, page) != key);
    }
    setitimer(ITIMER_REAL, &(struct itimerval){0}, NULL);
}

int main(void)
{
    mallopt(M_MMAP_THRESHOLD, LARGE / 4);
    mallopt(M_ARENA_MAX, 1); /* in glibc 2.43 a thread's own arena has room for a LARGE block */
    const struct CMUnitTest tests[] = {
        rig_test(no_hit_after_any_release_of_any_page),
        rig_test(no_region_outlives_free_shmdt_or_truncation),
        rig_test(a_release_neither_deregisters_nor_allocates),
        rig_test(a_holder_keeps_its_region_through_a_partial_release),
        rig_test(too_many_pending_releases_flush_everything),
        rig_test(any_number_of_releases_of_one_buffer_forget_one_region),
        rig_test(a_release_during_a_registration_keeps_it_out_of_the_cache),
        rig_test(pages_that_are_about_to_go_are_not_cached_by_a_merge),
        rig_test(a_driver_may_free_and_unmap_under_its_own_lock),
        rig_test(a_signal_handler_may_release_while_the_cache_is_at_work),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
