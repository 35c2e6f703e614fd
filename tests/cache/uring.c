/* Real bytes, through io_uring's fixed buffers. */
#include "model.h"

#include <liburing.h>
#include <malloc.h>
#include <reltap/uring.h>

static struct io_uring ring;
static reltap_uring *uring;
static pthread_mutex_t ring_lock = PTHREAD_MUTEX_INITIALIZER;
static int file;

static void open_ring_with(uint32_t slots, unsigned flags, bool by_descriptor)
{
    int result = io_uring_queue_init(2, &ring, flags);
    if (result < 0)
        skip_because("io_uring is denied: %s", strerror(-result));
    const reltap_uring_options options = {.size = sizeof options, .entries = slots};
    if (by_descriptor ? reltap_uring_open_descriptor(ring.ring_fd, &options, &uring)
                      : reltap_uring_open(&ring, &options, &uring))
        skip_because("%s", reltap_error());
    file = memfd_create("sent", 0);
    rig_open_anyway((reltap_cache_options){.register_region = reltap_uring_register,
                                           .deregister_region = reltap_uring_deregister,
                                           .data = uring});
}

static void open_ring(uint32_t slots)
{
    open_ring_with(slots, 0, false);
}

static int close_ring(void **state)
{
    rig_close(state);
    if (uring) {
        assert_int_equal(reltap_uring_close(uring), 0);
        io_uring_queue_exit(&ring);
        close(file);
    }
    uring = NULL;
    return 0;
}
#define ring_test(name) cmocka_unit_test_teardown(name, close_ring)

/* Returns what the kernel finds at the address through a fixed buffer, or a negative errno. */
static int64_t read_through(uint64_t key, const void *address)
{
    int64_t word = 0;
    pthread_mutex_lock(&ring_lock);
    io_uring_prep_write_fixed(io_uring_get_sqe(&ring), file, address, sizeof word, 0, (int)key);
    struct io_uring_cqe *cqe;
    assert_int_equal(io_uring_submit(&ring), 1);
    assert_int_equal(io_uring_wait_cqe(&ring, &cqe), 0);
    if (cqe->res < 0)
        word = cqe->res;
    else
        assert_int_equal(pread(file, &word, sizeof word, 0), sizeof word);
    io_uring_cqe_seen(&ring, cqe);
    pthread_mutex_unlock(&ring_lock);
    return word;
}

static bool reaches(uint64_t key, void *address)
{
    static _Atomic int64_t tokens;
    int64_t token = ++tokens;
    *(volatile int64_t *)address = token;
    return read_through(key, address) == token;
}

static bool sends_fresh_bytes(char *memory, size_t length)
{
    const reltap_region *region = get(memory, length, READ);
    bool fresh = reaches(region->key, memory) && reaches(region->key, memory + length - 8);
    put(region);
    return fresh;
}

static void a_held_region_keeps_the_old_pages_and_a_new_get_has_the_new(void **state)
{
    open_ring(0);
    char *memory = map_pages(1);
    const reltap_region *old = get(memory, page, READ);
    uint64_t key = old->key;
    *(int64_t *)memory = 42;
    map_again(memory, 1);
    assert_true(sends_fresh_bytes(memory, page));
    assert_int_equal(read_through(key, memory), 42);
    put(old);
    assert_int_equal(read_through(key, memory), -EFAULT);
}

static bool bytes_match(const reltap_region *region, size_t first, size_t count, unsigned thread)
{
    for (size_t i = first; i < first + count; i++)
        if (!reaches(region->key, model_memory + i * page + page / 2 + thread * sizeof(int64_t)))
            return false;
    return true;
}

static void no_bytes_are_stale_in_the_model(void **state)
{
    open_ring(4 * MODEL_THREADS + 4);
    need_caching();
    model_run(bytes_match, 2500);
}

static void *send_heap_blocks(void *argument)
{
    enum { BLOCKS = 4 };
    char *blocks[BLOCKS] = {0};
    size_t lengths[BLOCKS] = {0};
    unsigned seed = (uintptr_t)argument;
    uintptr_t stale = 0;
    for (int step = 0; step < 1500; step++) {
        unsigned i = rand_r(&seed) % BLOCKS, choice = rand_r(&seed) % 8;
        if (choice == 0) {
            free(blocks[i]);
            blocks[i] = NULL;
            malloc_trim(0);
        }
        if (!blocks[i] || choice == 1) {
            lengths[i] = (size_t)8 << rand_r(&seed) % 16;
            char *block = realloc(blocks[i], lengths[i]);
            assert_non_null(block);
            blocks[i] = block;
        }
        stale += !sends_fresh_bytes(blocks[i], lengths[i]);
    }
    for (int i = 0; i < BLOCKS; i++)
        free(blocks[i]);
    return (void *)stale;
}

