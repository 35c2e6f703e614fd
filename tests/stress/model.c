#include "model.h"

struct claim claims[MAX_CLAIMS];

static reltap_subscription *subscription;
static reltap_coverage coverage;
static pid_t parent;

static unsigned pages_within(const reltap_event *event, const char *base, unsigned pages)
{
    unsigned mask = 0;
    for (unsigned i = 0; i < pages; i++)
        mask |= (unsigned)holds(event->address, event->length, base + i * page) << i;
    return mask;
}

static void on_release(const reltap_event *event, void *data)
{
    /* A gap would excuse every lost event. A child gets one as the kernel source restarts. */
    if (event->cause == RELTAP_CAUSE_GAP) {
        assert_int_not_equal(getpid(), parent);
        return;
    }
    bool certain = !(event->flags & (RELTAP_FLAG_CONSERVATIVE | RELTAP_FLAG_LATE));
    for (struct claim *claim = claims; claim < claims + MAX_CLAIMS; claim++) {
        unsigned generation = claim->generation;
        char *base = claim->base;
        unsigned mask = base ? pages_within(event, base, claim->pages) : 0;
        unsigned spared = ~claim->doomed;
        if (!mask || claim->generation != generation)
            continue;
        if (certain && (mask & spared))
            fail_msg("%s told of pages that stay", reltap_cause_name(event->cause));
        claim->heard |= mask;
    }
}

void model_in_child(void)
{
    for (struct claim *claim = claims; claim < claims + MAX_CLAIMS; claim++)
        claim->base = NULL; /* their owners are not here */
    coverage = coverage_of(subscription);
}

void model_start(void)
{
    parent = getpid();
    subscription = subscribe(RELTAP_EVENT_RELEASE,
                             RELTAP_SUBSCRIBE_WATCHED | RELTAP_SUBSCRIBE_PARTIAL, on_release, NULL);
    coverage = coverage_of(subscription);
    assert_true(model_covers(RELTAP_WAY_IMPORTED | RELTAP_WAY_ALLOCATOR));
}

bool model_covers(uint32_t way)
{
    return (coverage.ways & way) == way;
}

void claim_pages(struct claim *claim, char *base, unsigned pages)
{
    int result = reltap_watch(subscription, base, pages * page);
    assert_in_range(result, 0, RELTAP_WATCH_PARTIAL);
    claim->partial = result == RELTAP_WATCH_PARTIAL;
    claim->generation++;
    claim->pages = pages;
    claim->doomed = claim->heard = 0;
    claim->base = base;
}

void doom(struct claim *claim, unsigned first, unsigned count)
{
    claim->doomed = ((1U << count) - 1) << first;
}

void settle(struct claim *claim, uint32_t way, const char *how)
{
    bool late = way & coverage.late;
    if (late)
        assert_ok(reltap_sync(session()));
    char *base = atomic_exchange(&claim->base, NULL);
    if (model_covers(way) && !(late && claim->partial) && (claim->doomed & ~claim->heard))
        fail_msg("%s released pages %#x, but only %#x were heard of", how, claim->doomed,
                 claim->heard);
    assert_ok(reltap_unwatch(subscription, base, claim->pages * page));
}
