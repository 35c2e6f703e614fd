/* Which memory a cache may trust, and the checks that let it trust shared memory. */
#ifndef MONITOR_CONTROL_CHECKS_H
#define MONITOR_CONTROL_CHECKS_H

#include <reltap/events.h>

/* Closes the checks that a subscription has left. */
void checks_end(const reltap_subscription *subscription);

#endif
