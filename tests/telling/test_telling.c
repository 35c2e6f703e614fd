/* Caches that keep their own hooks, and are told of what those miss. Each has real pins. */
#include "support/support.h"

#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#define TOLD PATCH_AUDIT " run --mpi --keep-hooks --report --format json --"
#define FED PATCH_AUDIT " run --mpi --report --format json --"
#define TCMALLOC "env TCMALLOC_SKIP_SBRK=1 LD_PRELOAD=libtcmalloc_minimal.so.4 "

struct cache {
    const char *program, *name;
    bool is_known; /* so its registrations are seen, and its hooks can be replaced */
};
static const struct cache CACHES[] = {
    {"told_by_code", "cache_by_code.so"},     {"told_by_slots", "cache_by_slots.so"},
    {"told_by_symbol", "cache_by_symbol.so"}, {"told_ucx", "UCX", true},
    {"told_openmpi", "Open MPI", true},       {"told_linked_in", "told_linked_in"},
};

static struct outcome run(const struct cache *cache, const char *prefix, const char *arguments)
{
    char path[sizeof BUILD_DIR + 64];
    snprintf(path, sizeof path, PROGRAM("%s"), cache->program);
    if (access(path, X_OK) != 0)
        skip_because("the headers of %s are not installed", cache->name);
    if (run_shell("unshare -rn true").status != 0)
        skip_because("user namespaces are not available");
    struct outcome outcome = run_shell(
        "unshare -rn sh -c 'PATH=$PATH:/sbin ip link set lo up && exec timeout 100 %s %s %s'",
        prefix, path, arguments);
    if (outcome.status != 0)
        fail_msg("it ended with %d: %s", outcome.status, outcome.err);
    return outcome;
}

/* The cache's line of the report, from its state on. */
static const char *line_of(const struct cache *cache, struct outcome outcome)
{
    static char line[4096];
    snprintf(line, sizeof line, "\"cache\":\"%s\",", cache->name);
    assert_contains(outcome.err, line);
    const char *start = strstr(outcome.err, line) + strlen(line);
    snprintf(line, sizeof line, "%.*s", (int)strcspn(start, "\n"), start);
    return line;
}

static void is_told_of_just_what_it_misses(void **state)
{
    const struct cache *cache = *state;
    static const char WAYS[] = "munmap syscall instruction munmap";
    assert_string_equal(run(cache, "", WAYS).out, "2 stale, 6 hits\n");
    struct outcome outcome = run(cache, TOLD, WAYS);
    assert_string_equal(outcome.out, "0 stale, 4 hits\n");
    const char *line = line_of(cache, outcome);
    assert_contains(line, "\"state\":\"told\"");
    char counts[128];
    snprintf(counts, sizeof counts, "/%s\",\"missed\":2,\"missed_registered\":%s}", cache->program,
             cache->is_known ? "2" : "null");
    assert_contains(line, counts);
    assert_string_equal(run(cache, TOLD, "move generated").out, "1 stale, 3 hits\n");
}

static void a_release_under_its_lock_does_not_deadlock(void **state)
{
    assert_string_equal(run(*state, TOLD, "locked").out, "0 stale, 0 hits\n");
}

/* On its own hooks, with or without reltap, Open MPI's cache misses entries and can crash if one
 * thread releases while another registers. */
static void assert_survives_stress(const struct cache *cache, const char *prefix)
{
    bool needs_turns = !strcmp(cache->name, "Open MPI") && strstr(prefix, "--keep-hooks");
    const char *steps = needs_turns ? "turns stress" : "stress";
    int stale = -1, hits = 0;
    assert_int_equal(sscanf(run(cache, prefix, steps).out, "%d stale, %d", &stale, &hits), 2);
    assert_int_equal(stale, 0);
    assert_in_range(hits, 2400, 9600);
}

static void survives_threads_under_glibc(void **state)
{
    const struct cache *cache = *state;
    assert_survives_stress(cache, TOLD);
    if (cache->is_known)
        assert_survives_stress(cache, FED);
}

static void survives_threads_under_tcmalloc(void **state)
{
    const struct cache *cache = *state;
    /* tcmalloc's munmap would take the place of the library's, which then has no hook at all. */
    if (strstr(cache->program, "symbol"))
        cache = &CACHES[0];
    if (*run_shell(TCMALLOC "true").err)
        skip_because("libtcmalloc_minimal.so.4 is not installed");
    assert_survives_stress(cache, TCMALLOC TOLD);
    if (cache->is_known)
        assert_survives_stress(cache, TCMALLOC FED);
}

static void one_that_was_overwritten_is_told_of_everything(void **state)
{
    static const char STEPS[] = FIXTURE("later_interposer") " munmap syscall";
    assert_string_equal(run(&CACHES[0], "", STEPS).out, "2 stale, 4 hits\n");
    struct outcome outcome = run(&CACHES[0], FED, STEPS);
    assert_string_equal(outcome.out, "0 stale, 2 hits\n");
    assert_contains(line_of(&CACHES[0], outcome), "/told_by_code\",\"missed\":2,");
}

