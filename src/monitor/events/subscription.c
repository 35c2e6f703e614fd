#include "monitor/events/subscription.h"

#include "base/debug.h"

reltap_subscription subscriptions[MAX_SUBSCRIPTIONS];
uint64_t listeners[EVENT_TYPES], watchers;

reltap_subscription *first_by_rank(uint64_t set)
{
    reltap_subscription *first = first_of(set);
    for (; set; set &= set - 1)
        if (LOAD(first_of(set)->rank, RELAXED) < LOAD(first->rank, RELAXED))
            first = first_of(set);
    return first;
}

static void list_places(void)
{
    for (uint32_t i = MAX_SUBSCRIPTIONS; i-- > 0;) {
        subscriptions[i].abi = (reltap_debug_subscription){
            .size = sizeof subscriptions->abi, .index = i, .next = debug_block.subscriptions};
        debug_block.subscriptions = &subscriptions[i].abi;
    }
}

reltap_subscription *subscription_take(const reltap_subscribe_options *options, const char *owner,
                                       unsigned sources)
{
    static uint32_t age;
    if (!debug_block.subscriptions)
        list_places();
    reltap_subscription *s = subscriptions;
    while (s < subscriptions + MAX_SUBSCRIPTIONS && s->taken)
        s++;
    if (s == subscriptions + MAX_SUBSCRIPTIONS)
        return NULL;
    s->taken = true;
    s->abi.owner = owner;
    s->abi.callback = options->callback;
    s->abi.flags = options->flags;
    s->abi.priority = options->priority;
    s->data = options->backlog ? options->backlog : options->data;
    s->end_data = options->data;
    s->displaced = LOAD(statistics.displaced, RELAXED);
    s->on_end = NULL;
    s->sources = sources;
    STORE(s->sample_bytes, options->sample_bytes, RELAXED);
    s->may_cache = options->flags & (RELTAP_SUBSCRIBE_WATCHED | RELTAP_SUBSCRIBE_AGAIN);
    STORE(s->rank, options->priority * (1LL << 32) + age++, RELAXED);
    ADD(statistics.subscriptions, 1, RELAXED);
    return s;
}

void subscription_give_back(reltap_subscription *subscription)
{
    subscription->taken = false;
    ADD(statistics.subscriptions, -1, RELAXED);
}
