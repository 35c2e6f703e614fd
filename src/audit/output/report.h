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

/* As report_error, for a cause that is a JSON string and escaped already. Takes that over. */
void report_escaped_error(const char *subject, json_t *cause);

/* Prints and notes a line as report_error does, but leaves the exit status alone. */
__attribute__((format(printf, 2, 3))) void report_warning(const char *subject, const char *format,
                                                          ...);

/* Makes the exit status 1 if --fail-on covers this kind. */
void report_finding(const char *kind);

/* Shows how far a scan has come, if it has taken a while and stderr is a terminal. */
void report_progress(size_t done, size_t total, const char *things);

/* Ends the first line of the text with the numbers of errors and findings. A run that had errors is
 * called incomplete, and never said to have no findings. */
void print_outcome(const json_t *finished);

/* Writes the report as JSON or through `print_text`, frees it, and returns the exit status. */
int report_end(void (*print_text)(const json_t *report));

#endif
