/* Getting the agent into a process, and having it serve a request. */
#ifndef AUDIT_ATTACH_REQUEST_H
#define AUDIT_ATTACH_REQUEST_H

#include "attach/protocol.h"
#include "audit/attach/target.h"

/* Both take an open target, and may open it afresh. They return NULL, or the cause of the failure,
 * which the caller frees. */

/* Loads the library at `path`, unless the target has an agent already. */
char *agent_install(struct target *target, const char *path);

/* Given `output`, the plugins concerned print into a new file, of which it gets a descriptor. */
char *agent_ask(struct target *target, struct agent_request *request, int *output,
                struct agent_answer *answer);

/* How many attachments the target's agent has; 0 if there is no agent. */
uint64_t agent_attachments(struct target *target);

#endif
