/* Whether a stopped thread could call dlopen and pthread_create from where it is. */
#ifndef AUDIT_ATTACH_MOMENT_H
#define AUDIT_ATTACH_MOMENT_H

#include "audit/attach/thread.h"
#include "audit/attach/unwind.h"

/* NULL if it could, or else where it is, such as "inside the allocator". */
const char *moment_hazard(struct target *target, struct unwinder *unwinder,
                          const struct thread *thread);

#endif
