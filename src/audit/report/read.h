/* Reading what ranks leave behind: their records, and the JSON of the stats plugin. */
#ifndef AUDIT_REPORT_READ_H
#define AUDIT_REPORT_READ_H

#include <stdbool.h>
#include <stdio.h>

#include "audit/report/merge.h"

struct read_fault {
    char *cause;  /* NULL if there was none. The caller frees it. */
    bool foreign; /* the file was never one of ours */
};

/* Merges each record in a file, which may hold many one after another, up to the first fault. */
struct read_fault read_records(FILE *file, struct merge *merge);

#endif
