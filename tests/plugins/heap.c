/* The heap plugin, as pprof reads it and against valgrind and heaptrack. */
#include "pprof.h"

#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#define ALLOCATING PROGRAM("plugin_allocating")
#define FAMILY PROGRAM("plugin_family")
#define MEGABYTE (1L << 20)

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
    /* The narrowest margin is five standard deviations. */
    struct counts found = read_profile("q", "^frees_half").counts;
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

/* The figure after a label in heaptrack's summary, in which M is a million. */
static double heaptrack_says(const char *summary, const char *label)
{
    char *unit;
    double figure = strtod(strstr(summary, label) + strlen(label), &unit);
    return figure * (*unit == 'K' ? 1e3 : *unit == 'M' ? 1e6 : *unit == 'G' ? 1e9 : 1);
}

/* Both hear the program's own calls alike, and each misses or adds a few at the start. */
static void assert_heaptrack_agrees(const char *job)
{
    need("heaptrack");
    struct measures ours = read_profile("p", ".");
    struct outcome theirs =
        run_shell("heaptrack -o h %s >log 2>&1 && heaptrack_print -f h.* | tail", job);
    assert_int_equal(theirs.status, 0);
    long peak = (long)heaptrack_says(theirs.out, "peak heap memory consumption: ");
    long calls = (long)heaptrack_says(theirs.out, "calls to allocation functions: ");
    assert_in_range(ours.peak_space, peak - peak / 100, peak + peak / 100);
    assert_in_range(ours.counts.alloc_objects, calls - calls / 50, calls + calls / 50);
}

static void threads_in_cxx_show_who_owns_the_peak_as_heaptrack_counts_it(void **state)
{
    const char *text = succeed(HEAP("top=1") ALLOCATING " shifts").err;
    assert_contains(text,
                    " now\n\n  9600000 bytes in 200000 blocks at the peak, 0 never freed, from\n"
                    "    shop::fill_shelves() (");
    assert_contains(text, "\n  400000 bytes in 4000 blocks never freed, from\n    leaks_some (");
    assert_contains(succeed(HEAP("top=1,sample=16k") ALLOCATING " shifts").err,
                    " 0 never freed, from\n    shop::fill_shelves() (");
    succeed(HEAP("file=p") ALLOCATING " shifts");
    assert_int_equal(read_profile("p", "fill_shelves").peak_space, 4L * 50000 * (48 + 8));
    assert_int_equal(read_profile("p", "^leaks_some|^frees_all").peak_space, 0);
    assert_heaptrack_agrees(ALLOCATING " shifts");
}

/* Debian strips NumPy, so the array is made through a function that has a name. */
static void numpy_shows_who_owns_the_peak_as_heaptrack_counts_it(void **state)
{
#define PYTHON "/usr/bin/python3 job.py"
    if (run_shell("/usr/bin/python3 -c 'import numpy'").status != 0)
        skip_because("python3-numpy is not installed");
    succeed("echo 'void solve(void (*step)(void)) { step(); }' | " CC
            " -xc -shared -fPIC - -o solver.so && "
            "echo 'import ctypes, numpy\nnames = [str(i) * 9 for i in range(500000)]\n"
            "step = ctypes.CFUNCTYPE(None)(lambda: print(numpy.ones(20000000).sum()))\n"
            "ctypes.CDLL(\"./solver.so\").solve(step)' >job.py");
    const char *text = succeed(HEAP("top=1") PYTHON).err;
    assert_contains(text, "\n  160000000 bytes in 1 blocks at the peak, 0 never freed, from\n");
    assert_contains(strstr(text, "160000000"), " (_multiarray_umath");
    succeed(HEAP("file=p") PYTHON);
    assert_in_range(read_profile("p", "^solve$").peak_space, 160000000, 160100000);
    /* The strings are in arenas that Python maps. */
    assert_in_range(read_profile("p", "^_PyEval_EvalFrame").mapped_peak_space, 50000000,
                    1000000000);
    assert_heaptrack_agrees(PYTHON);
}

static void anonymous_mappings_count_once_and_only_while_usable(void **state)
{
    static const struct {
        const char *function;
        long units, at_peak;
    } EXPECTED[] = {{"^punches_holes", 85, 100},
                    {"^commits", 5, 5},
                    {"^resizes", 12, 12},
                    {"^main$", 102, 117}};
    succeed(HEAP("file=p") PROGRAM("plugin_mapping"));
    for (size_t i = 0; i < sizeof EXPECTED / sizeof *EXPECTED; i++) {
        struct measures found = read_profile("p", EXPECTED[i].function);
        assert_int_equal(found.mapped_space, EXPECTED[i].units * UNIT);
        assert_int_equal(found.mapped_peak_space, EXPECTED[i].at_peak * UNIT);
    }
    const char *text = succeed(HEAP("top=1") PROGRAM("plugin_mapping")).err;
    assert_contains(text, "\n  resident: ");
    assert_contains(text,
                    "through its mappings.\n\n  6553600 bytes mapped at the peak, 5570560 still "
                    "mapped, from\n    punches_holes (");
}

static void intervals_give_numbered_profiles_that_pprof_compares(void **state)
{
    succeed(HEAP("file=p,interval=0.2s") FAMILY " 2 wait 3 wait 4; ls p.0* | tail -n 2 >last");
    assert_int_equal(read_profile("p", "^main$").counts.inuse_space, 9 * MEGABYTE);
    assert_int_equal(read_profile("-diff_base $(cat last)", "^main$").counts.inuse_space,
                     3 * MEGABYTE);
    assert_refused(HEAP("interval=5MiB") "true", "interval must be a time such as 30s");
    assert_refused(HEAP("interval=0") "true", "interval must be a time");
}

