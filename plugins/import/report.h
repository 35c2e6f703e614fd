/* What the plugins for MPI tell their user: each change of state in the log, and on request one
 * last line for each cache, which says who told it of releases. */
#ifndef IMPORT_REPORT_H
#define IMPORT_REPORT_H

#include "import/accounts.h"
#include "import/reporter.h"

/* Entries for each plugin's table of options. `mpi` gives its own to the others. */
/* clang-format off */
#define COMMON_OPTIONS                                                                 \
    {sizeof(reltap_option), RELTAP_OPTION_BOOL, "keep_hooks", "off",                   \
     "replace no library's own hooks", NULL},                                          \
    {sizeof(reltap_option), RELTAP_OPTION_BOOL, "report", "off",                       \
     "say at the end who fed the cache, and how many releases it was given", NULL},    \
    {sizeof(reltap_option), RELTAP_OPTION_CHOICE, "format", "text", "of the report", "text|json"}
/* clang-format on */

/* Logs a message, as a warning on a node's first rank and as information on the rest. */
void report_warning(const reltap_log_service *log, reltap_session *session, const char *message);

/* Logs a new state. A refusal is such a warning, unless it is `quiet`. */
void report_change(const reltap_log_service *log, reltap_session *session, enum cache cache,
                   const reltap_plugin_status *status, bool quiet);

struct report {
    struct reporter reporter; /* zeroed if nobody asked for a report */
    bool json;
    long rank; /* -1 outside MPI */
    const reltap_output_service *outputs;
    reltap_output *output; /* standard error, even if the program closes its own */
};

void report_open(struct report *report, const reltap_host *host);
void report_close(struct report *report);

/* Writes a cache's line to standard error, if it was asked for and `occasion`, a reltap_last_call,
 * is one for it. Callback-safe. */
void report_cache(const struct report *report, enum cache cache, uint32_t occasion);

#endif
