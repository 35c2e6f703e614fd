/* Each refusal is one line with its cause, and leaves the target untouched. */
#include "attach/rig.h"

#include <signal.h>
#include <stdio.h>
#include <string.h>
#include <sys/ptrace.h>
#include <sys/wait.h>
#include <unistd.h>

static void expect_refusal(const char *cause, const char *remedy)
{
    check_refusal(audit(2, "attach"), cause, remedy);
}

static void need_root(void)
{
    if (run_shell("setpriv --reuid=65534 --bounding-set=-all true").status)
        skip_because("changing users needs root");
}

#define SHELL_THAT_WAITS "sh -c 'echo ready; exec sleep 1000'"

static void another_users_process(void **state)
{
    need_root();
    start_command("exec setpriv --reuid=65534 --regid=65534 --clear-groups " SHELL_THAT_WAITS);
    struct outcome outcome = run_shell(UNPRIVILEGED PATCH_AUDIT " attach %d", subject);
    assert_int_equal(outcome.status, 2);
    assert_contains(outcome.err, "belongs to user 65534; run as that user");
}

static void a_process_that_is_not_dumpable(void **state)
{
    start_subject("undumpable");
    struct outcome outcome =
        run_shell("%s" PATCH_AUDIT " attach %d", geteuid() ? "" : UNPRIVILEGED, subject);
    assert_int_equal(outcome.status, 2);
    assert_contains(outcome.err, "permission denied");
    finish_subject();
}

static void yama(void **state)
{
    if (run_shell("grep -q '[12]' /proc/sys/kernel/yama/ptrace_scope").status)
        skip_because("Yama does not restrict ptrace here");
    const char *prefix = geteuid() ? "" : UNPRIVILEGED;
    char command[4096];
    snprintf(command, sizeof command, "exec %s%s no-tracer none", prefix, SUBJECT);
    start_command(command);
    check_refusal(run_shell("%s" PATCH_AUDIT " attach %d", prefix, subject), "ptrace_scope",
                  "sysctl");
    finish_subject();
}

static void a_static_program(void **state)
{
    if (run_shell("echo 'int main() { write(1, \"ready\\\\n\", 6); pause(); }' |"
                  "cc -static -include unistd.h -xc - -o static")
            .status)
        skip_because("cc cannot link statically");
    start_command("exec ./static");
    expect_refusal("statically linked", "link it dynamically");
}

static void another_tracer(void **state)
{
    start_subject("read");
    assert_int_equal(ptrace(PTRACE_SEIZE, subject, 0L, 0L), 0);
    char cause[64];
    snprintf(cause, sizeof cause, "process %d is tracing it", getpid());
    expect_refusal(cause, "detach that debugger");
}

static void a_mount_namespace_without_our_files(void **state)
{
    if (run_shell("unshare -Urm mount -t tmpfs none " BUILD_DIR "/lib").status)
        skip_because("user namespaces are not available");
    start_command("exec unshare -Urm sh -c 'mount -t tmpfs none " BUILD_DIR "/lib && exec " SUBJECT
                  " read none'");
    expect_refusal("mount namespace or chroot lacks", "under the same path");
    await_sleep();
    finish_subject();
}

static void a_stopped_process(void **state)
{
    start_subject("read");
    await_sleep();
    assert_true(kill(subject, SIGSTOP) == 0 && waitpid(subject, NULL, WUNTRACED) == subject);
    expect_refusal("it is stopped", "kill -CONT");
}

static void expect_no_safe_moment(const char *mode, const char *where)
{
    start_subject(mode);
    await_sleep();
    expect_refusal("no safe moment", where);
    await_sleep();
    finish_subject();
}

static void a_thread_that_stays_in_the_loader(void **state)
{
    expect_no_safe_moment("in-loader", "inside the loader");
}

static void a_thread_beside_one_that_stays_in_the_loader(void **state)
{
    expect_no_safe_moment("beside-loader", "another of its threads stays inside the loader");
}

static void a_thread_that_stays_in_a_signal_handler(void **state)
{
    expect_no_safe_moment("in-handler", "in a signal handler");
}

static void a_write_that_would_be_cut_short(void **state)
{
    expect_no_safe_moment("large-write", "cut short");
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        attach_test(another_users_process),
        attach_test(a_process_that_is_not_dumpable),
        attach_test(yama),
        attach_test(a_static_program),
        attach_test(another_tracer),
        attach_test(a_mount_namespace_without_our_files),
        attach_test(a_stopped_process),
        attach_test(a_thread_that_stays_in_the_loader),
        attach_test(a_thread_beside_one_that_stays_in_the_loader),
        attach_test(a_thread_that_stays_in_a_signal_handler),
        attach_test(a_write_that_would_be_cut_short),
    };
    return cmocka_run_group_tests(tests, enter_scratch, NULL);
}
