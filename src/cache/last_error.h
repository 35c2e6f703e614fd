/* A call on the cache that succeeds leaves the thread's error message as it was, whatever failed on
 * the way. */
#ifndef CACHE_LAST_ERROR_H
#define CACHE_LAST_ERROR_H

#include "base/error.h"
#include "base/thread.h"

#include <string.h>

struct last_error {
    char message[sizeof this_thread->error];
};

static inline const char *last_error(void)
{
    return this_thread ? this_thread->error : "";
}

/* Keeps the message and clears it, so that a new one shows a failure. */
static inline void last_error_save(struct last_error *saved)
{
    const char *message = last_error();
    saved->message[0] = '\0';
    if (unlikely(*message)) {
        memcpy(saved->message, message, strlen(message) + 1);
        fail_with(0, "");
    }
}

static inline void last_error_restore(const struct last_error *saved)
{
    if (unlikely(*saved->message || *last_error()))
        fail_with(0, saved->message);
}

#endif
