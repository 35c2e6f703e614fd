/* What the data of Open MPI, UCX and libfabric says about their registration caches. None of them
 * offers this to an outsider, so each probe finds a structure by its shape, and checks it. */
#ifndef AUDIT_CACHE_PROBES_H
#define AUDIT_CACHE_PROBES_H

#include "audit/pid/scan.h"

/* Whether one of Open MPI's rcache modules exists, and was not told to keep nothing pinned. */
bool open_mpi_has_cache(struct scan *scan, const struct object *libopen_pal);

/* Whether someone has promised Open MPI to report releases. */
bool has_release_hook_support(struct scan *scan, const struct object *libopen_pal);

/* Whether a registration cache has a handler for libucm's unmap event. */
bool ucx_has_cache(struct scan *scan, const struct object *libucm);

struct fabric_monitors {
    const struct object *importer; /* whose monitor libfabric has imported, or NULL */
    bool import_has_cache;
    bool own_has_cache;   /* a cache uses one of libfabric's own monitors */
    const char *own_name; /* of that monitor; NULL before libfabric named them */
};
struct fabric_monitors libfabric_monitors(struct scan *scan, const struct object *libfabric);

#endif
