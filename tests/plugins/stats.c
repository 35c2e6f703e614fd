/* The stats and align plugins, on an unmodified program. */
#include "reports.h"

#include <string.h>

#include <stdio.h>
#include <unistd.h>

#define TO_FILE RUN "--plugin stats:file=stats.json -- " WORKLOAD

static void assert_row(const json_t *report, const char *pattern, long long count, long long bytes)
{
    const json_t *row = find_match(json_object_get(report, "rows"), pattern);
    assert_int_equal(number_at(row, "count"), count);
    assert_int_equal(number_at(row, "bytes"), bytes);
}

static void assert_known_counts(const json_t *report)
{
    assert_row(report, "event=map cause=mmap object=*/caller_one.so", 3, 3 * UNIT);
    assert_row(report, "event=release cause=madvise object=*/caller_one.so", 3, 3 * UNIT);
    assert_row(report, "event=release cause=munmap object=*/caller_one.so", 3, 3 * UNIT);
    assert_row(report, "event=map cause=mmap object=*/caller_two.so", 5, 10 * UNIT);
    assert_row(report, "event=release cause=madvise object=*/caller_two.so", 5, 5 * UNIT);
    assert_row(report, "event=release cause=munmap object=*/caller_two.so", 5, 10 * UNIT);
    assert_int_equal(count_matches(json_object_get(report, "rows"), "object=*/caller_*"), 6);
}

static void counts_from_two_libraries_are_exact(void **state)
{
    const json_t *report = parse_json(TO_FILE " known && cat stats.json");
    assert_known_counts(report);
    assert_int_equal(number_at(report, "totals.release.count"), 16);
    assert_int_equal(number_at(report, "totals.release.bytes"), 21 * UNIT);
    assert_int_equal(number_at(report, "totals.map.count"), 8);
    assert_string_equal(text_at(report, "program"), "plugin_workload");
}

static void threads_lose_no_counts(void **state)
{
    assert_row(parse_json(TO_FILE " burst && cat stats.json"),
               "cause=munmap object=*/caller_one.so", 4000, 4000LL * UNIT);
}

static void the_libraries_destructors_are_counted(void **state)
{
    assert_row(parse_json("CALL_IN_DESTRUCTOR=1 " TO_FILE " && cat stats.json"),
               "cause=munmap object=*/caller_two.so", 1, UNIT);
}

static void the_heap_is_counted_only_when_asked(void **state)
{
    const json_t *report = parse_json(TO_FILE " leak && cat stats.json");
    assert_int_equal(number_at(report, "totals.allocate.count"), -1);
    report = parse_json(RUN "--plugin 'stats:events=allocate, free,file=/dev/stdout' " WORKLOAD
                            " known leak");
    assert_row(report, "event=allocate cause=calloc object=*/plugin_workload", 1, 200);
    assert_row(report, "event=free cause=free object=*/plugin_workload", 1000, 0);
    assert_int_equal(number_at(report, "totals.release.count"), -1);
}

static void the_table_survives_a_closed_stderr(void **state)
{
    const char *table = succeed(RUN WORKLOAD " known close-stderr").err;
    assert_contains(table, "reltap stats: plugin_workload, pid ");
    assert_contains(table, ": 16 release, 8 map");
    assert_contains(table, "  release   munmap                5         655360  /");
}

static void a_reused_descriptor_is_never_written(void **state)
{
    assert_string_equal(succeed(RUN WORKLOAD " known reuse && cat data").out, "");
}

static void a_file_on_stderr_gets_the_table_after_every_descriptor_is_lost(void **state)
{
    const char *log = succeed(RUN WORKLOAD " known reuse 2>log && cat data log").out;
    assert_ptr_equal(strstr(log, "reltap stats: "), log);
    assert_string_equal(
        succeed("(rm log; : >'log (deleted)'; " RUN WORKLOAD " known reuse) 2>log; cat log*").out,
        "");
}

static void a_reader_that_has_gone_does_not_change_the_status(void **state)
{
    succeed("mkfifo pipe && exec 3<>pipe 4>pipe 3<&- && " RUN WORKLOAD " known 2>&4");
}

static void a_daemon_does_not_hold_stderr_open(void **state)
{
    struct outcome outcome = run_shell("mkfifo gate; " RUN WORKLOAD " daemon 2>&1 | timeout 30 cat;"
                                       "s=$?; timeout 30 tee gate </dev/null; exit $s");
    assert_contains(outcome.out, "reltap stats");
    assert_int_equal(outcome.status, 0);
}

