/* A seccomp filter is refused only if it would kill the process, or if that cannot be learned. */
#include "attach/rig.h"

#include <stdio.h>

#define FILTERED PROGRAM("attach_filtered") " "

static void start_filtered(const char *filters, const char *mode)
{
    char command[4096];
    snprintf(command, sizeof command, "exec " FILTERED "%s " SUBJECT " %s none", filters, mode);
    start_command(command);
}

static void need_to_read_filters(void)
{
    if (run_shell("grep -q '^Seccomp:.0' /proc/self/status && unshare -m true &&"
                  "grep -q 4294967295 /proc/self/uid_map")
            .status)
        skip_because("reading a filter needs CAP_SYS_ADMIN, and no filter of our own");
}

static void a_filter_that_spares_our_calls_is_no_obstacle(void **state)
{
    static const char *const filters[] = {"container", "only-ours", "kills-one-prctl"};
    need_to_read_filters();
    for (size_t i = 0; i < sizeof filters / sizeof *filters; i++) {
        start_filtered(filters[i], "unmap");
        audit(0, "attach --plugin stats --plugin stats:file=counts --plugin heap:file=heap"
                 "  --plugin trace:file=trace,call=munmap");
        await_rounds();
        assert_contains(audit(0, "detach").out, "munmap");
        finish_subject();
    }
}

static void a_filter_that_would_kill_is_refused_even_beneath_another(void **state)
{
    need_to_read_filters();
    start_filtered("kills-memfd " FILTERED "container", "unmap");
    check_refusal(audit(2, "attach --trust-seccomp"), "kill it for memfd_create",
                  "patch-audit run");
    finish_subject();
}

static void reading_the_filter_does_not_itself_kill_a_sleeper(void **state)
{
    need_to_read_filters();
    start_filtered("kills-restart", "nanosleep");
    await_sleep();
    check_refusal(audit(2, "attach"), "kill it for restart_syscall", "patch-audit run");
    await_sleep();
    finish_subject();
}

static void a_filter_that_chooses_by_an_unknown_argument_needs_trust(void **state)
{
    need_to_read_filters();
    start_filtered("kills-one-advice", "unmap");
    check_refusal(audit(2, "attach"), "some arguments of madvise", "--trust-seccomp");
    audit(0, "attach --trust-seccomp --for 10ms");
    finish_subject();
}

static void a_filter_that_cannot_be_read_needs_trust(void **state)
{
    start_filtered("container", "unmap");
    const char *blind = FILTERED "container " PATCH_AUDIT;
    check_refusal(run_shell("%s attach %d", blind, subject), "cannot be read", "--trust-seccomp");
    assert_int_equal(run_shell("%s attach --trust-seccomp %d", blind, subject).status, 0);
    assert_contains(run_shell("%s detach --trust-seccomp %d", blind, subject).err, "unloaded");
    finish_subject();
}

static struct outcome attach_inside_container(const char *filter)
{
    if (run_shell("unshare -Urpf --mount-proc true").status)
        skip_because("user namespaces are not available");
    return run_shell("rm -f ready; mkfifo ready; unshare -Urpf --mount-proc " FILTERED
                     "%s sh -c '" SUBJECT " unmap none >ready & read line <ready;" PATCH_AUDIT
                     " attach --for 10ms $!; status=$?; kill -USR1 $!; wait $! && exit $status'",
                     filter);
}

static void inside_a_container_its_filter_is_tried(void **state)
{
    struct outcome outcome = attach_inside_container("container");
    assert_contains(outcome.err, "unloaded stats");
    assert_int_equal(outcome.status, 0);
    outcome = attach_inside_container("kills-memfd");
    assert_contains(outcome.err, "killed a trial");
    assert_int_equal(outcome.status, 2);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        attach_test(a_filter_that_spares_our_calls_is_no_obstacle),
        attach_test(a_filter_that_would_kill_is_refused_even_beneath_another),
        attach_test(reading_the_filter_does_not_itself_kill_a_sleeper),
        attach_test(a_filter_that_chooses_by_an_unknown_argument_needs_trust),
        attach_test(a_filter_that_cannot_be_read_needs_trust),
        attach_test(inside_a_container_its_filter_is_tried),
    };
    return cmocka_run_group_tests(tests, enter_scratch, NULL);
}
