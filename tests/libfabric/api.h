/* The real libfabric, reached through a handle so that it can be loaded late and unloaded. */
#ifndef TESTS_FABRIC_API_H
#define TESTS_FABRIC_API_H

#include "support/support.h"

#include <rdma/fabric.h>

void *load_libfabric(void);

/* Opens a fabric of the shared-memory provider with `open`, or with dlsym's fi_fabric if NULL. */
struct fid_fabric *open_shm_fabric(void *library, __typeof__(fi_fabric) *open);

/* Imports a monitor that vouches for everything and reports nothing. Gives NULL if libfabric is
 * busy with another. */
struct fid *import_silent_monitor(void *library);
extern int silent_monitor_starts;

/* Whether libfabric turns a new monitor away. */
bool has_imported_monitor(void *library);

#endif
