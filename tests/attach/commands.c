/* What attach and detach do and show. */
#include "attach/rig.h"

#include <stdio.h>
#include <string.h>
#include <unistd.h>

static void plugins_report_when_the_process_exits(void **state)
{
    start_subject("unmap");
    assert_contains(audit(0, "attach").err, "loaded stats");
    assert_contains(audit(0, "pid --fail-on none").out, "stats");
    assert_contains(finish_subject(), "munmap");
}

static void detach_shows_the_reports_and_undoes_the_hooks(void **state)
{
    start_subject("unmap");
    audit(0, "attach --plugin stats");
    audit(0, "attach --plugin stats:format=json");
    await_rounds();
    const char *reports = audit(0, "detach").out;
    assert_contains(reports, " munmap ");
    assert_contains(reports, "\"munmap\"");
    assert_false(subject_maps("stats.so"));
    assert_contains(audit(0, "pid").out, "no findings");
    assert_contains(audit(2, "detach").err, "nothing is attached");
    assert_string_equal(finish_subject(), "");
}

static void a_timed_attach_unloads_only_its_own(void **state)
{
    start_subject("unmap");
    audit(0, "attach --plugin stats");
    struct outcome outcome = audit(0, "attach --for 0.3s --plugin trace");
    assert_contains(outcome.out, "munmap");
    assert_contains(outcome.err, "unloaded trace\n");
    assert_contains(audit(0, "detach").err, "unloaded stats\n");
    assert_string_equal(finish_subject(), "");
}

/* The signal is sent once the trace shows that the wait has begun. */
static struct outcome signal_during_long_attach(const char *kill_arguments)
{
    return run_shell(": >shown;" PATCH_AUDIT " attach --for '1h 30m' --plugin stats --plugin trace"
                     "  %d >shown & audit=$!;"
                     "until grep -q munmap shown; do sleep 0.02; kill -0 $audit || exit; done;"
                     "kill %s; wait $audit; grep -A9 'reltap stats' shown",
                     subject, kill_arguments);
}

static void a_timed_attach_ends_early_when_told_to(void **state)
{
    start_subject("unmap");
    assert_contains(signal_during_long_attach("-TERM $audit").out, "munmap");
    assert_false(subject_maps("stats.so"));
    assert_string_equal(finish_subject(), "");
}

static void a_timed_attach_ends_with_the_process(void **state)
{
    char arguments[32];
    start_subject("unmap");
    snprintf(arguments, sizeof arguments, "-USR1 %d", subject);
    assert_contains(signal_during_long_attach(arguments).out, "munmap");
    assert_string_equal(await_subject(), "");
}

static void a_relative_file_is_in_the_folder_of_patch_audit(void **state)
{
    start_command("cd / && exec " SUBJECT " unmap none");
    audit(0, "attach --for 100ms --plugin stats:file=counts.json");
    assert_contains(run_shell("cat counts.json").out, "munmap");
    finish_subject();
}

static void a_tilde_is_the_home_of_whoever_typed_it(void **state)
{
    start_command("HOME=/no/such/home exec " SUBJECT " read none");
    struct outcome outcome = run_shell("HOME=$PWD " PATCH_AUDIT
                                       " attach --for 10ms --plugin 'stats:file=~/home.json' %d && "
                                       "cat home.json",
                                       subject);
    assert_contains(outcome.out, "schema_version");
    await_sleep();
    finish_subject();
}

static void a_plugin_that_fails_takes_the_others_with_it(void **state)
{
    start_subject("read");
    assert_contains(audit(2, "attach --plugin trace --plugin stats:file=/no/such/file").err,
                    "/no/such/");
    assert_false(subject_maps("trace.so"));
    await_sleep();
    finish_subject();
}

static void the_json_report_holds_the_output(void **state)
{
    start_subject("unmap");
    const char *report = audit(0, "attach --for 100ms --format json").out;
    assert_int_equal(report[0], '{');
    assert_contains(report, "\"unloaded\": [\n        \"stats\"");
    assert_contains(report, "munmap");
    finish_subject();
}

static void mistakes_touch_nothing(void **state)
{
    start_subject("read");
    assert_contains(audit(2, "attach --for soon").err, "--for takes a time");
    assert_contains(audit(2, "attach --for -3s").err, "--for takes a time");
    assert_contains(audit(2, "attach --plugin stat").err, "stats");
    assert_contains(audit(2, "attach --plugin stats:colour=red").err, "colour");
    assert_contains(audit(2, "detach").err, "nothing is attached");
    assert_contains(run_shell(PATCH_AUDIT " attach").err, "process id");
    assert_false(subject_maps("libreltap"));
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        attach_test(plugins_report_when_the_process_exits),
        attach_test(detach_shows_the_reports_and_undoes_the_hooks),
        attach_test(a_timed_attach_unloads_only_its_own),
        attach_test(a_timed_attach_ends_early_when_told_to),
        attach_test(a_timed_attach_ends_with_the_process),
        attach_test(a_relative_file_is_in_the_folder_of_patch_audit),
        attach_test(a_tilde_is_the_home_of_whoever_typed_it),
        attach_test(a_plugin_that_fails_takes_the_others_with_it),
        attach_test(the_json_report_holds_the_output),
        attach_test(mistakes_touch_nothing),
    };
    return cmocka_run_group_tests(tests, enter_scratch, NULL);
}