static void a_child_does_not_inherit_the_lock_of_a_hook_that_is_being_told(void **state)
{
    run(&CACHES[0], FED, "forks");
}

static void slots_may_be_rewritten_while_another_thread_loads(void **state)
{
    struct outcome outcome = run(&CACHES[1], "env LOAD_MEANWHILE=libresolv.so.2 " FED, "syscall");
    assert_string_equal(outcome.out, "0 stale, 1 hits\n");
}

static void what_reaches_its_hooks_by_a_detour_is_not_missed(void **state)
{
    for (const struct cache *cache = CACHES; cache < CACHES + sizeof CACHES / sizeof *CACHES;
         cache++) {
        if (!cache->is_known)
            continue;
        struct outcome outcome = run(cache, "env LD_PRELOAD=" FIXTURE("munmap_wrapper") " " TOLD,
                                     "munmap sbrk syscall munmap");
        char counts[128];
        snprintf(counts, sizeof counts, "/%s\",\"missed\":1,\"missed_registered\":1}",
                 cache->program);
        assert_string_equal(outcome.out, "0 stale, 3 hits\n");
        assert_contains(line_of(cache, outcome), counts);
    }
}

static void loading_a_library_is_not_missed(void **state)
{
    char *without = strdup(line_of(&CACHES[0], run(&CACHES[0], TOLD, "syscall")));
    struct outcome outcome = run(&CACHES[0], TOLD, "syscall " FIXTURE("munmap_wrapper"));
    assert_string_equal(line_of(&CACHES[0], outcome), without);
    free(without);
}

static void a_child_with_a_cache_of_its_own_reports(void **state)
{
    const struct cache *ucx = &CACHES[3];
    char command[sizeof BUILD_DIR + 512];
    assert_contains(run(ucx, FED, "child munmap").err, "\"cache\":\"UCX\",\"state\":\"fed\"");
    snprintf(command, sizeof command,
             "env PMI_RANK=0 PMI_SIZE=1 LD_PRELOAD=libucs.so.0 %s run --mpi --report=%s/records -- "
             "sh -c \"\\$0 munmap; ls >/dev/null; :\"",
             PATCH_AUDIT, scratch_dir());
    run(ucx, command, "");
    const char *answer = run_shell(PATCH_AUDIT " report %s/records", scratch_dir()).out;
    assert_contains(answer, "1 rank, 1 other process: no findings");
    assert_contains(answer, "UCX: fed by reltap in 1 process");
}

static void a_process_with_no_interposer_gets_no_thread_and_no_subscription(void **state)
{
    struct outcome outcome = run_shell(PATCH_AUDIT " run --mpi -- sh -c 'ls /proc/$$/task | wc -l; "
                                                   "exec 2>&1; " PATCH_AUDIT " pid $$; true'");
    assert_memory_equal(outcome.out, "1\n", 2);
    assert_contains(outcome.out, "subscriptions 0,");
}

int main(void)
{
    static const struct CMUnitTest FOR_EACH[] = {
        cmocka_unit_test(is_told_of_just_what_it_misses),
        cmocka_unit_test(a_release_under_its_lock_does_not_deadlock),
        cmocka_unit_test(survives_threads_under_glibc),
        cmocka_unit_test(survives_threads_under_tcmalloc),
    };
    enum { KINDS = sizeof FOR_EACH / sizeof *FOR_EACH };
    enum { SINGLES = 7, PAIRS = KINDS * sizeof CACHES / sizeof *CACHES };
    static char names[PAIRS][100];
    struct CMUnitTest tests[SINGLES + PAIRS] = {
        cmocka_unit_test(a_child_does_not_inherit_the_lock_of_a_hook_that_is_being_told),
        cmocka_unit_test(slots_may_be_rewritten_while_another_thread_loads),
        cmocka_unit_test(one_that_was_overwritten_is_told_of_everything),
        cmocka_unit_test(what_reaches_its_hooks_by_a_detour_is_not_missed),
        cmocka_unit_test(loading_a_library_is_not_missed),
        cmocka_unit_test(a_child_with_a_cache_of_its_own_reports),
        cmocka_unit_test(a_process_with_no_interposer_gets_no_thread_and_no_subscription),
    };
    for (size_t i = 0; i < PAIRS; i++) {
        const struct cache *cache = &CACHES[i / KINDS];
        snprintf(names[i], sizeof names[i], "%s: %s", cache->name, FOR_EACH[i % KINDS].name);
        tests[SINGLES + i] = (struct CMUnitTest){names[i], FOR_EACH[i % KINDS].test_func,
                                                 .initial_state = (void *)cache};
    }
    return cmocka_run_group_tests(tests, NULL, NULL);
}
