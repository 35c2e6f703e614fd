/* Loading, options and unloading, through the embedding calls. */
#include "support/support.h"

#include <dlfcn.h>
#include <errno.h>
#include <pthread.h>
#include <reltap/debug.h>
#include <reltap/reltap.h>
#include <stdatomic.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <unistd.h>

#define PROBE FIXTURE("probe")

static reltap_session *session;
static char heard[4096];

static void on_log(uint32_t level, const char *message, void *data)
{
    size_t length = strlen(heard);
    snprintf(heard + length, sizeof heard - length, "%s\n", message);
}

static int open_session(void **state)
{
    heard[0] = '\0';
    unsetenv("PROBE_CONSTRUCTED");
    unsetenv("RELTAP_PLUGIN_PATH");
    return reltap_open(
        &(reltap_session_options){.size = sizeof(reltap_session_options), .log = on_log}, &session);
}

static int close_session(void **state)
{
    return reltap_close(session);
}

static reltap_plugin *load(const char *spec)
{
    reltap_plugin *plugin = NULL;
    heard[0] = '\0';
    if (reltap_load_plugin(session, spec, &plugin) < 0)
        fail_msg("%s", reltap_error());
    return plugin;
}

static void assert_refused(const char *spec, int error, const char *message)
{
    assert_int_equal(reltap_inspect_plugin(spec, NULL, NULL), error);
    assert_int_equal(reltap_load_plugin(session, spec, NULL), error);
    assert_contains(reltap_error(), message);
    assert_null(getenv("PROBE_CONSTRUCTED"));
}

/* By dlsym: naming the block would give this program a copy of it, made at start-up. */
static const reltap_debug_plugin *shown_plugins(void)
{
    return ((const reltap_debug_block *)dlsym(RTLD_DEFAULT, "reltap_debug"))->plugins;
}

static void assert_nothing_left(void)
{
    reltap_statistics statistics = {.size = sizeof statistics};
    assert_int_equal(reltap_get_statistics(session, &statistics), 0);
    assert_int_equal(statistics.subscriptions, 0);
    assert_int_equal(statistics.relocations, 0);
    assert_null(shown_plugins());
    assert_null(dlopen(PROBE, RTLD_NOW | RTLD_NOLOAD));
    assert_int_not_equal(getppid(), 4242);
}

/* With a shorter length ThreadSanitizer remembers the page, and blames the next to map it. */
static void release_a_page(void)
{
    size_t length = (size_t)getpagesize();
    munmap(mmap(NULL, length, PROT_READ, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0), length);
}

static void a_plugin_that_forgets_is_cleaned_up(void **state)
{
    reltap_plugin *plugin = load(PROBE);
    assert_non_null(getenv("PROBE_CONSTRUCTED"));
    assert_int_equal(getppid(), 4242);
    release_a_page();
    assert_int_equal(reltap_unload_plugin(plugin), 0);
    assert_contains(heard, "closed after releases");
    assert_nothing_left();
}

static void closing_the_session_unloads_its_plugins(void **state)
{
    load(PROBE);
    load(PROBE);
    assert_non_null(shown_plugins()->next);
    assert_int_equal(reltap_close(session), 0);
    assert_contains(strstr(heard, "closed") + 1, "closed");
    assert_int_equal(open_session(NULL), 0);
    assert_nothing_left();
}

static void a_failed_open_leaves_nothing_and_says_why(void **state)
{
    assert_int_equal(reltap_load_plugin(session, PROBE ":open=fail", NULL), -ENODEV);
    assert_string_equal(reltap_error(), "plugin probe: no device today");
    assert_int_equal(reltap_load_plugin(session, PROBE ":open=mute", NULL), -ENOSPC);
    assert_string_equal(reltap_error(), "plugin probe: it did not open: No space left on device");
    assert_null(strstr(heard, "closed"));
    assert_nothing_left();
}

