/* The search group: what it adds to a subscription that every object is searched for system calls.
 * The code is that of the largest library in libc's folder that loads, and of all that it needs. */
#include "bench.h"
#include "decoder/code.h"

#include <dlfcn.h>
#include <fcntl.h>
#include <libgen.h>
#include <limits.h>
#include <link.h>
#include <reltap/reltap.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/stat.h>
#include <unistd.h>

static void load_largest_library(void)
{
    Dl_info libc;
    char path[PATH_MAX];
    BENCH_REQUIRE(dladdr(dlsym(RTLD_DEFAULT, "gnu_get_libc_version"), &libc));
    BENCH_REQUIRE(realpath(libc.dli_fname, path));
    setenv("FOLDER", dirname(path), 1);
    FILE *listing = popen("ls -S \"$FOLDER\"/lib*.so.*", "r");
    BENCH_REQUIRE(listing);
    while (fgets(path, sizeof path, listing)) {
        path[strcspn(path, "\n")] = '\0';
        if (dlopen(path, RTLD_LAZY))
            break;
    }
    pclose(listing);
}

static void read_section(const struct code *section, void *bytes)
{
    *(size_t *)bytes += (size_t)(section->end - section->start);
    for (const volatile uint8_t *at = section->start; at < section->end; at += 64)
        (void)*at;
}

/* Maps the file afresh, as the search does, and touches each cache line of its code. */
static int read_object(struct dl_phdr_info *object, size_t unused, void *bytes)
{
    struct stat status;
    int file = open(object->dlpi_name, O_RDONLY);
    if (file < 0)
        return 0;
    BENCH_REQUIRE(fstat(file, &status) == 0);
    size_t size = (size_t)status.st_size;
    uint8_t *view = mmap(NULL, size, PROT_READ, MAP_SHARED, file, 0);
    BENCH_REQUIRE(view != MAP_FAILED);
    code_each_section(&(struct code){view, view + size}, view, size, read_section, bytes);
    munmap(view, size);
    close(file);
    return 0;
}

static size_t read_code(void)
{
    size_t bytes = 0;
    dl_iterate_phdr(read_object, &bytes);
    return bytes;
}

static void ignore(const reltap_event *event, void *data)
{
}

static void subscribe(reltap_session *session, uint32_t flags)
{
    const reltap_subscribe_options options = {
        .size = sizeof options, .events = RELTAP_EVENT_RELEASE, .flags = flags, .callback = ignore};
    BENCH_REQUIRE(reltap_subscribe(session, &options, NULL) == 0);
}

/* The first subscription puts in the hooks, and only the second makes it search. */
static double time_search(const void *scale)
{
    reltap_session *session;
    BENCH_REQUIRE(reltap_open(NULL, &session) == 0);
    subscribe(session, 0);
    double start = bench_now();
    subscribe(session, RELTAP_SUBSCRIBE_WATCHED);
    return (bench_now() - start) * *(const double *)scale;
}

static double time_reading(const void *scale)
{
    double start = bench_now();
    read_code();
    return (bench_now() - start) * *(const double *)scale;
}

void bench_group(void)
{
    load_largest_library();
    double scale = 100.0 / (double)read_code(); /* from nanoseconds to ms for 100 MB */
    bench_run(&(struct bench_measure){
        .name = "searching 100 MB of code",
        .unit = "ms",
        .peers = {{"reltap", .sample = time_search, .argument = &scale},
                  {"only reading it", .sample = time_reading, .argument = &scale}},
        .rounds = 15,
        .fresh = true,
        .at_most = 15});
}
