/* patch-audit report, on records that the test writes. */
#include "audit/harness.h"
#include "audit/report/rank_set.h"

#include <stdlib.h>
#include <string.h>
#include <sys/resource.h>
#include <sys/wait.h>
#include <unistd.h>

#define REPORT AUDIT " report "
#define STORED SOURCE_DIR "/tests/audit/reports/"

#define UCX(state, rest) "\"caches\":[{\"cache\":\"UCX\",\"state\":\"" state "\"," rest "}]"
#define ENDED "\"end\":\"exit\","
#define FED ENDED UCX("fed", "\"releases\":10")

/* Adds the records of the ranks from `first` to `last` to the folder "all". */
static void leave(const char *job, int size, int first, int last, const char *rest)
{
    static int files;
    for (int rank = first; rank <= last; rank++) {
        char name[32];
        snprintf(name, sizeof name, "all/%d", files++);
        FILE *file = fopen(name, "w");
        fprintf(file,
                "{\"record\":\"reltap rank\",\"schema_version\":1,%s,\"host\":\"n%d\","
                "\"rank\":%d,\"size\":%d,%s}\n",
                job, rank / 4, rank, size, rest);
        fclose(file);
    }
}
#define JOB(job, step) "\"job\":\"" job "\",\"step\":\"" step "\""

static int empty_folder(void **state)
{
    must("rm -rf all && mkdir all");
    return 0;
}

static void assert_answer(const char *arguments, int status, const char *expected)
{
    struct outcome run = run_shell("COLUMNS=200 " REPORT "%s", arguments);
    assert_string_equal(run.out, expected);
    assert_int_equal(run.status, status);
}

static void jobs_that_agree_take_two_lines(void **state)
{
    leave(JOB("7", "0"), 4, 0, 3, FED);
    leave(JOB("7", "1"), 4, 0, 3, FED);
    leave(JOB("8", "0"), 4, 0, 3, FED);
    static const char ANSWER[] = "2 jobs, 12 ranks: no findings\n"
                                 "  UCX: fed by reltap in 12 ranks, 120 releases\n";
    assert_answer("all", 0, ANSWER);
    assert_answer("all/* all ./all/", 0, ANSWER);
    must("cat all/* | sed '1s/^/\\xef\\xbb\\xbf/; s/$/\\r/' >month");
    assert_answer("- <month", 0, ANSWER);
    assert_answer("all >all/out 2>all/err && cat all/out all/err", 0, ANSWER);
}

static void ranks_that_differ_or_left_nothing_are_named(void **state)
{
    leave(JOB("7", "0"), 12, 0, 4, FED);
    leave(JOB("7", "0"), 12, 5, 6, ENDED UCX("declined", "\"detail\":\"site is off\""));
    leave(JOB("7", "0"), 12, 8, 8, UCX("fed", "\"releases\":0"));
    leave(JOB("7", "0"), 12, 9, 9, ENDED UCX("told", "\"releases\":1"));
    leave(JOB("8", "0"), 1, 0, 0, ENDED UCX("told", "\"releases\":1"));
    assert_answer("all", 1,
                  "2 jobs, 10 ranks: 3 findings\n"
                  "  UCX: fed by reltap in 6 ranks, 50 releases\n"
                  "  UCX: told by reltap in 2 ranks, 2 releases: job 7.0 rank 9 on n2 "
                  "[ranks-differ]\n"
                  "  UCX: on its own hooks in 2 ranks (site is off): job 7.0 ranks 5-6 on n1 "
                  "[unserved-cache]\n"
                  "  3 ranks left no record: job 7.0 ranks 7,10-11 [missing-rank]\n"
                  "  1 rank left only early figures: job 7.0 rank 8 on n2\n");
    json_t *report = audit(1, REPORT "--fail-on unfinished-rank all");
    assert_matches(at(report, "missing.where"), "job=7;step=0;ranks=7,10-11;count=3", 1);
    audit(0, REPORT "--fail-on stopped-cache,missed-registered all");
}

