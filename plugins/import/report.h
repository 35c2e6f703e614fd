/* What an import plugin tells its user: each change of state in the log, and on request one last
 * line that says who fed the library's cache. */
#ifndef IMPORT_REPORT_H
#define IMPORT_REPORT_H

#include <reltap/plugin.h>
#include <stdbool.h>
#include <sys/types.h>

/* Entries for the plugin's table of options. */
/* clang-format off */
#define REPORT_OPTIONS                                                             \
    {sizeof(reltap_option), RELTAP_OPTION_BOOL, "report", "off",                   \
     "say at the end who fed the cache, and how many releases it was given", NULL}, \
    {sizeof(reltap_option), RELTAP_OPTION_CHOICE, "format", "text", "of the report", "text|json"}
/* clang-format on */

/* What is worth keeping of a plugin's states, which go back to WAITING as its library closes. */
struct history {
    reltap_plugin_status furthest; /* on the way from WAITING through READY to ACTIVE */
    reltap_plugin_status refusal;  /* the latest DECLINED, unless it has been ACTIVE since */
};

void history_add(struct history *history, const reltap_plugin_status *status);

/* Logs a new state. A refusal is a warning on a node's first rank, and information on the rest. */
void report_change(const reltap_log_service *log, reltap_session *session, const char *library,
                   const reltap_plugin_status *status);

struct report {
    pid_t process; /* the one that is to write it; 0 if nobody asked for it */
    bool json;
    long rank; /* -1 outside MPI */
    const reltap_output_service *outputs;
    reltap_output *output; /* standard error, even if the program closes its own */
};

void report_open(struct report *report, const reltap_host *host);

/* Writes the line to standard error, if it was asked for. */
void report_close(const struct report *report, const char *library, const struct history *history,
                  uint64_t releases);

#endif
