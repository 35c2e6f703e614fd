/* The shm transport's state. */
#ifndef TRANSPORTS_SHM_SHM_H
#define TRANSPORTS_SHM_SHM_H

#include "transports/shm/link.h"
#include "transports/shm/segment.h"
#include "transports/shm/timings.h"
#include "transports/shm/xpmem.h"
#include "transports/transport.h"

struct shm_endpoint {
    reltap_endpoint base;
    struct listener listener;
    struct xpmem xpmem;
    bool vm_read;             /* the options allow it */
    uint64_t checked_ms;      /* when it last considered a sweep of the listener */
    uint64_t checked_traffic; /* and how many boxes all its peers had taken by then */
};

struct shm_sender {
    struct segment *segment; /* NULL until the receiver has been sent it */
    struct private_socket socket;
    bool greeted;
    uint64_t retry_ms; /* when to try again to send a segment */
    uint64_t sent, ring_sent;
    uint64_t taken, ring_taken; /* as last read */
    uint64_t polls;
    bool offered; /* the last box is an offer that awaits its answer */
    bool no_offers;
};

struct shm_receiver {
    struct segment *segment; /* the arrival's; NULL until all that came before it is taken */
    struct arrival *arrival;
    uint64_t taken, ring_taken;
    struct xpmem_view view;
    bool xpmem_tried, vm_read_denied;
    struct timings timings;
    uint64_t shared_since_ns; /* when we chose the ring for the message under way, or 0 */
};

struct shm_peer {
    reltap_peer base;
    struct shm_sender out;
    struct shm_receiver in;
    uint64_t alive_ms;      /* when it was last known to live */
    uint64_t alive_traffic; /* and how many boxes either side had taken by then */
};

/* handover.c: the time before a direction has its segment. A full queue at the peer's listener is
 * no error in shm_greet, which must be called again until `greeted` is set. */
int shm_greet(struct shm_peer *peer);
void shm_send_parts(struct shm_peer *peer);
void shm_take_parts(struct shm_peer *peer);

/* stream.c. Neither does more than note a failure. */
void shm_send_boxes(struct shm_peer *peer);
void shm_take_boxes(struct shm_peer *peer);
bool shm_has_box(const struct shm_peer *peer);

/* remote.c. Copies straight from the peer's memory, if there is a way and the peer lives. */
bool shm_read_remote(struct shm_peer *peer, char *to, uint64_t from, uint64_t length);
bool shm_may_read_remote(const struct shm_peer *peer);

#endif
