/* How segments change hands: over local sockets in the abstract namespace, which leave no file.
 *
 * A sender connects to the receiver's listener and says hello with its id and its segment. Neither
 * step waits for the receiver. The socket then stays silent, and hangs up when the receiver goes.
 * Both ends talk only to their own user. */
#ifndef TRANSPORTS_SHM_LINK_H
#define TRANSPORTS_SHM_LINK_H

#include <sys/types.h>

#include "transports/fork.h"
#include "transports/shm/segment.h"

/* A connection that was made to us. */
struct arrival {
    struct arrival *next;
    struct private_socket socket;
    pid_t pid; /* 0 if our pid namespace does not show it */
    bool greeted;
    uint64_t id;
    struct segment *segment; /* or else */
    int error;
};

struct listener {
    struct private_socket socket;
    struct arrival *arrivals; /* not yet claimed */
};

int link_listen(struct listener *listener, uint64_t id);

/* -ECONNRESET if nobody listens under the id `to`. */
int link_greet(struct private_socket *socket, uint64_t from, uint64_t to, int segment_fd);

/* Hands over the arrival from `id`, or NULL if there is none yet. */
int link_claim(struct listener *listener, uint64_t id, struct arrival **claimed);

bool link_hung_up(const struct private_socket *socket);

/* In a forked child the segments are not `mapped`. */
void link_free_arrival(struct arrival *arrival, bool mapped);
void link_stop_listening(struct listener *listener, bool mapped);

#endif
