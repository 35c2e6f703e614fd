/* The coverage group: how many of the tests' ways of releasing memory each monitor hears. This
 * takes the place of the tests' judge. What each monitor misses is listed on standard error. */
#include "adapters/load.h"
#include "bench.h"
#include "monitor/ways/ways.h"

#include <math.h>
#include <sys/wait.h>

enum { MARK = 0xa7, MAX_PAGES = SPAN / (4 * KIB), SECONDS = 10, QUICK_WAYS = 2 };

enum verdict { IMPOSSIBLE, BROKEN, UNREPORTED, PARTLY_REPORTED, LATE, IN_TIME };

static const struct {
    const char *name, *adapter;
} monitors[] = {{"reltap", "reltap"},
                {"userfaultfd", "userfaultfd"},
                {"Open MPI", "ompi"},
                {"UCX", "ucx"},
                {"UCX GOT mode", "ucx-got"}};

enum route route;
static struct adapter monitor; /* all NULL while a way is tried with none */

static struct {
    char *_Atomic base; /* set while releases count */
    bool put_off;
    atomic_bool touched, late, reported[MAX_PAGES];
} span;

/* Reading a page that has been dropped would fault it in. */
static bool is_gone(const char *address)
{
    unsigned char resident = 0;
    inline_syscall(SYS_mincore, (long)address, (long)page, (long)&resident, 0, 0, 0);
    return !(resident & 1) || peek(address + page / 2) != MARK;
}

static void on_release(void *address, size_t length)
{
    char *base = span.base;
    for (size_t i = 0; base && i < SPAN / page; i++) {
        if (!holds(address, length, base + i * page))
            continue;
        span.touched = true;
        if (!atomic_exchange(&span.reported[i], true) && is_gone(base + i * page))
            span.late = true;
    }
}

void watch_also(void *address, size_t length)
{
    if (monitor.watch)
        monitor.watch(address, length);
}

char *watch(void *address)
{
    char *base = memset(page_above(address), MARK, SPAN);
    watch_also(base, SPAN);
    if (monitor.sync)
        monitor.sync();
    span.base = base;
    return base;
}

char *watch_fresh(void)
{
    return watch(map_bytes(SPAN));
}

void count_as_released(void)
{
    span.put_off = true;
}

void impossible(const char *condition)
{
    _exit(IMPOSSIBLE);
}

static enum verdict act(const struct way *way)
{
    way->run();
    if (monitor.sync)
        monitor.sync();
    char *base = atomic_exchange(&span.base, NULL);
    size_t kept = 0, reported = 0;
    for (size_t i = 0; i < SPAN / page; i++) {
        kept += peek(base + i * page + page / 2) == MARK;
        reported += span.reported[i];
    }
    NEED(way->needs == QUIET ? kept == SPAN / page : !kept || span.put_off);
    if (reported < SPAN / page)
        return span.touched ? PARTLY_REPORTED : UNREPORTED;
    return span.late ? LATE : IN_TIME;
}

/* With no way, it only starts the monitor. */
static enum verdict try_in_child(const struct way *way, const char *adapter)
{
    fflush(NULL);
    pid_t child = fork();
    BENCH_REQUIRE(child >= 0);
    if (!child) {
        alarm(SECONDS);
        setenv("CMOCKA_TEST_ABORT", "1", 1);
        setenv("UCX_HANDLE_ERRORS", "none", 1);
        NEED(!adapter || (adapter_load(&monitor, adapter) && !monitor.start(on_release)));
        _exit(way ? (int)act(way) : IN_TIME);
    }
    int status = 0;
    waitpid(child, &status, 0);
    return WIFEXITED(status) && WEXITSTATUS(status) <= IN_TIME ? WEXITSTATUS(status) : BROKEN;
}

enum row { BY_IMPORT, BY_LIBC, BY_ALLOCATOR, BY_GENERATED, BY_FILE, HEARD, BEFORE, SILENT, ROWS };

static const char *const titles[ROWS] = {
    [BY_IMPORT] = "heard: calls by name",
    [BY_LIBC] = "heard: calls by pointer, by libc, and by a library's own instruction",
    [BY_ALLOCATOR] = "heard: the allocator's calls",
    [BY_GENERATED] = "heard: calls from generated code",
    [BY_FILE] = "heard: cuts of a mapped file",
    [HEARD] = "heard: all ways",
    [BEFORE] = "heard before the pages went: all ways",
    [SILENT] = "not reported: calls that release nothing"};

static bool present[COUNT(monitors)];
static unsigned tried[ROWS], passed[ROWS][COUNT(monitors)];

static enum row row_of(const struct way *way)
{
    return way->needs == QUIET                                   ? SILENT
           : way->needs & RELTAP_WAY_INLINE                      ? BY_GENERATED
           : way->needs & RELTAP_WAY_FILE                        ? BY_FILE
           : way->needs & RELTAP_WAY_ALLOCATOR                   ? BY_ALLOCATOR
           : way->needs & RELTAP_WAY_LIBC || route == BY_POINTER ? BY_LIBC
                                                                 : BY_IMPORT;
}

static void try_way(const struct way *way)
{
    static const char *const routes[ROUTES] = {"", ", through syscall", ", through dlsym"};
    if (try_in_child(way, NULL) != UNREPORTED)
        return;
    enum row row = row_of(way);
    tried[row]++;
    tried[BEFORE] = tried[HEARD] += row != SILENT;
    for (size_t i = 0; i < COUNT(monitors); i++) {
        enum verdict verdict = present[i] ? try_in_child(way, monitors[i].adapter) : IMPOSSIBLE;
        bool right = row == SILENT ? verdict == UNREPORTED : verdict >= LATE;
        passed[row][i] += right;
        passed[HEARD][i] += right && row != SILENT;
        passed[BEFORE][i] += verdict == IN_TIME && row != SILENT;
        if (present[i] && !right && !bench_is_quick())
            fprintf(stderr, "%s %s %s%s\n", monitors[i].name,
                    verdict <= BROKEN ? "breaks"
                    : row == SILENT   ? "reports"
                                      : "misses",
                    way->name, routes[route]);
    }
}

static void try_ways(const struct way *ways)
{
    for (size_t i = 0; ways[i].name && (i < QUICK_WAYS || !bench_is_quick()); i++)
        try_way(&ways[i]);
}

void bench_group(void)
{
    setenv("TMPDIR", bench_scratch(), 1);
    scratch_dir();
    for (size_t i = 0; i < COUNT(monitors); i++)
        present[i] = try_in_child(NULL, monitors[i].adapter) == IN_TIME;
    try_ways(library_ways);
    for (route = BY_NAME; route < ROUTES; route++) {
        try_ways(memory_ways);
        try_ways(file_ways);
    }
    for (enum row row = 0; row < ROWS; row++) {
        char unit[16];
        snprintf(unit, sizeof unit, "of %u", tried[row]);
        struct bench_measure measure = {.name = titles[row], .unit = unit};
        for (size_t i = 0; i < COUNT(monitors); i++)
            measure.peers[i] = (struct bench_peer){
                monitors[i].name, .value = present[i] ? (double)passed[row][i] : NAN};
        bench_report(&measure);
    }
}
