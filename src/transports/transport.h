/* What all transports share, and what each must supply. */
#ifndef TRANSPORTS_TRANSPORT_H
#define TRANSPORTS_TRANSPORT_H

#include <stdbool.h>

#include <reltap/transport.h>

#include "transports/address.h"
#include "transports/fork.h"

/* No address space is larger. */
#define LENGTH_MAX (UINT64_C(1) << 56)

/* A pending send or receive. */
struct operation {
    struct operation *next;
    reltap_transfer *transfer;
    char *buffer;
    uint64_t capacity; /* of the buffer */
    uint64_t length;   /* of the message; a receive learns it from the first part */
    uint64_t moved;
    bool must_copy; /* the single-copy way failed for this send */
};

/* One direction to a peer. Only the first operation is ever under way. */
struct queue {
    struct operation *first, *last;
    int error; /* once set, the queue stays empty */
};

/* Each transport's peer and endpoint begin with these. */
struct reltap_peer {
    reltap_endpoint *endpoint;
    reltap_peer *next;
    uint64_t id;
    bool connected; /* the user has its handle */
    struct queue sends, receives;
    int error; /* the first thing that went wrong; messages already here may still be received */
    char reason[160];
};

struct reltap_endpoint {
    const struct transport *transport;
    struct address address;
    reltap_peer *peers;
    reltap_peer *ended_peers; /* kept for their handles alone */
    struct operation *spare;
    uint64_t now_ms;  /* as of the latest progress */
    uint64_t endings; /* of transfers */
    unsigned generation;
    reltap_endpoint_statistics statistics;
};

struct transport {
    const char *name;
    size_t endpoint_size, peer_size; /* both start zeroed */
    /* Fills in the transport's part of the address. `close` follows a failure too. */
    int (*open)(reltap_endpoint *endpoint, const reltap_endpoint_options *options);
    /* Lets go of all buffers and of whatever the peers hold. */
    void (*close)(reltap_endpoint *endpoint);
    int (*connect)(reltap_peer *peer, const struct address *address);
    /* Advance a peer's sends, and its receives. */
    void (*push)(reltap_peer *peer);
    void (*pull)(reltap_peer *peer);
    /* Optional: the endpoint's own share of progress, which comes before each peer's. */
    int (*poll)(reltap_endpoint *endpoint);
    void (*progress)(reltap_peer *peer);
    /* Optional: brings the statistics up to date. */
    int (*count)(reltap_endpoint *endpoint);
};

extern const struct transport shm_transport, ofi_transport;

static inline bool endpoint_inherited(const reltap_endpoint *endpoint)
{
    return endpoint->generation != fork_generation();
}

static inline uint64_t smaller(uint64_t a, uint64_t b)
{
    return a < b ? a : b;
}

/* Sets the message for reltap_error(), and returns `error`. */
__attribute__((format(printf, 2, 3), cold)) int transport_error(int error, const char *format, ...);
/* The same for errno, after a failed attempt to do `what`. */
int transport_errno(const char *what);

/* Moves a new descriptor off 0, 1 and 2. Passes -1 through, and sets errno if it fails. */
int keep_descriptor(int fd);

/* A coarse clock that needs no system call. */
uint64_t clock_ms(void);

reltap_peer *peer_find(const reltap_endpoint *endpoint, uint64_t id);
reltap_peer *peer_add(reltap_endpoint *endpoint, uint64_t id);

/* Records what went wrong, unless something already has. */
__attribute__((format(printf, 3, 4), cold)) void peer_fail(reltap_peer *peer, int error,
                                                           const char *format, ...);
/* Fails the peer with -EPROTO, and returns false. */
__attribute__((cold)) bool peer_corrupt(reltap_peer *peer, const char *what);
/* Ends all that is in the queue, and all that would join it, with the peer's error. */
void peer_end_queue(reltap_peer *peer, struct queue *queue);

/* End the first send or receive, whose message has been moved. */
void peer_end_send(reltap_peer *peer);
void peer_end_receive(reltap_peer *peer);

/* Tells the first receive how long its message is. False, with the peer failed, if that length
 * cannot be true. */
bool peer_announce(reltap_peer *peer, uint64_t length);

/* Gives the first receive the next `count` bytes of a message, and ends it after the last. False,
 * with the peer failed, if the numbers cannot be true. */
bool peer_deliver(reltap_peer *peer, uint64_t length, const void *bytes, uint64_t count);

#endif
