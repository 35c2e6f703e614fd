/* What doctor's child processes do. Each returns a record, which has "failure" if it came to
 * nothing. */
#ifndef AUDIT_TRIAL_H
#define AUDIT_TRIAL_H

#include <jansson.h>

/* Under the RELTAP_SOURCES of this process: the self-test's answer, and each way's outcome. */
json_t *trial_of_sources(void);

/* Loads libfabric, and has the plugin import into it. */
json_t *trial_of_libfabric(void);

#endif
