#include "transports/shm/timings.h"

/* Each period begins with a trial of each way. A trial has more than one message, because the first
 * finds the caches as the other way left them. */
enum { PERIOD = 256, TRIAL = 3 };

static struct size_class *class_of(struct timings *timings, uint64_t length)
{
    unsigned index = 63 - (unsigned)__builtin_clzll(length / TIMED_FROM);
    return &timings->classes[index < SIZE_CLASSES ? index : SIZE_CLASSES - 1];
}

enum copy_way timings_choose(struct timings *timings, uint64_t length)
{
    struct size_class *class = class_of(timings, length);
    unsigned position = class->messages++ % PERIOD;
    if (position < 2 * TRIAL)
        return position < TRIAL ? WAY_SINGLE : WAY_SHARED;
    /* Sharing costs the sender's time too, so it must win by a margin. */
    uint64_t shared = class->ns_per_mib[WAY_SHARED];
    return shared && shared + shared / 16 < class->ns_per_mib[WAY_SINGLE] ? WAY_SHARED : WAY_SINGLE;
}

/* A time can be too long by accident but never too short, so the figure falls at once and rises
 * by an eighth at most. */
void timings_add(struct timings *timings, uint64_t length, enum copy_way way, uint64_t ns)
{
    uint32_t *figure = &class_of(timings, length)->ns_per_mib[way];
    uint64_t sample = (ns << 10) / (length >> 10) + 1, most = UINT32_MAX / 2;
    if (*figure && *figure < most)
        most = *figure + *figure / 8 + 1;
    *figure = (uint32_t)(sample < most ? sample : most);
}
