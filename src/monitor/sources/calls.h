/* What each memory system call releases and maps. Safe inside a release. */
#ifndef MONITOR_SOURCES_CALLS_H
#define MONITOR_SOURCES_CALLS_H

#include "base/memory_calls.h"
#include "monitor/events/flight.h"

/* One intercepted system call. */
struct call {
    long number;
    const long *arguments; /* six, of which an int may have anything in its upper half */
    const void *caller;
    uint16_t source;

    /* Kept between the halves before and after the call. */
    struct releases releases;
    bool cuts_files;
    uint64_t serial;       /* watch_serial, from before the files' mappings were looked for */
    struct span suspended; /* around what the kernel source was taken off */
    uintptr_t old_end;     /* of the mapping or the heap that the call resizes */
    uint64_t length;       /* to be mapped */
    int tries;
};

static inline struct call call_of(long number, const long *arguments, const void *caller,
                                  uint16_t source)
{
    return (struct call){number, arguments, caller, .source = source};
}

/* Announces what the call is about to release. Ignores a call that releases nothing. */
void call_before(struct call *call);

/* Whether the call failed only because of us, and is to be made again. */
bool call_again(struct call *call, long result);

/* Makes the late reports that are owed, and announces what the call mapped. In both, `result` is as
 * the kernel gives it. */
void call_after(struct call *call, long result);

#endif
