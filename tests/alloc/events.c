/* ALLOCATE and FREE events, under whichever allocator is loaded. */
#include "harness/listener.h"

#include <link.h>
#include <malloc.h>

#define SELF "test_alloc_events"
#define BOTH (RELTAP_EVENT_ALLOCATE | RELTAP_EVENT_FREE)

static struct listener *listener;
static size_t checked;

/* Not a constant, so that the compiler has no opinion of the calls that must fail. */
static volatile size_t too_much = PTRDIFF_MAX - 4096;

static void start(void)
{
    listener = listen_to(BOTH, 0);
    checked = listener->count;
}

/* The next event is this one. */
static reltap_event expect(uint32_t type, uint32_t cause, uintptr_t address, size_t length)
{
    assert_true(checked < listener->count);
    reltap_event event = listener->events[checked++];
    assert_int_equal(event.type, type);
    assert_string_equal(reltap_cause_name(event.cause), reltap_cause_name(cause));
    assert_int_equal((uintptr_t)event.address, address);
    assert_int_equal(event.length, length);
    return event;
}

static void expect_no_more(void)
{
    assert_int_equal(listener->count, checked);
}

static void expect_only(uint32_t type, uint32_t cause, uintptr_t address, size_t length,
                        const char *caller)
{
    reltap_event event = expect(type, cause, address, length);
    assert_int_equal(event.flags, 0);
    assert_string_equal(file_at(event.caller), caller);
    expect_no_more();
}

static void expect_allocated_and_free(void *block, uint32_t cause, size_t length,
                                      const char *caller)
{
    uintptr_t address = (uintptr_t)block;
    expect_only(RELTAP_EVENT_ALLOCATE, cause, address, length, caller);
    free(block);
    expect_only(RELTAP_EVENT_FREE, RELTAP_CAUSE_FREE, address, 0, SELF);
}

static void each_c_function_raises_one_event(void)
{
    Dl_info of_free, of_aligned;
    bool whole_allocator = dladdr(find(RTLD_NEXT, "free"), &of_free) &&
                           dladdr(find(RTLD_NEXT, "aligned_alloc"), &of_aligned) &&
                           of_free.dli_fbase == of_aligned.dli_fbase;
    start();
    expect_allocated_and_free(malloc(100), RELTAP_CAUSE_MALLOC, 100, SELF);
    expect_allocated_and_free(malloc(LARGE_BLOCK), RELTAP_CAUSE_MALLOC, LARGE_BLOCK, SELF);
    expect_allocated_and_free(calloc(7, 9), RELTAP_CAUSE_CALLOC, 63, SELF);
    expect_allocated_and_free(realloc(NULL, 30), RELTAP_CAUSE_REALLOC, 30, SELF);
    expect_allocated_and_free(reallocarray(NULL, 5, 8), RELTAP_CAUSE_REALLOC, 40, SELF);
    expect_allocated_and_free(memalign(128, 50), RELTAP_CAUSE_MEMALIGN, 50, SELF);
    if (whole_allocator) /* conda-forge's jemalloc leaves this one to glibc */
        expect_allocated_and_free(aligned_alloc(64, 192), RELTAP_CAUSE_MEMALIGN, 192, SELF);
    expect_allocated_and_free(valloc(10), RELTAP_CAUSE_MEMALIGN, 10, SELF);
    void *block = NULL;
    assert_int_equal(posix_memalign(&block, 256, 70), 0);
    expect_allocated_and_free(block, RELTAP_CAUSE_MEMALIGN, 70, SELF);
    /* Not freed, since jemalloc leaves this one function to glibc. */
    expect_only(RELTAP_EVENT_ALLOCATE, RELTAP_CAUSE_MEMALIGN, (uintptr_t)pvalloc(page), page, SELF);
}

static void libcs_own_allocations_are_heard(void)
{
    start();
    char *text = NULL;
    assert_int_equal(asprintf(&text, "%d", 12345), 5);
    assert_string_equal(file_at(listener->events[listener->count - 1].caller), "libc.so.6");
    assert_int_equal(
        heard(listener, RELTAP_EVENT_ALLOCATE, text) - heard(listener, RELTAP_EVENT_FREE, text), 1);
    checked = listener->count;
    char *copy = strdup(text);
    if (strcmp(file_at(find(RTLD_DEFAULT, "strdup")), "libc.so.6") == 0)
        expect_allocated_and_free(copy, RELTAP_CAUSE_MALLOC, 6, "libc.so.6");
    else /* mimalloc brings its own */
        expect_allocated_and_free(copy, RELTAP_CAUSE_MALLOC, 6, SELF);
    free(text);
}

static void a_later_library_is_heard(void)
{
    start();
    void *(*allocate)(size_t) = find(load(FIXTURE("releaser"), RTLD_LAZY), "allocate");
    checked = listener->count;
    expect_allocated_and_free(allocate(33), RELTAP_CAUSE_MALLOC, 33, "releaser.so");
}

