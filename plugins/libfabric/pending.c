#include "pending.h"

#include "import/feed.h"

#include <stdatomic.h>

/* A slot is its writer's from setting its bit in `claimed` until setting it in `ready`. The drain
 * clears both after delivery. A reader can meet a slot that is being rewritten only if the release
 * it held has been delivered, so the mixture it sees costs at most a needless miss. When every
 * slot is taken, everything counts as released until a drain that began afterwards has ended.
 * Sequentially consistent. */
static struct {
    _Atomic uintptr_t start, end;
} slots[64];
static _Atomic uint64_t claimed, ready;
static _Atomic uint64_t overflows, drained_overflows;

void pending_add(uintptr_t start, uintptr_t end)
{
    for (uint64_t taken = claimed; ~taken;) {
        int slot = __builtin_ctzll(~taken);
        uint64_t bit = UINT64_C(1) << slot;
        if (atomic_compare_exchange_weak(&claimed, &taken, taken | bit)) {
            slots[slot].start = start;
            slots[slot].end = end;
            ready |= bit;
            return;
        }
    }
    overflows++;
}

bool pending_overlaps(uintptr_t start, uintptr_t end)
{
    for (uint64_t left = ready; left; left &= left - 1) {
        int slot = __builtin_ctzll(left);
        if (slots[slot].start < end && start < slots[slot].end)
            return true;
    }
    return overflows != drained_overflows;
}

void pending_drain(void (*deliver)(uintptr_t start, uintptr_t end))
{
    uint64_t seen = overflows;
    if (seen != drained_overflows) {
        deliver(0, ADDRESS_LIMIT);
        drained_overflows = seen;
    }
    for (uint64_t left = ready; left; left &= left - 1) {
        int slot = __builtin_ctzll(left);
        deliver(slots[slot].start, slots[slot].end);
        ready &= ~(UINT64_C(1) << slot);
        claimed &= ~(UINT64_C(1) << slot);
    }
}
