#include "host/services/report.h"

#include "base/clock.h"
#include "base/sys.h"
#include "host/last_call.h"
#include "host/services/memory.h"
#include "host/services/report_file.h"
#include "patcher/chains/symbols.h"

#include <errno.h>
#include <string.h>
#include <unistd.h>

/* Cheap checkpoints may take a part in SHARE of the time, and save up to SAVINGS of it. */
enum { SHARE = 50 };
#define SAVINGS (10 * MILLISECOND)

void report_begin(struct report *report, const struct run *run, const struct rank_info *place)
{
    bool is_rank = place->rank >= 0 && *place->step;
    *report = (struct report){
        .stamp.fields = {
            [STAMP_RUN] = name_hash(run->name),
            [STAMP_LAUNCH] = is_rank ? name_hash(place->job) << 32 ^ name_hash(place->step) : 0,
            [STAMP_RANK] = (uint64_t)(place->rank + 1),
            [STAMP_PID] = (uint64_t)getpid(),
            [STAMP_OPENED] = clock_nanoseconds(CLOCK_REALTIME),
        }};
    memcpy(report->stamp.program, run->program, sizeof run->program);
}

int64_t report_add(struct report *report, reltap_pool *pool, const void *bytes, size_t length)
{
    size_t used = report->length;
    if (length > report->capacity - used) {
        char *larger = length < SIZE_MAX / 4 ? memory_allocate(pool, 2 * (used + length)) : NULL;
        if (!larger) {
            report->lost = true;
            return -ENOMEM;
        }
        if (used)
            memcpy(larger, report->bytes, used);
        memory_free(pool, report->bytes);
        report->bytes = larger;
        report->capacity = 2 * (used + length);
    }
    memcpy(report->bytes + used, bytes, length);
    report->length += length;
    return (int64_t)length;
}

const char *report_stamp(struct report *report, const struct run *run, uint64_t weight)
{
    struct text text = text_in(report->stamp_text, sizeof report->stamp_text);
    report->stamp.fields[STAMP_WRITTEN] = clock_nanoseconds(CLOCK_REALTIME);
    report->stamp.fields[STAMP_STANDING] = run_standing(run);
    report->stamp.fields[STAMP_WEIGHT] = weight;
    report->stamped = true;
    stamp_format(&report->stamp, &text);
    return text.bytes;
}

long report_write(struct report *report, reltap_pool *pool, struct destination *destination)
{
    return report_file_write(&(struct report_file){
        .destination = destination,
        .pool = pool,
        .stamp = report->stamped ? &report->stamp : NULL,
        .bytes = report->bytes,
        .length = report->length,
        .number = last_call_occasion() == RELTAP_LAST_REQUEST ? ++report->numbered : 0});
}

void report_clear(struct report *report)
{
    report->length = 0;
    report->lost = report->stamped = false;
}

bool report_checkpoint(struct report *report, reltap_plugin *plugin, uint32_t kind)
{
    if (kind == RELTAP_CHECKPOINT_NUMBERED)
        return last_call_now(plugin, RELTAP_LAST_REQUEST);
    if (LOAD(sys_sandboxed, RELAXED)) /* it might be killed for a call that it never makes itself */
        return false;
    uint64_t start = clock_nanoseconds(CLOCK_MONOTONIC), paid = LOAD(report->paid, RELAXED);
    if ((kind == RELTAP_CHECKPOINT_IF_CHEAP && paid > start + SHARE * SAVINGS) ||
        !last_call_now(plugin, RELTAP_LAST_CHECKPOINT))
        return false;
    uint64_t cost = clock_nanoseconds(CLOCK_MONOTONIC) - start;
    STORE(report->paid, (paid > start ? paid : start) + SHARE * cost, RELAXED);
    return true;
}
