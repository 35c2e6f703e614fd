/* The other libraries that hook munmap, and which releases each of them hears.
 *
 * One that overwrites libc's munmap is found by the jump that it leaves there. One that rewrites
 * slots or defines munmap itself is found when a call goes on to it. All but interposers_set_up
 * are callback-safe. */
#ifndef MPI_INTERPOSERS_H
#define MPI_INTERPOSERS_H

#include "import/accounts.h"

#include <stddef.h>

/* Returns whether libc's munmap is known to have an interposer already. `on_change` runs, as a
 * RELEASE callback does, when one has come or gone. */
bool interposers_set_up(const reltap_events_service *events, void (*on_change)(void));

/* Whether an interposer that is about to write here may be hooking munmap. */
bool interposers_would_patch(const void *address);

/* Looks at libc's munmap again. */
void interposers_survey(void);

/* Learns from a release where munmap's slots lead. Returns false if it is a probe's. */
bool interposers_notice(const reltap_event *release);

/* Someone is changing the protection of slots, or else of code that defines munmap. */
void interposers_expect_change(bool of_slots);

/* Whether interposers_probe is due. That releases scratch pages through the hooks, and forgets whom
 * the slots no longer lead to. It may block on any of their locks. */
bool interposers_need_probe(void);
void interposers_probe(void);

void interposers_forget(const reltap_event *unload);

/* The caches whose hooks do not hear a release, as bits. */
unsigned interposers_missing(const reltap_event *release);

/* Tells them all of a release. It may block on any of their locks. */
void interposers_tell(void *address, uint64_t length);

/* Their files' names, with ", " between. */
void interposers_list(char *names, size_t size);

#endif
