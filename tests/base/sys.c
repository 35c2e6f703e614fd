/* The library's own mappings. */
#include "base/sys.h"
#include "support/support.h"

#include <pthread.h>

enum { BYTES = 4096 };

static char *abandoned;

/* As the loader does at dlclose, it unmaps by a call that ThreadSanitizer does not see. */
static void *write_and_unmap(void *page)
{
    *(char *)page = 1;
    sys2(SYS_munmap, (long)page, BYTES);
    STORE(abandoned, (char *)page, RELAXED);
    return NULL;
}

static void a_new_mapping_has_no_history(void **state)
{
    pthread_t thread;
    char *page = sys_map(BYTES);
    assert_non_null(page);
    assert_int_equal(pthread_create(&thread, NULL, write_and_unmap, page), 0);
    for (unsigned steps = 0; !LOAD(abandoned, RELAXED);)
        sys_pause(&steps);
    /* One of these is given the same address, unless the C library has taken it first. */
    for (int i = 0; i < 1000; i++) {
        assert_non_null(page = sys_map(BYTES));
        assert_int_equal((*page)++, 0);
    }
    assert_int_equal(pthread_join(thread, NULL), 0);
}

int main(void)
{
    const struct CMUnitTest tests[] = {cmocka_unit_test(a_new_mapping_has_no_history)};
    return cmocka_run_group_tests(tests, NULL, NULL);
}
