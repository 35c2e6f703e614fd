/* How segments change hands: over local sockets in the abstract namespace, which leave no file.
 *
 * A sender connects to the receiver's listener and says hello with its id and its segment. Neither
 * step waits for the receiver. The socket then stays silent, and hangs up when the receiver goes.
 * Both ends talk only to their own user.
 *
 * The kernel lets a user have no more descriptors on their way than RLIMIT_NOFILE, which a few
 * dozen ranks exceed. The hello then goes without the segment, and messages follow it on the
 * socket, in parts, until the segment can be sent after them. */
#ifndef TRANSPORTS_SHM_LINK_H
#define TRANSPORTS_SHM_LINK_H

#include <stdbool.h>
#include <sys/types.h>

#include "transports/fork.h"
#include "transports/shm/segment.h"

enum {
    SOCKET_PART_MAX = 16 << 10,
    SILENCE_MS = 20 /* how long a peer may be silent before we ask the kernel about it */
};

/* The next `count` bytes of a message, held outside any segment. */
struct part {
    struct part *next;
    uint64_t length; /* of the whole message */
    uint64_t count;
    char bytes[];
};

/* A connection that was made to us. Its parts come first, and then its segment or its error. */
struct arrival {
    struct arrival *next;
    struct private_socket socket;
    pid_t pid; /* 0 if our pid namespace does not show it */
    bool greeted;
    uint64_t id;
    struct part *parts, *last_part;
    struct segment *segment;
    int error;
};

/* Both lists hold arrivals that are not yet claimed. */
struct listener {
    struct private_socket socket;
    struct arrival *arrivals;
    struct arrival *departed; /* newest first; their senders are gone, with socket and segment */
    uint64_t swept_ms;
};

int link_listen(struct listener *listener, uint64_t id);

/* -ECONNRESET if nobody listens under the id `to`; -EAGAIN if its queue is full, to be tried again
 * with the same socket. */
int link_connect(struct private_socket *socket, uint64_t to);

/* Sends `word` (the sender's id in a hello, the message's length in a part), `count` bytes, and a
 * segment unless `segment_fd` is -1. Returns 0 or a negative errno, and sets no message. */
int link_send(struct private_socket *socket, uint64_t word, const void *bytes, size_t count,
              int segment_fd);

/* Reads the next thing that was sent, unless the segment has come. False if there was nothing. */
bool link_hear(struct arrival *arrival);
void link_drop_part(struct arrival *arrival);

/* Accepts connections, and lets go of the sockets and segments of those whose senders are gone. */
int link_sweep(struct listener *listener);

/* Hands over the arrival from `id`, or NULL if there is none yet. */
int link_claim(struct listener *listener, uint64_t id, struct arrival **claimed);

bool link_hung_up(const struct private_socket *socket);

/* In a forked child the segments are not `mapped`. */
void link_free_arrival(struct arrival *arrival, bool mapped);
void link_stop_listening(struct listener *listener, bool mapped);

#endif
