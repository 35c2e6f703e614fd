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
    const reltap_events_service *events;
    reltap_subscription *subscription;
    void (*on_news)(void);
};

/* `on_news` may be NULL. It runs as a LOAD callback does, when `uses_mpi` is set after this has
 * returned. */
void reporter_open(struct reporter *reporter, const reltap_host *host, void (*on_news)(void));
void reporter_close(struct reporter *reporter);

/* Callback-safe. It is false in a forked child, which would only repeat its parent. */
bool reporter_speaks(const struct reporter *reporter);

#endif
