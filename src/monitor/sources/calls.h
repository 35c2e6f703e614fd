/* What each memory system call releases and maps. Safe inside a release. */
#ifndef MONITOR_SOURCES_CALLS_H
#define MONITOR_SOURCES_CALLS_H

#include "base/memory_calls.h"
#include "monitor/events/release.h"
#include "monitor/sources/mappings.h"

#include <errno.h>

/* One intercepted system call. It must be on the stack. */
struct call {
    long number;
    const long *arguments; /* six, of which an int may have anything in its upper half */
    const void *caller;
    const void *onward; /* the function that it goes on to, or NULL */
    uint16_t source;

    /* Kept between the halves before and after the call, from call_before on. */
    bool cuts_files;
    int tries;
    struct span suspended; /* around what the kernel source was taken off */
    uintptr_t old_end;     /* of the mapping or the heap that the call resizes */
    uint64_t length;       /* to be mapped */
    struct mappings_note note;
    struct release release;
};

/* Announces what the call is about to release. If the thread leaves by a jump before call_after,
 * on_jump(&call->release) runs, and must make that call with CALL_ABANDONED. */
void call_before(struct call *call, void (*on_jump)(void *release));

/* Whether a call is an munmap or madvise that releases any part of a span. */
bool call_takes(long number, const long *arguments, struct span span);

/* The result of a call that may or may not have been made. */
enum { CALL_ABANDONED = -ECANCELED };

/* Whether the call failed only because of us, and is to be made again. */
bool call_again(struct call *call, long result);

/* Ends the release, and announces what the call mapped. In both, `result` is as the kernel gives
 * it. */
void call_after(struct call *call, long result);

#endif
