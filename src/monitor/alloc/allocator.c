#include "monitor/alloc/allocator.h"

#include "base/memory_calls.h"
#include "base/thread.h"
#include "patcher/objects/scope.h"
#include "patcher/sites.h"

#include <stdlib.h>
#include <string.h>

/* clang-format off */
#define TCMALLOC_OPERATORS(form) \
    {"tc_new" form, KIND_NEW}, \
    {"tc_new" form "_nothrow", KIND_NEW}, \
    {"tc_new" form "_aligned", KIND_NEW_ALIGNED}, \
    {"tc_new" form "_aligned_nothrow", KIND_NEW_ALIGNED}, \
    {"tc_delete" form, KIND_DELETE}, \
    {"tc_delete" form "_nothrow", KIND_DELETE}, \
    {"tc_delete" form "_aligned", KIND_DELETE}, \
    {"tc_delete" form "_aligned_nothrow", KIND_DELETE}, \
    {"tc_delete" form "_sized", KIND_DELETE_SIZED}, \
    {"tc_delete" form "_sized_aligned", KIND_DELETE_SIZED}
/* clang-format on */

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

    /* From here on, only some allocators have them. extras.c has those of other parameters. */
    {"__libc_realloc", KIND_REALLOC},
    {"__libc_free", KIND_FREE},
    {"__libc_cfree", KIND_FREE},
    {"__posix_memalign", KIND_POSIX_MEMALIGN},
    {"cfree", KIND_FREE},
    {"rallocx", KIND_REALLOC},
    {"dallocx", KIND_FREE},
    {"sdallocx", KIND_FREE_SIZED},
    {"je_realloc", KIND_REALLOC},
    {"je_rallocx", KIND_REALLOC},
    {"je_posix_memalign", KIND_POSIX_MEMALIGN},
    {"je_free", KIND_FREE},
    {"je_dallocx", KIND_FREE},
    {"je_sdallocx", KIND_FREE_SIZED},
    {"tc_realloc", KIND_REALLOC},
    {"tc_posix_memalign", KIND_POSIX_MEMALIGN},
    {"tc_free", KIND_FREE},
    {"tc_cfree", KIND_FREE},
    {"tc_free_sized", KIND_FREE_SIZED},
    TCMALLOC_OPERATORS(""),
    TCMALLOC_OPERATORS("array"),
    {"mi_realloc", KIND_REALLOC},
    {"mi_posix_memalign", KIND_POSIX_MEMALIGN},
    {"mi_free", KIND_FREE},
    {"mi_free_aligned", KIND_FREE},
    {"mi_free_size", KIND_FREE_SIZED},
    {"mi_free_size_aligned", KIND_FREE_SIZED},
    {"mi_new", KIND_NEW},
    {"mi_new_nothrow", KIND_NEW},
    {"mi_new_aligned", KIND_NEW_ALIGNED},
    {"mi_new_aligned_nothrow", KIND_NEW_ALIGNED},
    {"vfree", KIND_FREE},
};
enum { STANDARD_FUNCTIONS = 32 };
_Static_assert(COUNT(functions) == ALLOCATOR_FUNCTIONS, "ALLOCATOR_FUNCTIONS is out of step");

bool allocator_defines(const struct object *object, const char *symbol)
{
    return object && image_function_named(&object->image, symbol);
}

bool allocator_is_sanitizer(const struct object *object)
{
    return allocator_defines(object, "__sanitizer_get_allocated_size");
}

bool allocator_is_cxx_runtime(const struct object *object)
{
    static const char *const names[] = {"libstdc++.so", "libc++.so", "libc++abi.so"};
    for (size_t i = 0; object && i < COUNT(names); i++)
        if (!strncmp(object->image.soname, names[i], strlen(names[i])))
            return true;
    return false;
}

bool allocator_frees_by_size(const struct object *object)
{
    for (size_t i = 0; i < COUNT(functions); i++)
        if ((functions[i].kind == KIND_FREE_SIZED || functions[i].kind == KIND_DELETE_SIZED) &&
            allocator_defines(object, functions[i].symbol))
            return true;
    return false;
}

