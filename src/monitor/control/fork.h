/* Carrying the monitor across a fork of any kind. */
#ifndef MONITOR_CONTROL_FORK_H
#define MONITOR_CONTROL_FORK_H

#include "patcher/objects/objects.h"

/* Sets up what lasts as long as the process. It may be repeated. */
int process_prepare(void);

/* Registers the fork handlers with an object, if it is a libc other than ours. Needs patcher_run.
 */
void process_hear_forks_of(const struct object *object);

/* In a child that has not yet done so, makes the sources forget the parent. It runs no callback. */
void process_notice_fork(void);

/* The same, and it wakes the sources. If no fork handler has run in this child, or a foreign thread
 * has come to light, it reports a gap. */
void process_catch_up(void);

#endif
