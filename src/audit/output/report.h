/* A run's one report. A command fills a JSON object, and its text is printed from that object, so
 * the two formats cannot disagree. */
#ifndef AUDIT_REPORT_H
#define AUDIT_REPORT_H

#include <jansson.h>

/* Goes up when a member is removed or changes its meaning. */
#define REPORT_SCHEMA_VERSION 1

/* Returns the report, which holds "schema_version", "command", "errors" and "warnings" so far. */
json_t *report_begin(const char *command);

/* Prints "patch-audit: SUBJECT: CAUSE", notes it in the report if one is begun, and makes the exit
 * status 2. Both are escaped here. */
__attribute__((format(printf, 2, 3))) void report_error(const char *subject, const char *format,
                                                        ...);

/* The same with a JSON string, which it takes over. */
void report_escaped_error(const char *subject, json_t *cause);

/* The same line, for what does not make the run fail. */
__attribute__((format(printf, 2, 3))) void report_warning(const char *subject, const char *format,
                                                          ...);

/* Makes the exit status 1 if --fail-on covers this kind. */
void report_finding(const char *kind);

/* Shows how far a scan has come, if it has taken a while and stderr is a terminal. */
void report_progress(size_t done, size_t total, const char *things);

/* Ends the first line of the text with the number of findings in the "summary", and of errors. */
void print_outcome(const json_t *finished);

/* Writes the report as JSON or through `print_text`, frees it, and returns the exit status. */
int report_end(void (*print_text)(const json_t *report));

#endif