static void a_forked_child_counts_only_its_own(void **state)
{
    succeed(RUN "--plugin stats:file=%p.json -- " WORKLOAD " known child");
    assert_known_counts(parse_json("cat $(grep -l caller_one *.json)"));
    const json_t *report = parse_json("cat $(grep -L caller_one *.json || :)");
    assert_row(report, "cause=munmap object=*/caller_two.so", 7, 7 * UNIT);
}

static void the_name_gives_pid_host_and_rank(void **state)
{
    char host[256], name[512];
    const json_t *report =
        parse_json("PMIX_RANK=3 " RUN "--plugin stats:file=%h-%r-%p-%% " WORKLOAD " && cat *");
    gethostname(host, sizeof host);
    snprintf(name, sizeof name, "%s-3-%lld-%%", host, number_at(report, "pid"));
    assert_int_equal(access(name, F_OK), 0);
    assert_int_equal(number_at(report, "rank"), 3);
    succeed("env -u SLURM_PROCID " RUN "--plugin stats:file=%r " WORKLOAD " && test -s none");
}

static void a_relative_name_is_kept_across_chdir(void **state)
{
    assert_known_counts(parse_json("RELTAP_PLUGINS=stats:file=one LD_PRELOAD=" PRELOAD " " WORKLOAD
                                   " chdir known && cat one"));
    assert_known_counts(parse_json("mkdir below && " RUN
                                   "--plugin stats:file=two -- env -C below " WORKLOAD
                                   " known && cat two"));
}

static void a_dash_is_standard_output_and_a_tilde_the_home_folder(void **state)
{
    assert_known_counts(parse_json(RUN "--plugin stats:file=- " WORKLOAD " known"));
    assert_known_counts(parse_json("mkdir home && cp " BUILD_DIR "/lib/reltap/stats.so home && "
                                   "HOME=$PWD/home " RUN "--plugin '~/stats.so:file=~/s' " WORKLOAD
                                   " known && cat home/s"));
}

static void a_bad_name_is_refused_at_the_start(void **state)
{
    assert_refused(RUN "--plugin stats:file=absent/x echo ran", "absent/: No such file");
    assert_refused(RUN "--plugin stats:file=. echo ran", "Is a directory");
    assert_refused(RUN "--plugin stats:file=x% echo ran", "only %p, %h, %r, %j and %%");
    assert_refused(RUN "--plugin stats:file= echo ran", "file is empty");
    assert_contains(succeed(RUN "--plugin stats:file=/dev/full " WORKLOAD).err, "No space left");
}

static void names_are_escaped(void **state)
{
    succeed("cp " WORKLOAD " \"$(printf 'a\"\\n\\033\\377')\"");
    assert_contains(succeed(RUN "./a*").err, "stats: a\\\"\\n\\x1b\\xff, pid");
    const json_t *report = parse_json(RUN "--plugin stats:file=/dev/stdout ./a*");
    assert_string_equal(text_at(report, "program"), "a\"\n\033\\xff");
}

static long alignment_under(const char *settings)
{
    long bytes = 0;
    struct outcome outcome = run_shell("%s " WORKLOAD " heap", settings);
    assert_int_equal(sscanf(outcome.out, "aligned to %ld", &bytes), 1);
    return bytes;
}

static void align_aligns_large_blocks(void **state)
{
    assert_int_equal(alignment_under(""), 16);
    assert_int_equal(alignment_under(RUN "--plugin align"), 32);
    assert_int_equal(alignment_under(RUN "--plugin 'ALIGN:Bytes=64, from=12KiB'"), 64);
    assert_int_equal(alignment_under(RUN "--plugin align:bytes=64,from=13k"), 16);
    assert_int_equal(alignment_under(RUN "--plugin align:bytes=256 --plugin align"), 256);
    assert_int_equal(alignment_under("RELTAP_ALIGN=off " RUN "--plugin align"), 16);
    assert_refused(RUN "--plugin align:bytes=48 echo ran", "power of two");
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        TEST(counts_from_two_libraries_are_exact),
        TEST(threads_lose_no_counts),
        TEST(the_libraries_destructors_are_counted),
        TEST(the_heap_is_counted_only_when_asked),
        TEST(the_table_survives_a_closed_stderr),
        TEST(a_file_on_stderr_gets_the_table_after_every_descriptor_is_lost),
        TEST(a_reused_descriptor_is_never_written),
        TEST(a_reader_that_has_gone_does_not_change_the_status),
        TEST(a_daemon_does_not_hold_stderr_open),
        TEST(a_forked_child_counts_only_its_own),
        TEST(the_name_gives_pid_host_and_rank),
        TEST(a_relative_name_is_kept_across_chdir),
        TEST(a_dash_is_standard_output_and_a_tilde_the_home_folder),
        TEST(a_bad_name_is_refused_at_the_start),
        TEST(names_are_escaped),
        TEST(align_aligns_large_blocks),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
