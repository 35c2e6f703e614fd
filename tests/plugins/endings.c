/* A plugin hears a program from its first constructor to whatever ends it. */
#include "reports.h"

#include <pthread.h>
#include <reltap/reltap.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/wait.h>
#include <unistd.h>

#define ENDING PROGRAM("plugin_ending")

static size_t count_of(const char *text, const char *part)
{
    size_t count = 0;
    for (; (text = strstr(text, part)); text++)
        count++;
    return count;
}

/* `later` is how many reports show what the program released after its first 77 units. */
static void assert_ending(const char *options, const char *way, int status, size_t reports,
                          size_t later)
{
    struct outcome outcome = run_shell(
        "ulimit -c 0; " RUN "--plugin stats:events=map,%s " ENDING " %s; exit $?", options, way);
    if (outcome.status != status || count_of(outcome.err, "reltap stats: ") != reports ||
        count_of(outcome.err, " 5046272  /") != reports ||
        count_of(outcome.err, "caller_two.so") != later)
        fail_msg("%s with \"%s\" gave %d:\n%s", way, options, outcome.status, outcome.err);
}

static void each_way_to_exit_gives_one_report_and_the_same_status(void **state)
{
    assert_ending("", "_exit", 3, 1, 0);
    assert_ending("", "_Exit", 4, 1, 0);
    assert_ending("", "quick_exit", 5, 1, 1);
    assert_ending("", "small-stack", 9, 1, 0);
    for (int i = 0; i < 10; i++)
        assert_ending("", "many-threads", 3, 1, 0);
}

static void exec_gives_a_report_unless_it_is_a_vfork_childs(void **state)
{
    assert_ending("", "execle", 6, 1, 0);
    assert_ending("", "execvpe", 6, 1, 0);
    assert_ending("", "path-search", 6, 1, 0);
    assert_ending("", "failed-exec", 0, 2, 1);
    assert_ending("", "vfork", 0, 1, 1);
}

static void a_program_that_is_stopped_reports_unless_told_not_to(void **state)
{
    assert_ending("", "term", 128 + SIGTERM, 1, 0);
    assert_ending("", "interrupt", 128 + SIGINT, 1, 0);
    assert_ending("", "handled", 9, 1, 0);
    assert_ending("", "handled-once", 128 + SIGTERM, 1, 1);
    assert_ending("fatal=no", "term", 128 + SIGTERM, 0, 0);
}

static void a_reader_that_has_stalled_does_not_keep_a_stopped_program_alive(void **state)
{
    succeed("mkfifo full; exec 3<>full; head -c 65536 /dev/zero >&3; "
            "(exec " RUN "--plugin stats:file=- " ENDING " term >&3); test $? = 143");
}

static void another_fatal_signal_gives_a_report_only_when_asked(void **state)
{
    assert_ending("", "abort", 128 + SIGABRT, 0, 0);
    assert_ending("fatal=yes", "abort", 128 + SIGABRT, 1, 0);
    assert_ending("fatal", "fault", 128 + SIGSEGV, 1, 0);
    assert_ending("fatal", "term", 128 + SIGTERM, 1, 0);
    assert_ending("fatal", "waiting", 128 + SIGTERM, 1, 0);
    assert_ending("fatal", "real-time", 128 + SIGRTMIN + 1, 1, 0);
    assert_ending("fatal", "handled", 9, 1, 0);
    assert_ending("fatal", "reset", 128 + SIGTERM, 1, 1);
}

static void a_signal_that_does_not_kill_a_first_process_does_not_end_its_plugins(void **state)
{
    if (run_shell(ENDING " first-process").status != 7)
        skip_because("user namespaces are not available");
    struct outcome outcome = run_shell(RUN "--plugin stats:fatal " ENDING " first-process");
    assert_int_equal(outcome.status, 7);
    assert_contains(outcome.err, "caller_two.so");
}

static void assert_first_ending_stands(const char *way, int status)
{
    struct outcome outcome =
        run_shell("ulimit -c 0; " RUN "--plugin stats:fatal,events=release,file=report " ENDING
                  " %s; status=$?; cat report; exit $status",
                  way);
    assert_int_equal(outcome.status, status);
    assert_contains(outcome.out, "5046272");
}

static void a_thread_that_exits_during_a_last_call_does_not_change_the_status(void **state)
{
    for (int i = 0; i < 5; i++) {
        assert_first_ending_stands("abort-then-exit", 128 + SIGABRT);
        assert_first_ending_stands("abort-then-_exit", 128 + SIGABRT);
        assert_first_ending_stands("_exit-then-exit", 3);
    }
}

static void a_chosen_signal_gives_a_report_and_the_program_goes_on(void **state)
{
    assert_ending("", "usr1", 128 + SIGUSR1, 0, 0);
    assert_ending("signal=USR1", "usr1", 0, 2, 1);
    assert_ending("signal=sigusr1,fatal", "usr1", 0, 2, 1);
    assert_ending("signal=TERM", "handled", 9, 1, 0);
    assert_refused(RUN "--plugin stats:signal=SEGV true", "signal must be one of USR1|");
    assert_contains(succeed("trap '' USR2; " PATCH_AUDIT " run --plugin stats:signal=12 true").err,
                    "cannot report on signal 12");
}

