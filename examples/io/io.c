/* An I/O profiler: the bytes that a program reads and writes, by file.
 *
 *     cc -shared -fPIC $(pkg-config --cflags reltap-plugin) io.c -o io.so
 *     patch-audit run --plugin ./io.so -- sort /etc/passwd
 *
 * It counts the calls in FUNCTIONS, so not printf, nor what libc reads for itself. It asks
 * the kernel for the name at each call, which is simple and slow. */
#include <errno.h>
#include <inttypes.h>
#include <reltap/plugin.h>
#include <stdatomic.h>
#include <stdio.h>
#include <string.h>
#include <unistd.h>

enum { READ, WRITTEN, FILES = 1 << 14 };

/* A hook may run in a signal handler, so this table takes no lock. Row 0 takes what does not fit.
 */
static _Atomic uint64_t hashes[FILES], totals[FILES][2];
static char paths[FILES][1024];
static const reltap_output_service *output;
static reltap_output *report;

static void count(int descriptor, int direction, ssize_t bytes)
{
    int saved_errno = errno;
    char link[32], path[sizeof *paths] = "";
    snprintf(link, sizeof link, "/proc/self/fd/%d", descriptor);
    if (bytes > 0 && readlink(link, path, sizeof path - 1) > 0) {
        uint64_t hash = 1, found = 1;
        for (const char *c = path; *c; c++)
            hash = (hash ^ (unsigned char)*c) * 0x100000001b3;
        size_t row = 0;
        for (int tries = 0; tries < 64 && found && found != hash; tries++) {
            row = 1 + (hash + tries) % (FILES - 1);
            found = 0;
            if (atomic_compare_exchange_strong(&hashes[row], &found, hash))
                memcpy(paths[row], path, sizeof path);
        }
        totals[found && found != hash ? 0 : row][direction] += bytes;
    }
    errno = saved_errno;
}

/* Each row: result, name, parameters, arguments, and what to count. */
#define FUNCTIONS(X)                                                                             \
    X(ssize_t, read, (int fd, void *p, size_t n), (fd, p, n), fd, READ, result)                  \
    X(ssize_t, write, (int fd, const void *p, size_t n), (fd, p, n), fd, WRITTEN, result)        \
    X(ssize_t, pread, (int fd, void *p, size_t n, off_t at), (fd, p, n, at), fd, READ, result)   \
    X(ssize_t, pwrite, (int fd, const void *p, size_t n, off_t at), (fd, p, n, at), fd, WRITTEN, \
      result)                                                                                    \
    STREAM(X, fread, void *, READ)                                                               \
    STREAM(X, fread_unlocked, void *, READ)                                                      \
    STREAM(X, fwrite, const void *, WRITTEN)                                                     \
    STREAM(X, fwrite_unlocked, const void *, WRITTEN)
#define STREAM(X, name, buffer, direction)                                                    \
    X(size_t, name, (buffer p, size_t size, size_t n, FILE * f), (p, size, n, f), f->_fileno, \
      direction, result *size)

/* Each hook has its function's exact signature, and passes the call on through next_NAME. */
#define DEFINE(type, name, parameters, arguments, ...) \
    static type(*next_##name) parameters;              \
    static type on_##name parameters                   \
    {                                                  \
        type result = next_##name arguments;           \
        count(__VA_ARGS__);                            \
        return result;                                 \
    }
FUNCTIONS(DEFINE)

#define OPTIONS(type, name, ...)             \
    {.size = sizeof(reltap_hook_options),    \
     .symbol = #name,                        \
     .flags = RELTAP_HOOK_ALIASES,           \
     .function = (reltap_function)on_##name, \
     .next = (reltap_function *)&next_##name},
static const reltap_hook_options hook_options[] = {FUNCTIONS(OPTIONS)};

static void on_fork(const reltap_event *event, void *data)
{
    if (event->cause == RELTAP_CAUSE_FORK_CHILD)
        memset(totals, 0, sizeof totals);
}

static void last_call(void *state, uint32_t occasion)
{
    for (size_t i = 0; i < FILES; i++)
        if (totals[i][READ] || totals[i][WRITTEN])
            output->print(report, "io: %12" PRIu64 " read %12" PRIu64 " written  %s\n",
                          totals[i][READ], totals[i][WRITTEN], i ? paths[i] : "(others)");
    output->send(report);
}

static int open_io(const reltap_host *host, void **state)
{
    const reltap_hooks_service *hooks = host->query(RELTAP_SERVICE_HOOKS);
    const reltap_events_service *events = host->query(RELTAP_SERVICE_EVENTS);
    reltap_subscribe_options forks = {
        .size = sizeof forks, .events = RELTAP_EVENT_FORK, .callback = on_fork};
    output = host->query(RELTAP_SERVICE_OUTPUT);
    int status = output->open(host->session, NULL, RELTAP_OUTPUT_REPORT, &report);
    for (size_t i = 0; status >= 0 && i < sizeof hook_options / sizeof *hook_options; i++)
        status = hooks->add_hook(host->session, &hook_options[i], NULL);
    return status < 0 ? status : events->subscribe(host->session, &forks, NULL);
}

const reltap_plugin_descriptor reltap_plugin_entry = {
    .size = sizeof reltap_plugin_entry,
    .abi_major = RELTAP_ABI_MAJOR,
    .abi_minor = RELTAP_ABI_MINOR,
    .name = "io",
    .version = "1.0",
    .summary = "counts the bytes read and written, by file",
    .open = open_io,
    .last_call = last_call};
