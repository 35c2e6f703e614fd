/* Releases of scratch pages, which show where a call leads and from where its hook makes the system
 * call. One thread at a time makes them. */
#ifndef MPI_PROBE_H
#define MPI_PROBE_H

#include <reltap/events.h>
#include <stdbool.h>
#include <stddef.h>

typedef int hook_fn(void *address, size_t length);

void probe_unmap(hook_fn *hook);

/* Tries madvise, mmap and mremap, through slots of our own. */
void probe_other_calls(void);

/* Whether a release is of a probe's pages; if so it notes the caller. This and the rest are
 * callback-safe. */
bool probe_claims(const reltap_event *release);

/* For a release with an `onward`: whether a probe that went on to there was heard once more. */
bool probe_heard_again(const reltap_event *release);

/* Whether a release may be the system call with which a hook ends. */
bool probe_allows(const reltap_event *release);

#endif
