/* The output service: logs and reports, to a named file or a standard stream. */
#ifndef HOST_SERVICES_OUTPUT_H
#define HOST_SERVICES_OUTPUT_H

#include <reltap/output.h>

extern const reltap_output_service OUTPUT_SERVICE;

#endif
