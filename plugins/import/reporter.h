/* Whether this process is one that reports. Every command of a job's script may have the plugins
 * preloaded, and so may a rank's children, but only the ranks are wanted. */
#ifndef IMPORT_REPORTER_H
#define IMPORT_REPORTER_H

#include <reltap/plugin.h>
#include <stdatomic.h>
#include <stdbool.h>
#include <sys/types.h>

/* One that is zeroed never reports. */
struct reporter {
    pid_t process;
    bool is_command;      /* patch-audit run started it, so it always reports */
    atomic_bool uses_mpi; /* it has loaded an MPI library, libfabric or UCX */
    atomic_bool is_child; /* it has, but so has the rank that started it */
    const reltap_events_service *events;
    reltap_subscription *subscription;
    void (*on_news)(void);
};

/* `on_news` may be NULL. It runs as a LOAD callback does, when `uses_mpi` is set after this has
 * returned. */
void reporter_open(struct reporter *reporter, const reltap_host *host, void (*on_news)(void));
void reporter_close(struct reporter *reporter);

/* The rest are callback-safe. A rank's child, forked or not, speaks only if it has opened a cache
 * of its own, as the workers of torchrun do. */
bool reporter_speaks(const struct reporter *reporter);
bool reporter_uses_mpi(const struct reporter *reporter);

/* False for such a child, since the rank in its variables is its parent's. */
bool reporter_holds_rank(const struct reporter *reporter);

#endif
