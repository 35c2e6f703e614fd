/* The model, with a registrar that pins a page by noting its generation. */
#include "model.h"

#include <sched.h>

static atomic_uint pinned;
static unsigned capacity;

static size_t first_page(const reltap_region *region)
{
    return ((char *)region->address - model_memory) / page;
}

static int note_generations(reltap_region *region, void *data)
{
    if (++pinned > capacity) {
        pinned--;
        return -ENOSPC;
    }
    unsigned *noted = calloc(MODEL_PAGES, sizeof *noted);
    for (size_t i = first_page(region); i < first_page(region) + region->length / page; i++)
        noted[i] = model_generations[i];
    region->handle = noted;
    if (++rig.registered % 8 == 0)
        sched_yield();
    return 0;
}

static void drop_notes(const reltap_region *region, void *data)
{
    free(region->handle);
    rig.deregistered++;
    pinned--;
}

static bool generations_match(const reltap_region *region, size_t first, size_t count,
                              unsigned thread)
{
    const unsigned *noted = region->handle;
    for (size_t i = first; i < first + count; i++)
        if (noted[i] != model_generations[i])
            return false;
    return true;
}

static void run(reltap_cache_options options, unsigned slots, unsigned steps)
{
    options.register_region = note_generations;
    options.deregister_region = drop_notes;
    capacity = slots;
    rig_open(options);
    model_run(generations_match, steps);
}

static void no_region_is_stale(void **state)
{
    run((reltap_cache_options){0}, UINT32_MAX, 30000);
}

static void no_region_is_stale_within_limits(void **state)
{
    run((reltap_cache_options){.max_regions = 16, .max_bytes = 80 * page}, UINT32_MAX, 15000);
    assert_true(statistics().evictions > 0);
}

/* There are always enough slots for the regions that are held. */
static void no_region_is_stale_and_no_get_fails_when_slots_are_short(void **state)
{
    run((reltap_cache_options){0}, 4 * MODEL_THREADS + 2, 15000);
    assert_true(statistics().failures > 0);
}

static void no_region_is_stale_with_the_kernel_source(void **state)
{
    setenv("RELTAP_SOURCES", "all", 1);
    run((reltap_cache_options){0}, UINT32_MAX, 5000);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        rig_test(no_region_is_stale),
        rig_test(no_region_is_stale_within_limits),
        rig_test(no_region_is_stale_and_no_get_fails_when_slots_are_short),
        rig_test(no_region_is_stale_with_the_kernel_source),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
