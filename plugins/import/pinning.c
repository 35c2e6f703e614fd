#include "import/pinning.h"

#include "import/relay.h"

#include <stdatomic.h>

/* Releases are counted for each 256 KiB of addresses. Addresses 64 MiB apart share a count, which
 * can cost a registration its place in the cache once.
 *
 * The releasing thread counts and then searches the cache; the pinning thread enters its pages and
 * then reads the counts. Both use read-modify-writes, so at least one of them sees the other. */
enum { SHIFT = 18, COUNTS = 256 };
static atomic_uint counts[COUNTS];

static _Thread_local struct {
    uintptr_t start, end; /* equal unless the thread is pinning */
    unsigned releases;
    bool trusted;
} pinning;

/* Adds `more` to each count of the range, and returns their sum. */
static unsigned count_releases(uintptr_t start, uintptr_t end, unsigned more)
{
    unsigned sum = 0;
    uintptr_t first = start >> SHIFT, last = (end - 1) >> SHIFT;
    for (uintptr_t at = first; at <= last && at - first < COUNTS; at++)
        sum += atomic_fetch_add(&counts[at % COUNTS], more);
    return sum;
}

void pinning_begin(uintptr_t start, uintptr_t end)
{
    pinning.start = start;
    pinning.end = end;
    pinning.releases = count_releases(start, end, 0);
    pinning.trusted = relay_is_trusted();
}

bool pinning_covers(uintptr_t start, uintptr_t end)
{
    return pinning.start <= start && end <= pinning.end;
}

void pinning_spoil(uintptr_t start, uintptr_t end)
{
    count_releases(start, end, 1);
}

bool pinning_end_is_spoiled(void)
{
    uintptr_t start = pinning.start, end = pinning.end;
    pinning.end = start;
    return start != end && (!pinning.trusted || count_releases(start, end, 0) != pinning.releases);
}
