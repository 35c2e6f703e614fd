/* Keeps a forked child from disturbing its parent's endpoints. */
#ifndef TRANSPORTS_FORK_H
#define TRANSPORTS_FORK_H

#include "base/fork.h"

/* Call before opening a private socket. */
int fork_watch(void);

/* The lock of the lists that all endpoints share. It is held across fork, so nothing under it may
 * block or allocate. */
void lock_lists(void);
void unlock_lists(void);

/* A socket that is closed in the child of a fork, so that its other end hangs up exactly when this
 * process closes it, dies or calls exec. It starts zeroed, and must not move while it is open. */
struct private_socket {
    struct private_socket *next, **link;
    int fd;
};

/* Opens a non-blocking local socket or, given a listener, accepts one. Sets errno if it fails. */
bool private_socket_open(struct private_socket *sock, const struct private_socket *listener);

/* Does nothing unless it is open. */
void private_socket_close(struct private_socket *sock);

#endif
