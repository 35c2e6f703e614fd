/* The calling thread's error message. */
#ifndef BASE_ERROR_H
#define BASE_ERROR_H

#include "base/sized.h"

/* Keeps a message for reltap_error and returns -code. The arguments may include the last one. */
__attribute__((format(printf, 2, 3))) int fail(int code, const char *format, ...);

/* The same for a fixed message, and safe inside a release. */
int fail_with(int code, const char *message);

/* The first line of a call that is not callback-safe: fails if `handle` is NULL or the thread is
 * inside a callback. */
int check_call(const void *handle, const char *function);

/* Fails if RELTAP_LOG is set to something that is no level. */
int session_check_log_setting(void);

#endif
