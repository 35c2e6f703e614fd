/* The counts as a table or as JSON. */
#ifndef STATS_REPORT_H
#define STATS_REPORT_H

#include "tally.h"

#include <reltap/plugin.h>

struct report {
    const reltap_events_service *events;
    const reltap_output_service *output;
    reltap_output *out;
    const struct row *rows;
    size_t count;
    uint64_t uncounted, displaced;
    const char *stamp; /* or NULL */
};

/* Both are safe in a last call. */
void report_text(const struct report *report);
void report_json(const struct report *report);

#endif
