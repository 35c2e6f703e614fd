/* Allocation for a program that has nothing better to do without memory than to say so and exit. */
#ifndef AUDIT_MEMORY_H
#define AUDIT_MEMORY_H

#include <stdarg.h>
#include <stddef.h>

#define COUNT(array) (sizeof(array) / sizeof *(array))

/* A growing array, empty when zeroed. APPEND gives a pointer to a new, zeroed last item. */
#define ARRAY(type)   \
    struct {          \
        type *items;  \
        size_t count; \
    }
#define APPEND(array)                                                           \
    ((array).items = grow((array).items, (array).count, sizeof *(array).items), \
     &(array).items[(array).count++])
/* NOLINTBEGIN(bugprone-macro-parentheses) */
#define EACH(item, array)                                  \
    for (__typeof__(*(array).items) *item = (array).items; \
         item && item < (array).items + (array).count; item++)
/* NOLINTEND(bugprone-macro-parentheses) */

/* Returns its argument, or exits if that is NULL. */
__attribute__((returns_nonnull)) void *checked(void *memory);

__attribute__((returns_nonnull)) void *grow(void *items, size_t count, size_t size);

/* Zeroed. */
__attribute__((returns_nonnull)) void *allocate(size_t count, size_t size);

/* The caller frees these. */
__attribute__((returns_nonnull)) char *copy_string(const char *text);
__attribute__((returns_nonnull, format(printf, 1, 2))) char *format_string(const char *format, ...);
__attribute__((returns_nonnull, format(printf, 1, 0))) char *format_list(const char *format,
                                                                         va_list arguments);

#endif
