/* The unwind tables that a JIT compiler registers with __register_frame. libgcc's own list of them
 * is behind a lock that is held across malloc, so hooks keep a second one. */
#ifndef HOST_SERVICES_GENERATED_CODE_H
#define HOST_SERVICES_GENERATED_CODE_H

#include "monitor/session/session.h"

/* Follows registrations from now until the session ends. `owned` must last as long. */
int generated_code_follow(reltap_session *session, struct owned *owned);

/* The entry of .eh_frame that is registered for an address, or 0. Safe inside a release. */
uintptr_t generated_code_entry(uintptr_t address);

#endif