static void another_abi_is_refused_before_its_constructors(void **state)
{
    char message[64];
    static const char FORMAT[] = "built for ABI %d.%d, and this reltap has ABI %d.%d";
    enum { MAJOR = RELTAP_ABI_MAJOR, MINOR = RELTAP_ABI_MINOR };
    snprintf(message, sizeof message, FORMAT, MAJOR + 1, MINOR, MAJOR, MINOR);
    assert_refused(FIXTURE("probe_major"), -EPROTO, message);
    snprintf(message, sizeof message, FORMAT, MAJOR, MINOR + 1, MAJOR, MINOR);
    assert_refused(FIXTURE("probe_minor"), -EPROTO, message);
}

static void values_are_read_as_people_type_them(void **state)
{
    static const char *const CASES[][2] = {
        {"", "size=<1k> 1024 fallback\n"},
        {":", "size=<1k> 1024 fallback\n"},
        {":size=12k", "size=<12k> 12288\n"},
        {" : SIZE = 12KiB , ", "size=<12KiB> 12288\n"},
        {":size=2 mb", "size=<2 mb> 2097152\n"},
        {":size=0x1B", "size=<0x1B> 27\n"},
        {":size=010", "size=<010> 10\n"},
        {":size=1,size=2", "size=<2> 2\n"},
        {":Dry_Run", "dry-run=<on> 1\n"},
        {":dry-run=No", "dry-run=<No> 0\n"},
        {":open=WELL", "open=<WELL> 0\n"},
        {":set=a, C, size=1", "> 5\n"},
        {":set=b+c", "> 6\n"},
        {":set=all", "> 7\n"},
        {":set=none", "> 0\n"},
        {":text=a=b:c", "text=<a=b:c> 0\n"},
        {":text=\" x, (y \",size=3", "text=< x, (y > 0\n"},
        {":list=ssize_t write(int, ptr, size_t), list=two", "<ssize_t write(int, ptr, size_t)>"},
        {":list=one,size=1,list=two", "list=<two>"},
    };
    for (size_t i = 0; i < sizeof CASES / sizeof *CASES; i++) {
        char spec[1024];
        snprintf(spec, sizeof spec, " %s%s", PROBE, CASES[i][0]);
        reltap_unload_plugin(load(spec));
        assert_contains(heard, CASES[i][1]);
    }
}

static void a_bad_option_is_refused_before_any_code_runs(void **state)
{
    assert_refused(PROBE ":sise=1", -EINVAL,
                   "plugin probe: unknown option \"sise\" (did you mean size?); it takes text, "
                   "dry-run, size, open, "
                   "set, list");
    assert_refused(PROBE ":size", -EINVAL, "size needs a value");
    assert_refused(PROBE ":size=12q", -EINVAL, "size must be a size such as");
    assert_refused(PROBE ":size=-1", -EINVAL, "not \"-1\"");
    assert_refused(PROBE ":size=", -EINVAL, "not \"\"");
    assert_refused(PROBE ":size=18446744073709551616", -EINVAL, "must be a size");
    assert_refused(PROBE ":size=16777216t", -EINVAL, "must be a size");
    assert_refused(PROBE ":dry-run=maybe", -EINVAL, "must be on or off");
    assert_refused(PROBE ":open=wel", -EINVAL, "well|fail|mute, not \"wel\": did you mean well?");
    assert_refused(PROBE ":set=a,d", -EINVAL, "some of a|b|c, not \"d\"");
}

static void add_name(const reltap_plugin_info *info, void *data)
{
    on_log(0, info->path, NULL);
}

