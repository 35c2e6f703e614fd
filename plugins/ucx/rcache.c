#include "rcache.h"

#include "base/sys.h"
#include "import/locks.h"
#include "import/registrations.h"
#include "ucm.h"

#include <stdlib.h>

/* One for each table of operations that a cache has had. They are never freed. */
static struct wrapping {
    struct ucs_rcache_ops ours;
    const struct ucs_rcache_ops *original;
    struct wrapping *next;
} * wrappings; /* under LOCK_IMPORT */

/* The third word is the pointer to the operations, or else an alignment. */
static struct ucs_rcache_params *parameters_in(void *start)
{
    uintptr_t *words = start;
    bool has_alignments = !(words[2] & (words[2] - 1));
    return (struct ucs_rcache_params *)(words + (has_alignments ? 3 : 1));
}

static const struct ucs_rcache_ops *original_of(void *cache)
{
    return ((const struct wrapping *)parameters_in(cache)->ops)->original;
}

/* Its callers look regions up with inline code, so nothing can be checked at a hit. */
static ucs_status on_register(void *context, void *cache, void *argument, struct ucs_region *region,
                              uint16_t flags)
{
    bool is_fed = accounts.of[CACHE_UCX].fed;
    bool watched = relay_is_trusted() || !is_fed;
    watched &= registration_add(region->start, region->end, is_fed ? WATCH_PRIVATE : WATCH_ANY);
    ucs_status status = original_of(cache)->mem_reg(context, cache, argument, region, flags);
    if (status == UCS_OK)
        after_pinning(region->start, region->end, watched);
    else
        registration_remove(region->start, region->end);
    return status;
}

static void on_deregister(void *context, void *cache, struct ucs_region *region)
{
    original_of(cache)->mem_dereg(context, cache, region);
    registration_remove(region->start, region->end);
}

bool rcache_wants_releases(void *parameters)
{
    return parameters_in(parameters)->ucm_events & UCM_EVENT_VM_UNMAPPED;
}

/* An older table is a word shorter than what is copied of it. */
__attribute__((no_sanitize("address"))) static struct wrapping *
wrapping_of(const struct ucs_rcache_ops *original)
{
    struct wrapping **link = &wrappings;
    while (*link &&
           ((*link)->original != original || (*link)->ours.others[0] != original->others[0]))
        link = &(*link)->next;
    if (!*link && (*link = malloc(sizeof **link)))
        **link = (struct wrapping){
            {on_register, on_deregister, {original->others[0], original->others[1]}}, original};
    return *link;
}

bool rcache_follow(void *cache, void *parameters)
{
    struct ucs_rcache_params *kept = parameters_in(cache);
    const struct ucs_rcache_ops *original = parameters_in(parameters)->ops;
    lock(LOCK_IMPORT);
    struct wrapping *wrapping = wrapping_of(original);
    unlock(LOCK_IMPORT);
    /* One call passes several hooks when several sessions have loaded the plugin. */
    if (wrapping && kept->ops == original)
        kept->ops = &wrapping->ours;
    return wrapping && kept->ops == &wrapping->ours;
}
