/* A stand-in for libfabric: for the versions that no registry has, and to drive the monitor
 * without a device. It aborts wherever some real build would crash or abort. */
#ifndef TESTS_STANDIN_H
#define TESTS_STANDIN_H

#include <pthread.h>
#include <rdma/fi_ext.h>
#include <stdatomic.h>

/* Exported as `standin`. */
struct standin {
    uint32_t version;
    bool initialised;
    const char *monitor_help; /* of FI_MR_CACHE_MONITOR */
    bool pins_unseen;         /* not through verbs */
    bool shares_fabric;       /* one for all who ask, as psm2 and psm3 have */
    struct fid_mem_monitor *_Atomic monitor;
    pthread_mutex_t cache_lock; /* libfabric's mm_lock */
    atomic_int evictions;
    int fork_status;             /* what ibv_is_fork_initialized gives */
    void (*after_pinning)(void); /* runs in `hit`, with no lock held, before the entry is made */

    void (*open_domain)(void);
    void (*close_domain)(void);
    /* Registers a buffer through the cache, and says whether that was a hit. */
    bool (*hit)(const void *address, size_t length);
    /* The same, for a caller that holds cache_lock. */
    bool (*hit_locked)(const void *address, size_t length);
};

#endif
