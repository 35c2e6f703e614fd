/* Makes reltap the source of Open MPI's memory-release hook. Run the job with
 * `--mca memory ^patcher`, so that Open MPI does not patch libc as well. */
#ifndef BRIDGE_H
#define BRIDGE_H

#include <reltap/reltap.h>

/* Call it before MPI_Init, and close the session after MPI_Finalize. If it fails, Open MPI finds
 * no hook and caches nothing. */
int bridge_start(reltap_session *session);

#endif
