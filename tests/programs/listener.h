/* An embedding of reltap that any language can call. It listens for the release of one range. */
#ifndef TESTS_LISTENER_H
#define TESTS_LISTENER_H

#include <stdint.h>

/* Opens a session and watches the range. Returns 0, or ends the process with the reason. */
int listener_start(uintptr_t address, uint64_t length);

/* Closes the session, and names the source that first heard a release of the range, or "none". */
const char *listener_stop(void);

#endif
