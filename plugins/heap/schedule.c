/* When the profile is written while the program runs. There is no thread for it: a time that has
 * come is noticed at the next event, before that changes anything. */
#include "heap.h"

#include "base/clock.h"
#include "base/parse.h"

#include <string.h>
#include <sys/param.h>

static uint64_t heap_clock(void)
{
    return clock_nanoseconds(CLOCK_MONOTONIC_COARSE);
}

static int64_t step_from(const struct heap *heap, int64_t peak)
{
    enum { FIRST = 64 << 10, SMALL = 512 << 10, SAMPLES = 4 };
    int64_t step = peak < SMALL ? MAX(peak, FIRST) : MAX(peak / 16, SMALL);
    return MAX(step, SAMPLES * (int64_t)heap->sample);
}

void schedule_begin(const struct heap *heap, struct profile *profile)
{
    profile->begun = heap_clock();
    profile->next_checkpoint = profile->begun + SECOND;
    profile->next_interval = heap->interval ? profile->begun + heap->interval : UINT64_MAX;
    profile->heap_growth.next = profile->mapped_growth.next = step_from(heap, 0);
}

void schedule_by_time(const struct heap *heap, struct profile *profile)
{
    uint64_t now = heap_clock(), due = LOAD(profile->next_interval, RELAXED);
    if (unlikely(now >= due)) {
        uint64_t next = now + heap->interval - (now - due) % heap->interval;
        if (CAS(profile->next_interval, &due, next) &&
            heap->reports->checkpoint(heap->out, RELTAP_CHECKPOINT_NUMBERED) < 0)
            CAS(profile->next_interval, &next, due);
    } else if (unlikely(now >= (due = LOAD(profile->next_checkpoint, RELAXED)))) {
        uint64_t wait = MIN(MAX((now - profile->begun) / 8, SECOND), 60 * SECOND);
        if (CAS(profile->next_checkpoint, &due, now + wait))
            heap->reports->checkpoint(heap->out, RELTAP_CHECKPOINT_IF_CHEAP);
    }
}

/* Growth by half is written whatever it costs, which can happen only a few dozen times. */
void schedule_by_growth(const struct heap *heap, const struct ledger *ledger, struct growth *growth)
{
    int64_t peak = LOAD(ledger->peak_bytes, RELAXED), due = LOAD(growth->next, RELAXED);
    if (peak < due || !CAS(growth->next, &due, peak + step_from(heap, peak)))
        return;
    bool is_far = peak / 3 >= LOAD(growth->written, RELAXED) / 2;
    if (heap->reports->checkpoint(heap->out,
                                  is_far ? RELTAP_CHECKPOINT_NOW : RELTAP_CHECKPOINT_IF_CHEAP) == 0)
        STORE(growth->written, peak, RELAXED);
}

/* Not with strtod, which follows the program's locale and raises its floating-point flags. */
bool schedule_parse(const char *text, uint64_t *interval)
{
    static const uint64_t UNITS[] = {MILLISECOND, SECOND,      SECOND,
                                     60 * SECOND, 60 * SECOND, 3600 * SECOND};
    enum { MOST = 1000000 };
    uint64_t digits = 0, divisor = 0;
    for (; digits < MOST && divisor < MOST; text++) {
        if (*text >= '0' && *text <= '9') {
            digits = 10 * digits + (uint64_t)(*text - '0');
            divisor *= 10;
        } else if (*text != '.' || divisor++) {
            break;
        }
    }
    text += strspn(text, " ");
    int unit = *text ? parse_choice(text, "ms|s|sec|m|min|h") : 1;
    *interval = unit < 0 || digits >= MOST ? 0 : digits * UNITS[unit] / MAX(divisor, 1);
    return *interval >= MILLISECOND;
}
