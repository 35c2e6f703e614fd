/* Sessions: the owner of every subscription, hook, request and plugin. */
#ifndef RELTAP_SESSION_H
#define RELTAP_SESSION_H

#include "base.h"

#ifdef __cplusplus
extern "C" {
#endif

/* Runs on any thread that makes a reltap call, perhaps with the loader's lock held, but never
 * inside a release. It may lock and allocate, and must not call reltap. */
typedef void (*reltap_log_fn)(uint32_t level, const char *message, void *data);

typedef struct reltap_session_options {
    uint32_t size;
    uint32_t log_level;  /* the most detailed reltap_log_level to pass on; default WARNING */
    const char *name;    /* shown by patch-audit as the owner of the session's hooks */
    const char *sources; /* "auto" (default), "all", "none", or a list such as "reloc,kernel".
                          * RELTAP_SOURCES overrides it. A process runs the sources that any of
                          * its subscriptions asked for. */
    reltap_log_fn log;
    void *log_data;
} reltap_session_options;

/* Opens a session; `options` may be NULL. Sessions nest and repeat, and opening one patches
 * nothing. */
RELTAP_API int reltap_open(const reltap_session_options *options, reltap_session **session);

/* Ends all that the session owns, and returns once none of its callbacks is running. When no
 * session needs a patch any longer, it is undone. NULL is accepted. */
RELTAP_API int reltap_close(reltap_session *session);

/* Why this thread's last failed call failed. Ask straight after the failure. Callback-safe. */
RELTAP_API const char *reltap_error(void);

/* Sets that message and returns `error` as a negative errno, for libraries built on reltap.
 * Callback-safe. */
RELTAP_API int reltap_set_error(int error, const char *message);

/* Writes to the session's log, for libraries built on reltap. `level` is a reltap_log_level, or
 * counts as the nearest one. With a NULL session, only RELTAP_LOG can show the message. Not for use
 * where a RELEASE callback's rules hold. Since ABI 1.1. */
RELTAP_API void reltap_log(reltap_session *session, uint32_t level, const char *message);

/* The library's ABI version, as major << 16 | minor. Callback-safe. */
RELTAP_API uint32_t reltap_abi_version(void);

/* The release, such as "1.0.0". Callback-safe. */
RELTAP_API const char *reltap_version(void);

#ifdef __cplusplus
}
#endif
#endif
