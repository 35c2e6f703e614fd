#ifndef MONITOR_CONTROL_WATCH_CALLS_H
#define MONITOR_CONTROL_WATCH_CALLS_H

#include "monitor/events/watch.h"

/* Ends all of a subscription's watches. Needs the watch lock. */
void watches_end(reltap_subscription *subscription);

#endif
