/* The distinct call stacks, and the places in the code that they pass through. */
#include "heap.h"

#include <string.h>

static struct node *_Atomic *bucket_of(struct table *table, uint64_t hash)
{
    return &table->buckets[hash >> (64 - BUCKET_BITS)];
}

static void publish(struct table *table, struct node *node, uint64_t hash)
{
    node->hash = hash;
    while (!atomic_compare_exchange_weak(&table->all, &node->next, node))
        continue;
    while (!atomic_compare_exchange_weak(bucket_of(table, hash), &node->next_in_bucket, node))
        continue;
}

static reltap_object object_at(const struct heap *heap, const char *return_address)
{
    reltap_object object = {.size = sizeof object};
    heap->events->find_object(return_address - 1, &object);
    return object;
}

/* Another library may have been loaded at the same address since. */
static bool is_in(const struct place *place, reltap_object object)
{
    return place->object.path == object.path && place->object.bias == object.bias;
}

static const struct place *find_place(struct heap *heap, const void *address)
{
    struct table *places = &heap->profile->places;
    reltap_object object = object_at(heap, address);
    uint64_t hash = mix((uintptr_t)address);
    for (struct node *node = *bucket_of(places, hash); node; node = node->next_in_bucket)
        if (node->hash == hash && is_in((struct place *)node, object))
            return (struct place *)node;
    struct place *place = heap->memory->allocate(heap->pool, sizeof *place);
    if (place) {
        *place = (struct place){.address = address, .object = object};
        publish(places, &place->node, hash);
    }
    return place;
}

static bool is_current(const struct heap *heap, struct site *site, uint64_t unloads)
{
    if (site->unloads == unloads)
        return true;
    for (uint32_t i = 0; i < site->depth; i++)
        if (!is_in(site->places[i], object_at(heap, site->frames[i])))
            return false;
    site->unloads = unloads;
    return true;
}

struct site *site_of_caller(struct heap *heap, const void *caller)
{
    const void *frames[MAX_DEPTH];
    uint32_t depth = heap->stacks->capture(heap->unwinder, caller, frames, MAX_DEPTH);
    uint64_t hash = depth, unloads = heap->profile->unloads;
    for (uint32_t i = 0; i < depth; i++)
        hash = (hash << 7 | hash >> 57) + (uintptr_t)frames[i];
    hash = mix(hash);
    size_t length = depth * sizeof *frames;
    struct table *sites = &heap->profile->sites;
    for (struct node *node = *bucket_of(sites, hash); node; node = node->next_in_bucket) {
        struct site *site = (struct site *)node;
        if (node->hash == hash && site->depth == depth &&
            memcmp(site->frames, frames, length) == 0 && is_current(heap, site, unloads))
            return site;
    }
    struct site *site = heap->memory->allocate(heap->pool, sizeof *site + 2 * length);
    if (!site)
        return NULL;
    site->unloads = unloads;
    site->depth = depth;
    site->places = (const struct place **)(site->frames + depth);
    for (uint32_t i = 0; i < depth; i++) {
        site->frames[i] = frames[i];
        if (!(site->places[i] = find_place(heap, frames[i]))) {
            heap->memory->free(heap->pool, site);
            return NULL;
        }
    }
    publish(sites, &site->node, hash);
    return site;
}

const char *place_function(const struct heap *heap, const struct place *place)
{
    return heap->stacks->function_name(heap->unwinder, place->object.path,
                                       (uintptr_t)place->address - 1 - place->object.bias);
}
