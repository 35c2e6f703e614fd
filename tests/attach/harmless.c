/* The target comes to no harm, whatever it is doing. */
#include "attach/rig.h"

#include <stdio.h>
#include <stdlib.h>
#include <unistd.h>

static size_t subject_entries(const char *folder)
{
    char path[64];
    snprintf(path, sizeof path, "/proc/%d/%s", subject, folder);
    return count_entries(path);
}

/* ATTACH_ROUNDS lowers the number, for an emulated machine. */
static void attach_and_detach(long rounds)
{
    const char *setting = getenv("ATTACH_ROUNDS");
    long most = setting ? strtol(setting, NULL, 10) : rounds;
    for (long round = 0; round < rounds && round < most; round++) {
        audit(0, "attach --plugin stats");
        assert_contains(audit(0, "detach").err, "unloaded stats");
    }
}

static void threads_that_allocate_and_load_survive_200_rounds(void **state)
{
    start_subject("churn");
    attach_and_detach(200);
    assert_string_equal(finish_subject(), "");
}

static void a_lone_thread_that_allocates_survives(void **state)
{
    start_subject("allocate");
    size_t descriptors = subject_entries("fd");
    attach_and_detach(20);
    assert_int_equal(subject_entries("fd"), descriptors);
    finish_subject();
}

static void a_thread_that_lives_in_memcpy_can_be_borrowed(void **state)
{
    start_subject("copy");
    attach_and_detach(3);
    finish_subject();
}

static void registers_errno_and_signal_state_are_kept(void **state)
{
    start_subject("state");
    attach_and_detach(5);
    finish_subject();
}

static void blocking_calls_resume(void **state)
{
    /* The kernel restarts none of the first five after a stop. */
    static const char *const calls[] = {"epoll_wait", "epoll_pwait", "sigtimedwait", "semop",
                                        "timed-recv", "read",        "pause",        "poll",
                                        "select",     "sigsuspend",  "futex"};
    for (size_t i = 0; i < sizeof calls / sizeof *calls; i++) {
        print_message("%s\n", calls[i]);
        start_subject(calls[i]);
        await_sleep();
        attach_and_detach(1);
        await_sleep();
        finish_subject();
    }
}

static void a_sleep_keeps_its_deadline(void **state)
{
    enum { BEFORE_MS = 500 };
    start_subject("nanosleep");
    await_sleep();
    usleep(BEFORE_MS * 1000);
    attach_and_detach(2);
    await_sleep();
    assert_true(strtol(finish_subject(), NULL, 10) >= BEFORE_MS);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        attach_test(registers_errno_and_signal_state_are_kept),
        attach_test(blocking_calls_resume),
        attach_test(a_sleep_keeps_its_deadline),
        attach_test(a_lone_thread_that_allocates_survives),
        attach_test(a_thread_that_lives_in_memcpy_can_be_borrowed),
        attach_test(threads_that_allocate_and_load_survive_200_rounds),
    };
    return cmocka_run_group_tests(tests, enter_scratch, NULL);
}
