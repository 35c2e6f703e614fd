/* The record that a rank leaves for patch-audit report, if RELTAP_REPORT_DIR names a folder.
 *
 * It is written when the process turns out to be a rank, again whenever it is out of date, and last
 * as the process ends. All but the first are last calls, which the host keeps from overlapping. */
#ifndef MPI_RECORD_H
#define MPI_RECORD_H

#include <reltap/plugin.h>

/* For one load of the plugin at a time. A folder that cannot be written only draws a warning. */
void record_open(const reltap_host *host);
void record_close(void);

/* `occasion` is a reltap_last_call. */
void record_last_call(uint32_t occasion);

/* Has the record written again if a cache's state has changed, or a count of missed releases has
 * gained a digit. Callback-safe. */
void record_update(void);

#endif