static void no_bytes_are_stale_as_the_heap_grows_and_shrinks(void **state)
{
    open_ring(0);
    need_caching();
    mallopt(M_MMAP_THRESHOLD, 100000);
    pthread_t thread = spawn(send_heap_blocks, (void *)1);
    void *stale_here = send_heap_blocks((void *)2);
    void *stale = join(thread);
    assert_true(!stale && !stale_here);
    assert_true(statistics().hits && statistics().invalidations);
}

static char *victim;
static atomic_int announced, may_release;

static void stall_the_release(const reltap_event *event, void *data)
{
    if (event->address != victim || event->flags & RELTAP_FLAG_LATE)
        return;
    announced = true;
    await(&may_release, 1);
}

static void *release_victim(void *by_mapping_over)
{
    if (by_mapping_over)
        map_again(victim, 1);
    else
        assert_int_equal(madvise(victim, page, MADV_DONTNEED), 0);
    return NULL;
}

/* A later subscriber stalls the release after the cache's turn to hear of it, and before its system
 * call. The cache may have had no region there, or one that this release has just ended. */
static void pages_pinned_between_an_event_and_its_system_call_are_not_hit(void **state)
{
    open_ring(0);
    need_caching();
    listen_for(RELTAP_EVENT_RELEASE, 1, stall_the_release);
    for (int round = 0; round < 4; round++) {
        victim = map_pages(1);
        announced = may_release = false;
        if (round / 2)
            use(victim, page);
        pthread_t thread = spawn(release_victim, round % 2 ? victim : NULL);
        await(&announced, 1);
        const reltap_region *pinned = get(victim, page, READ);
        assert_true(reaches(pinned->key, victim));
        may_release = true;
        join(thread);
        assert_false(reaches(pinned->key, victim));
        assert_true(sends_fresh_bytes(victim, page));
        put(pinned);
    }
}

static void a_full_table_evicts_unless_every_slot_is_held(void **state)
{
    open_ring(2);
    char *memory = map_pages(8);
    for (size_t i = 0; i < 8; i++)
        assert_true(sends_fresh_bytes(memory + i * page, page));
    get(memory, page, READ);
    get(memory + page, page, READ);
    const reltap_region *region;
    assert_int_equal(reltap_cache_get(rig.cache, memory + 2 * page, 1, READ, &region), -ENOSPC);
    assert_contains(reltap_error(), "every slot");
}

/* The buffer is one small file mapped again and again, so it needs little memory. */
static void a_buffer_may_be_as_large_as_the_kernel_allows(void **state)
{
    const size_t part = 4 * MIB, length = 1024 * MIB + part;
    open_ring(0);
    int backing = memfd_create("part", 0);
    assert_int_equal(ftruncate(backing, (off_t)part), 0);
    char *memory = mmap(NULL, length, PROT_NONE, ANONYMOUS, -1, 0);
    for (char *at = memory; at < memory + length; at += part)
        assert_ptr_equal(mmap(at, part, READ_WRITE, MAP_SHARED | MAP_FIXED, backing, 0), at);
    close(backing);

    struct io_uring plain;
    assert_int_equal(io_uring_queue_init(2, &plain, 0), 0);
    int answer = io_uring_register_buffers(&plain, &(struct iovec){memory, length}, 1);
    io_uring_unregister_buffers(&plain);
    io_uring_queue_exit(&plain);
    printf("the kernel's answer to over 1 GiB: %s\n", strerror(-answer));

    const reltap_region *region;
    assert_int_equal(reltap_cache_get(rig.cache, memory, length, READ, &region), answer);
    if (answer == 0)
        assert_true(reaches(region->key, memory + length - 8));
    else
        assert_contains(reltap_error(), answer == -ENOMEM ? "RLIMIT_MEMLOCK" : "this kernel");
    munmap(memory, length);
}

static void try_the_parents_ring(void *held)
{
    const reltap_region *region;
    assert_int_equal(reltap_cache_get(rig.cache, map_pages(1), page, READ, &region), -EPERM);
    assert_contains(reltap_error(), "parent");
    put(held);
    close_ring(NULL);
    open_ring(0);
    assert_true(sends_fresh_bytes(map_pages(1), page));
}

static void a_child_leaves_the_parents_buffers_alone_and_they_still_hit(void **state)
{
    open_ring(0);
    char *memory = map_pages(2);
    const reltap_region *held = get(memory, page, READ);
    assert_true(sends_fresh_bytes(memory + page, page));
    in_child(try_the_parents_ring, (void *)held, PATIENCE_SECONDS);
    assert_true(reaches(held->key, memory));
    assert_true(sends_fresh_bytes(memory + page, page));
    assert_int_equal(statistics().registrations, statistics().caching ? 2 : 3);
    assert_true(sends_fresh_bytes(memory, 2 * page));
}

