/* Running just the sources and hooks that subscriptions and other users need. All but monitor_warn
 * need patcher_run. */
#ifndef MONITOR_CONTROL_UPDATE_H
#define MONITOR_CONTROL_UPDATE_H

#include "monitor/session/session.h"

#include <stdbool.h>

/* What is known of the process and its sources, as of the last update. */
struct conditions {
    bool releases;         /* someone listens to them */
    bool site;             /* every site is redirected, or its function is another hooker's */
    bool freed;            /* freed blocks are reported */
    bool go;               /* a Go runtime is loaded */
    const char *unhooked;  /* why some object's calls may pass no hook, or NULL */
    const char *no_site;   /* why `site` is false */
    const char *no_kernel; /* why the kernel source is not running */
};
const struct conditions *monitor_conditions(void);

/* Call after any change to the subscriptions or the hooks. */
int monitor_update(void);

/* Counts in or out a user of hooks, whose session asked for `sources`. */
void monitor_count_hook(unsigned sources, int change);

/* The self-test has disproved the site source. Fall back until libc's code is restored. */
void monitor_distrust_sites(void);

/* Warns of anything that was denied. */
void monitor_warn(const reltap_session *session);

#endif
