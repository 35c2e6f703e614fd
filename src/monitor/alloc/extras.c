#include "monitor/alloc/extras.h"

#include "monitor/alloc/allocator.h"

/* jemalloc is often built with a prefix. Most of mimalloc's have a form that takes a heap. */
#define JE(name, parameters, manner)   \
    {name, parameters, manner},        \
    {                                  \
        "je_" name, parameters, manner \
    }
#define MI(name, parameters, manner)            \
    {"mi_" name, parameters, manner},           \
    {                                           \
        "mi_heap_" name, "-" parameters, manner \
    }
#define MI_ALIGNED(name, parameters)                                                     \
    MI(name, parameters, EXTRA_PLAIN), MI(name "_aligned", parameters "a", EXTRA_PLAIN), \
        MI(name "_aligned_at", parameters "a", EXTRA_PLAIN)
#define PLAIN(name, parameters)       \
    {                                 \
        name, parameters, EXTRA_PLAIN \
    }
#define STANDARD(prefix)                                                                       \
    PLAIN(prefix "malloc", "s"), PLAIN(prefix "calloc", "ns"), PLAIN(prefix "memalign", "as"), \
        PLAIN(prefix "valloc", "sa"), PLAIN(prefix "pvalloc", "sa")

static const struct extra extras[] = {
    /* clang-format off */
    STANDARD("__libc_"), STANDARD("je_"), STANDARD("tc_"),

    JE("mallocx", "s", EXTRA_PLAIN), JE("xallocx", "bs", EXTRA_GIVES_SIZE),
    PLAIN("je_aligned_alloc", "as"),

    PLAIN("tc_malloc_skip_new_handler", "s"),

    MI_ALIGNED("malloc", "s"), MI_ALIGNED("zalloc", "s"), MI_ALIGNED("calloc", "ns"),
    MI_ALIGNED("rezalloc", "bs"), MI_ALIGNED("recalloc", "bns"),
    PLAIN("mi_heap_realloc", "-bs"), MI("realloc_aligned", "bs", EXTRA_PLAIN),
    MI("realloc_aligned_at", "bs", EXTRA_PLAIN),
    MI("malloc_small", "s", EXTRA_PLAIN), MI("mallocn", "ns", EXTRA_PLAIN),
    MI("reallocn", "bns", EXTRA_PLAIN), MI("reallocf", "bs", EXTRA_OR_FREES),
    MI("strdup", "", EXTRA_STRING), MI("strndup", "", EXTRA_STRING),
    MI("realpath", "-r", EXTRA_STRING),
    PLAIN("mi_zalloc_small", "s"), PLAIN("mi_memalign", "as"), PLAIN("mi_aligned_alloc", "as"),
    PLAIN("mi_valloc", "sa"), PLAIN("mi_pvalloc", "sa"), PLAIN("mi_reallocarray", "bns"),
    PLAIN("mi_aligned_recalloc", "bns"), PLAIN("mi_aligned_offset_recalloc", "bns"),
    PLAIN("_aligned_malloc", "as"),
    {"mi_mbsdup", "", EXTRA_STRING}, {"reallocf", "bs", EXTRA_OR_FREES},
    {"mi_expand", "bs", EXTRA_IN_PLACE}, {"mi__expand", "bs", EXTRA_IN_PLACE},
    {"mi_reallocarr", "bns", EXTRA_BY_POINTER}, {"reallocarr", "bns", EXTRA_BY_POINTER},
    {"mi_new_n", "ns", EXTRA_THROWS}, {"mi_heap_alloc_new", "-s", EXTRA_THROWS},
    {"mi_heap_alloc_new_n", "-ns", EXTRA_THROWS}, {"mi_new_realloc", "bs", EXTRA_THROWS},
    {"mi_new_reallocn", "bns", EXTRA_THROWS},
    /* clang-format on */
};

int extras_hook(gate_fn *gate, bool wanted)
{
    static struct hook hooks[COUNT(extras)];
    int result = 0;
    for (size_t i = 0; i < COUNT(extras) && !result; i++) {
        if (wanted && !hooks[i].entry) {
            hooks[i] = allocator_hook(extras[i].name, (reltap_function)gate, PRIORITY_FIRST);
            hooks[i].words = HOOK_GATE;
            hooks[i].suits = allocator_owns;
            hooks[i].data = (void *)&extras[i];
        }
        result = hook_set(&hooks[i], wanted);
    }
    return result;
}
