/* Whether a subscription hears enough releases to cache by address, and asking again after a loss.
 * It is all in this header and links nothing, so that plugins can use it too.
 *
 * A trust is one word: a count of doubts, and the flags of the answer to the latest doubt. A doubt
 * clears the flags. An answer is stored by compare-and-swap against the word that was read before
 * asking, so it never vouches across a loss. Sequentially consistent. Zero is in doubt. */
#ifndef BASE_TRUST_H
#define BASE_TRUST_H

#include <reltap/coverage.h>
#include <stdatomic.h>
#include <stdbool.h>
#include <stdio.h>

enum { TRUST_ANSWERED = 1, TRUST_CACHEABLE = 2, TRUST_LATE = 4, TRUST_FLAGS = 7 };

struct trust {
    _Atomic uint64_t word;
};

/* Call it on RELTAP_EVENT_COVERAGE_LOST, or to have the next trust_renew ask. Callback-safe. */
static inline void trust_doubt(struct trust *trust)
{
    uint64_t word = trust->word;
    while (!atomic_compare_exchange_weak(&trust->word, &word, (word | TRUST_FLAGS) + 1))
        continue;
}

/* Whether the latest doubt has yet to be answered. */
static inline bool trust_in_doubt(const struct trust *trust)
{
    return !(trust->word & TRUST_ANSWERED);
}

/* Whether entries may be cached and hit. */
static inline bool trust_holds(const struct trust *trust)
{
    return trust->word & TRUST_CACHEABLE;
}

/* Whether a hit must come after reltap_sync. */
static inline bool trust_needs_sync(const struct trust *trust)
{
    return trust->word & TRUST_LATE;
}

/* If the trust is in doubt, asks with `get_coverage`, which takes the loader's lock. The self-test
 * may itself announce a loss, so it asks up to three times. Returns true if this call settled the
 * doubt, and `answer` is then the coverage, with a reason whenever it is not cacheable. */
static inline bool trust_renew(struct trust *trust,
                               int (*get_coverage)(reltap_subscription *, reltap_coverage *),
                               const char *(*last_error)(void), reltap_subscription *subscription,
                               reltap_coverage *answer)
{
    uint64_t word = trust->word;
    for (int tries = 0; tries < 3 && !(word & TRUST_ANSWERED); tries++) {
        *answer = (reltap_coverage){.size = sizeof *answer};
        bool failed = get_coverage(subscription, answer) < 0;
        if (!answer->cacheable && !answer->reason[0])
            snprintf(answer->reason, sizeof answer->reason, "%s",
                     failed ? last_error() : "some ways of releasing memory would go unheard");
        uint64_t flags = answer->cacheable ? TRUST_CACHEABLE | (answer->late ? TRUST_LATE : 0) : 0;
        if (atomic_compare_exchange_strong(&trust->word, &word, word | TRUST_ANSWERED | flags))
            return true;
    }
    return false;
}

#endif
