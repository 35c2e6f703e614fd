/* The tables through which a plugin reaches the host. */
#ifndef HOST_SERVICES_H
#define HOST_SERVICES_H

/* reltap_host's `query`. */
const void *find_service(const char *name);

#endif
