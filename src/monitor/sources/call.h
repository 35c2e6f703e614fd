/* One intercepted system call. */
#ifndef MONITOR_SOURCES_CALL_H
#define MONITOR_SOURCES_CALL_H

#include "base/memory_calls.h"
#include "monitor/events/flight.h"

struct call {
    long number;
    const long *arguments; /* six, of which an int may have anything in its upper half */
    const void *caller;
    uint16_t source;

    /* Kept between the halves before and after the call. */
    struct releases releases;
    bool cuts_files;
    uint64_t serial;     /* watch_serial, from before the files' mappings were looked for */
    uintptr_t low, high; /* around what the kernel source was taken off */
    uintptr_t old_end;   /* of the mapping or the heap that the call resizes */
    uint64_t length;     /* to be mapped */
    int tries;
};

#endif
