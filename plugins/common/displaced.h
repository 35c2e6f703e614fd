/* Telling that a report may be incomplete. */
#ifndef PLUGINS_COMMON_DISPLACED_H
#define PLUGINS_COMMON_DISPLACED_H

#include <reltap/plugin.h>

#define DISPLACED_WARNING "calls may have been missed: slots that another interposer overwrote: "

/* Callback-safe. */
static inline uint64_t count_displaced(const reltap_events_service *events, reltap_session *session)
{
    reltap_statistics statistics = {.size = sizeof statistics};
    events->get_statistics(session, &statistics);
    return statistics.displaced;
}

#endif
