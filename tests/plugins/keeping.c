/* No report is lost to another process, to a kill, or with the process's rights. */
#include "host/services/stamp.h"
#include "reports.h"

#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#define FAMILY PROGRAM("plugin_family")
#define STATS RUN "--plugin stats:events=allocate,file=s "

/* How many megabytes the report in a file tells of, or -1 if it is another program's. */
static long long megabytes_in(const char *file, const char *program)
{
    char command[128];
    snprintf(command, sizeof command, "cat %s", file);
    const json_t *report = parse_json(command);
    bool is_right = strcmp(text_at(report, "program"), program) == 0;
    return is_right ? number_at(report, "totals.allocate.bytes") >> 20 : -1;
}

static void assert_prints(const char *command, const char *expected)
{
    assert_string_equal(succeed(command).out, expected);
}

static void a_wrapper_and_what_else_it_runs_leave_the_name_to_the_program(void **state)
{
    succeed("ln -s " FAMILY " solver; ln -s solver other; "
            "echo './other 1; ./solver 5; ./other 2; x=$(printf %9999999s)' >job");
    for (int run = 0; run < 2; run++) {
        succeed(run ? "rm s.*; LD_PRELOAD=" PRELOAD " RELTAP_PLUGINS=stats:events=allocate,file=s "
                      "bash job"
                    : STATS "timeout 60 bash job");
        assert_int_equal(megabytes_in("s", "solver"), 5);
        assert_prints("ls s.other.* | wc -l; cat s.bash.* | grep -qc '\"bash\"'", "2\n");
    }
}

static void a_larger_helper_leaves_the_name_to_the_program_that_was_named(void **state)
{
    succeed("ln -s " FAMILY " solver; ln -s solver other; HELPER='./other 9' " STATS
            "sh -c './solver 2 helper; :'");
    assert_int_equal(megabytes_in("s", "solver"), 2);
    assert_int_equal(megabytes_in("s.other.*", "other"), 9);
}

/* As the workers of Python's multiprocessing are, when they are spawned. */
static void a_helper_that_is_the_same_program_leaves_the_name_to_it(void **state)
{
    succeed("HELPER='timeout 60 " FAMILY " 9' " STATS "timeout 60 " FAMILY " 2 helper");
    assert_int_equal(megabytes_in("s", "plugin_family"), 2);
    assert_int_equal(megabytes_in("s.plugin_family.*", "plugin_family"), 9);
}

static void a_fork_takes_the_name_only_if_it_is_a_daemon(void **state)
{
    succeed(STATS FAMILY " 2 outlive 7 | cat");
    assert_int_equal(megabytes_in("s", "plugin_family"), 2);
    assert_int_equal(megabytes_in("s.*", "plugin_family"), 7);
    succeed("rm s.*; " STATS FAMILY " 2 outlive setsid 7 | cat");
    assert_int_equal(megabytes_in("s", "plugin_family"), 7);
    assert_int_equal(megabytes_in("s.*", "plugin_family"), 2);
}

static void the_next_run_replaces_the_file_but_another_rank_does_not(void **state)
{
    succeed(STATS FAMILY " 9; " STATS FAMILY " 1");
    assert_int_equal(megabytes_in("s*", "plugin_family"), 1);
    assert_prints("for i in 0 1 2; do SLURM_JOB_ID=7 SLURM_STEP_ID=0 SLURM_PROCID=$i " STATS FAMILY
                  " 1$i; done; ls | wc -l",
                  "3\n");
    assert_int_equal(megabytes_in("s", "plugin_family"), 12);
}

static void a_link_stays_a_link(void **state)
{
    succeed("ln -s real s; " STATS FAMILY " 3; test -L s");
    assert_int_equal(megabytes_in("real", "plugin_family"), 3);
}

static void a_report_on_a_signal_does_not_replace_the_last(void **state)
{
    succeed(RUN "--plugin stats:events=allocate,file=s,signal=USR1 " FAMILY " 1 usr1 2 usr1 4");
    assert_int_equal(megabytes_in("s.0001", "plugin_family"), 1);
    assert_int_equal(megabytes_in("s.0002", "plugin_family"), 3);
    assert_int_equal(megabytes_in("s", "plugin_family"), 7);
}

static void a_kill_leaves_a_report_of_at_least_half(void **state)
{
    assert_int_equal(run_shell(STATS FAMILY " 1500 kill; exit $?").status, 137);
    assert_in_range(megabytes_in("s", "plugin_family"), 750, 1500);
}

static void a_program_that_has_used_up_its_descriptors_leaves_a_report(void **state)
{
    assert_string_equal(succeed(STATS FAMILY " leak 6").err, "");
    assert_int_equal(megabytes_in("s", "plugin_family"), 6);
}