static void shared_bytes_are_fresh_after_another_process_cuts_them(void **state)
{
    open_ring(0);
    char *memory = mmap(NULL, 2 * page, READ_WRITE, MAP_SHARED | MAP_ANONYMOUS, -1, 0);
    const reltap_region *old = get(memory, 2 * page, READ);
    cut_from_another_process(memory + page);
    assert_false(reaches(old->key, memory + page));
    assert_true(sends_fresh_bytes(memory, 2 * page));
}

static void a_descriptor_serves_as_a_ring(void **state)
{
    open_ring_with(0, 0, true);
    assert_true(sends_fresh_bytes(map_pages(1), page));
    reltap_uring *second;
    assert_int_equal(reltap_uring_open_descriptor(-1, NULL, &second), -EBADF);
    assert_int_equal(reltap_uring_open_descriptor(file, NULL, &second), -EOPNOTSUPP);
    assert_contains(reltap_error(), "not an io_uring");
    assert_int_equal(reltap_uring_open_descriptor(ring.ring_fd, NULL, NULL), -EINVAL);
}

static void *flush(void *unused)
{
    assert_int_equal(reltap_cache_flush(rig.cache), 0);
    assert_string_equal(reltap_error(), "");
    return NULL;
}

static void a_buffer_that_cannot_be_unpinned_is_logged(void **state)
{
    enum { SINGLE_ISSUER = 1 << 12 }; /* which liburing 2.2 lacks */
    open_ring_with(0, SINGLE_ISSUER, false);
    need_caching();
    assert_true(sends_fresh_bytes(map_pages(1), page));
    join(spawn(flush, NULL));
    assert_contains(rig.log, "may stay pinned: the ring has IORING_SETUP_SINGLE_ISSUER");
    assert_int_equal(statistics().failed_deregistrations, 1);
}

static void refusals_name_their_cause(void **state)
{
    open_ring(1);
    reltap_uring *second = NULL;
    assert_int_equal(reltap_uring_open(&ring, NULL, &second), -EBUSY);
    assert_contains(reltap_error(), "already");
    assert_int_equal(reltap_uring_open(NULL, NULL, &second), -EINVAL);
    reltap_uring_options options[2] = {{.size = 0}, {.entries = 1}};
    assert_int_equal(reltap_uring_open(&ring, options, &second), -EINVAL);
    assert_contains(reltap_error(), "size");
    options->size = sizeof options;
    assert_int_equal(reltap_uring_open(&ring, options, &second), -E2BIG);
    *options = (reltap_uring_options){.size = sizeof *options, .entries = UINT32_MAX};
    assert_int_equal(reltap_uring_open(&ring, options, &second), -EINVAL);
    assert_contains(reltap_error(), "`entries`");
    assert_int_equal(reltap_uring_close(second), 0);

    char *memory = map_pages(2);
    const reltap_region *region;
    assert_int_equal(mprotect(memory, page, PROT_READ), 0);
    assert_int_equal(reltap_cache_get(rig.cache, memory, page, READ, &region), -EFAULT);
    assert_contains(reltap_error(), "writable");
    assert_true(sends_fresh_bytes(memory + page, page));
}

static void only_the_registrar_links_liburing_and_it_exports_only_its_abi(void **state)
{
    struct outcome core = run_shell("readelf -d " BUILD_DIR "/lib/libreltap.so.1");
    assert_contains(core.out, "libc.so");
    assert_null(strstr(core.out, "uring"));
    struct outcome exports =
        run_shell("readelf -W --dyn-syms " BUILD_DIR "/lib/libreltap-uring.so.1 | awk '$5 ~ "
                  "/GLOBAL|WEAK/ && !/ (UND|ABS) / { print $NF }' | LC_ALL=C sort");
    assert_string_equal(exports.out, "reltap_uring_close@@RELTAP_URING_1.0\n"
                                     "reltap_uring_deregister@@RELTAP_URING_1.0\n"
                                     "reltap_uring_open@@RELTAP_URING_1.0\n"
                                     "reltap_uring_open_descriptor@@RELTAP_URING_1.2\n"
                                     "reltap_uring_register@@RELTAP_URING_1.0\n");
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        ring_test(a_held_region_keeps_the_old_pages_and_a_new_get_has_the_new),
        ring_test(no_bytes_are_stale_in_the_model),
        ring_test(no_bytes_are_stale_as_the_heap_grows_and_shrinks),
        ring_test(pages_pinned_between_an_event_and_its_system_call_are_not_hit),
        ring_test(a_full_table_evicts_unless_every_slot_is_held),
        ring_test(a_buffer_may_be_as_large_as_the_kernel_allows),
        ring_test(a_child_leaves_the_parents_buffers_alone_and_they_still_hit),
        ring_test(shared_bytes_are_fresh_after_another_process_cuts_them),
        ring_test(a_descriptor_serves_as_a_ring),
        ring_test(a_buffer_that_cannot_be_unpinned_is_logged),
        ring_test(refusals_name_their_cause),
        cmocka_unit_test(only_the_registrar_links_liburing_and_it_exports_only_its_abi),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