static void each_form_of_new_and_delete_raises_one_event(void)
{
    enum { FORMS = 12, SIZE = 512 };
    start();
    void *cxx = load_cxx();
    void *(*new_by_form)(int, size_t) = find(cxx, "new_by_form");
    void (*delete_by_form)(int, void *, size_t) = find(cxx, "delete_by_form");
    checked = listener->count;
    for (int form = 0; form < FORMS; form++) {
        void *block = new_by_form(form, SIZE);
        expect_only(RELTAP_EVENT_ALLOCATE, RELTAP_CAUSE_NEW, (uintptr_t)block, SIZE, "cxx.so");
        delete_by_form(form, block, SIZE);
        expect_only(RELTAP_EVENT_FREE, RELTAP_CAUSE_DELETE, (uintptr_t)block, 0, "cxx.so");
    }
}

static void events_go_on_after_new_has_thrown(void)
{
    bool (*new_throws)(size_t) = find(load_cxx(), "new_throws");
    if (dlsym(RTLD_DEFAULT, "mi_malloc"))
        give_up("Debian's mimalloc aborts where new would throw");
    start();
    assert_true(new_throws(too_much));
    checked = listener->count;
    expect_allocated_and_free(malloc(10), RELTAP_CAUSE_MALLOC, 10, SELF);
}

static void realloc_frees_and_then_allocates(void)
{
    char *block = malloc(100);
    start();
    static const size_t sizes[] = {99, MIB, 3};
    for (size_t i = 0; i < COUNT(sizes); i++) {
        uintptr_t old = (uintptr_t)block;
        char *resized = i % 2 ? reallocarray(block, sizes[i], 1) : realloc(block, sizes[i]);
        block = resized;
        expect(RELTAP_EVENT_FREE, RELTAP_CAUSE_REALLOC, old, 0);
        expect_only(RELTAP_EVENT_ALLOCATE, RELTAP_CAUSE_REALLOC, (uintptr_t)block, sizes[i], SELF);
    }
    free(block);
}

static void realloc_to_nothing_is_not_taken_for_a_failure(void)
{
    static volatile size_t nothing;
    char *block = malloc(100);
    uintptr_t old = (uintptr_t)block;
    start();
    char *left = realloc(block, nothing);
    expect(RELTAP_EVENT_FREE, RELTAP_CAUSE_REALLOC, old, 0);
    if (left)
        expect_allocated_and_free(left, RELTAP_CAUSE_REALLOC, 0, SELF);
    expect_no_more();
}

static void a_failed_realloc_restores_the_block(void)
{
    static char *volatile block;
    uintptr_t address = (uintptr_t)(block = malloc(100));
    errno = 0;
    assert_null(realloc(block, too_much));
    int unhooked_error = errno;
    start();
    errno = 0;
    assert_null(realloc(block, too_much));
    assert_int_equal(errno, unhooked_error);
    expect(RELTAP_EVENT_FREE, RELTAP_CAUSE_REALLOC, address, 0);
    assert_int_equal(expect(RELTAP_EVENT_ALLOCATE, RELTAP_CAUSE_REALLOC, address, 0).flags,
                     RELTAP_FLAG_RESTORED);
    expect_no_more();
}

static void other_failures_and_null_raise_nothing(void)
{
    start();
    void *untouched = &untouched;
    assert_null(malloc(too_much));
    assert_int_equal(errno, ENOMEM);
    assert_null(calloc(too_much, 4));
    assert_null(reallocarray(NULL, too_much, 4));
    assert_int_equal(posix_memalign(&untouched, 3, 8), EINVAL);
    free(NULL);
    expect_no_more();
}

static void ignore_call(reltap_call *call, void *data)
{
}

static void reltaps_own_allocations_are_not_the_programs(void)
{
    start();
    reltap_subscription *watcher = listen_to_watched()->subscription;
    checked = listener->count;
    coverage_of(watcher);
    assert_ok(reltap_remove_hook(hook_signature("int getppid(void)", ignore_call, NULL)));
    assert_ok(reltap_request_alignment(session(), 64, MIB, NULL));
    assert_ok(reltap_unsubscribe(watcher));
    expect_no_more();
}

static char *inside_own_block;

static void allocate_inside(const reltap_event *event, void *data)
{
    char *block = malloc(LARGE_BLOCK);
    inside_own_block = page_above(block + MIB);
    munmap(data, page);
    free(block);
    errno = ENOTTY;
}

