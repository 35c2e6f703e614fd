/* The `site` source: the memory system calls inside libc and the loader. Needs patcher_run. */
#ifndef MONITOR_SOURCES_SITE_H
#define MONITOR_SOURCES_SITE_H

#include <stdbool.h>

/* Takes effect at the next patcher_commit. */
void site_set(bool wanted);

/* Why some release inside a libc or the loader would go unseen, or NULL if none would. */
const char *site_shortfall(void);

#endif
