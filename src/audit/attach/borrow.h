/* Finding a thread of the target that can be borrowed now. */
#ifndef AUDIT_ATTACH_BORROW_H
#define AUDIT_ATTACH_BORROW_H

#include "audit/attach/target.h"
#include "audit/attach/thread.h"

/* Tries the threads of an open target for a few seconds, opening it afresh now and then. Returns
 * NULL, with `thread` ready for calls as by thread_borrow; or else why it gave up, which the
 * caller frees. */
char *borrow_some_thread(struct target *target, struct thread *thread, size_t data_size);

#endif
