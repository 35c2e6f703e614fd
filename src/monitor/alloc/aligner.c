#include "monitor/alloc/aligner.h"

#include <stdio.h>
#include <stdlib.h>
#include <string.h>

char aligner_refusal[352];

static bool is_named(const struct object *object, const char *start)
{
    return !strncmp(object->image.soname, start, strlen(start));
}

/* In these libraries new, malloc and posix_memalign share one heap, and every sized free is known
 * to allocator.c. The same symbols in any other object prove nothing: it may wrap them. Their
 * debugging builds abort unless the call that frees a block matches the one that made it. */
static bool is_well_known(const struct object *object)
{
    return (is_named(object, "libjemalloc") || is_named(object, "libtcmalloc") ||
            is_named(object, "libmimalloc")) &&
           !strstr(object->image.soname, "debug");
}

static const char *objection_to(const struct object *object)
{
    if (!allocator_defines(object, "posix_memalign") || !allocator_defines(object, "free"))
        return "it has no posix_memalign and free of its own";
    if (object->is_libc || is_well_known(object) || allocator_is_sanitizer(object))
        return NULL;
    if (object == objects_first())
        return "the allocator is linked into the program, so how it frees a block cannot be seen";
    if (allocator_frees_by_size(object))
        return "it frees by size, in a way that is not known";
    return NULL;
}

static struct aligner *describe(const struct object *object)
{
    static struct aligner *known;
    const struct aligner wanted = {
        .posix_memalign = image_function_named(&object->image, "posix_memalign"),
        .free = image_function_named(&object->image, "free"),
        .trusts_sizes = is_well_known(object),
        .next = known,
    };
    struct aligner *found = known;
    while (found && (found->free != wanted.free || found->posix_memalign != wanted.posix_memalign ||
                     found->trusts_sizes != wanted.trusts_sizes))
        found = found->next;
    if (!found && (found = malloc(sizeof *found))) {
        *found = wanted;
        STORE(known, found, RELEASE);
    }
    return found;
}

static void *bind_malloc(const struct hook *hook, const struct object *object)
{
    const char *objection = object ? objection_to(object) : "it may keep a header in each block";
    struct aligner *aligner = objection ? NULL : describe(object);
    if (!aligner && !strcmp(hook->symbol, "malloc"))
        snprintf(aligner_refusal, sizeof aligner_refusal,
                 "blocks from the malloc of %.200s are not aligned: %s",
                 object ? object->abi.path : "another interposer",
                 objection ? objection : "memory has run out");
    return aligner;
}

void *aligner_bind(const struct hook *hook, void *original)
{
    static struct aligner forwarder;
    const struct object *object = allocator_definer(hook->symbol, original);
    /* Any other new that calls malloc is served there. */
    if (hook->symbol[0] == '_' && allocator_is_cxx_runtime(object))
        return &forwarder;
    if (hook->symbol[0] == '_' && !(object && is_well_known(object)))
        return NULL;
    /* libc's calls realloc through its slot, and that may be another allocator's. */
    if (!strcmp(hook->symbol, "reallocarray") && object != allocator_of_process())
        return NULL;
    return bind_malloc(hook, object);
}

void *aligner_bind_unsized(const struct hook *hook, void *original)
{
    const struct object *object = allocator_definer(hook->symbol, original);
    if (!object || !is_well_known(object))
        return NULL;
    /* The flags of sdallocx choose a thread cache. */
    return image_function_named(&object->image,
                                strcmp(hook->symbol, "sdallocx") != 0 ? "free" : "dallocx");
}

bool aligner_is_size_trusting(void)
{
    const struct object *object = allocator_of_process();
    return object && is_well_known(object);
}