static void names_are_found_on_the_path_and_then_beside_the_library(void **state)
{
    assert_refused("probe", -ENOENT, "unknown plugin \"probe\"; found align, ");
    assert_contains(reltap_error(), "/lib/reltap");
    assert_refused("", -EINVAL, "name is missing");
    assert_refused("./absent.so", -ENOENT, "./absent.so: No such file");
    assert_int_equal(run_shell("cd %s && mkdir path && cp " PROBE " path && cp " PROBE
                               " path/stats.so",
                               scratch_dir())
                         .status,
                     0);
    char path[1024];
    snprintf(path, sizeof path, "/absent::%s/path", scratch_dir());
    setenv("RELTAP_PLUGIN_PATH", path, 1);
    assert_true(reltap_list_plugins(add_name, NULL) >= 4);
    assert_contains(heard, "/lib/reltap/align.so\n");
    assert_contains(heard, "/path/stats.so\n");
    assert_null(strstr(heard, "/reltap/stats.so"));
    assert_null(getenv("PROBE_CONSTRUCTED"));
    load("probe");
    load("PROBE:size=1");
    load("probe.so");
    load("stats:dry-run");
}

static void its_state_shows_inside_and_outside(void **state)
{
    reltap_plugin_status status = {.size = sizeof status};
    reltap_plugin *silent = load(PROBE), *declining = load(PROBE ":text=too old");
    assert_int_equal(reltap_get_plugin_status(silent, &status), 0);
    assert_int_equal(status.state, RELTAP_PLUGIN_ACTIVE);
    assert_int_equal(reltap_get_plugin_status(declining, &status), 0);
    assert_int_equal(status.state, RELTAP_PLUGIN_DECLINED);
    assert_string_equal(status.detail, "too old");
    reltap_unload_plugin(silent);
    assert_string_equal(shown_plugins()->name, "probe");
    assert_contains(shown_plugins()->path, "/probe.so");
    assert_string_equal(shown_plugins()->detail, "too old");
    assert_null(shown_plugins()->next);
}

static void null_arguments_are_errors(void **state)
{
    assert_int_equal(reltap_load_plugin(NULL, "stats", NULL), -EINVAL);
    assert_int_equal(reltap_load_plugin(session, NULL, NULL), -EINVAL);
    assert_int_equal(reltap_unload_plugin(NULL), 0);
    assert_int_equal(reltap_get_plugin_status(load(PROBE), NULL), -EINVAL);
    assert_int_equal(reltap_inspect_plugin(NULL, NULL, NULL), -EINVAL);
    assert_int_equal(reltap_list_plugins(NULL, NULL), -EINVAL);
}

static atomic_bool stop;
static atomic_ulong fired;

static void *fire(void *unused)
{
    for (; !stop; fired++) {
        release_a_page();
        getppid();
    }
    return NULL;
}

static void unloading_is_safe_while_threads_fire_events(void **state)
{
    static const char *const SPECS[] = {PROBE, "stats:file=/dev/null,events=all",
                                        "trace:file=/dev/null,call=int getppid()",
                                        "trace:file=/dev/null,writer=thread,buffer=4k"};
    pthread_t threads[2];
    for (int i = 0; i < 2; i++)
        pthread_create(&threads[i], NULL, fire, NULL);
    for (int round = 0; round < 24; round++) {
        reltap_plugin *plugin = load(SPECS[round % 4]);
        for (unsigned long until = fired + 100; fired < until;)
            usleep(100);
        assert_int_equal(reltap_unload_plugin(plugin), 0);
        if (round % 4 == 0)
            assert_contains(heard, "closed after releases");
    }
    stop = true;
    for (int i = 0; i < 2; i++)
        pthread_join(threads[i], NULL);
    assert_nothing_left();
}

#define TEST(name) cmocka_unit_test_setup_teardown(name, open_session, close_session)

int main(void)
{
    const struct CMUnitTest tests[] = {
        TEST(a_plugin_that_forgets_is_cleaned_up),
        TEST(closing_the_session_unloads_its_plugins),
        TEST(a_failed_open_leaves_nothing_and_says_why),
        TEST(another_abi_is_refused_before_its_constructors),
        TEST(values_are_read_as_people_type_them),
        TEST(a_bad_option_is_refused_before_any_code_runs),
        TEST(names_are_found_on_the_path_and_then_beside_the_library),
        TEST(its_state_shows_inside_and_outside),
        TEST(null_arguments_are_errors),
        TEST(unloading_is_safe_while_threads_fire_events),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
