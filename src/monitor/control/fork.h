#ifndef MONITOR_CONTROL_FORK_H
#define MONITOR_CONTROL_FORK_H

/* Learns the page size and registers the fork handlers, neither of which can be undone. */
int process_prepare(void);

#endif
