/* What the running sources add up to for a subscription. */
#include "monitor/control/coverage.h"

#include "base/debug.h"
#include "base/error.h"
#include "base/parse.h"
#include "monitor/alloc/allocator.h"
#include "monitor/control/selftest.h"
#include "monitor/control/update.h"
#include "monitor/events/dispatch.h"
#include "monitor/sources/kernel.h"
#include "patcher/patcher.h"

#include <stdarg.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

enum {
    IMPORTED = RELTAP_WAY_IMPORTED,
    LIBC = RELTAP_WAY_LIBC,
    ALLOCATOR = RELTAP_WAY_ALLOCATOR,
    INLINE = RELTAP_WAY_INLINE,
    FILES = RELTAP_WAY_FILE,
    BY_KERNEL = IMPORTED | LIBC | ALLOCATOR | INLINE,
    ENOUGH = IMPORTED | LIBC | ALLOCATOR
};

static unsigned failed;           /* the tests of selftest that last failed */
static reltap_coverage latest[2]; /* for a subscription to everything, and to watched ranges */

__attribute__((format(printf, 2, 3))) static void explain(reltap_coverage *coverage,
                                                          const char *format, ...)
{
    size_t used = strlen(coverage->reason), size = sizeof coverage->reason;
    if (used && used + 2 < size)
        used = (size_t)(stpcpy(coverage->reason + used, "; ") - coverage->reason);
    va_list arguments;
    va_start(arguments, format);
    vsnprintf(coverage->reason + used, size - used, format, arguments);
    va_end(arguments);
}

/* The self-tests that should pass. */
static unsigned claims(const struct conditions *now)
{
    return IMPORTED | FILES | (now->site ? LIBC : 0) | (kernel_is_running() ? INLINE : 0) |
           (now->freed && allocator_tells_sizes() ? ALLOCATOR : 0);
}

static unsigned ways_by_hooks(const struct conditions *now, bool watched)
{
    unsigned passed = claims(now) & ~failed, ways = passed & (IMPORTED | LIBC | FILES);
    if (now->unhooked)
        ways &= LIBC; /* even with sites, its calls of syscall() go unseen */
    if (watched && passed & ALLOCATOR && !now->unhooked)
        ways |= ALLOCATOR;
    /* An allocator that makes no system calls of its own can only release through these. */
    if ((~ways & (IMPORTED | LIBC)) == 0 && !allocator_is_opaque())
        ways |= ALLOCATOR;
    return ways;
}

static bool may_cache_on_reloc(void)
{
    const char *text = secure_getenv("RELTAP_CACHE_ON_RELOC");
    bool allowed;
    return text && parse_bool(text, &allowed) && allowed;
}

static void explain_shortfall(reltap_coverage *coverage, const struct conditions *now, bool watched)
{
    unsigned missing = (ENOUGH | (now->go ? INLINE : 0)) & ~coverage->ways;
    if (now->unhooked)
        explain(coverage, "%s", now->unhooked);
    else if (failed & (IMPORTED | FILES))
        explain(coverage, "another hooker holds our slots, or /proc is missing");
    if (now->no_site)
        explain(coverage, "site is off: %s", now->no_site);
    if (missing & INLINE)
        explain(coverage, "Go makes its own system calls");
    if (missing & ALLOCATOR && !(missing & LIBC))
        explain(coverage, "the allocator makes its own system calls");
    if (!watched && missing)
        explain(coverage, "kernel serves only watched ranges");
    else if (watched && !(coverage->ways & INLINE) &&
             (missing || kernel_problem() || failed & INLINE))
        explain(coverage, "kernel is off: %s",
                kernel_problem() ? kernel_problem()
                : now->no_kernel ? now->no_kernel
                                 : "it failed its self-test");
    if (missing == LIBC && !coverage->cacheable)
        explain(coverage, "RELTAP_CACHE_ON_RELOC=1 accepts the risk");
}

static reltap_coverage assess(const struct conditions *now, bool watched)
{
    reltap_coverage coverage = {.size = sizeof coverage};
    if (!now->releases) {
        explain(&coverage, "nothing subscribes to releases");
        return coverage;
    }
    coverage.sources = RELTAP_SOURCE_RELOC | (now->site ? RELTAP_SOURCE_SITE : 0);
    coverage.ways = ways_by_hooks(now, watched);
    if (watched && claims(now) & ~failed & INLINE) {
        coverage.sources |= RELTAP_SOURCE_KERNEL;
        coverage.late = BY_KERNEL & ~coverage.ways;
        coverage.ways |= BY_KERNEL;
    }
    unsigned needed =
        (may_cache_on_reloc() ? IMPORTED | ALLOCATOR : ENOUGH) | (now->go ? INLINE : 0);
    coverage.cacheable = (coverage.ways & needed) == needed;
    explain_shortfall(&coverage, now, watched);
    return coverage;
}

static bool is_worse(const reltap_coverage *after, const reltap_coverage *before)
{
    return before->ways && (before->ways & ~after->ways || after->late & ~before->late ||
                            after->cacheable < before->cacheable);
}

void coverage_review(void)
{
    static uint64_t told; /* those who subscribed since have lost nothing */
    const struct conditions *now = monitor_conditions();
    if (!now->releases)
        failed = 0;
    uint64_t losers = 0;
    for (int watched = 0; watched < 2; watched++) {
        reltap_coverage coverage = assess(now, watched);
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

static void run_tests(void)
{
    monitor_update();
    unsigned claimed = claims(monitor_conditions());
    failed = claimed & ~selftest(claimed);
    coverage_review();
}

static void test_and_repair(void)
{
    if (patcher_repair())
        dispatch_loss(listeners_to(RELTAP_EVENT_RELEASE));
    run_tests();
    if (failed & LIBC) {
        monitor_distrust_sites();
        run_tests();
    }
}

struct request {
    const reltap_subscription *subscription;
    reltap_coverage coverage;
};

static int answer(void *argument)
{
    struct request *request = argument;
    const reltap_subscription *subscription = request->subscription;
    if (!subscription->sources) {
        explain(&request->coverage, "the sources are set to none (see RELTAP_SOURCES)");
    } else if (!(subscription->shown.events & RELTAP_EVENT_RELEASE)) {
        explain(&request->coverage, "the subscription is not to releases");
    } else {
        test_and_repair();
        request->coverage = latest[!!(subscription->shown.flags & RELTAP_SUBSCRIBE_WATCHED)];
    }
    return 0;
}

int reltap_get_coverage(reltap_subscription *subscription, reltap_coverage *coverage)
{
    struct request request = {subscription, {.size = sizeof request.coverage}};
    int result = check_call(subscription, __func__);
    if (!result)
        result = patcher_run(answer, &request);
    return result ? result : struct_write(coverage, &request.coverage, sizeof request.coverage);
}