const struct object *allocator_of_process(void)
{
    return objects_at(scope_find(objects_first(), &(struct query){.name = "free", .newest = true}));
}

const struct object *allocator_definer(const char *symbol, const void *original)
{
    const struct object *object = objects_at(original);
    return allocator_defines(object, symbol) ? object : NULL;
}

bool allocator_owns(const void *function)
{
    static const char *const signs[] = {"malloc_usable_size", "mallctl", "je_mallctl", "tc_version",
                                        "mi_usable_size"};
    const struct object *object = objects_at(function);
    for (size_t i = 0; i < COUNT(signs); i++)
        if (allocator_defines(object, signs[i]))
            return true;
    return false;
}

/* Links may outlive any hook, so these are shared and never freed. The first few need no memory,
 * since a link without one would silently miss its frees. */
static struct allocator *describe(const struct object *object)
{
    static struct allocator ready[8], *known;
    static size_t used;
    const struct allocator wanted = {image_function_named(&object->image, "malloc_usable_size"),
                                     known};
    struct allocator *found = known;
    while (found && found->usable_size != wanted.usable_size)
        found = found->next;
    if (!found && (found = used < COUNT(ready) ? &ready[used++] : malloc(sizeof *found))) {
        *found = wanted;
        STORE(known, found, RELEASE);
    }
    return found;
}

/* Another interposer's wrapper of a standard C function is taken to lead to the process's
 * allocator. */
static void *bind_allocator(const struct hook *hook, void *original)
{
    const struct object *object = allocator_definer(hook->symbol, original);
    if (!object && (!strncmp(hook->symbol, "free", 4) || !strncmp(hook->symbol, "realloc", 7)))
        object = allocator_of_process();
    return allocator_defines(object, "free") ? describe(object) : NULL;
}

/* ThreadSanitizer has libc allocate on a new thread before instrumented code can run there. */
static int is_not_libc(const reltap_object *caller, void *unused)
{
    return !objects_at(caller->address)->is_libc;
}

struct hook allocator_hook(const char *symbol, reltap_function function, int64_t priority)
{
    return (struct hook){.symbol = symbol,
                         .function = function,
                         .words = ALLOCATOR_WORDS,
                         .priority = priority,
                         .owner = "reltap",
                         .accept = thread_sanitizer_is_present() ? is_not_libc : NULL};
}

int allocator_hooks_set(struct allocator_hooks *set, bool wanted)
{
    size_t count = set->standard_only ? STANDARD_FUNCTIONS : COUNT(functions);
    int result = 0;
    for (size_t i = 0; i < count && !result; i++) {
        struct hook *hook = &set->hooks[i];
        reltap_function function = wanted ? set->by_kind[functions[i].kind] : NULL;
        if (function && !hook->entry) {
            *hook = allocator_hook(functions[i].symbol, function, set->priority);
            hook->bind = set->bound ? bind_allocator : set->bind;
            hook->suits = i >= STANDARD_FUNCTIONS  ? allocator_owns
                          : hook->symbol[0] == '_' ? set->suits_operator
                                                   : NULL;
        }
        result = hook_set(hook, function);
    }
    return result;
}

bool allocator_is_opaque(void)
{
    /* The scan is not cheap, and the first definition of malloc cannot change. */
    static enum { UNKNOWN, PLAIN, OPAQUE } answer;
    const struct object *object = answer ? NULL : allocator_of_process();
    if (object)
        answer = !object->is_libc &&
                         (allocator_is_sanitizer(object) || sites_exist_in(object, call_is_memory))
                     ? OPAQUE
                     : PLAIN;
    return answer != PLAIN;
}

bool allocator_tells_sizes(void)
{
    /* A program that defines malloc calls it with no slot between. */
    const struct object *object = allocator_of_process();
    return object != objects_first() && allocator_defines(object, "malloc_usable_size");
}