static void a_callback_may_allocate_and_only_its_releases_are_heard(void)
{
    free(malloc(10));
    char *unmapped = map_pages(1);
    struct listener *releases = listen_to_releases();
    start();
    subscribe(RELTAP_EVENT_ALLOCATE, 0, allocate_inside, unmapped);
    checked = listener->count;
    releases->count = 0;
    errno = EXDEV;
    expect_allocated_and_free(malloc(10), RELTAP_CAUSE_MALLOC, 10, SELF);
    assert_int_equal(errno, EXDEV);
    assert_true(releases_of(releases, unmapped) > 0);
    if (peek(inside_own_block) < 0 && statistics().sites)
        assert_true(releases_of(releases, inside_own_block) > 0);
}

static void the_allocator_is_patched_only_while_someone_listens(void)
{
    setenv("RELTAP_SOURCES", "auto", 1);
    need_source(listen_to_releases()->subscription, RELTAP_SOURCE_SITE);
    load(FIXTURE("private_heap"), RTLD_NOW);
    struct snapshot *slots = take_snapshot(FIXTURE("private_heap"), PF_W);
    start();
    assert_true(bytes_changed(slots) > 0);
    assert_ok(reltap_unsubscribe(listener->subscription));
    assert_int_equal(bytes_changed(slots), 0);
}

static void a_deep_bound_library_keeps_its_private_allocator(void)
{
    start();
    void *object = load(FIXTURE("private_heap"), RTLD_LAZY | RTLD_DEEPBIND);
    uintptr_t block = (uintptr_t)((void *(*)(void))find(object, "own_block"))();
    bool (*uses_own_heap)(size_t) = find(object, "uses_own_heap");
    struct listener *watcher = listen_to_watched();
    watched_pages(watcher, 1);
    checked = listener->count;
    assert_true(uses_own_heap(20));
    expect(RELTAP_EVENT_ALLOCATE, RELTAP_CAUSE_MALLOC, block, 20);
    expect(RELTAP_EVENT_FREE, RELTAP_CAUSE_FREE, block, 0);
}

/* The blocks that are live as far as the events say. */
enum { THREADS = 3, SHELF = 16, MAX_LIVE = 256, ODD_SIZE = 5 };
static pthread_mutex_t live_lock = PTHREAD_MUTEX_INITIALIZER;
static void *live[MAX_LIVE];
static size_t live_count;
static atomic_int allocated;

static void keep_books(const reltap_event *event, void *data)
{
    pthread_mutex_lock(&live_lock);
    size_t i = 0;
    while (i < live_count && live[i] != event->address)
        i++;
    if (event->type == RELTAP_EVENT_ALLOCATE) {
        assert_true(i == live_count && i < MAX_LIVE);
        live[live_count++] = event->address;
        allocated += event->length % 16 == ODD_SIZE;
    } else if (i < live_count) {
        live[i] = live[--live_count];
    }
    pthread_mutex_unlock(&live_lock);
}

enum { TRADES = 4000 };

/* Blocks pass between threads, and the large ones come back from the kernel to any of them. */
static void *trade_blocks(void *first_seed)
{
    static void *_Atomic shelf[SHELF];
    unsigned seed = (unsigned)(uintptr_t)first_seed;
    for (int i = 0; i < TRADES; i++) {
        size_t size = ((size_t)16 << rand_r(&seed) % 14) + ODD_SIZE;
        void *taken = atomic_exchange(&shelf[rand_r(&seed) % SHELF], NULL);
        void *block = realloc(taken, size);
        free(atomic_exchange(&shelf[rand_r(&seed) % SHELF], block));
    }
    return NULL;
}

static void a_free_is_heard_before_the_address_is_given_again(void)
{
    mallopt(M_ARENA_MAX, 1);
    mallopt(M_MMAP_THRESHOLD, 32 * KIB);
    subscribe(BOTH, 0, keep_books, NULL);
    pthread_t threads[THREADS];
    for (uintptr_t i = 0; i < THREADS; i++)
        threads[i] = spawn(trade_blocks, (void *)i);
    for (int i = 0; i < THREADS; i++)
        join(threads[i]);
    assert_int_equal(allocated, THREADS * TRADES);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        isolated(each_c_function_raises_one_event),
        isolated(libcs_own_allocations_are_heard),
        isolated(a_later_library_is_heard),
        isolated(each_form_of_new_and_delete_raises_one_event),
        isolated(events_go_on_after_new_has_thrown),
        isolated(realloc_frees_and_then_allocates),
        isolated(realloc_to_nothing_is_not_taken_for_a_failure),
        isolated(a_failed_realloc_restores_the_block),
        isolated(other_failures_and_null_raise_nothing),
        isolated(reltaps_own_allocations_are_not_the_programs),
        isolated(a_callback_may_allocate_and_only_its_releases_are_heard),
        isolated(the_allocator_is_patched_only_while_someone_listens),
        isolated(a_deep_bound_library_keeps_its_private_allocator),
        isolated(a_free_is_heard_before_the_address_is_given_again),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
