/* The counts as a table or as JSON. */
#ifndef STATS_REPORT_H
#define STATS_REPORT_H

#include "common/file_name.h"
#include "tally.h"

#include <reltap/plugin.h>
#include <stdio.h>

struct report {
    const reltap_events_service *events;
    const struct file_name *origin; /* for the host and rank */
    const struct row *rows;
    size_t count;
    uint64_t uncounted;
};

void report_text(const struct report *report, FILE *out);
void report_json(const struct report *report, FILE *out);

#endif
