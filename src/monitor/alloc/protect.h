#ifndef MONITOR_ALLOC_PROTECT_H
#define MONITOR_ALLOC_PROTECT_H

/* Hooks mprotect while anyone listens for RELTAP_EVENT_PROTECT. Needs patcher_run. */
int protect_events_set(void);

#endif
