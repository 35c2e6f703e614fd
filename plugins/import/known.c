#include "import/known.h"

#include "base/sys.h"

#include <string.h>

#define VERSION(major, minor) ((major) << 16 | (minor))

/* Each row was checked against the source of its releases, for what the comment above it says.
 * docs/mpi.md has the same table for users. */
static const struct row {
    enum cache cache;
    const char *provider;
    unsigned first, last;
    enum standing standing;
} ROWS[] = {
    /* Whichever has version 2.0 of the memory framework, as opal.h lays it out, and calls the
     * component for each entry of its cache. */
    {CACHE_OPEN_MPI, "", VERSION(0, 0), VERSION(6, 1), REPLACEABLE},

    /* It takes external events, reads its settings through ucm_set_global_opts, and has a cache
     * that begins with its parameters and queues the events that come while it pins. */
    {CACHE_UCX, "", VERSION(1, 13), VERSION(1, 22), REPLACEABLE},

    /* 1.13.0 crashes on an import and 1.13.1 can deadlock. */
    {CACHE_LIBFABRIC, "", VERSION(1, 14), VERSION(2, 6), REPLACEABLE},
    /* These ask `valid` on every hit. opx does not, and nor does cxi's fast path before 1.20. */
    {CACHE_LIBFABRIC, "verbs", VERSION(1, 14), VERSION(2, 6), REPLACEABLE},
    {CACHE_LIBFABRIC, "efa", VERSION(1, 14), VERSION(2, 6), REPLACEABLE},
    {CACHE_LIBFABRIC, "cxi", VERSION(1, 21), VERSION(2, 6), REPLACEABLE},
    {CACHE_LIBFABRIC, "lpp", VERSION(2, 0), VERSION(2, 6), REPLACEABLE},
    /* These put no cache of host memory on the monitor. */
    {CACHE_LIBFABRIC, "tcp", VERSION(1, 14), VERSION(2, 6), HAS_NO_CACHE},
    {CACHE_LIBFABRIC, "net", VERSION(1, 14), VERSION(2, 6), HAS_NO_CACHE},
    {CACHE_LIBFABRIC, "udp", VERSION(1, 14), VERSION(2, 6), HAS_NO_CACHE},
    {CACHE_LIBFABRIC, "sockets", VERSION(1, 14), VERSION(2, 6), HAS_NO_CACHE},
    {CACHE_LIBFABRIC, "shm", VERSION(1, 14), VERSION(2, 6), HAS_NO_CACHE},
    {CACHE_LIBFABRIC, "sm2", VERSION(1, 14), VERSION(2, 6), HAS_NO_CACHE},
    {CACHE_LIBFABRIC, "psm2", VERSION(1, 14), VERSION(2, 6), HAS_NO_CACHE},
    {CACHE_LIBFABRIC, "psm3", VERSION(1, 14), VERSION(2, 6), HAS_NO_CACHE},
};

enum standing standing_of(enum cache cache, const char *provider, unsigned major, unsigned minor)
{
    const char *name = provider ? provider : "";
    size_t length = strcspn(name, ";"); /* the layers above the provider follow it */
    unsigned version = VERSION(major, minor);
    for (const struct row *row = ROWS; row < ROWS + COUNT(ROWS); row++)
        if (row->cache == cache && strlen(row->provider) == length &&
            !strncasecmp(row->provider, name, length) && row->first <= version &&
            version <= row->last)
            return row->standing;
    return NOT_KNOWN;
}
