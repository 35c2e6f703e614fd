/* The output service: logs and reports, to a named file or a standard stream. */
#ifndef MONITOR_PLUGINS_SERVICES_OUTPUT_H
#define MONITOR_PLUGINS_SERVICES_OUTPUT_H

#include <reltap/output.h>

extern const reltap_output_service OUTPUT_SERVICE;

#endif
