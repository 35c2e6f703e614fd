#include "cache/trust.h"

#include <reltap/coverage.h>
#include <stdio.h>
#include <string.h>

static reltap_coverage ask(const reltap_cache *cache)
{
    reltap_coverage coverage = {.size = sizeof coverage};
    if (cache->options.flags & RELTAP_CACHE_OFF)
        strcpy(coverage.reason, "the cache was opened with RELTAP_CACHE_OFF");
    else if (reltap_get_coverage(cache->subscription, &coverage) < 0)
        snprintf(coverage.reason, sizeof coverage.reason, "%s", reltap_error());
    else if (coverage.cacheable)
        coverage.reason[0] = '\0';
    else if (!coverage.reason[0])
        strcpy(coverage.reason, "some ways of releasing memory would go unheard");
    return coverage;
}

/* Returns whether the answer is news. */
static bool record(reltap_cache *cache, uint64_t doubts, const reltap_coverage *coverage)
{
    reltap_cache_statistics *statistics = &cache->statistics;
    _Static_assert(sizeof statistics->reason == sizeof coverage->reason, "one holds the other");
    if (doubts != cache->doubts || doubts == cache->answered)
        return false;
    bool news = strcmp(statistics->reason, coverage->reason) != 0;
    memcpy(statistics->reason, coverage->reason, sizeof statistics->reason);
    statistics->caching = coverage->cacheable;
    cache->late = coverage->cacheable && coverage->late;
    cache->answered = doubts;
    return news;
}

void trust_renew(reltap_cache *cache)
{
    if (pending_count(&cache->pending))
        ledger_settle(cache);
    uint64_t doubts = cache->doubts;
    if (doubts == cache->answered || cache->forks)
        return;
    reltap_coverage coverage = ask(cache);
    struct visit visit = ledger_enter(cache);
    bool news = record(cache, doubts, &coverage);
    ledger_leave(&visit);
    if (!news || cache->options.flags & RELTAP_CACHE_OFF)
        return;
    if (coverage.cacheable)
        session_log(cache->session, RELTAP_LOG_INFO, "the cache keeps registrations again");
    else
        session_log(cache->session, RELTAP_LOG_WARNING, "the cache registers every time: %s",
                    coverage.reason);
}
