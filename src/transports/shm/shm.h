/* The shm transport's state. */
#ifndef TRANSPORTS_SHM_SHM_H
#define TRANSPORTS_SHM_SHM_H

#include "transports/shm/link.h"
#include "transports/shm/segment.h"
#include "transports/shm/xpmem.h"
#include "transports/transport.h"

struct shm_endpoint {
    reltap_endpoint base;
    struct listener listener;
    struct xpmem xpmem;
    bool vm_read; /* the options allow it */
};

struct shm_sender {
    struct segment *segment;
    struct private_socket socket;
    uint64_t sent, ring_sent;
    uint64_t taken, ring_taken; /* as last read */
    uint64_t polls;
    bool offered; /* the last box is an offer that awaits its answer */
    bool no_offers;
};

struct shm_receiver {
    struct segment *segment; /* the arrival's; NULL until the peer has connected too */
    struct arrival *arrival;
    uint64_t taken, ring_taken;
    struct xpmem_view view;
    bool xpmem_tried, vm_read_denied;
};

struct shm_peer {
    reltap_peer base;
    struct shm_sender out;
    struct shm_receiver in;
    uint64_t alive_ms;      /* when it was last known to live */
    uint64_t alive_traffic; /* and how many boxes either side had taken by then */
};

/* stream.c. Neither does more than note a failure. */
void shm_send_boxes(struct shm_peer *peer);
void shm_take_boxes(struct shm_peer *peer);
bool shm_has_box(const struct shm_peer *peer);

/* remote.c. Copies straight from the peer's memory, if there is a way and the peer lives. */
bool shm_read_remote(struct shm_peer *peer, char *to, uint64_t from, uint64_t length);
bool shm_may_read_remote(const struct shm_peer *peer);

#endif
