#include "audit/pid/debug_block.h"

#include <reltap/debug.h>
#include <stdlib.h>
#include <string.h>

#include "audit/output/coverage.h"
#include "audit/output/text.h"

enum { MOST_RECORDS = 1 << 18, MOST_SUBSCRIPTIONS = 1024 };

struct reader {
    struct process *process;
    size_t budget;
    json_t *owners[MOST_SUBSCRIPTIONS]; /* by subscription index */
};

/* Reads a struct that starts with its size. What an older library lacks is left zero. */
static bool read_record(struct reader *reader, const void *remote, void *record, size_t size)
{
    uint32_t known = 0;
    if (!remote || !reader->budget)
        return false;
    reader->budget--;
    size_t got = process_read_some(reader->process, (uintptr_t)remote, record, size);
    if (got >= sizeof known)
        memcpy(&known, record, sizeof known);
    if (known < size)
        memset((char *)record + known, 0, size - known);
    return known && got >= (known < size ? known : size);
}

/* The lists change as we read them, so they may even seem to loop. Brent's method notices. */
struct walk {
    const void *landmark;
    size_t steps;
};

static bool read_next(struct reader *reader, struct walk *walk, const void *remote, void *record,
                      size_t size)
{
    if (remote == walk->landmark)
        return false;
    walk->steps++;
    if ((walk->steps & (walk->steps - 1)) == 0)
        walk->landmark = remote;
    return read_record(reader, remote, record, size);
}

static json_t *read_text(struct reader *reader, const char *remote)
{
    char *raw = process_string(reader->process, (uintptr_t)remote);
    json_t *text = text_json(raw);
    free(raw);
    return text;
}

static void read_routes(struct reltap_patches *patches, struct reader *reader,
                        const reltap_debug_block *block)
{
    reltap_debug_route route = {.next = block->routes};
    for (struct walk walk = {0}; read_next(reader, &walk, route.next, &route, sizeof route);) {
        json_t *owners = json_array();
        reltap_debug_hook hook = {.next = route.hooks};
        for (struct walk chain = {0}; read_next(reader, &chain, hook.next, &hook, sizeof hook);)
            json_array_append_new(owners, read_text(reader, hook.owner));
        *APPEND(patches->routes) =
            (struct route){(uintptr_t)route.stub, (uintptr_t)route.original,
                           process_string(reader->process, (uintptr_t)route.symbol), owners};
    }
}

static void read_sites(struct reltap_patches *patches, struct reader *reader,
                       const reltap_debug_block *block)
{
    reltap_debug_site site = {.next = block->sites};
    for (struct walk walk = {0}; read_next(reader, &walk, site.next, &site, sizeof site);)
        *APPEND(patches->sites) = (struct site){(uintptr_t)site.address, (uintptr_t)site.stub,
                                                site.length, site.number, site.active};
}

static json_t *read_subscriptions(struct reader *reader, const reltap_debug_block *block)
{
    static const char *const events[] = {"release", "map",  "allocate",      "free",    "load",
                                         "unload",  "fork", "coverage-lost", "protect", NULL};
    json_t *list = json_array();
    reltap_debug_subscription each = {.next = block->subscriptions};
    for (struct walk walk = {0}; read_next(reader, &walk, each.next, &each, sizeof each);) {
        if (each.index >= MOST_SUBSCRIPTIONS || reader->owners[each.index])
            continue;
        /* One that is being ended has no events, and may be waiting for the very thread we seek. */
        json_t *owner = reader->owners[each.index] = read_text(reader, each.owner);
        if (each.events)
            json_array_append_new(list,
                                  json_pack("{sO so si sI}", "owner", owner, "events",
                                            bit_names(each.events, events), "priority",
                                            each.priority, "watches", (json_int_t)each.watches));
    }
    return list;
}

