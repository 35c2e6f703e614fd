/* A leak profiler: at the end it lists the heap blocks never freed, by the object that made them.
 *
 *     patch-audit run --plugin ./leaks.so -- ./program
 */
#ifndef _GNU_SOURCE
#define _GNU_SOURCE
#endif
#include <reltap/plugin.h>

#include <errno.h>
#include <inttypes.h>
#include <pthread.h>
#include <search.h>
#include <stdbool.h>
#include <stdio.h>
#include <stdlib.h>

struct owner {
    struct owner *next;
    const char *path;
    uint64_t blocks, bytes;
};

/* It outlives its block, since a realloc that fails takes back its FREE. */
struct block {
    const void *address;
    uint64_t length;
    struct owner *owner;
    bool live;
};

struct profile {
    const reltap_events_service *events;
    reltap_subscription *subscription;
    pthread_mutex_t lock;
    _Atomic pthread_t forker; /* holds the lock across fork, while other handlers may allocate */
    void *blocks;             /* a tsearch tree */
    struct owner *owners;
};

static int compare_blocks(const void *left, const void *right)
{
    uintptr_t one = (uintptr_t)((const struct block *)left)->address;
    uintptr_t other = (uintptr_t)((const struct block *)right)->address;
    return (one > other) - (one < other);
}

/* The object is looked up now, because it may be unloaded before the report. */
static struct owner *find_owner(struct profile *profile, const void *caller)
{
    reltap_object object = {.size = sizeof object};
    const char *path = profile->events->find_object(caller, &object) == 0 ? object.path : "unknown";
    struct owner **link = &profile->owners;
    while (*link && (*link)->path != path)
        link = &(*link)->next;
    if (!*link && (*link = calloc(1, sizeof **link)))
        (*link)->path = path;
    return *link;
}

static struct block *find_block(struct profile *profile, const void *address, bool create)
{
    struct block **found =
        tfind(&(struct block){.address = address}, &profile->blocks, compare_blocks);
    if (found || !create)
        return found ? *found : NULL;
    struct block *block = calloc(1, sizeof *block);
    if (!block)
        return NULL;
    block->address = address;
    if (tsearch(block, &profile->blocks, compare_blocks))
        return block;
    free(block);
    return NULL;
}

static void set_live(struct block *block, bool live)
{
    if (!block->owner || block->live == live)
        return;
    block->live = live;
    block->owner->blocks += live ? 1 : -1;
    block->owner->bytes += live ? block->length : -block->length;
}

static void note(struct profile *profile, const reltap_event *event)
{
    bool allocated = event->type == RELTAP_EVENT_ALLOCATE;
    bool fresh = allocated && !(event->flags & RELTAP_FLAG_RESTORED);
    struct block *block = find_block(profile, event->address, fresh);
    if (!block)
        return; /* older than this plugin */
    if (fresh) {
        set_live(block, false);
        block->length = event->length;
        block->owner = find_owner(profile, event->caller);
    }
    set_live(block, allocated);
}

/* Unlike a RELEASE callback, this may lock and allocate. */
static void on_event(const reltap_event *event, void *data)
{
    struct profile *profile = data;
    if (event->cause == RELTAP_CAUSE_FORK_PREPARE) {
        pthread_mutex_lock(&profile->lock);
        profile->forker = pthread_self();
    } else if (event->type == RELTAP_EVENT_FORK) {
        profile->forker = 0;
        pthread_mutex_unlock(&profile->lock);
    } else if (profile->forker == pthread_self()) {
        note(profile, event);
    } else {
        pthread_mutex_lock(&profile->lock);
        note(profile, event);
        pthread_mutex_unlock(&profile->lock);
    }
}

static int open_profile(const reltap_host *host, void **state)
{
    struct profile *profile = calloc(1, sizeof *profile);
    if (!profile)
        return -ENOMEM;
    pthread_mutex_init(&profile->lock, NULL);
    profile->events = host->query(RELTAP_SERVICE_EVENTS);
    reltap_subscribe_options options = {
        .size = sizeof options,
        .events = RELTAP_EVENT_ALLOCATE | RELTAP_EVENT_FREE | RELTAP_EVENT_FORK,
        .callback = on_event,
        .data = profile,
    };
    int status = profile->events->subscribe(host->session, &options, &profile->subscription);
    if (status < 0)
        free(profile);
    else
        *state = profile;
    return status;
}

static void finish(void *state)
{
    struct profile *profile = state;
    if (profile->events->unsubscribe(profile->subscription) < 0)
        return; /* exit was called inside a callback */
    for (struct owner *owner; (owner = profile->owners); free(owner)) {
        if (owner->blocks)
            fprintf(stderr, "leaks: %" PRIu64 " bytes in %" PRIu64 " blocks from %s\n",
                    owner->bytes, owner->blocks, owner->path);
        profile->owners = owner->next;
    }
    tdestroy(profile->blocks, free);
    free(profile);
}

const reltap_plugin_descriptor reltap_plugin_entry = {
    .size = sizeof reltap_plugin_entry,
    .abi_major = RELTAP_ABI_MAJOR,
    .abi_minor = RELTAP_ABI_MINOR,
    .name = "leaks",
    .version = "1.0",
    .summary = "lists heap blocks that were never freed",
    .open = open_profile,
    .close = finish,
    .at_exit = finish,
};
