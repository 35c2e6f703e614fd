/* The tables through which a plugin reaches the host. */
#ifndef MONITOR_PLUGINS_SERVICES_H
#define MONITOR_PLUGINS_SERVICES_H

/* reltap_host's `query`. */
const void *find_service(const char *name);

#endif
