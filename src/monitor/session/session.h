/* Sessions from the inside: what they own, and their log. */
#ifndef MONITOR_SESSION_SESSION_H
#define MONITOR_SESSION_SESSION_H

#include <reltap/session.h>

/* Add the kernel source where the others are not enough. */
enum { SOURCES_AUTO = 1 << 8 };

/* Part of anything that must end with its session. */
struct owned {
    struct owned *next;
    struct owned **place; /* the pointer that most likely leads here, which saves a search */
    reltap_session *session;
    void (*end)(struct owned *); /* called with no lock held, already disowned */
};

struct reltap_session {
    const char *name; /* lives as long as the process */
    unsigned sources; /* reltap_source bits, and SOURCES_AUTO */
    reltap_session_options options;
    struct owned *owned;          /* newest first, which is the order in which they end */
    struct reltap_plugin *plugin; /* whose session this is, if any */
};

/* Opens a session with `parent`'s sources and log, for a plugin or a cache. The caller closes it
 * with reltap_close. */
int session_open_child(const reltap_session *parent, const char *name, reltap_session **child);

void session_own(reltap_session *session, struct owned *owned, void (*end)(struct owned *));

/* The whole of a call that ends something before its session does. `owned` may be NULL. */
int session_end(struct owned *owned, const char *function);

/* To the session's callback, and to standard error if RELTAP_LOG asks. `session` may be NULL. */
__attribute__((format(printf, 3, 4))) void session_log(const reltap_session *session,
                                                       unsigned level, const char *format, ...);

#endif
