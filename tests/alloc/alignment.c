/* Aligned allocation. The boundaries asked for are wider than any allocator gives by itself. */
#include "harness/listener.h"

#define WIDE (128 * KIB)
#define WIDER (512 * KIB)
#define FROM (20 * KIB)

enum { SAMPLES = 24 };

/* The alignment that all of a number of blocks have. They are kept, so that each is a new one. */
static size_t alignment_by(void *(*allocate)(size_t), size_t size)
{
    uintptr_t bits = 0;
    for (int i = 0; i < SAMPLES; i++) {
        void *block = allocate(size);
        assert_non_null(block);
        bits |= (uintptr_t)block;
    }
    return bits & -bits;
}

/* Not inlined, or the compiler may read the address of malloc once for the whole test. */
__attribute__((noinline)) static size_t alignment_of(size_t size)
{
    return alignment_by(malloc, size);
}

static reltap_alignment *request(size_t bytes, size_t from)
{
    reltap_alignment *made = NULL;
    assert_ok(reltap_request_alignment(session(), bytes, from, &made));
    return made;
}

static void it_is_off_until_asked_and_applies_from_the_size_given(void)
{
    listen_to(RELTAP_EVENT_ALLOCATE, 0);
    assert_true(alignment_of(FROM) < WIDE);
    request(WIDE, FROM);
    assert_true(alignment_of(FROM) >= WIDE);
    assert_true(alignment_of(MIB) >= WIDE);
    assert_true(alignment_of(FROM - 1) < WIDE);
}

static void the_strictest_live_request_for_the_size_wins(void)
{
    reltap_alignment *wider = request(WIDER, 2 * FROM), *wide = request(WIDE, FROM);
    assert_in_range(alignment_of(FROM), WIDE, WIDER - 1);
    assert_true(alignment_of(2 * FROM) >= WIDER);
    assert_ok(reltap_withdraw_alignment(wider));
    assert_in_range(alignment_of(2 * FROM), WIDE, WIDER - 1);
    assert_ok(reltap_withdraw_alignment(wide));
    assert_true(alignment_of(2 * FROM) < WIDE);
    /* Other allocators trust a sized delete, which must stay hooked for the blocks that live on. */
    assert_true(getenv("LD_PRELOAD") || statistics().relocations == 0);
}

static void a_request_ends_with_its_session(void)
{
    request(WIDE, FROM);
    void *block = malloc(FROM);
    close_session();
    assert_true(alignment_of(FROM) < WIDE);
    free(block);
    request(WIDE, FROM);
    assert_true(alignment_of(FROM) >= WIDE);
}

static void *dirty_and_calloc(size_t size)
{
    free(memset(malloc(size), 0xff, size));
    char *block = calloc(size / 4, 4);
    for (size_t i = 0; i < size; i++)
        assert_int_equal(block[i], 0);
    return block;
}

static void calloc_is_aligned_and_zeroed(void)
{
    static volatile size_t half = SIZE_MAX / 2;
    request(WIDE, FROM);
    assert_true(alignment_by(dirty_and_calloc, FROM) >= WIDE);
    assert_null(calloc(half + 1 + FROM, 2)); /* would wrap to a size that qualifies */
}

static size_t old_size;

static void *fill_and_realloc(size_t size)
{
    char *old = old_size ? memset(malloc(old_size), 'x', old_size) : NULL;
    char *block = realloc(old, size);
    for (size_t i = 0; i < size && i < old_size; i++)
        assert_int_equal(block[i], 'x');
    return block;
}

static void realloc_is_aligned_and_keeps_the_contents(void)
{
    static const size_t sizes[] = {0, 100, FROM, 10 * FROM};
    request(WIDE, FROM);
    for (size_t i = 0; i < COUNT(sizes); i++) {
        old_size = sizes[i];
        assert_true(alignment_by(fill_and_realloc, 2 * FROM) >= WIDE);
    }
}

static void a_failed_realloc_leaves_the_block(void)
{
    static volatile size_t too_much = PTRDIFF_MAX - MIB;
    static char *volatile block;
    request(WIDE, FROM);
    block = strdup("still here");
    assert_null(realloc(block, too_much));
    assert_int_equal(peek(block), 's');
}