static void a_kill_leaves_at_least_two_thirds_of_the_heap(void **state)
{
    assert_int_equal(run_shell(HEAP("file=p") FAMILY " 300 kill; exit $?").status, 137);
    assert_in_range(read_profile("p", "^main$").counts.inuse_space, 200 * MEGABYTE, 300 * MEGABYTE);
}

static void a_library_that_comes_and_goes_adds_no_stacks(void **state)
{
#define BOTH " " FIXTURE("frame_narrow") " " FIXTURE("frame_broad")
    long few =
        strtol(succeed(HEAP("file=p") ALLOCATING " libraries" BOTH " && wc -c <p").out, NULL, 10);
    long many = strtol(
        succeed(HEAP("file=p") ALLOCATING " libraries $(yes" BOTH " | head -n 200) && wc -c <p")
            .out,
        NULL, 10);
    assert_in_range(many, few, few + 4096); /* the command is longer */
}

static void threads_that_only_another_libc_knows_of_lose_nothing(void **state)
{
    succeed("echo '#include <pthread.h>\n#include <stdlib.h>\nstatic void *work(void *unused) {"
            " for (int i = 0; i < 200000; i++) free(malloc(24)); return 0; } void run(void) {"
            " pthread_t t[4]; for (int i = 0; i < 4; i++) pthread_create(t + i, 0, work, 0);"
            " for (int i = 0; i < 4; i++) pthread_join(t[i], 0); }' | " CC
            " -xc -fno-builtin -shared -fPIC -pthread - -o lib.so && echo '#include <dlfcn.h>\n"
            "int main(void) { ((void (*)(void))dlsym(dlmopen(LM_ID_NEWLM, \"./lib.so\", RTLD_NOW),"
            " \"run\"))(); }' | " CC
            " -D_GNU_SOURCE -xc - -ldl -o main && " HEAP("file=p") "./main");
    assert_counts("p", "^work$", (struct counts){800000, 19200000, 0, 0});
}

/* The library's allocator, unlike glibc's, can be left at any instruction. The last jump is from
 * inside a malloc that lies higher in the stack than the later call. */
static void jumps_out_of_the_allocator_do_not_end_the_profile(void **state)
{
    succeed("echo 'static char room[1 << 20]; static unsigned char next; void free(void *p) {}"
            " void *__libc_malloc(unsigned long); void *malloc(unsigned long n) {"
            " int raise(int); if (n == 5) raise(14); return n == 3 ? room + 16 * next++ : "
            "__libc_malloc(n); }' | " CC
            " -xc -shared -fPIC - -o lib.so && echo '#include <setjmp.h>\n#include <signal.h>\n"
            "#include <stdlib.h>\n#include <unistd.h>\nsigjmp_buf start; volatile int jumps;"
            " void jump(int s) { siglongjmp(start, 1); } void later(void) { calloc(7, 100); }"
            " int main(void) { signal(SIGALRM, jump); sigsetjmp(start, 1); if (++jumps < 500)"
            " for (ualarm(100, 0);;) malloc(3), free(malloc(3)); if (jumps == 500) malloc(5); "
            "later(); }' | " CC
            " -w -xc -fno-builtin - -xnone ./lib.so -o main && " HEAP("file=p") "./main");
    assert_counts("p", "^later$", (struct counts){1, 700, 1, 700});
}

/* Nearly all of the loop's time is spent in reltap. */
static void exit_in_a_signal_handler_does_not_end_the_profile(void **state)
{
    succeed("echo '#include <signal.h>\n#include <stdlib.h>\n#include <unistd.h>\n"
            "void later(void) { calloc(7, 100); } int main(void) { free(malloc(3));"
            " atexit(later);"
            " signal(SIGALRM, exit); for (ualarm(2000, 0);;) free(malloc(3)); }' | " CC
            " -w -xc -fno-builtin - -o main");
    assert_string_equal(succeed("for i in $(seq 20); do " HEAP("top=1") "./main 2>&1; done |"
                                                                        " grep -c '^    later '")
                            .out,
                        "20\n");
}

/* Its `new` calls no malloc. */
static void sampling_hears_the_operators_of_an_allocator_that_comes_late(void **state)
{
    succeed("echo 'static char room[1 << 20]; void *_Znwm(unsigned long n) { return room; }"
            " void *make(void) { return _Znwm(sizeof room); }' | " CC
            " -xc -shared -fPIC - -o lib.so && echo '#include <dlfcn.h>\nint main(void) { return "
            "!((void *(*)(void))dlsym(dlopen(\"./lib.so\", RTLD_NOW), \"make\"))(); }' | " CC
            " -xc - -ldl -o main && " HEAP("file=p,sample=512k") "./main");
    assert_counts("p", "^make$", (struct counts){1, MEGABYTE, 1, MEGABYTE});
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
        TEST(threads_in_cxx_show_who_owns_the_peak_as_heaptrack_counts_it),
        TEST(numpy_shows_who_owns_the_peak_as_heaptrack_counts_it),
        TEST(anonymous_mappings_count_once_and_only_while_usable),
        TEST(intervals_give_numbered_profiles_that_pprof_compares),
        TEST(a_kill_leaves_at_least_two_thirds_of_the_heap),
        TEST(a_library_that_comes_and_goes_adds_no_stacks),
        TEST(threads_that_only_another_libc_knows_of_lose_nothing),
        TEST(jumps_out_of_the_allocator_do_not_end_the_profile),
        TEST(exit_in_a_signal_handler_does_not_end_the_profile),
        TEST(sampling_hears_the_operators_of_an_allocator_that_comes_late),
        TEST(sqlite_has_the_totals_that_valgrind_finds),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