static void need_root(void)
{
    if (run_shell("mkdir jail && " FAMILY " chroot setuid").status != 0)
        skip_because("changing users needs root");
}

static void reports_outlast_the_rights_to_their_folder(void **state)
{
    static const char *const WAYS[] = {"setuid", "chroot", "chroot setuid"};
    need_root();
    for (size_t i = 0; i < 3; i++) {
        assert_string_equal(run_shell("rm -rf s*; " STATS FAMILY " %s 2 workers 3", WAYS[i]).err,
                            "");
        assert_int_equal(megabytes_in("s", "plugin_family"), 2);
        assert_prints("grep -rl '\"bytes\": 3145728' . | wc -l", "4\n");
    }
}

static void a_report_outlasts_its_descriptors_too(void **state)
{
    need_root();
    succeed("chmod 755 . .. && " STATS FAMILY " setuid close 6");
    assert_int_equal(megabytes_in("s.d/s", "plugin_family"), 6);
    const json_t *rest = parse_json(RUN "--plugin trace:file=t.json,events=release " FAMILY
                                        " setuid close 6; cat t.json.d/t.json");
    assert_int_equal(count_matches(rest, "name=munmap args.caller=*family"), 6);
    assert_contains(succeed(RUN "--plugin trace:file=u " FAMILY " chroot close 1").err,
                    "records: its file was closed and cannot be opened again");
}

static void a_trace_stays_whole_when_workers_have_lost_their_rights(void **state)
{
    need_root();
    const json_t *trace = parse_json(RUN "--plugin trace:file=t.json,events=release " FAMILY
                                         " chroot setuid workers 2000; cat t.json");
    assert_int_equal(count_matches(trace, "name=munmap args.caller=*family"), 4 * 2000);
    assert_prints(RUN "--plugin trace:file=v,events=release " FAMILY
                      " close chroot setuid 3; grep -c 196608 v",
                  "3\n");
    assert_prints(RUN "--plugin trace:file=u%p,events=release " FAMILY
                      " setuid workers 1; grep -rl 196608 u* | wc -l",
                  "4\n");
}

static void a_go_program_is_warned_of_at_the_start_unless_there_is_a_file(void **state)
{
    if (!have_program("go"))
        skip_because("no go");
    succeed("printf 'package main\\n// #include <stdlib.h>\\nimport \"C\"\\n"
            "func main() { C.malloc(5 << 20) }' >m.go && go build -o m m.go");
    assert_contains(succeed(RUN "./m").err, "stats cannot report when a Go program ends");
    assert_null(strstr(succeed(RUN "--plugin stats:file=s ./m && test -s s").err, "cannot report"));
}

/* Each byte of a stamp is damaged in turn, at random. */
static void a_damaged_stamp_never_names_another_folder(void **state)
{
    struct stamp stamp = {{1, 2, 3, 4, UINT64_MAX, 6, 7, 8}, "solver"}, read = {0};
    char whole[STAMP_BYTES];
    struct text text = text_in(whole, sizeof whole);
    stamp_format(&stamp, &text);
    assert_true(stamp_parse(whole, text.length, &read));
    assert_memory_equal(&read, &stamp, sizeof stamp);
    for (unsigned seed = 1, round = 0; round < 100000; round++) {
        size_t length = text.length - round % 4;
        char *damaged = strndup(whole, length);
        damaged[round % length] = (char)rand_r(&seed);
        if (stamp_parse(damaged, length, &read))
            assert_null(strchr(read.program, '/'));
        free(damaged);
    }
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        TEST(a_wrapper_and_what_else_it_runs_leave_the_name_to_the_program),
        TEST(a_larger_helper_leaves_the_name_to_the_program_that_was_named),
        TEST(a_helper_that_is_the_same_program_leaves_the_name_to_it),
        TEST(a_fork_takes_the_name_only_if_it_is_a_daemon),
        TEST(the_next_run_replaces_the_file_but_another_rank_does_not),
        TEST(a_link_stays_a_link),
        TEST(a_report_on_a_signal_does_not_replace_the_last),
        TEST(a_kill_leaves_a_report_of_at_least_half),
        TEST(a_program_that_has_used_up_its_descriptors_leaves_a_report),
        TEST(reports_outlast_the_rights_to_their_folder),
        TEST(a_report_outlasts_its_descriptors_too),
        TEST(a_trace_stays_whole_when_workers_have_lost_their_rights),
        TEST(a_go_program_is_warned_of_at_the_start_unless_there_is_a_file),
        cmocka_unit_test(a_damaged_stamp_never_names_another_folder),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
