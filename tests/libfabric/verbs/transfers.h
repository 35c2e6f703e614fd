/* What must hold of an open link however the plugin was loaded. */
#ifndef TESTS_VERBS_TRANSFERS_H
#define TESTS_VERBS_TRANSFERS_H

#include "link.h"

/* Each sends a buffer, releases it, and returns the wrong bytes of the next at its address. */
size_t wrong_bytes_after_munmap(void);
size_t wrong_bytes_after_free(void);

void hits_while_the_buffer_lives(void **state);
void sends_the_right_bytes_after_munmap(void **state);
void sends_the_right_bytes_after_free(void **state);
void sends_the_right_bytes_after_an_inline_call(void **state);
void survives_a_malloc_that_releases_under_the_cache_lock(void **state);

#define TRANSFER_TESTS                                                \
    cmocka_unit_test(hits_while_the_buffer_lives),                    \
        cmocka_unit_test(sends_the_right_bytes_after_munmap),         \
        cmocka_unit_test(sends_the_right_bytes_after_free),           \
        cmocka_unit_test(sends_the_right_bytes_after_an_inline_call), \
        cmocka_unit_test(survives_a_malloc_that_releases_under_the_cache_lock)

#endif
