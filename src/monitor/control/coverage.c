#include "monitor/control/coverage.h"

#include "base/debug.h"
#include "base/parse.h"
#include "monitor/alloc/allocator.h"
#include "monitor/events/dispatch.h"

#include <stdarg.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

enum {
    IMPORTED = RELTAP_WAY_IMPORTED,
    LIBC = RELTAP_WAY_LIBC,
    ALLOCATOR = RELTAP_WAY_ALLOCATOR,
    INLINE = RELTAP_WAY_INLINE,
    ENOUGH = IMPORTED | LIBC | ALLOCATOR
};

struct hearing hearing[SOURCES];
static reltap_coverage latest[2]; /* for a subscription to everything, and to watched ranges */

void coverage_explain(reltap_coverage *coverage, const char *format, ...)
{
    size_t used = strlen(coverage->reason), size = sizeof coverage->reason;
    if (used && used + 2 < size)
        used = (size_t)(stpcpy(coverage->reason + used, "; ") - coverage->reason);
    va_list arguments;
    va_start(arguments, format);
    vsnprintf(coverage->reason + used, size - used, format, arguments);
    va_end(arguments);
}

unsigned coverage_ask(bool fallbacks)
{
    unsigned ways = 0;
    for (size_t i = 0; i < SOURCES; i++)
        if (sources[i]->fallback == fallbacks)
            ways |= hearing[i].ways = sources[i]->hears(&hearing[i].why_not);
    return ways;
}

const reltap_coverage *coverage_latest(bool watched)
{
    return &latest[watched];
}

static bool may_cache_on_reloc(void)
{
    const char *text = secure_getenv("RELTAP_CACHE_ON_RELOC");
    bool allowed;
    return text && parse_bool(text, &allowed) && allowed;
}

static void explain_sources(reltap_coverage *coverage, bool fallbacks, unsigned missing)
{
    for (size_t i = 0; i < SOURCES; i++) {
        const char *why_not = hearing[i].why_not;
        if (sources[i]->fallback != fallbacks || !why_not ||
            (why_not == source_not_asked_for && fallbacks && !missing))
            continue;
        if (coverage->sources & sources[i]->bit)
            coverage_explain(coverage, "%s", why_not);
        else
            coverage_explain(coverage, "%s is off: %s", sources[i]->name, why_not);
    }
}

static void explain_shortfall(reltap_coverage *coverage, unsigned missing, bool watched,
                              const char *evidence)
{
    explain_sources(coverage, false, missing);
    if (missing & INLINE)
        coverage_explain(coverage, "%s", evidence);
    if (missing & ALLOCATOR && !(missing & LIBC))
        coverage_explain(coverage, "the allocator makes its own system calls");
    if (watched)
        explain_sources(coverage, true, missing);
    else if (missing)
        coverage_explain(coverage, "kernel serves only watched ranges");
    if (missing == LIBC && !coverage->cacheable)
        coverage_explain(coverage, "RELTAP_CACHE_ON_RELOC=1 accepts the risk");
}

static reltap_coverage assess(const struct demand *demand, bool watched)
{
    reltap_coverage coverage = {.size = sizeof coverage};
    if (!listeners_to(RELTAP_EVENT_RELEASE)) {
        coverage_explain(&coverage, "nothing subscribes to releases");
        return coverage;
    }
    coverage.sources = RELTAP_SOURCE_RELOC;
    for (size_t i = 0; i < SOURCES; i++) {
        if (!hearing[i].ways || (sources[i]->fallback && !watched))
            continue;
        coverage.sources |= sources[i]->bit;
        *(sources[i]->late ? &coverage.late : &coverage.ways) |= hearing[i].ways;
    }
    /* An allocator that makes no system calls of its own can only release through these. */
    if ((~coverage.ways & (IMPORTED | LIBC)) == 0 && !allocator_is_opaque())
        coverage.ways |= ALLOCATOR;
    coverage.late &= ~coverage.ways;
    coverage.ways |= coverage.late;
    coverage.needed = ENOUGH | (demand->evidence ? INLINE : 0);
    unsigned missing = coverage.needed & ~coverage.ways;
    coverage.cacheable = !missing || (missing == LIBC && may_cache_on_reloc());
    explain_shortfall(&coverage, missing, watched, demand->evidence);
    return coverage;
}

static bool is_worse(const reltap_coverage *after, const reltap_coverage *before)
{
    return before->ways &&
           (before->ways & ~after->ways || after->late & ~before->late ||
            after->needed & ~before->needed || after->cacheable < before->cacheable);
}

void coverage_review(const struct demand *demand)
{
    static uint64_t told; /* those who subscribed since have lost nothing */
    uint64_t losers = 0;
    for (int watched = 0; watched < 2; watched++) {
        reltap_coverage coverage = assess(demand, watched);
        if (is_worse(&coverage, &latest[watched]))
            losers |= watched ? watchers : ~watchers;
        latest[watched] = coverage;
    }
    debug_block.coverage = &latest[true];
    losers &= told & listeners_to(RELTAP_EVENT_RELEASE);
    told = listeners_to(RELTAP_EVENT_RELEASE);
    if (losers)
        dispatch_loss(losers);
}
