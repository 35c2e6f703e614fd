/* Memory runs out at each of the patcher's allocations for an object that is being loaded. The
 * program goes on, and the object is hooked or the loss of coverage is announced. */
#include "marking.h"

static reltap_object library;
static int allowed = -1; /* how many more of libreltap's allocations succeed, or -1 for all */
static int first_refused;
static int *refusals;

void *real_calloc(size_t count, size_t size) __asm__("__libc_calloc");

__attribute__((visibility("default"))) void *calloc(size_t count, size_t size)
{
    if (allowed < 0 || !holds(library.address, library.length, __builtin_return_address(0)))
        return real_calloc(count, size);
    if (allowed > 0) {
        allowed--;
        return real_calloc(count, size);
    }
    ++*refusals;
    return NULL;
}

static void load_with_little_memory(void)
{
    struct listener *listener = listen_to(RELTAP_EVENT_RELEASE | RELTAP_EVENT_COVERAGE_LOST, 0);
    mark("answer");
    library = object_at(find(RTLD_DEFAULT, "reltap_open"));
    assert_true(coverage_of(listener->subscription).ways & RELTAP_WAY_IMPORTED);
    allowed = first_refused;
    void *caller = load(ELF_FIXTURE("caller"), RTLD_LAZY);
    int result = result_of(caller, "call");
    if (result != PROVIDER + MARK) {
        assert_int_equal(result, PROVIDER);
        assert_true(heard(listener, RELTAP_EVENT_COVERAGE_LOST, NULL) > 0);
        reltap_coverage coverage = coverage_of(listener->subscription);
        assert_false(coverage.cacheable);
        assert_contains(coverage.reason, "memory");
    }
    allowed = -1;
    coverage_of(listener->subscription);
    assert_int_equal(result_of(caller, "call"), PROVIDER + MARK);
}

static void an_object_is_hooked_or_reported_and_hooked_later(void)
{
    refusals = mmap(NULL, page, READ_WRITE, MAP_SHARED | MAP_ANONYMOUS, -1, 0);
    for (*refusals = 1; *refusals; first_refused++) {
        *refusals = 0;
        in_fork(load_with_little_memory);
    }
    assert_true(first_refused > 3);
}

int main(void)
{
    const struct CMUnitTest tests[] = {isolated(an_object_is_hooked_or_reported_and_hooked_later)};
    return cmocka_run_group_tests(tests, NULL, NULL);
}
