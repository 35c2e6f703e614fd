/* Copies of reltap inside other people's runtimes: linked from libreltap.a, or bundled as a renamed
 * shared library. No shim file is within their reach, and this program links no reltap. */
#include "harness/memory.h"
#include "harness/process.h"

#include <fcntl.h>
#include <limits.h>
#include <sys/resource.h>

#define CALL(runtime, name, ...) ((int (*)(void *))find(runtime, "runtime_" #name))(__VA_ARGS__)

static int set_apart(void **state)
{
    return run_shell("cd '%s' && cp %s one.so && cp one.so two.so && cp %s bundler.so &&"
                     "cp '%s/lib/libreltap.so.1' libreltap-0a1b.so.1 &&"
                     "patchelf --remove-rpath one.so two.so libreltap-0a1b.so.1 &&"
                     "patchelf --set-soname libreltap-0a1b.so.1 libreltap-0a1b.so.1 &&"
                     "patchelf --replace-needed libreltap.so.1 libreltap-0a1b.so.1 bundler.so &&"
                     "patchelf --set-rpath '$ORIGIN' bundler.so",
                     scratch_dir(), FIXTURE("static_runtime"), FIXTURE("shared_runtime"), BUILD_DIR)
        .status;
}

static void *load_runtime(const char *name)
{
    char path[PATH_MAX];
    snprintf(path, sizeof path, "%s/%s.so", scratch_dir(), name);
    return load(path, RTLD_LAZY | RTLD_GLOBAL);
}

static const char *try_to_start(void *runtime)
{
    return ((const char *(*)(void))find(runtime, "runtime_start"))();
}

static void *start(const char *name)
{
    void *runtime = load_runtime(name);
    const char *problem = try_to_start(runtime);
    if (problem)
        fail_msg("%s", problem);
    return runtime;
}

/* Each runtime hears each runtime's munmap, a free, and the constructor of a later library. */
static void assert_all_hear_everything(void **runtimes, size_t count)
{
    for (size_t way = 0; way < count + 2; way++) {
        char *block = way == count ? malloc(LARGE_BLOCK) : map_pages(1);
        for (size_t i = 0; i < count; i++) {
            assert_int_equal(CALL(runtimes[i], watch, block), 0);
            CALL(runtimes[i], take_count, NULL);
        }
        if (way < count)
            assert_int_equal(CALL(runtimes[way], unmap, block), 0);
        else if (way == count)
            free(block);
        else
            load_and_unmap(block, page);
        for (size_t i = 0; i < count; i++)
            assert_true(CALL(runtimes[i], take_count, NULL) > 0);
    }
}

static void the_archive_defines_only_public_names(void **state)
{
    const char *names = run_shell("readelf -sW '%s/lib/libreltap.a' |"
                                  "awk '$5 ~ /GLOBAL|WEAK/ && $7 != \"UND\" { print $NF }'",
                                  BUILD_DIR)
                            .out;
    assert_contains(names, "reltap_open\n");
    for (const char *name = names; *name; name = strchr(name, '\n') + 1)
        if (strncmp(name, "reltap_", strlen("reltap_")) != 0)
            fail_msg("it defines %.40s", name);
}

static void a_linked_copy_hooks_its_own_runtime(void)
{
    size_t descriptors = count_entries("/proc/self/fd");
    void *runtime = start("one");
    assert_int_equal(count_entries("/proc/self/fd"), descriptors);
    assert_null(dlsym(runtime, "reltap_open"));
    assert_int_equal(CALL(runtime, parent, NULL), -1);
    assert_all_hear_everything(&runtime, 1);
    assert_int_equal(CALL(runtime, stop, NULL), 0);
    assert_int_equal(CALL(runtime, parent, NULL), getppid());
}

static void a_linked_copy_keeps_its_runtime_loaded(void)
{
    void *runtime = start("one");
    assert_int_equal(CALL(runtime, stop, NULL), 0);
    unload(runtime);
    load_and_unmap(map_pages(1), page); /* the shim tells each copy of it */
}

static void a_bundled_copy_starts_and_may_cache(void)
{
    void *runtime = start("bundler");
    assert_all_hear_everything(&runtime, 1);
}

static void three_copies_all_hear_everything(void)
{
    void *runtimes[] = {start("one"), start("bundler"), start("two")};
    assert_all_hear_everything(runtimes, 3);
}

static void the_first_copy_may_stop_before_the_second(void)
{
    void *first = start("one"), *second = start("two");
    assert_int_equal(CALL(first, stop, NULL), 0);
    assert_int_equal(CALL(first, parent, NULL), -1);
    assert_all_hear_everything(&second, 1);
}

static void assert_limit_is_named(int resource, const char *cause)
{
    void *runtime = load_runtime("one");
    struct rlimit before;
    assert_int_equal(getrlimit(resource, &before), 0);
    assert_int_equal(setrlimit(resource, &(struct rlimit){0, before.rlim_max}), 0);
    const char *problem = try_to_start(runtime);
    assert_int_equal(setrlimit(resource, &before), 0);
    assert_non_null(problem);
    assert_contains(problem, cause);
    assert_null(try_to_start(runtime));
}

static void a_file_size_limit_is_an_error_and_no_signal(void)
{
    assert_limit_is_named(RLIMIT_FSIZE, strerror(EFBIG));
}

static void a_descriptor_limit_is_an_error(void)
{
    assert_limit_is_named(RLIMIT_NOFILE, strerror(EMFILE));
}

static void *waiting_runtime;

static void assert_start_is_refused(void)
{
    assert_contains(try_to_start(waiting_runtime), "forked during another thread's dlopen");
}

static void *load_blocked_library(void *path)
{
    return dlopen(path, RTLD_LAZY);
}

/* glibc aborts at any dlopen in such a child. The other thread's dlopen waits on a FIFO. */
static void a_first_start_in_a_child_forked_during_dlopen_is_an_error(void)
{
    char fifo[PATH_MAX], library[PATH_MAX];
    snprintf(fifo, sizeof fifo, "%s/fifo", scratch_dir());
    snprintf(library, sizeof library, "%s/blocked.so", scratch_dir());
    assert_int_equal(run_shell("mkfifo '%s' && cp %s '%s' && patchelf --add-needed '%s' '%s'", fifo,
                               FIXTURE("releaser"), library, fifo, library)
                         .status,
                     0);
    waiting_runtime = load_runtime("one");
    pthread_t thread = spawn(load_blocked_library, library);
    int writer = open(fifo, O_WRONLY);
    in_fork(assert_start_is_refused);
    close(writer);
    assert_null(join(thread));
    assert_null(try_to_start(waiting_runtime));
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(the_archive_defines_only_public_names),
        isolated(a_linked_copy_hooks_its_own_runtime),
        isolated(a_linked_copy_keeps_its_runtime_loaded),
        isolated(a_bundled_copy_starts_and_may_cache),
        isolated(three_copies_all_hear_everything),
        isolated(the_first_copy_may_stop_before_the_second),
        isolated(a_file_size_limit_is_an_error_and_no_signal),
        isolated(a_descriptor_limit_is_an_error),
        isolated(a_first_start_in_a_child_forked_during_dlopen_is_an_error),
    };
    return cmocka_run_group_tests(tests, set_apart, NULL);
}
