/* Says whether a monitor was imported when it opened a fabric. An argument is put in
 * FI_MR_CACHE_MONITOR first. */
#include "api.h"

#include <stdio.h>
#include <stdlib.h>

int main(int argc, char **argv)
{
    if (argc > 1)
        setenv("FI_MR_CACHE_MONITOR", argv[1], 1);
    void *library = load_libfabric();
#ifdef LINKED
    struct fid_fabric *fabric = open_shm_fabric(library, fi_fabric);
#else
    struct fid_fabric *fabric = open_shm_fabric(library, NULL);
#endif
    puts(has_imported_monitor(library) ? "imported" : "alone");
    return fi_close(&fabric->fid);
}
