#include "patcher/chains/trail.h"

#include "base/sys.h"

/* A step at the same depth has ended. A deeper one has too, unless it is on another stack. */
static uint64_t worth(const struct step *step, uintptr_t stack)
{
    if (!step->time || step->site.stack == stack)
        return !step->time;
    return (uint64_t)(1 + 2 * (step->site.stack > stack) + !step->passed_at) << 60 | step->time;
}

void trail_add(struct trail *trail, const struct link *link, struct call_site site)
{
    struct step *step = trail->steps;
    uint64_t least = UINT64_MAX;
    for (size_t i = 0; i < COUNT(trail->steps) && least; i++) {
        uint64_t value = worth(&trail->steps[i], site.stack);
        if (value < least)
            least = value, step = &trail->steps[i];
    }
    /* A signal handler that takes the same place meanwhile changes its time. */
    uint64_t time;
    do {
        STORE(step->link, link, RELAXED);
        STORE(step->time, time = ++trail->clock, RELAXED);
        __atomic_signal_fence(__ATOMIC_SEQ_CST);
        STORE(step->link, link, RELAXED);
        step->site = site;
        step->passed_at = 0;
        __atomic_signal_fence(__ATOMIC_SEQ_CST);
    } while (LOAD(step->time, RELAXED) != time);
}

struct step *trail_before(struct trail *trail, const struct step *later)
{
    struct step *newest = NULL;
    uint64_t limit = later ? later->time : UINT64_MAX, time = 0;
    for (struct step *step = trail->steps; step < trail->steps + COUNT(trail->steps); step++)
        if (step->time > time && step->time < limit)
            time = step->time, newest = step;
    return newest;
}