static void what_the_own_hooks_missed_is_summed_by_object(void **state)
{
#define MISSED(registered, object)                                                        \
    ENDED UCX("told", "\"missed\":3,\"missed_registered\":" registered ",\"missed_by\":[" \
                      "{\"object\":\"/lib/a.so\",\"missed\":1},{\"object\":" object       \
                      ",\"missed\":2,\"missed_registered\":" registered "}]")
    leave(JOB("7", "0"), 2, 0, 1, MISSED("null", "null"));
    assert_matches(at(audit(0, REPORT "all"), "missed"), "missed=6;missed_registered=null", 1);
    assert_answer("--fail-on missed-release all", 1,
                  "1 job, 2 ranks: 1 finding\n"
                  "  UCX: told by reltap in 2 ranks\n"
                  "  UCX's own hooks missed 6 releases: 4 by unknown code, 2 by a.so; what was "
                  "registered cannot be seen [missed-release]\n");
    leave(JOB("8", "0"), 1, 0, 0, MISSED("1", "\"/b\\u001b.so\""));
    assert_answer("all", 1,
                  "2 jobs, 3 ranks: 1 finding\n"
                  "  UCX: told by reltap in 3 ranks\n"
                  "  UCX's own hooks missed 9 releases, at least 1 of registered memory: 1 by "
                  "b\\x1b.so [missed-registered]\n");
}

static void a_wrapper_script_is_no_second_rank(void **state)
{
    leave(JOB("7", "0"), 4, 0, 3, "\"mpi\":false," ENDED UCX("unused", "\"releases\":0"));
    leave(JOB("7", "0"), 4, 0, 2, FED);
    json_t *report = audit(1, REPORT "all");
    assert_int_equal(json_integer_value(at(report, "summary.ranks")), 4);
    assert_matches(at(report, "caches"), "state=unused;count=1;where.0.ranks=3", 1);
    assert_contains(run_shell(REPORT "all").out,
                    "1 rank loaded no MPI library under reltap: job 7.0 rank 3 on n0\n");
}

static void launches_without_names_are_counted_together(void **state)
{
    leave("\"job\":\"7\"", 4, 0, 3, FED);
    leave("\"job\":\"7\"", 4, 0, 2, FED);
    assert_contains(run_shell(REPORT "all").out, "1 rank left no record: job 7 rank unknown");
}

static void a_bad_file_gets_one_line_and_the_rest_are_read(void **state)
{
    leave(JOB("7", "0"), 2, 0, 1, FED);
    must("cat all/* >both && echo text >all/notes && echo '{}' >all/other && mkfifo all/pipe && "
         "echo '{' >all/.hidden && echo '{' >all/0.reltap-new && ln -s . all/again");
    json_t *report = audit(0, REPORT "all");
    assert_matches(at(report, "warnings"), "cause=skipped: neither a rank's record*", 2);
    audit(2, REPORT "all/notes both");
    must("head -c 70 both >all/cut; : >all/empty; sed 's/n\":1/n\":2/' both >all/newer;"
         "sed 's/:10/:-1/' both >all/negative; head -c -9 both >all/second");
    report = audit(2, REPORT "all absent");
    assert_int_equal(json_integer_value(at(report, "summary.records")), 3);
    assert_int_equal(json_array_size(at(report, "errors")), 6);
    assert_matches(at(report, "errors"), "subject=all/cut;cause=cut short*", 1);
    assert_matches(at(report, "errors"), "subject=all/newer;cause=has schema version 2*", 1);
    assert_matches(at(report, "errors"), "subject=all/second;cause=after 1 record: cut*", 1);
}

static void finding_no_record_is_an_error(void **state)
{
    assert_matches(at(audit(2, REPORT "all"), "errors"), "cause=no record was found*", 1);
    must("echo text >all/notes");
    audit(2, REPORT "all");
}

static void the_files_of_stats_are_merged_and_count_no_rank_twice(void **state)
{
    must("for rank in 0 1 2; do SLURM_JOB_ID=7 SLURM_STEP_ID=0 SLURM_PROCID=$rank "
         "SLURM_STEP_NUM_TASKS=4 " AUDIT " run --plugin stats:file=all/stats-%%r -- ls; done");
    json_t *report = audit(1, REPORT "all");
    assert_int_equal(json_integer_value(at(report, "summary.ranks")), 3);
    assert_matches(at(report, "missing.where"), "job=7;step=0;ranks=3", 1);
    leave(JOB("7", "0"), 3, 0, 2, FED);
    assert_contains(must(REPORT "all"), "1 job, 3 ranks: no findings");
    assert_contains(must(REPORT "all"), "stats of 3 processes");
}

