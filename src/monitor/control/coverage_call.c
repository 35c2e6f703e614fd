/* reltap_get_coverage, which repairs the hooks and tests every source before it answers. */
#include "base/debug.h"
#include "base/error.h"
#include "monitor/alloc/events.h"
#include "monitor/control/coverage.h"
#include "monitor/control/fork.h"
#include "monitor/control/update.h"
#include "monitor/events/dispatch.h"
#include "monitor/sources/selftest.h"
#include "patcher/patcher.h"

#include <signal.h>

/* The signals of faults and traps kill if they are blocked. */
static void test_sources(void)
{
    static const int raised_here[] = {SIGSEGV, SIGBUS, SIGTRAP, SIGSYS};
    sigset_t blocked, before;
    sigfillset(&blocked);
    for (size_t i = 0; i < COUNT(raised_here); i++)
        sigdelset(&blocked, raised_here[i]);
    pthread_sigmask(SIG_BLOCK, &blocked, &before);
    if (selftest_begin())
        EACH_SOURCE(test);
    selftest_end();
    pthread_sigmask(SIG_SETMASK, &before, NULL);
}

static void run_self_test(void)
{
    monitor_update();
    unsigned claimed = coverage_latest(false)->ways;
    test_sources();
    monitor_update();
    if (claimed & ~coverage_latest(false)->ways) { /* so fallbacks may have started */
        test_sources();
        monitor_update();
    }
}

struct request {
    reltap_subscription *subscription;
    reltap_coverage coverage;
};

static int answer(void *argument)
{
    struct request *request = argument;
    reltap_subscription *subscription = request->subscription;
    const char *unheard =
        subscription->abi.events & ALLOCATION_EVENTS ? allocation_events_shortfall() : NULL;
    if (subscription->sources && patcher_repair())
        dispatch_loss(listeners_to(RELTAP_EVENT_RELEASE));
    if (!subscription->sources) {
        coverage_explain(&request->coverage, "the sources are set to none (see RELTAP_SOURCES)");
    } else if (subscription->abi.events & RELTAP_EVENT_RELEASE) {
        subscription->may_cache = true;
        run_self_test();
        request->coverage = *coverage_latest(subscription->abi.flags & RELTAP_SUBSCRIBE_WATCHED);
    } else {
        coverage_explain(&request->coverage, "the subscription is not to releases");
    }
    if (unheard)
        coverage_explain(&request->coverage, "%s", unheard);
    if (subscription->displaced != LOAD(statistics.displaced, RELAXED))
        coverage_explain(&request->coverage, "another interposer overwrote our slots, so calls may "
                                             "have been missed until they were taken back");
    subscription->displaced = LOAD(statistics.displaced, RELAXED);
    return 0;
}

int reltap_get_coverage(reltap_subscription *subscription, reltap_coverage *coverage)
{
    struct request request = {subscription, {.size = sizeof request.coverage}};
    int result = check_call(subscription, __func__);
    if (result)
        return result;
    process_catch_up();
    result = patcher_run(answer, &request);
    return result ? result : struct_write(coverage, &request.coverage, sizeof request.coverage);
}
