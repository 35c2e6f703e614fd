/* A signal at each step of an attach or a detach, sent by saboteur.c. */
#include "attach/rig.h"

#include <signal.h>
#include <stdio.h>
#include <string.h>

/* Returns whether the command had that many steps. The pipe waits for the worker too. */
static bool sabotage(const char *command, const char *victim, int signal, int step)
{
    assert_true(subject > 0);
    struct outcome outcome = run_shell(
        "SABOTAGE_VICTIM=%s SABOTAGE_SIGNAL=%d SABOTAGE_AT=%d LD_PRELOAD=%s %s %s %d 2>&1 | cat",
        victim, signal, step, FIXTURE("attach_saboteur"), PATCH_AUDIT, command, subject);
    return strstr(outcome.out, "struck");
}

enum { FEWEST_STEPS = 10 };

static void at_every_step(const char *mode, const char *command, int signal)
{
    bool sleeps = strcmp(mode, "state") != 0, struck = true;
    int step = 0;
    while (struck) {
        start_subject(mode);
        if (sleeps)
            await_sleep();
        if (!strcmp(command, "detach"))
            audit(0, "attach");
        struck = sabotage(command, "command", signal, ++step);
        assert_false(subject_maps("stats.so"));
        if (sleeps)
            await_sleep();
        finish_subject();
    }
    assert_true(step > FEWEST_STEPS);
}

static void killing_attach_leaves_a_call_that_is_not_restarted_asleep(void **state)
{
    at_every_step("epoll_wait", "attach --for 20ms", SIGKILL);
}

static void killing_detach_leaves_the_registers(void **state)
{
    at_every_step("state", "detach", SIGKILL);
}

static void an_interrupted_attach_is_undone(void **state)
{
    static const int signals[] = {SIGINT, SIGTERM, SIGKILL};
    for (size_t i = 0; i < sizeof signals / sizeof *signals; i++) {
        start_subject("read");
        assert_true(sabotage("attach", "command", signals[i], 1));
        assert_contains(audit(2, "detach").err, "nothing is attached");
        await_sleep();
        finish_subject();
    }
}

/* As when a whole job step is killed. Nobody is left to restore the thread but itself. */
static void killing_the_worker_too_leaves_the_target_running(void **state)
{
    static const char *const commands[] = {
        "SUBJECT_FORGIVES=1 exec " SUBJECT " state none",
        "exec " SUBJECT " read none",
    };
    for (size_t i = 0; i < sizeof commands / sizeof *commands; i++) {
        int step = 0;
        for (bool struck = true; struck; finish_subject()) {
            start_command(commands[i]);
            if (i)
                await_sleep();
            struck = sabotage("attach", "worker", SIGKILL, ++step);
            if (i)
                await_own_read();
        }
        assert_true(step > FEWEST_STEPS);
    }
}

/* The call must end with EINTR, which it would not if the handler ran while it was put aside. */
static void a_signal_to_the_target_still_interrupts_its_call(void **state)
{
    int step = 0;
    for (bool struck = true; struck;) {
        char victim[16];
        start_subject("pause");
        await_sleep();
        snprintf(victim, sizeof victim, "%d", subject);
        struck = sabotage("attach", victim, SIGUSR1, ++step);
        if (struck)
            await_subject();
    }
    assert_true(step > FEWEST_STEPS);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        attach_test(killing_attach_leaves_a_call_that_is_not_restarted_asleep),
        attach_test(killing_detach_leaves_the_registers),
        attach_test(an_interrupted_attach_is_undone),
        attach_test(killing_the_worker_too_leaves_the_target_running),
        attach_test(a_signal_to_the_target_still_interrupts_its_call),
    };
    return cmocka_run_group_tests(tests, enter_scratch, NULL);
}