static void the_trace_thread_is_drained_on_a_sudden_exit(void **state)
{
    const json_t *lines = parse_json_lines(RUN "--plugin trace:file=t.jsonl,writer=thread " ENDING
                                               " quick_exit; cat t.jsonl");
    assert_int_equal(count_matches(lines, "cause=munmap caller=*/caller_*"), 2);
    assert_int_equal(count_matches(lines, "event=end"), 1);
}

static void a_shell_does_not_replace_its_commands_report(void **state)
{
    const json_t *report =
        parse_json(RUN "--plugin stats:file=s.json dash -c '" WORKLOAD " known; :' && cat s.json");
    assert_string_equal(text_at(report, "program"), "plugin_workload");
}

/* main links lib1, which links lib2, and so on: the last starts before anything of reltap's. */
static void build_chain(void)
{
    succeed(
        "for i in 5 4 3 2 1; do echo \"void *malloc(unsigned long), *kept$i; "
        "__attribute__((constructor)) static void start(void) { kept$i = malloc(${i}000); }\" | " CC
        " -xc -shared -fPIC - -xnone -Wl,--no-as-needed $last -o lib$i.so || exit; "
        "last=$PWD/lib$i.so; done; echo 'int main(void) { return 0; }' | " CC
        " -xc - -xnone -Wl,--no-as-needed $last -o main");
}

static void the_constructors_of_linked_libraries_are_heard(void **state)
{
    build_chain();
    static const char *const SOURCES[] = {"auto", "reloc"};
    for (int i = 0; i < 2; i++) {
        setenv("RELTAP_SOURCES", SOURCES[i], 1);
        const json_t *report = parse_json(
            RUN "--plugin stats:events=allocate,free,unload,file=- --plugin align ./main");
        unsetenv("RELTAP_SOURCES");
        assert_int_equal(number_at(report, "totals.allocate.bytes"), 15000);
        assert_int_equal(json_array_size(json_object_get(report, "rows")), 5);
    }
}

static void a_plugin_never_opens_before_a_library_that_it_links(void **state)
{
    build_chain();
    succeed(
        "echo '#include <reltap/plugin.h>\nextern void *kept5;"
        "static int start(const reltap_host *host, void **state) { return kept5 ? 0 : -1; }"
        "const reltap_plugin_descriptor reltap_plugin_entry = {sizeof reltap_plugin_entry, 1, 0,"
        " \"user\", .open = start};' | " CC " -xc -shared -fPIC -I" SOURCE_DIR
        "/abi - -xnone $PWD/lib5.so -o user.so && " RUN "--plugin ./user.so ./main");
}

static void *load_and_unload(void *first)
{
    reltap_session *session;
    reltap_plugin *plugin;
    static const char *const SPECS[] = {"stats:file=/dev/null", "align",
                                        FIXTURE("probe_destructor")};
    if (reltap_open(NULL, &session) < 0)
        _exit(1);
    for (uintptr_t i = (uintptr_t)first;; i++)
        if (reltap_load_plugin(session, SPECS[i % 3], &plugin) == 0)
            reltap_unload_plugin(plugin);
}

static void exit_is_safe_beside_loading_and_unloading(void **state)
{
    for (unsigned round = 0; round < 100; round++) {
        fflush(NULL);
        if (fork() == 0) {
            pthread_t thread;
            close(STDERR_FILENO);
            alarm(60);
            for (uintptr_t i = 0; i < 4; i++)
                pthread_create(&thread, NULL, load_and_unload, (void *)i);
            usleep(3000 + 100 * round);
            exit(0);
        }
        int status;
        wait(&status);
        assert_int_equal(status, 0);
    }
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(exit_is_safe_beside_loading_and_unloading),
        TEST(each_way_to_exit_gives_one_report_and_the_same_status),
        TEST(exec_gives_a_report_unless_it_is_a_vfork_childs),
        TEST(a_program_that_is_stopped_reports_unless_told_not_to),
        TEST(a_reader_that_has_stalled_does_not_keep_a_stopped_program_alive),
        TEST(another_fatal_signal_gives_a_report_only_when_asked),
        TEST(a_signal_that_does_not_kill_a_first_process_does_not_end_its_plugins),
        TEST(a_thread_that_exits_during_a_last_call_does_not_change_the_status),
        TEST(a_chosen_signal_gives_a_report_and_the_program_goes_on),
        TEST(the_trace_thread_is_drained_on_a_sudden_exit),
        TEST(a_shell_does_not_replace_its_commands_report),
        TEST(the_constructors_of_linked_libraries_are_heard),
        TEST(a_plugin_never_opens_before_a_library_that_it_links),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
