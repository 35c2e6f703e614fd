/* What each memory system call releases and maps. Safe inside a release. */
#ifndef MONITOR_SOURCES_CALLS_H
#define MONITOR_SOURCES_CALLS_H

#include "base/memory_calls.h"

struct call {
    long number;
    const long *arguments; /* six, of which an int may have anything in its upper half */
    const void *caller;
    uint16_t source;

    /* Kept between the two halves. */
    uintptr_t low, high; /* around what the kernel source was taken off */
    uintptr_t old_end;   /* of the mapping or the heap that the call resizes */
    uint64_t length;     /* to be mapped */
    int tries;
};

/* Announces what the call is about to release. Ignores a call that releases nothing. */
void call_before(struct call *call);

/* Whether the call failed only because of us, and is to be made again. */
bool call_again(struct call *call, long result);

/* Announces what it mapped. In both, `result` is as the kernel gives it. */
void call_after(struct call *call, long result);

/* For the others that work out a call's extent: announces the whole pages from start to end. */
void call_releases(const struct call *call, uintptr_t start, uintptr_t end, uint16_t cause,
                   uint32_t flags);

/* The extent could not be learned, and is somewhere from `start` upwards. */
void call_releases_unknown(const struct call *call, uintptr_t start, uint16_t cause);

#endif
