/* reltap's own answers, as they appear in a report. */
#ifndef AUDIT_COVERAGE_H
#define AUDIT_COVERAGE_H

#include <jansson.h>
#include <reltap/coverage.h>

/* `names` go from the lowest bit up, and end with NULL. */
json_t *bit_names(uint32_t bits, const char *const *names);

/* Of one reltap_way or reltap_source bit; NULL for 0. */
const char *way_name(uint32_t way);
const char *source_name(uint32_t source);

const char *plugin_state_name(uint32_t state);

json_t *coverage_json(const reltap_coverage *coverage);

/* One line of text from that record, without its reason. The caller frees it. */
char *coverage_text(const json_t *coverage);

#endif
