#include "audit/doctor/trial.h"

#include <dlfcn.h>
#include <errno.h>
#include <reltap/reltap.h>
#include <signal.h>
#include <stdatomic.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/wait.h>
#include <unistd.h>

#include "audit/doctor/ways.h"
#include "audit/output/coverage.h"
#include "audit/output/text.h"

enum { SMALLEST_PAGE = 4096, WAY_SECONDS = 20 };

/* A way's process exits with one of these; SEEN has the source's bit and LATE added. */
enum { MISSED = 64, KEPT, UNWATCHED, REFUSED, SEEN = 96, LATE = 8, SOURCE_BITS = 7 };

static reltap_session *session;
static reltap_subscription *subscription;
static size_t page_size;
static bool fully_watched;

/* Set once the pages are marked. The others are written by the callback, on any thread. */
static _Atomic(char *) marked;
static atomic_uint heard_pages, first_report;

static unsigned all_pages(void)
{
    return (1U << VICTIM_BYTES / page_size) - 1;
}

static void on_release(const reltap_event *event, void *data)
{
    char *start = marked;
    unsigned covered = 0, none = 0;
    for (size_t i = 0; start && i < VICTIM_BYTES / page_size; i++)
        if ((uintptr_t)start + i * page_size - (uintptr_t)event->address < event->length)
            covered |= 1U << i;
    unsigned report =
        SEEN | (event->source & SOURCE_BITS) | (event->flags & RELTAP_FLAG_LATE ? LATE : 0);
    if (covered)
        atomic_compare_exchange_strong(&first_report, &none, report);
    heard_pages |= covered;
}

static bool subscribe(void)
{
    const reltap_subscribe_options options = {.size = sizeof options,
                                              .events = RELTAP_EVENT_RELEASE,
                                              .flags = RELTAP_SUBSCRIBE_WATCHED |
                                                       RELTAP_SUBSCRIBE_PARTIAL,
                                              .callback = on_release};
    return reltap_open(NULL, &session) == 0 &&
           reltap_subscribe(session, &options, &subscription) == 0;
}

static char *mark(void *memory)
{
    if (memory == MAP_FAILED)
        _exit(REFUSED);
    char *start = (char *)memory + -(uintptr_t)memory % page_size;
    memset(start, 1, VICTIM_BYTES);
    fully_watched = reltap_watch(subscription, start, VICTIM_BYTES) == 0;
    reltap_sync(session);
    marked = start;
    return start;
}

static bool pages_remain(void)
{
    unsigned char resident[VICTIM_BYTES / SMALLEST_PAGE] = {0};
    bool remain = false;
    for (size_t i = 0; i < VICTIM_BYTES / page_size; i++)
        remain |= mincore(marked + i * page_size, page_size, &resident[i]) == 0 && resident[i] & 1;
    return remain;
}

static int try_way(const struct way *way)
{
    /* Not `munmap` itself, which the compiler may turn into a call through our own slot. */
    struct way_tools tools = {mark, (int (*)(void *, size_t))dlsym(RTLD_DEFAULT, "munmap")};
    alarm(WAY_SECONDS);
    if (!subscribe())
        return MISSED;
    if (!way->release(&tools) || !marked)
        return REFUSED;
    if (!way->deferred && pages_remain())
        return KEPT;
    reltap_sync(session);
    if (heard_pages == all_pages())
        return (int)first_report;
    return fully_watched ? MISSED : UNWATCHED;
}

static const char *outcome_name(int status)
{
    static const char *const names[] = {"missed", "kept", "unwatched", "refused"};
    int code = WEXITSTATUS(status);
    if (WIFSIGNALED(status))
        return WTERMSIG(status) == SIGALRM ? "hung" : "crashed";
    if ((code & ~(LATE | SOURCE_BITS)) == SEEN)
        return code & LATE ? "late" : "seen";
    return code >= MISSED && code <= REFUSED ? names[code - MISSED] : "crashed";
}

static json_t *way_record(const struct way *way)
{
    int status = W_EXITCODE(REFUSED, 0);
    pid_t child = fork();
    if (child == 0)
        _exit(try_way(way));
    while (child > 0 && waitpid(child, &status, 0) < 0 && errno == EINTR)
        continue;
    const char *outcome = outcome_name(status);
    bool heard = !strcmp(outcome, "seen") || !strcmp(outcome, "late");
    return json_pack("{ss ss ss ss?}", "name", way->name, "group", way_name(way->group), "outcome",
                     outcome, "source",
                     heard ? source_name(WEXITSTATUS(status) & SOURCE_BITS) : NULL);
}

static json_t *failure(void)
{
    return json_pack("{so}", "failure", text_json(reltap_error()));
}

json_t *trial_of_sources(void)
{
    page_size = (size_t)sysconf(_SC_PAGESIZE);
    /* The ways come first, so that each starts reltap in a process that has never had it. */
    json_t *ways = json_array();
    for (const struct way *way = release_ways; way->name; way++)
        json_array_append_new(ways, way_record(way));
    reltap_coverage coverage = {.size = sizeof coverage};
    if (subscribe() && reltap_get_coverage(subscription, &coverage) == 0)
        return json_pack("{so so}", "coverage", coverage_json(&coverage), "ways", ways);
    json_decref(ways);
    return failure();
}

static json_t *import_record(const char *path, uint32_t version)
{
    reltap_plugin *plugin = NULL;
    reltap_plugin_status status = {.size = sizeof status};
    bool loaded = reltap_open(NULL, &session) == 0 &&
                  reltap_load_plugin(session, "libfabric:now=on", &plugin) == 0 &&
                  reltap_get_plugin_status(plugin, &status) == 0;
    bool works = status.state == RELTAP_PLUGIN_READY || status.state == RELTAP_PLUGIN_ACTIVE;
    return json_pack("{so so sb so}", "path", text_json(path), "version",
                     text_jsonf("%u.%u", version >> 16, version & 0xffff), "import", works,
                     "detail", text_json(loaded ? status.detail : reltap_error()));
}

json_t *trial_of_libfabric(void)
{
    void *library = dlopen("libfabric.so.1", RTLD_NOW | RTLD_GLOBAL);
    void *get_version = library ? dlsym(library, "fi_version") : NULL;
    Dl_info found;
    if (!get_version || !dladdr(get_version, &found))
        return json_pack("{sn sn sb so}", "path", "version", "import", false, "detail",
                         text_json(dlerror()));
    return import_record(found.dli_fname, ((uint32_t(*)(void))get_version)());
}
