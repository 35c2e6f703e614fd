/* Usage: embedder PLUGIN
 * An embedder as it was written for version 1. It needs nothing but libreltap and the C library. */
#include <errno.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <unistd.h>

#include <reltap/cache.h>
#include <reltap/reltap.h>

#define REQUIRE(condition) require(condition, #condition, __LINE__)

enum { LENGTH = 1 << 20 };

static reltap_session *session;
static volatile reltap_event heard;
static volatile int logged, registered;

static void require(int holds, const char *condition, int line)
{
    if (holds)
        return;
    fprintf(stderr, "embedder.c:%d: %s (last error: %s)\n", line, condition, reltap_error());
    exit(1);
}

static void *map(void)
{
    void *pages = mmap(NULL, LENGTH, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    REQUIRE(pages != MAP_FAILED);
    return pages;
}

static void on_log(uint32_t level, const char *message, void *data)
{
    (void)data;
    logged += level == RELTAP_LOG_WARNING && strstr(message, "the v1 plugin is open");
}

static void on_release(const reltap_event *event, void *data)
{
    (void)data;
    heard = *event;
}

static void use_events(void)
{
    reltap_subscription *subscription = NULL;
    reltap_subscribe_options options = {.size = sizeof options,
                                        .events = RELTAP_EVENT_RELEASE,
                                        .flags = RELTAP_SUBSCRIBE_WATCHED,
                                        .callback = on_release};
    REQUIRE(reltap_subscribe(session, &options, &subscription) == 0);
    reltap_coverage coverage = {.size = sizeof coverage};
    REQUIRE(reltap_get_coverage(subscription, &coverage) == 0);
    REQUIRE(coverage.cacheable && (coverage.ways & RELTAP_WAY_LIBC));

    void *pages = map();
    REQUIRE(reltap_watch(subscription, pages, LENGTH) == 0);
    reltap_statistics statistics = {.size = sizeof statistics};
    REQUIRE(reltap_get_statistics(session, &statistics) == 0 && statistics.watches == 1);
    munmap(pages, LENGTH);
    REQUIRE(reltap_sync(session) == 0);
    REQUIRE(heard.address == pages && heard.length == LENGTH);
    REQUIRE(strcmp(reltap_event_name(heard.type), "release") == 0);
    REQUIRE(heard.cause == RELTAP_CAUSE_MUNMAP && heard.source == RELTAP_SOURCE_RELOC);

    reltap_object object = {.size = sizeof object};
    REQUIRE(reltap_find_object(heard.caller, &object) == 0 && strstr(object.path, "embedder"));
    REQUIRE(reltap_unwatch(subscription, pages, LENGTH) == 0);
    REQUIRE(reltap_unwatch(subscription, pages, LENGTH) == -ENOENT);
    REQUIRE(reltap_unsubscribe(subscription) == 0);
}

static void answer_without_calling(reltap_call *call, void *data)
{
    (void)data;
    call->result.i = call->arguments[0].i + 1;
    call->skip = 1;
}

static void use_signature_hook(void)
{
    reltap_hook *hook = NULL;
    reltap_signature_options options = {
        .size = sizeof options, .signature = "int isatty(int)", .before = answer_without_calling};
    REQUIRE(reltap_add_signature_hook(session, &options, &hook) == 0);
    REQUIRE(isatty(4000) == 4001);
    REQUIRE(reltap_remove_hook(hook) == 0);
    REQUIRE(isatty(4000) == 0);
}

static int on_register(reltap_region *region, void *data)
{
    (void)data;
    region->key = (uint64_t)++registered;
    return 0;
}

static void on_deregister(const reltap_region *region, void *data)
{
    (void)region;
    (void)data;
    registered--;
}

static void use_cache(void)
{
    reltap_cache *cache = NULL;
    reltap_cache_options options = {
        .size = sizeof options, .register_region = on_register, .deregister_region = on_deregister};
    REQUIRE(reltap_cache_open(session, &options, &cache) == 0);
    void *pages = map();
    for (int round = 0; round < 2; round++) {
        const reltap_region *region = NULL;
        REQUIRE(reltap_cache_get(cache, pages, LENGTH, 1, &region) == 0 && region->key == 1);
        REQUIRE(reltap_cache_put(cache, region) == 0);
    }
    munmap(pages, LENGTH);
    reltap_cache_statistics statistics = {.size = sizeof statistics};
    REQUIRE(reltap_cache_get_statistics(cache, &statistics) == 0);
    REQUIRE(statistics.hits == 1 && statistics.invalidations == 1 && registered == 0);
    REQUIRE(reltap_cache_close(cache) == 0);
}

static void use_plugin(const char *path)
{
    char spec[4096];
    snprintf(spec, sizeof spec, "%s:offset=1k", path);
    pid_t parent = getppid();
    reltap_plugin *plugin = NULL;
    REQUIRE(reltap_load_plugin(session, spec, &plugin) == 0 && logged == 1);
    REQUIRE(getppid() == parent + 1024);

    void *volatile block = malloc(3000);
    REQUIRE((uintptr_t)block % 512 == 0);
    REQUIRE(reltap_report_release(session, block, 3000, RELTAP_FLAG_CONSERVATIVE) == 0);
    free(block);
    reltap_plugin_status status = {.size = sizeof status};
    REQUIRE(reltap_get_plugin_status(plugin, &status) == 0);
    REQUIRE(status.state == RELTAP_PLUGIN_ACTIVE && strcmp(status.detail, "reported") == 0);
    REQUIRE(reltap_unload_plugin(plugin) == 0 && getppid() == parent);
}

int main(int argc, char **argv)
{
    REQUIRE(argc == 2 && reltap_abi_version() >> 16 == RELTAP_ABI_MAJOR);
    reltap_session_options options = {.size = sizeof options, .name = "v1", .log = on_log};
    REQUIRE(reltap_open(&options, &session) == 0);
    use_events();
    use_signature_hook();
    use_cache();
    use_plugin(argv[1]);
    REQUIRE(reltap_close(session) == 0);
    printf("version 1 works on reltap %s\n", reltap_version());
    return 0;
}
