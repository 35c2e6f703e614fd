/* A walk over the threads' records visits each live thread, and few of those that are gone. */
#include "base/thread.h"
#include "support/support.h"

#include <pthread.h>
#include <unistd.h>

enum { CROWD = 5 * THREAD_STRIPES };
static pthread_barrier_t barrier;

static void *claim_and_wait(void *record)
{
    struct thread *self = *(struct thread **)record = thread_self();
    self->inside[0] = 1; /* as a fork leaves a thread that was in a callback */
    pthread_barrier_wait(&barrier);
    pthread_barrier_wait(&barrier);
    return NULL;
}

static size_t visits_to(const struct thread *record)
{
    size_t visits = 0;
    for (struct thread *t = thread_first(); t; t = thread_next(t))
        visits += !record || t == record;
    return visits;
}

static void a_crowd_is_visited_only_while_it_lives(void **state)
{
    pthread_t threads[CROWD];
    struct thread *records[CROWD];
    pthread_attr_t small;
    pthread_attr_init(&small);
    pthread_attr_setstacksize(&small, 256 << 10);
    pthread_barrier_init(&barrier, NULL, CROWD + 1);
    for (int round = 0; round < 3; round++) {
        for (size_t i = 0; i < CROWD; i++)
            assert_int_equal(pthread_create(&threads[i], &small, claim_and_wait, &records[i]), 0);
        pthread_barrier_wait(&barrier);
        for (size_t i = 0; i < CROWD; i += 7)
            assert_int_equal(visits_to(records[i]), 1);
        assert_in_range(visits_to(NULL), CROWD, CROWD + THREAD_STRIPES);
        pthread_barrier_wait(&barrier);
        for (size_t i = 0; i < CROWD; i++)
            pthread_join(threads[i], NULL);
        /* The kernel forgets a thread a moment after it can be joined. */
        for (int tries = 0; tries < 5000 && visits_to(NULL) > THREAD_STRIPES; tries++)
            usleep(1000);
        assert_in_range(visits_to(NULL), 0, THREAD_STRIPES);
        for (size_t i = 0; i < CROWD; i++)
            assert_true(visits_to(records[i]) || !records[i]->inside[0]);
    }
}

static void a_borrowed_record_is_visited(void **state)
{
    assert_int_equal(visits_to(thread_borrow()), 1);
    thread_give_back();
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(a_crowd_is_visited_only_while_it_lives),
        cmocka_unit_test(a_borrowed_record_is_visited),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