static void read_callbacks(struct reader *reader, const reltap_debug_thread *thread, size_t count,
                           json_t *list)
{
    uint32_t depths[MOST_SUBSCRIPTIONS];
    count = count < COUNT(depths) ? count : COUNT(depths);
    if (!process_read(reader->process, (uintptr_t)thread->inside, depths, count * sizeof *depths))
        return;
    pid_t tid = -1;
    for (size_t i = 0; i < count && tid; i++) {
        if (depths[i] && tid < 0)
            tid = process_thread(reader->process, thread->tid);
        if (depths[i] && tid)
            json_array_append_new(list,
                                  json_pack("{si sO? sI}", "thread", tid, "owner",
                                            reader->owners[i], "depth", (json_int_t)depths[i]));
    }
}

static json_t *read_threads(struct reader *reader, const reltap_debug_block *block,
                            uint64_t *deliveries)
{
    json_t *inside = json_array();
    reltap_debug_thread thread = {.next = block->threads};
    for (struct walk walk = {0}; read_next(reader, &walk, thread.next, &thread, sizeof thread);) {
        *deliveries += thread.deliveries;
        read_callbacks(reader, &thread, block->subscription_count, inside);
    }
    return inside;
}

static json_t *read_plugins(struct reader *reader, const reltap_debug_block *block)
{
    json_t *list = json_array();
    reltap_debug_plugin plugin = {.next = block->plugins};
    for (struct walk walk = {0}; read_next(reader, &walk, plugin.next, &plugin, sizeof plugin);)
        json_array_append_new(
            list,
            json_pack("{so so ss so}", "name", read_text(reader, plugin.name), "path",
                      read_text(reader, plugin.path), "state", plugin_state_name(plugin.state),
                      "detail", text_jsonf("%.*s", (int)sizeof plugin.detail, plugin.detail)));
    return list;
}

static json_t *counters_json(const reltap_statistics *counted)
{
    const struct {
        const char *name;
        uint64_t value;
    } counters[] = {
        {"subscriptions", counted->subscriptions},
        {"objects", counted->objects},
        {"late_objects", counted->late_objects},
        {"slots", counted->relocations},
        {"sites", counted->sites},
        {"watches", counted->watches},
        {"watch_bytes", counted->watch_bytes},
        {"deliveries", counted->deliveries},
        {"gaps", counted->gaps},
    };
    json_t *record = json_object();
    for (size_t i = 0; i < COUNT(counters); i++)
        json_object_set_new(record, counters[i].name, json_integer((json_int_t)counters[i].value));
    return record;
}

json_t *debug_block_read(struct reltap_patches *patches, struct process *process, uint64_t address)
{
    struct reader reader = {.process = process, .budget = MOST_RECORDS};
    reltap_debug_block block;
    if (!read_record(&reader, (const void *)(uintptr_t)address, &block, sizeof block) ||
        block.version != RELTAP_DEBUG_VERSION)
        return NULL;
    read_routes(patches, &reader, &block);
    read_sites(patches, &reader, &block);
    reltap_coverage coverage;
    reltap_statistics counted;
    bool tested = read_record(&reader, block.coverage, &coverage, sizeof coverage);
    if (!read_record(&reader, block.statistics, &counted, sizeof counted))
        counted = (reltap_statistics){0};
    json_t *subscriptions = read_subscriptions(&reader, &block);
    json_t *inside = read_threads(&reader, &block, &counted.deliveries);
    for (size_t i = 0; i < COUNT(reader.owners); i++)
        json_decref(reader.owners[i]);
    return json_pack("{so? so so so so}", "coverage", tested ? coverage_json(&coverage) : NULL,
                     "counters", counters_json(&counted), "subscriptions", subscriptions, "plugins",
                     read_plugins(&reader, &block), "in_callback", inside);
}

void reltap_patches_free(struct reltap_patches *patches)
{
    EACH (route, patches->routes) {
        free(route->symbol);
        json_decref(route->owners);
    }
    free(patches->routes.items);
    free(patches->sites.items);
}

const struct route *route_with_stub(const struct reltap_patches *patches, uint64_t address)
{
    EACH (route, patches->routes)
        if (address && route->stub == address)
            return route;
    return NULL;
}

const struct site *site_starting_at(const struct reltap_patches *patches, uint64_t address)
{
    EACH (site, patches->sites)
        if (site->address == address)
            return site;
    return NULL;
}
