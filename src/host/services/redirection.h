/* What reltap_set_output has said of the output of one session's plugins. */
#ifndef HOST_SERVICES_REDIRECTION_H
#define HOST_SERVICES_REDIRECTION_H

#include "host/services/kept_file.h"
#include "monitor/session/session.h"

#include <limits.h>

/* It changes under the patcher's lock. */
struct redirection {
    struct owned owned; /* older than the session's plugins, so that it ends after them */
    unsigned users;     /* the session, and each plugin of it that may still write */
    pid_t process;      /* a forked child is not redirected */
    struct redirection *next_kept;
    struct kept_file file;
    char folder[PATH_MAX]; /* for relative names, or empty */
};

/* The session's redirection, with one more user. NULL if memory has run out. */
struct redirection *redirection_get(reltap_session *session);
void redirection_put(struct redirection *redirection);

/* For a user that never ends. It stays in a list, or a leak checker would blame the program. */
void redirection_keep(struct redirection *redirection);

/* What takes the place of the standard streams, or -1. Safe inside a release. */
int redirection_descriptor(const struct redirection *redirection);

#endif
