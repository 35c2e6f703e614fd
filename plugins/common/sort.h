/* Sorting in a last call, where qsort may not allocate. */
#ifndef PLUGINS_COMMON_SORT_H
#define PLUGINS_COMMON_SORT_H

#include <stddef.h>

typedef int compare_fn(const void *one, const void *other);

static inline void swap_items(char *one, char *other, size_t size)
{
    for (char *end = one + size; one < end; one++, other++) {
        char kept = *one;
        *one = *other;
        *other = kept;
    }
}

static inline void sift_down(char *items, size_t at, size_t count, size_t size, compare_fn *compare)
{
    for (size_t child; (child = 2 * at + 1) < count; at = child) {
        child += child + 1 < count && compare(items + child * size, items + (child + 1) * size) < 0;
        if (compare(items + at * size, items + child * size) >= 0)
            break;
        swap_items(items + at * size, items + child * size, size);
    }
}

/* As qsort, but only the last `wanted` items are sure to be in their places. */
static inline void sort_last(void *items, size_t count, size_t size, compare_fn *compare,
                             size_t wanted)
{
    for (size_t at = count / 2; at-- > 0;)
        sift_down(items, at, count, size, compare);
    for (; count > 1 && wanted; wanted--) {
        swap_items(items, (char *)items + --count * size, size);
        sift_down(items, 0, count, size, compare);
    }
}

#endif
