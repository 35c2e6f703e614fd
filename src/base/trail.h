/* A thread's memory of the last few calls that passed a point, kept by patcher/chains/trail.c. */
#ifndef BASE_TRAIL_H
#define BASE_TRAIL_H

#include <stdint.h>

/* Where a call stood as it entered a function. */
struct call_site {
    uintptr_t stack;    /* the stack pointer, which is lower in the calls that it makes */
    const void *caller; /* its return address */
};

struct step {
    const struct link *link;
    struct call_site site;
    uintptr_t passed_at; /* the stack pointer with which the call was passed on, or 0 */
    uint64_t time;       /* 0 while the step is unused */
};

struct trail {
    struct step steps[8];
    uint64_t clock;
};

#endif
