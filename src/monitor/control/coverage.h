/* What the running sources add up to. Needs the patcher's lock. */
#ifndef MONITOR_CONTROL_COVERAGE_H
#define MONITOR_CONTROL_COVERAGE_H

#include "monitor/sources/source.h"

/* What each row of `sources` said when it was last asked. */
INTERNAL struct hearing {
    unsigned ways;
    const char *why_not;
} hearing[SOURCES];

/* Asks either the fallbacks or the others again, and returns the ways that they hear. */
unsigned coverage_ask(bool fallbacks);

/* Works out the coverage again from `hearing`, and tells subscribers of any loss. */
void coverage_review(const struct demand *demand);

/* As last reviewed, for a subscription to watched ranges or to everything. */
const reltap_coverage *coverage_latest(bool watched);

/* Adds to a coverage's reason. */
__attribute__((format(printf, 2, 3))) void coverage_explain(reltap_coverage *coverage,
                                                            const char *format, ...);

#endif
