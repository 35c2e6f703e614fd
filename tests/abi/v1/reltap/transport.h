/* Transports: ordered messages between processes, over shared memory or libfabric. These calls are
 * in libreltap-transport.
 *
 * Peers must run the same release of reltap. An ofi endpoint takes one of the process's
 * subscriptions.
 *
 * An endpoint needs no session. It and its peers may be used by any thread, but by one at a time.
 * Only reltap_endpoint_close ever waits, and nothing moves between calls. In the child of a fork,
 * an inherited endpoint can be closed, which leaves the parent's and all transfers as they were;
 * any other call on it fails with -ECHILD.
 */
#ifndef RELTAP_TRANSPORT_H
#define RELTAP_TRANSPORT_H

#include "session.h"

#ifdef __cplusplus
extern "C" {
#endif

typedef struct reltap_endpoint reltap_endpoint;
typedef struct reltap_peer reltap_peer;

enum reltap_endpoint_flag {
    /* shm: neither use XPMEM nor export this process's memory through it. */
    RELTAP_ENDPOINT_NO_XPMEM = 1 << 0,
    /* shm: do not read peers with process_vm_readv. */
    RELTAP_ENDPOINT_NO_VM_READ = 1 << 1
};

/* Each transport ignores the other's options. */
typedef struct reltap_endpoint_options {
    uint32_t size;
    uint32_t flags;        /* reltap_endpoint_flag */
    const char *transport; /* "shm" (default) or "ofi" */
    const char *provider;  /* ofi: such as "tcp" or "verbs"; default libfabric's first choice */
    const char *node;      /* ofi: the local address to bind; default the provider's choice */
    /* ofi: unless `align_bytes` is 0, holds this reltap_request_alignment while it is open. */
    uint64_t align_bytes;
    uint64_t align_from;
    uint64_t max_registered_bytes; /* ofi: the cache's `max_bytes`; default no limit */
    uint64_t connect_timeout_ms;   /* ofi: how long a peer may stay unreachable; default 60,000 */
} reltap_endpoint_options;

/* `options` may be NULL. -EPROTONOSUPPORT if the transport is unknown or was not built. */
RELTAP_API int reltap_endpoint_open(const reltap_endpoint_options *options,
                                    reltap_endpoint **endpoint);

/* Ends pending transfers with -ECANCELED, tells the peers, and frees their handles. It waits up to
 * a second for libfabric to finish sending. NULL is accepted. */
RELTAP_API int reltap_endpoint_close(reltap_endpoint *endpoint);

/* No address is longer. */
enum { RELTAP_ADDRESS_MAX = 256 };

/* Writes the opaque bytes that others connect to, zeroes the rest of the buffer, and returns their
 * number; -ENOSPC if they do not fit. */
RELTAP_API int reltap_endpoint_address(reltap_endpoint *endpoint, void *address, uint64_t capacity);

/* Two endpoints each connect to the other once, in any order, and may send at once. Bytes after the
 * end of the address are ignored. An endpoint may connect to itself. */
RELTAP_API int reltap_connect(reltap_endpoint *endpoint, const void *address, uint64_t length,
                              reltap_peer **peer);

enum { RELTAP_PENDING = 1 };

/* One send or receive. It and its buffer must stay in place, untouched, while it is pending. */
typedef struct reltap_transfer {
    uint32_t size;
    /* RELTAP_PENDING, then 0 or a negative errno, of which reltap_error() explains the last:
     *   -EMSGSIZE    the buffer holds only the start of the message; the next one is unharmed
     *   -ECONNRESET  the peer is gone
     *   -EPROTO      the peer sent something corrupt
     *   -ECANCELED   the endpoint was closed
     * After any error but -EMSGSIZE, no later transfer in that direction can succeed. */
    int32_t status;
    uint64_t length; /* of the whole message, once the status is 0 or -EMSGSIZE */
} reltap_transfer;

/* Starts a transfer, which may have ended by the time that the call returns. The nth receive from a
 * peer gets its nth send. A send has ended when its buffer is free again, which for a large message
 * or a full queue is not before the peer receives. If the call fails, `transfer` is untouched. */
RELTAP_API int reltap_send(reltap_peer *peer, const void *buffer, uint64_t length,
                           reltap_transfer *transfer);
RELTAP_API int reltap_receive(reltap_peer *peer, void *buffer, uint64_t capacity,
                              reltap_transfer *transfer);

/* Moves what can be moved, notices peers that are gone, and returns how many transfers it ended. */
RELTAP_API int reltap_progress(reltap_endpoint *endpoint);

typedef struct reltap_endpoint_statistics {
    uint32_t size;
    uint32_t peers;      /* connected, and not yet known to be gone */
    uint64_t peer_bytes; /* the most memory that this endpoint allocates for each */
    /* Bytes received, by the way that they came. */
    uint64_t copied_bytes;  /* through the transport's own buffers */
    uint64_t xpmem_bytes;   /* shm */
    uint64_t vm_read_bytes; /* shm */
    uint64_t direct_bytes;  /* ofi: handed to the provider in place */
    /* XPMEM attachments or libfabric registrations of the users' buffers: made, and used again. */
    uint64_t cache_misses;
    uint64_t cache_hits;
} reltap_endpoint_statistics;

RELTAP_API int reltap_endpoint_get_statistics(reltap_endpoint *endpoint,
                                              reltap_endpoint_statistics *statistics);

#ifdef __cplusplus
}
#endif
#endif
