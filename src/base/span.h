/* A range of addresses. */
#ifndef BASE_SPAN_H
#define BASE_SPAN_H

#include <stdbool.h>
#include <stdint.h>
#include <sys/param.h>

/* The bytes from `start` up to `end`. It is empty unless `start` is below `end`. */
struct span {
    uintptr_t start, end;
};

static inline bool span_is_empty(struct span span)
{
    return span.start >= span.end;
}

static inline bool span_holds(const struct span *span, const void *address)
{
    return (uintptr_t)address >= span->start && (uintptr_t)address < span->end;
}

static inline struct span span_overlap(struct span a, struct span b)
{
    return (struct span){MAX(a.start, b.start), MIN(a.end, b.end)};
}

/* The smallest span that holds both. */
static inline struct span span_union(struct span a, struct span b)
{
    if (span_is_empty(a) || span_is_empty(b))
        return span_is_empty(a) ? b : a;
    return (struct span){MIN(a.start, b.start), MAX(a.end, b.end)};
}

#endif
