/* From what the user gave as `call` to a signature for reltap_add_signature_hook. */
#ifndef TRACE_PROTOTYPES_H
#define TRACE_PROTOTYPES_H

#include <stdbool.h>

enum { MAX_SIGNATURE = 1024 };

/* Looks up a bare name among libc's common functions. In a prototype, makes each `const char *` a
 * string, unless a length follows it. On failure `signature` says what is wrong. */
bool prototype_complete(const char *typed, char signature[MAX_SIGNATURE]);

#endif