static void stored_files_of_version_1_are_read(void **state)
{
    must("cp " STORED "stats-1.json all/one && cp all/one all/two");
    assert_answer("all", 0,
                  "1 job, 2 ranks: no findings\n"
                  "  stats of 2 processes: 14 release, 10 map\n"
                  "  most releases: 8 by libsolver.so (munmap), 6 by unknown code (brk)\n");
    assert_answer(STORED "record-1.json", 1,
                  "1 job, 1 rank: 2 findings\n"
                  "  libfabric: unused in 1 rank (no fabric is open)\n"
                  "  Open MPI: told by reltap in 1 rank, 3 releases\n"
                  "  Open MPI's own hooks missed 3 releases, 1 of registered memory: 1 by "
                  "libsolver.so [missed-registered]\n"
                  "  1 rank left no record: job 17.0 rank 1 [missing-rank]\n");
}

/* In kilobytes. */
static long peak_memory(const char *path)
{
    struct rusage usage;
    pid_t child = fork();
    if (child == 0) {
        setenv("ASAN_OPTIONS", "quarantine_size_mb=0", 1);
        if (freopen("answer", "w", stdout))
            execl(PATCH_AUDIT, PATCH_AUDIT, "report", path, NULL);
        _exit(2);
    }
    assert_int_equal(wait4(child, NULL, 0, &usage), child);
    return usage.ru_maxrss;
}

static void more_ranks_take_no_more_memory(void **state)
{
    leave(JOB("7", "0"), 20000, 0, 999, FED);
    long few = peak_memory("all");
    leave(JOB("7", "0"), 20000, 1000, 19999, FED);
    assert_in_range(peak_memory("all"), 0, few + 700);
    assert_contains(must("cat answer"), "1 job, 20000 ranks: no findings");
}

static uint64_t bits_of(const rank_set *set)
{
    uint64_t bits = 0;
    EACH (run, *set) {
        assert_true(run->start < run->end && (run == set->items || run[-1].end < run->start));
        bits |= (1ULL << run->end) - (1ULL << run->start);
    }
    return bits;
}

static void sets_of_ranks_behave_as_bits_do(void **state)
{
    unsigned short seed[3] = {1, 2, 3};
    for (int round = 0; round < 2000; round++) {
        rank_set sets[2] = {{0}};
        uint64_t bits[2] = {0};
        for (long left = nrand48(seed) % 30; left; left--) {
            uintptr_t start = (uintptr_t)nrand48(seed) % 56, end = start + nrand48(seed) % 8;
            rank_set_add(&sets[left % 2], (struct span){start, end});
            bits[left % 2] |= (1ULL << end) - (1ULL << start);
        }
        assert_int_equal(bits_of(&sets[0]), bits[0]);
        rank_set_remove_all(&sets[0], &sets[1]);
        assert_int_equal(bits_of(&sets[0]), bits[0] & ~bits[1]);
        assert_int_equal(rank_set_size(&sets[1]), __builtin_popcountll(bits[1]));
        free(sets[0].items);
        free(sets[1].items);
    }
}

int main(void)
{
#define TEST(name) cmocka_unit_test_setup(name, empty_folder)
    const struct CMUnitTest tests[] = {
        TEST(jobs_that_agree_take_two_lines),
        TEST(ranks_that_differ_or_left_nothing_are_named),
        TEST(what_the_own_hooks_missed_is_summed_by_object),
        TEST(a_wrapper_script_is_no_second_rank),
        TEST(launches_without_names_are_counted_together),
        TEST(a_bad_file_gets_one_line_and_the_rest_are_read),
        TEST(finding_no_record_is_an_error),
        TEST(the_files_of_stats_are_merged_and_count_no_rank_twice),
        TEST(stored_files_of_version_1_are_read),
        TEST(more_ranks_take_no_more_memory),
        TEST(sets_of_ranks_behave_as_bits_do),
    };
    return cmocka_run_group_tests(tests, enter_scratch, NULL);
}
