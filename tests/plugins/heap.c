/* The heap plugin, as pprof reads it and against valgrind. */
#include "reports.h"

#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#define HEAP(options) RUN "--plugin heap:" options " -- "
#define ALLOCATING PROGRAM("plugin_allocating")

struct counts {
    long alloc_objects, alloc_space, inuse_objects, inuse_space;
};

static void need(const char *program)
{
    if (!have_program(program))
        skip_because("no %s", program);
}

/* Sums what pprof shows for the stacks that pass through functions which match an expression. */
static struct counts read_profile(const char *file, const char *functions)
{
    struct counts sum = {0}, row;
    need("go");
    struct outcome outcome = run_shell("go tool pprof -raw -focus='%s' %s", functions, file);
    assert_string_equal(outcome.err, "");
    assert_contains(outcome.out,
                    "alloc_objects/count alloc_space/bytes inuse_objects/count inuse_space/bytes");
    for (const char *line = outcome.out; (line = strchr(line, '\n')); line++) {
        if (sscanf(line, "%ld %ld %ld %ld:", &row.alloc_objects, &row.alloc_space,
                   &row.inuse_objects, &row.inuse_space) != 4)
            continue;
        sum = (struct counts){
            sum.alloc_objects + row.alloc_objects, sum.alloc_space + row.alloc_space,
            sum.inuse_objects + row.inuse_objects, sum.inuse_space + row.inuse_space};
    }
    return sum;
}

static void assert_counts(const char *file, const char *functions, struct counts expected)
{
    struct counts found = read_profile(file, functions);
    if (memcmp(&found, &expected, sizeof found) != 0)
        fail_msg("%s has %ld blocks, %ld bytes; in use %ld, %ld", functions, found.alloc_objects,
                 found.alloc_space, found.inuse_objects, found.inuse_space);
}

static void c_and_cxx_functions_have_exact_counts(void **state)
{
    succeed(HEAP("file=p") ALLOCATING " known");
    assert_counts("p", "^leaks_some", (struct counts){7, 700, 7, 700});
    assert_counts("p", "^frees_all", (struct counts){1000, 40000, 0, 0});
    assert_counts("p", "^grows", (struct counts){2, 5010, 1, 5000});
    assert_counts("p", "^shop::make_items", (struct counts){2, 192, 1, 144});
    assert_counts("p", "^main$", (struct counts){1011, 45902, 9, 5844});
}

static void a_programs_own_new_counts_once_and_is_seen_to_be_freed(void **state)
{
    succeed(HEAP("file=p") PROGRAM("plugin_replacing"));
    assert_counts("p", "^main$", (struct counts){10, 1160, 0, 0});
}

static void threads_lose_nothing_and_a_child_has_only_its_own(void **state)
{
    succeed(HEAP("file=%p") ALLOCATING
            " threads && mv $(grep -l in_child *) child && mv [0-9]* parent");
    assert_counts("parent", "^in_thread", (struct counts){80020, 3202000, 20, 2000});
    assert_counts("child", ".", (struct counts){2, 200, 2, 200});
}

static void unloaded_libraries_keep_their_names_though_they_shared_an_address(void **state)
{
    /* One has a relative name, and the program ends in another folder. */
    succeed("cp " FIXTURE("frame_broad") " .");
    succeed(HEAP("file=p") ALLOCATING
            " libraries " FIXTURE("frame_narrow") " ./frame_broad.so " FIXTURE("frame_narrow"));
    assert_counts("p", "^narrow_frame", (struct counts){6, 600, 6, 600});
    assert_counts("p", "^broad_frame", (struct counts){3, 300, 3, 300});
}

static void sampling_estimates_what_the_exact_profile_counts(void **state)
{
    succeed(HEAP("file=p") ALLOCATING " many && " HEAP("file=q,sample=4k") ALLOCATING " many");
    assert_counts("p", "^frees_half", (struct counts){200000, 104800000, 100000, 102400000});
    /* The widest margin is over ten standard deviations. */
    struct counts found = read_profile("q", "^frees_half");
    assert_in_range(found.alloc_objects, 150000, 250000);
    assert_in_range(found.alloc_space, 102000000, 108000000);
    assert_in_range(found.inuse_objects, 95000, 105000);
    assert_in_range(found.inuse_space, 99000000, 106000000);
}

static void with_no_file_it_prints_the_peak_and_what_was_never_freed(void **state)
{
    const char *text = succeed(HEAP("top=1") ALLOCATING " many").err;
    long peak = 0, live = 0;
    assert_int_equal(
        sscanf(strstr(text, "peak:"), "peak: %ld bytes never freed: %ld", &peak, &live), 2);
    assert_int_equal(peak - live, 100000 * 24);
    assert_contains(text,
                    "\n  104800000 bytes in 200000 blocks at the peak, 102400000 never freed, "
                    "from\n    frees_half (plugin_al");
    assert_contains(text, "\n    main (plugin_allocating+0x");
    assert_null(strstr(strstr(text, "frees_half") + 1, "frees_half"));
    assert_contains(succeed(HEAP("") ALLOCATING " known").err, "    shop::make_items() (");
}

static void memory_does_not_grow_with_calls(void **state)
{
    long few = strtol(succeed(HEAP("file=p") ALLOCATING " 1000").out, NULL, 10);
    long many = strtol(succeed(HEAP("file=p") ALLOCATING " 2000000").out, NULL, 10);
    assert_in_range(many, 1, few + 1024);
}

/* Its options keep valgrind from freeing, at exit, what libc itself never does. */
static void sqlite_has_the_totals_that_valgrind_finds(void **state)
{
#define SQLITE "sqlite3 -init /dev/null :memory: <job.sql >/dev/null"
    need("sqlite3");
    need("valgrind");
    succeed("echo \"create table t(a, b); create index i on t(b); with recursive n(x) as (select 1 "
            "union all select x + 1 from n where x < 2000) insert into t select x, hex(x * x) from "
            "n; select group_concat(b) from t group by a % 7;\" >job.sql && " HEAP("file=p")
                SQLITE);
    const char *text =
        succeed(
            "valgrind --run-libc-freeres=no --run-cxx-freeres=no --undef-value-errors=no " SQLITE
            " 2>log && tr -d , <log")
            .out;
    struct counts theirs;
    assert_int_equal(
        sscanf(strstr(text, "in use at exit:"),
               "in use at exit: %ld bytes in %ld blocks %*s total heap usage: %ld allocs "
               "%*d frees %ld",
               &theirs.inuse_space, &theirs.inuse_objects, &theirs.alloc_objects,
               &theirs.alloc_space),
        4);
    assert_true(theirs.alloc_objects > 2000);
    assert_counts("p", ".", theirs);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        TEST(c_and_cxx_functions_have_exact_counts),
        TEST(a_programs_own_new_counts_once_and_is_seen_to_be_freed),
        TEST(threads_lose_nothing_and_a_child_has_only_its_own),
        TEST(unloaded_libraries_keep_their_names_though_they_shared_an_address),
        TEST(sampling_estimates_what_the_exact_profile_counts),
        TEST(with_no_file_it_prints_the_peak_and_what_was_never_freed),
        TEST(memory_does_not_grow_with_calls),
        TEST(sqlite_has_the_totals_that_valgrind_finds),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
