/* A runtime that loads libreltap as a component, over and over. This program does not link it. */
#include "support/support.h"

#include <dlfcn.h>
#include <malloc.h>
#include <reltap/reltap.h>
#include <stdatomic.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <unistd.h>

#define CALL(library, name) ((__typeof__(&(name)))dlsym(library, #name))

enum { LENGTH = 5 << 16 };

struct usage {
    size_t heap, mapped_pages, mappings, descriptors, threads;
};

static size_t count_lines(const char *path, const char *part)
{
    char line[4096];
    size_t count = 0;
    FILE *file = fopen(path, "r");
    assert_non_null(file);
    while (fgets(line, sizeof line, file))
        count += strstr(line, part) != NULL;
    fclose(file);
    return count;
}

static struct usage measure(void)
{
    struct usage usage = {.mappings = count_lines("/proc/self/maps", ""),
                          .descriptors = count_entries("/proc/self/fd"),
                          .threads = count_entries("/proc/self/task")};
    FILE *file = fopen("/proc/self/statm", "r");
    assert_int_equal(fscanf(file, "%zu", &usage.mapped_pages), 1);
    fclose(file);
    struct mallinfo2 heap = mallinfo2();
    usage.heap = heap.uordblks + heap.hblkhd;
    return usage;
}

static void count_release(const reltap_event *event, void *count)
{
    if (event->length == LENGTH)
        ++*(atomic_int *)count;
}

static void one_round(void)
{
    static const char *const SPECS[] = {"stats:file=stats.json,events=all", "align:bytes=256",
                                        "trace:file=trace.txt,call=int getppid()",
                                        FIXTURE("probe")};
    void *library = dlopen(BUILD_DIR "/lib/libreltap.so.1", RTLD_NOW | RTLD_LOCAL);
    assert_non_null(library);
    reltap_session *session;
    atomic_int heard = 0;
    reltap_subscribe_options options = {.size = sizeof options,
                                        .events = RELTAP_EVENT_RELEASE,
                                        .callback = count_release,
                                        .data = &heard};
    assert_int_equal(CALL(library, reltap_open)(NULL, &session), 0);
    assert_int_equal(CALL(library, reltap_subscribe)(session, &options, NULL), 0);
    for (size_t i = 0; i < sizeof SPECS / sizeof *SPECS; i++)
        if (CALL(library, reltap_load_plugin)(session, SPECS[i], NULL) < 0)
            fail_msg("%s", CALL(library, reltap_error)());

    munmap(mmap(NULL, LENGTH, PROT_READ, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0), LENGTH);
    void *volatile block = malloc(20000);
    assert_int_equal((uintptr_t)block % 256, 0);
    free(block);
    assert_int_equal(getppid(), 4242);

    assert_int_equal(CALL(library, reltap_close)(session), 0);
    assert_int_equal(dlclose(library), 0);
    assert_int_equal(heard, 1);
    assert_int_equal(count_lines("stats.json", "rounds\", \"count\": 1, \"bytes\": 327680"), 2);
    assert_int_equal(count_lines("trace.txt", "length=327680"), 2);
    assert_int_equal(count_lines("trace.txt", "call getppid()"), 1);
    assert_int_equal(unlink("stats.json") || unlink("trace.txt"), 0);
}

static void round_100_is_like_round_1(void **state)
{
    assert_int_equal(chdir(scratch_dir()), 0);
    measure();
    one_round();
    struct usage first = measure();
    for (int round = 2; round <= 100; round++)
        one_round();
    struct usage last = measure();
    assert_in_range(last.heap, 0, first.heap);
    assert_in_range(last.mapped_pages, 0, first.mapped_pages);
    assert_in_range(last.mappings, 0, first.mappings);
    assert_int_equal(last.descriptors, first.descriptors);
    assert_int_equal(last.threads, first.threads);
}

int main(int argc, char **argv)
{
    /* glibc counts the free blocks in a thread's cache as in use. And unless its threshold is
     * fixed, a large block is mapped in the first round but taken from the heap in the second. */
    if (!getenv("GLIBC_TUNABLES")) {
        setenv("GLIBC_TUNABLES", "glibc.malloc.tcache_count=0:glibc.malloc.mmap_threshold=131072",
               1);
        execv("/proc/self/exe", argv);
    }
    const struct CMUnitTest tests[] = {cmocka_unit_test(round_100_is_like_round_1)};
    return cmocka_run_group_tests(tests, NULL, NULL);
}
