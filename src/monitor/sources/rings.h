/* Noticing that io_uring may discard pages. IORING_OP_MADVISE runs in a thread of the kernel's, so
 * no site hears it, but its request can be read on the way in. Subscribers are then told that
 * coverage is lost, and their next reltap_get_coverage starts the kernel source. */
#ifndef MONITOR_SOURCES_RINGS_H
#define MONITOR_SOURCES_RINGS_H

#include <stdbool.h>
#include <stdint.h>

/* Call with true once io_uring's calls are redirected, and with false when they no longer are.
 * Needs the patcher's lock. */
void rings_follow(bool follow);

/* ---- Safe inside a release ---- */

/* What has been noticed, as a sentence, or NULL. */
const char *rings_evidence(void);

/* Come before io_uring_enter, and after an io_uring_setup that has succeeded. */
void rings_before_enter(const long *arguments);
void rings_after_setup(const long *arguments);

/* Comes before any release that starts at this address, which may be a ring's. */
void rings_before_release(uintptr_t start);

#endif
