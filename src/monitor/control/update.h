/* Running just the sources and hooks that subscriptions and other users need. */
#ifndef MONITOR_CONTROL_UPDATE_H
#define MONITOR_CONTROL_UPDATE_H

#include "monitor/session/session.h"
#include "patcher/objects/objects.h"

/* Call after any change to the subscriptions or the hooks. Needs patcher_run. */
int monitor_update(void);

/* Adds 1 or -1 to the number of hook users, for one whose session asked for `sources`. Needs
 * patcher_run. */
void monitor_count_hook(unsigned asked, int change);

/* Delivers an event about the addresses that a loaded object spans. */
void announce_object(uint32_t type, const struct object *object, uint32_t flags, uint64_t among);

/* Logs a warning for each source that the session asked for and that falls short. */
void monitor_warn(const reltap_session *session);

#endif