static void every_form_of_new_is_aligned_and_can_be_deleted(void)
{
    void *cxx = load_cxx();
    void *(*new_by_form)(int, size_t) = find(cxx, "new_by_form");
    void (*delete_by_form)(int, void *, size_t) = find(cxx, "delete_by_form");
    request(WIDE, FROM);
    void *block;
    for (int form = 0; (block = new_by_form(form, FROM)); form++) {
        assert_int_equal((uintptr_t)block % WIDE, 0);
        delete_by_form(form, block, FROM);
        /* A sized delete must not have put it among blocks of another size. */
        void *again = malloc(FROM - 1);
        free(memset(again, 0, FROM - 1));
    }
}

static void an_aligned_allocation_is_still_one_event(void)
{
    request(WIDE, FROM);
    struct listener *listener = listen_to(RELTAP_EVENT_ALLOCATE | RELTAP_EVENT_FREE, 0);
    listener->count = 0;
    void *block = calloc(1, FROM);
    reltap_event event = only_event(listener, RELTAP_EVENT_ALLOCATE, block);
    assert_int_equal(event.cause, RELTAP_CAUSE_CALLOC);
    assert_int_equal(event.length, FROM);
    void *grown = realloc(block, 9 * FROM);
    assert_int_equal(listener->count, 3);
    assert_ptr_equal(listener->events[2].address, grown);
    free(grown);
}

static void a_private_allocator_is_not_given_foreign_blocks(void)
{
    request(WIDE, FROM);
    void *object = load(FIXTURE("private_heap"), RTLD_LAZY | RTLD_DEEPBIND);
    assert_true(((bool (*)(size_t))find(object, "uses_own_heap"))(FROM));
}

static void the_users_off_beats_a_request(void)
{
    setenv("RELTAP_ALIGN", "OFF", 1);
    request(WIDE, FROM);
    assert_true(alignment_of(FROM) < WIDE);
}

static void the_users_on_beats_a_stricter_request(void)
{
    setenv("RELTAP_ALIGN", "on", 1);
    request(WIDE, FROM);
    assert_true(alignment_of(12288) >= 32);
    assert_in_range(alignment_of(FROM), 32, WIDE - 1);
}

static void the_users_values_beat_a_request(void)
{
    setenv("RELTAP_ALIGN", "bytes=128KiB, From=40k", 1);
    request(WIDER, FROM);
    assert_true(alignment_of(FROM) < WIDE);
    assert_in_range(alignment_of(2 * FROM), WIDE, WIDER - 1);
}

static void bad_values_are_refused(void)
{
    assert_fails(reltap_request_alignment(session(), 48, FROM, NULL), EINVAL, "power of two");
    assert_fails(reltap_request_alignment(session(), 0, FROM, NULL), EINVAL, "power of two");
    assert_fails(reltap_request_alignment(NULL, 64, FROM, NULL), EINVAL, "");
    assert_int_equal(statistics().relocations, 0);
}

static void a_bad_setting_is_named(void)
{
    reltap_session *opened;
    setenv("RELTAP_ALIGN", "bites=64", 1);
    int result = reltap_open(NULL, &opened);
    assert_fails(result ? result : reltap_request_alignment(opened, 64, FROM, NULL), EINVAL,
                 "RELTAP_ALIGN");
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        isolated(it_is_off_until_asked_and_applies_from_the_size_given),
        isolated(the_strictest_live_request_for_the_size_wins),
        isolated(a_request_ends_with_its_session),
        isolated(calloc_is_aligned_and_zeroed),
        isolated(realloc_is_aligned_and_keeps_the_contents),
        isolated(a_failed_realloc_leaves_the_block),
        isolated(every_form_of_new_is_aligned_and_can_be_deleted),
        isolated(an_aligned_allocation_is_still_one_event),
        isolated(a_private_allocator_is_not_given_foreign_blocks),
        isolated(the_users_off_beats_a_request),
        isolated(the_users_on_beats_a_stricter_request),
        isolated(the_users_values_beat_a_request),
        isolated(bad_values_are_refused),
        isolated(a_bad_setting_is_named),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
