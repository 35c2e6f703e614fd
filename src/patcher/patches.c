#include "patcher/patches.h"

#include "base/debug.h"

#include <stdlib.h>

/* Where an address is in a table of patches, or would go. */
static struct patch *place_of(struct patch *table, size_t capacity, void **address)
{
    size_t i = (uintptr_t)address * 0x9e3779b97f4a7c15ULL >> 32;
    while (table[i & (capacity - 1)].address && table[i & (capacity - 1)].address != address)
        i++;
    return &table[i & (capacity - 1)];
}

struct patch *patch_at(const struct object *object, void **address)
{
    if (!object->patch_count)
        return NULL;
    struct patch *patch = place_of(object->patches, object->patch_capacity, address);
    return patch->route ? patch : NULL;
}

bool patches_make_room(struct object *object)
{
    if (4 * object->patch_places < 3 * object->patch_capacity)
        return true;
    size_t capacity = object->patch_capacity ? 2 * object->patch_capacity : 8;
    struct patch *old = object->patches, *table = calloc(capacity, sizeof *table);
    if (!table)
        return false;
    for (size_t i = 0; i < object->patch_capacity; i++)
        if (old[i].route)
            *place_of(table, capacity, old[i].address) = old[i];
    object->patches = table;
    object->patch_capacity = capacity;
    object->patch_places = object->patch_count;
    free(old);
    return true;
}

void patch_drop(struct object *object, struct patch *patch)
{
    if (!patch || !patch->route)
        return;
    if (patch->route->witness == patch->address)
        STORE(patch->route->witness, NULL, RELAXED);
    patch->route = NULL;
    object->patch_count--;
    ADD(statistics.relocations, -1, RELAXED);
}

void patch_record(struct object *object, struct patch patch)
{
    struct patch *place = place_of(object->patches, object->patch_capacity, patch.address);
    patch_drop(object, place);
    object->patch_places += !place->address;
    object->patch_count++;
    *place = patch;
    ADD(statistics.relocations, 1, RELAXED);
}

void patches_forget(struct object *object)
{
    for (size_t i = 0; i < object->patch_capacity; i++)
        patch_drop(object, &object->patches[i]);
    free(object->patches);
}
