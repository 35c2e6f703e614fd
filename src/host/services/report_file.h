/* Putting a report in its file, without losing another process's. Safe inside a release. */
#ifndef HOST_SERVICES_REPORT_FILE_H
#define HOST_SERVICES_REPORT_FILE_H

#include "host/services/destination.h"
#include "host/services/stamp.h"

#include <reltap/memory.h>

struct report_file {
    struct destination *destination;
    reltap_pool *pool;
    const struct stamp *stamp; /* NULL for a report that has none, and so replaces any */
    const char *bytes;
    size_t length;
    uint64_t number; /* of a copy to keep as well, or 0 */
};

/* Of the stamped reports of a run, the one that outranks the others has the file's name, and each
 * of those is in NAME.PROGRAM.PID. Returns 0 or a negative errno. */
long report_file_write(const struct report_file *report);

#endif
