/* What this process holds, for finding leaks. */
#ifndef TESTS_TRANSPORTS_HOLDINGS_H
#define TESTS_TRANSPORTS_HOLDINGS_H

unsigned count_descriptors(void);

/* Those whose line in /proc/self/maps contains `name`. */
unsigned count_mappings(const char *name);

#endif
