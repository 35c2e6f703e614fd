/* Events and alignment through the entry points that only one allocator has. Each allocator's test
 * runs where that allocator is preloaded. */
#include "harness/listener.h"

#define CALL(name, ...) ((long (*)(long, ...))find(RTLD_DEFAULT, name))(__VA_ARGS__)

static struct listener *listener;

static void start(void)
{
    listener = listen_to(RELTAP_EVENT_ALLOCATE | RELTAP_EVENT_FREE, 0);
    listener->count = 0;
}

/* The events since the last check were the FREE of `freed` and the ALLOCATE of `made`, if not 0. */
static long expect(long freed, long made, size_t length)
{
    const reltap_event *event = listener->events;
    assert_int_equal(listener->count, !!freed + !!made);
    if (freed) {
        assert_true(event->type == RELTAP_EVENT_FREE && (long)event->address == freed);
        assert_string_equal(file_at(event++->caller), "test_alloc_extras");
    }
    if (made) {
        assert_true(event->type == RELTAP_EVENT_ALLOCATE && (long)event->address == made);
        assert_int_equal(event->length, length);
        assert_string_equal(file_at(event->caller), "test_alloc_extras");
    }
    listener->count = 0;
    return made;
}

#define MAKES(length, ...) expect(0, CALL(__VA_ARGS__), length)
#define MOVES(block, length, ...) expect(block, CALL(__VA_ARGS__), length)
#define FREES(block, ...) (CALL(__VA_ARGS__), expect(block, 0, 0))

static void glibcs_raise_one_event_each(void)
{
    start();
    long block = MAKES(12, "__libc_calloc", 3, 4L);
    block = MOVES(block, 5000, "__libc_realloc", block, 5000L);
    FREES(block, "__libc_free", block);
}

/* Where neither libc nor the allocator has it, a library of ours stands in. */
static void free_sized_raises_one_event(void)
{
    void *library = load(FIXTURE("namesake"), RTLD_NOW);
    void *real = dlsym(RTLD_DEFAULT, "free_sized");
    start();
    void (*free_it)(long, size_t) = find(real ? RTLD_DEFAULT : library, "free_sized");
    long block = MAKES(12, "malloc", 12);
    free_it(block, 12);
    expect(block, 0, 0);
}

static void another_librarys_function_of_the_same_name_is_left_alone(void)
{
    void *library = load(FIXTURE("namesake"), RTLD_NOW);
    start();
    long (*add_five)(long, long, long, long, long) = find(library, "vfree");
    double (*add_two)(long, double) = find(library, "tc_malloc");
    assert_int_equal(add_five(1, 2, 3, 4, 5), 15);
    assert_true(add_two(1, 0.5) == 1.5);
    expect(0, 0, 0);
}

static void jemallocs_raise_one_event_each(void)
{
    enum { ALIGN_4096 = 12, ZERO = 0x40 };
    start();
    long block = MAKES(100, "mallocx", 100, (long)ALIGN_4096);
    assert_int_equal(block % 4096, 0);
    block = MOVES(block, 70000, "rallocx", block, 70000L, (long)(ZERO | 16));
    assert_true(block % 65536 == 0 && peek((char *)block + 69999) == 0);
    assert_true(CALL("xallocx", block, 70001L, 0L, 0L) >= 70001);
    expect(block, block, 70001);
    assert_true(CALL("xallocx", block, 1L << 50, 0L, 0L) < 1L << 50);
    FREES(block, "dallocx", block, 0L);
    block = MAKES(64, "malloc", 64);
    FREES(block, "sdallocx", block, 64L, 0L);
}

static void tcmallocs_raise_one_event_each(void)
{
    start();
    long block = MAKES(12, "tc_calloc", 3, 4L);
    block = MOVES(block, 5000, "tc_realloc", block, 5000L);
    FREES(block, "tc_free", block);
    block = MAKES(50, "tc_memalign", 256, 50L);
    FREES(block, "tc_cfree", block);
    block = MAKES(40, "tc_malloc_skip_new_handler", 40);
    FREES(block, "tc_free_sized", block, 40L);
    block = MAKES(512, "tc_newarray_aligned", 512, 64L);
    FREES(block, "tc_deletearray_sized_aligned", block, 512L, 64L);
}

static void mimallocs_raise_one_event_each(void)
{
    long heap = CALL("mi_heap_new", 0);
    start();
    long block = MAKES(12, "mi_heap_calloc_aligned_at", heap, 3L, 4L, 256L, 8L);
    block = MOVES(block, 9000, "mi_heap_recalloc_aligned_at", heap, block, 90L, 100L, 4096L, 8L);
    assert_int_equal((block + 8) % 4096, 0);
    FREES(block, "mi_free", block);
    block = MAKES(6, "mi_strdup", (long)"hello");
    block = MOVES(block, 7, "mi_expand", block, 7L);
    assert_int_equal(CALL("mi_reallocf", block, PTRDIFF_MAX), 0);
    expect(block, 0, 0);
    block = MAKES(35, "mi_new_n", 5, 7L);
    block = MOVES(block, 700, "mi_new_reallocn", block, 100L, 7L);
    long old = block;
    assert_int_equal((int)CALL("mi_reallocarr", (long)&block, 1000L, 7L), 0);
    expect(old, block, 7000);
    FREES(block, "mi_free_size", block, 7000L);
    block = MAKES(10, "mi_zalloc_small", 10);
    FREES(block, "free", block);
}

/* Freed by its size, a block that alignment moved to a larger class would be handed out as one of
 * the smaller class. */
static void an_aligned_block_goes_back_to_its_own_size_class(void)
{
    enum { SIZE = 2500, BLOCKS = 50 };
    const char *free_sized = dlsym(RTLD_DEFAULT, "sdallocx")        ? "sdallocx"
                             : dlsym(RTLD_DEFAULT, "tc_free_sized") ? "tc_free_sized"
                                                                    : "mi_free_size";
    long usable = CALL("malloc_usable_size", (long)malloc(SIZE)), blocks[BLOCKS];
    reltap_alignment *request;
    assert_ok(reltap_request_alignment(session(), 1024, 2048, &request));
    for (int i = 0; i < BLOCKS; i++)
        assert_int_equal((blocks[i] = (long)malloc(SIZE)) % 1024, 0);
    assert_ok(reltap_withdraw_alignment(request));
    for (int i = 0; i < BLOCKS; i++)
        CALL(free_sized, blocks[i], (long)SIZE, 0L);
    for (int i = 0; i < BLOCKS; i++)
        assert_int_equal(CALL("malloc_usable_size", (long)malloc(SIZE)), usable);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        dlsym(RTLD_DEFAULT, "mallocx")     ? isolated(jemallocs_raise_one_event_each)
        : dlsym(RTLD_DEFAULT, "tc_malloc") ? isolated(tcmallocs_raise_one_event_each)
        : dlsym(RTLD_DEFAULT, "mi_malloc") ? isolated(mimallocs_raise_one_event_each)
                                           : isolated(glibcs_raise_one_event_each),
        isolated(free_sized_raises_one_event),
        isolated(another_librarys_function_of_the_same_name_is_left_alone),
    };
    const struct CMUnitTest sized[] = {isolated(an_aligned_block_goes_back_to_its_own_size_class)};
    int failed = cmocka_run_group_tests(tests, NULL, NULL);
    return failed + (tests[0].initial_state != (void *)glibcs_raise_one_event_each
                         ? cmocka_run_group_tests(sized, NULL, NULL)
                         : 0);
}
