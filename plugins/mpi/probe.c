#include "probe.h"

#include "base/sys.h"

#include <pthread.h>
#include <stdatomic.h>
#include <sys/mman.h>
#include <unistd.h>

/* Other threads may be given the addresses as soon as they are unmapped, so only a release by
 * `prober` counts. It alone writes these. */
static _Atomic pthread_t prober;
static char *_Atomic scratch;
static const void *_Atomic callers[32];

/* By cause: where our slot last led, and the same again if the call was then heard a second time.
 * `entered` has a bit for each cause that this probe has seen at a slot. */
static const void *onwards[32], *_Atomic heard_again[32];
static uint32_t entered;

static size_t page(void)
{
    return (size_t)getpagesize();
}

static bool begin(void)
{
    prober = pthread_self();
    entered = 0;
    char *mapped = sys_map(2 * page());
    scratch = mapped;
    return mapped;
}

void probe_unmap(hook_fn *hook)
{
    if (begin() && hook(scratch, 2 * page()) != 0)
        sys_unmap(scratch, 2 * page());
    scratch = NULL;
}

void probe_other_calls(void)
{
    if (!begin())
        return;
    madvise(scratch, page(), MADV_DONTNEED);
    (void)!mmap(scratch, page(), PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS | MAP_FIXED,
                -1, 0);
    bool shrunk = mremap(scratch, 2 * page(), page(), 0) == scratch;
    sys_unmap(scratch, shrunk ? page() : 2 * page());
    scratch = NULL;
}

/* Where a caller is in the list, or else the first free place; NULL if there is neither. */
static const void *_Atomic *place_for(const void *caller)
{
    for (size_t i = 0; i < COUNT(callers); i++)
        if (!callers[i] || callers[i] == caller)
            return &callers[i];
    return NULL;
}

static void follow(const reltap_event *release)
{
    unsigned cause = release->cause % COUNT(onwards);
    if (entered >> cause & 1) {
        heard_again[cause] = onwards[cause];
    } else if (release->onward) {
        entered |= 1U << cause;
        onwards[cause] = release->onward;
        heard_again[cause] = NULL;
    }
}

bool probe_heard_again(const reltap_event *release)
{
    return heard_again[release->cause % COUNT(onwards)] == release->onward;
}

bool probe_claims(const reltap_event *release)
{
    uintptr_t start = (uintptr_t)scratch;
    if (!start || (uintptr_t)release->address - start >= 2 * page() ||
        !pthread_equal(prober, pthread_self()))
        return false;
    follow(release);
    const void *_Atomic *place = release->onward ? NULL : place_for(release->caller);
    if (place)
        *place = release->caller;
    return true;
}

/* The break cannot be moved under other threads, so brk is not tried; nor are the calls of SysV. */
bool probe_allows(const reltap_event *release)
{
    unsigned cause = release->cause;
    if (cause == RELTAP_CAUSE_BRK || cause == RELTAP_CAUSE_SHMAT || cause == RELTAP_CAUSE_SHMDT)
        return true;
    const void *_Atomic *place = place_for(release->caller);
    return place && *place == release->caller;
}
