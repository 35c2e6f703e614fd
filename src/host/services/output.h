/* The output service: logs and reports, to a named file or a standard stream. */
#ifndef HOST_SERVICES_OUTPUT_H
#define HOST_SERVICES_OUTPUT_H

#include <reltap/output.h>
#include <sys/types.h>

extern const reltap_output_service OUTPUT_SERVICE;
extern const reltap_reports_service REPORTS_SERVICE;

/* Opens what a plugin's outputs will need once the process has become `user`, or has changed its
 * root if that is 0. `first` may be NULL. It must not overlap a last call. */
void outputs_keep(reltap_output *first, uid_t user);

#endif
