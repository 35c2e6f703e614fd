#include "monitor/alloc/allocator.h"

#include "base/thread.h"
#include "monitor/sources/calls.h"
#include "patcher/objects/scope.h"
#include "patcher/sites.h"

#include <stdlib.h>
#include <string.h>

static const struct {
    const char *symbol;
    enum allocator_kind kind;
} functions[] = {
    {"malloc", KIND_MALLOC},
    {"calloc", KIND_CALLOC},
    {"realloc", KIND_REALLOC},
    {"reallocarray", KIND_REALLOCARRAY},
    {"memalign", KIND_MEMALIGN},
    {"aligned_alloc", KIND_MEMALIGN},
    {"posix_memalign", KIND_POSIX_MEMALIGN},
    {"valloc", KIND_VALLOC},
    {"pvalloc", KIND_VALLOC},
    {"free", KIND_FREE},
    {"free_sized", KIND_FREE_SIZED},
    {"free_aligned_sized", KIND_FREE_SIZED},
    {"_Znwm", KIND_NEW},
    {"_Znam", KIND_NEW},
    {"_ZnwmRKSt9nothrow_t", KIND_NEW},
    {"_ZnamRKSt9nothrow_t", KIND_NEW},
    {"_ZnwmSt11align_val_t", KIND_NEW_ALIGNED},
    {"_ZnamSt11align_val_t", KIND_NEW_ALIGNED},
    {"_ZnwmSt11align_val_tRKSt9nothrow_t", KIND_NEW_ALIGNED},
    {"_ZnamSt11align_val_tRKSt9nothrow_t", KIND_NEW_ALIGNED},
    {"_ZdlPv", KIND_DELETE},
    {"_ZdaPv", KIND_DELETE},
    {"_ZdlPvm", KIND_DELETE_SIZED},
    {"_ZdaPvm", KIND_DELETE_SIZED},
    {"_ZdlPvRKSt9nothrow_t", KIND_DELETE},
    {"_ZdaPvRKSt9nothrow_t", KIND_DELETE},
    {"_ZdlPvSt11align_val_t", KIND_DELETE},
    {"_ZdaPvSt11align_val_t", KIND_DELETE},
    {"_ZdlPvmSt11align_val_t", KIND_DELETE_SIZED},
    {"_ZdaPvmSt11align_val_t", KIND_DELETE_SIZED},
    {"_ZdlPvSt11align_val_tRKSt9nothrow_t", KIND_DELETE},
    {"_ZdaPvSt11align_val_tRKSt9nothrow_t", KIND_DELETE},
};
_Static_assert(COUNT(functions) == ALLOCATOR_FUNCTIONS, "ALLOCATOR_FUNCTIONS is out of step");

static bool defines(const struct object *object, const char *symbol)
{
    return object && image_function_named(&object->image, symbol);
}

static bool is_sanitizer(const struct object *object)
{
    return defines(object, "__sanitizer_get_allocated_size");
}

static const struct object *process_allocator(void)
{
    return objects_at(scope_find(objects_first(), &(struct query){.name = "free", .newest = true}));
}

/* Links may outlive any hook, so these are shared and never freed. */
static struct allocator *describe(const struct object *object)
{
    static struct allocator *known;
    const struct allocator wanted = {
        .usable_size = image_function_named(&object->image, "malloc_usable_size"),
        .posix_memalign = image_function_named(&object->image, "posix_memalign"),
        .free = image_function_named(&object->image, "free"),
        .checks_pairs = is_sanitizer(object),
        .next = known,
    };
    struct allocator *found = known;
    while (found && (found->free != wanted.free || found->usable_size != wanted.usable_size ||
                     found->posix_memalign != wanted.posix_memalign))
        found = found->next;
    if (!found && (found = malloc(sizeof *found))) {
        *found = wanted;
        known = found;
    }
    return found;
}

static void *bind_allocator(const struct hook *hook, void *original)
{
    const struct object *object = objects_at(original);
    if (!defines(object, hook->symbol)) /* it is another hooker's wrapper */
        object = hook->symbol[0] == '_' ? NULL : process_allocator();
    return defines(object, "free") ? describe(object) : NULL;
}

/* ThreadSanitizer has libc allocate on a new thread before instrumented code can run there. */
static int is_not_libc(const reltap_object *caller, void *unused)
{
    return !objects_at(caller->address)->is_libc;
}

int allocator_hooks_set(struct allocator_hooks *set, bool wanted)
{
    int result = 0;
    for (size_t i = 0; i < COUNT(functions) && !result; i++) {
        struct hook *hook = &set->hooks[i];
        if (!hook->entry)
            *hook = (struct hook){.symbol = functions[i].symbol,
                                  .function = set->by_kind[functions[i].kind],
                                  .words = ALLOCATOR_WORDS,
                                  .priority = set->priority,
                                  .owner = "reltap",
                                  .accept = thread_sanitizer_is_present() ? is_not_libc : NULL,
                                  .bind = set->bound ? bind_allocator : NULL};
        result = hook_set(hook, wanted && hook->function);
    }
    return result;
}

bool allocator_is_opaque(void)
{
    /* The scan is not cheap, and the first definition of malloc cannot change. */
    static enum { UNKNOWN, PLAIN, OPAQUE } answer;
    const struct object *object = answer ? NULL : process_allocator();
    if (object)
        answer =
            !object->is_libc && (is_sanitizer(object) || sites_exist_in(object, call_is_memory))
                ? OPAQUE
                : PLAIN;
    return answer != PLAIN;
}

bool allocator_trusts_sizes(void)
{
    const struct object *object = process_allocator();
    return object && !object->is_libc && !is_sanitizer(object) &&
           (defines(object, "_ZdlPvm") || defines(object, "free_sized"));
}

bool allocator_tells_sizes(void)
{
    /* A program that defines malloc calls it with no slot between. */
    const struct object *object = process_allocator();
    return object != objects_first() && defines(object, "malloc_usable_size");
}
