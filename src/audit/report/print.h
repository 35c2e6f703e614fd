#ifndef AUDIT_REPORT_PRINT_H
#define AUDIT_REPORT_PRINT_H

#include <jansson.h>

/* The answer for whole jobs, in about ten lines however many there were. */
void print_jobs_report(const json_t *report);

#endif
