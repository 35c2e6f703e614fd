/* The ofi transport's state. */
#ifndef TRANSPORTS_OFI_OFI_H
#define TRANSPORTS_OFI_OFI_H

#include <rdma/fi_endpoint.h>

#include <reltap/ofi.h>

#include "transports/ofi/frame.h"
#include "transports/transport.h"

enum { LANDING_COUNT = 64 };

/* One operation that we gave the provider. It outlives the provider's endpoint. */
struct post {
    struct fi_context2 context;
    struct ofi_peer *peer; /* NULL for a landing, where any peer's frame may arrive */
    bool busy;
    uint64_t length;
};

/* Our own frames, in pages of their own. */
struct frames {
    struct frame *frame;
    size_t count;
    struct fid_mr *registration; /* NULL unless the provider asks for one */
    void *descriptor;
};

struct ofi_endpoint {
    reltap_endpoint base;
    reltap_session *session;
    reltap_ofi *registrar; /* this and the cache are NULL unless the provider needs them */
    reltap_cache *cache;
    uint64_t connect_timeout_ms;

    struct fi_info *info;
    bool makes_connections;
    bool crashes_in_bulk; /* the provider cannot close while a large message has half arrived */
    struct fid_fabric *fabric;
    struct fid_domain *domain;
    struct fid_av *addresses;
    struct fid_cq *completions;
    struct fid_ep *ep;
    struct sibling *sibling; /* NULL unless the provider is shm */

    struct frames landings;
    struct post landing_posts[LANDING_COUNT];
    unsigned landings_posted;
    unsigned sends_posted;
};

/* An offered message, moving between the users' buffers. */
struct bulk {
    struct post post;
    uint64_t offer; /* 0 unless one is under way */
    uint64_t moved;
    const reltap_region *region;
    void *descriptor;
};

/* Which of a peer's frames serves for what: first the data frames on their way out. */
enum { REPORT_FRAME = WINDOW, FIRST_INBOX_FRAME, PEER_FRAMES = FIRST_INBOX_FRAME + WINDOW };

struct ofi_peer {
    reltap_peer base;
    fi_addr_t address;
    struct frames frames; /* mapped when we connect, so that a stranger costs no mapping */
    struct post frame_posts[WINDOW + 1];

    uint64_t sent, acknowledged, refused_there;
    struct report heard;
    struct bulk out;

    uint64_t taken, taken_told, refused_here;
    uint32_t inbox_length[WINDOW]; /* with the header; 0 if the frame has yet to come */
    struct frame *early[WINDOW];   /* the inbox until we connect: on the heap, cut to length */
    struct report report;
    bool report_due;
    struct bulk in;

    bool reached;
    uint64_t alive_ms;    /* when we last heard from it or probed it */
    unsigned unanswered;  /* probes since we heard from it */
    uint64_t refusing_ms; /* since when the provider has taken nothing for it, or 0 */
    uint64_t refused_ms;  /* when it last would not */
    uint64_t failed_ms;
};

static inline struct ofi_endpoint *ofi_endpoint_of(const struct ofi_peer *peer)
{
    return (struct ofi_endpoint *)peer->base.endpoint;
}

/* fabric.c: libfabric's objects. */
int ofi_error(ssize_t code, const char *what);
int ofi_errno(ssize_t code);
int ofi_open_fabric(struct ofi_endpoint *endpoint, const reltap_endpoint_options *options);
void ofi_close_endpoint(struct ofi_endpoint *endpoint);
void ofi_close_fabric(struct ofi_endpoint *endpoint);

/* siblings.c: endpoints of the shm provider in one process. ofi_close_sibling takes the place of
 * ofi_close_fabric for those. */
int ofi_add_sibling(struct ofi_endpoint *endpoint);
int ofi_link_siblings(struct ofi_endpoint *endpoint, uint64_t other_id);
void ofi_close_sibling(struct ofi_endpoint *endpoint);

/* memory.c: registration, in whatever mode the provider asks for. */
int ofi_open_cache(struct ofi_endpoint *endpoint, uint64_t max_bytes);
int ofi_map_frames(struct ofi_endpoint *endpoint, struct frames *frames, size_t count);
void ofi_unregister_frames(struct frames *frames);
void ofi_unmap_frames(struct frames *frames);
/* `access` is FI_SEND or FI_RECV. */
bool ofi_hold(struct ofi_endpoint *endpoint, struct bulk *bulk, const void *buffer, uint64_t length,
              uint32_t access);
void ofi_let_go(struct ofi_endpoint *endpoint, struct bulk *bulk);

/* wire.c: posts and completions. A post that gives false may be tried again. */
int ofi_poll(reltap_endpoint *base);
bool ofi_send_frame(struct ofi_peer *peer, unsigned index, enum frame_kind kind, uint64_t bytes);
void ofi_send_report(struct ofi_peer *peer);
bool ofi_send_bulk(struct ofi_peer *peer, const char *buffer, uint64_t length);
bool ofi_receive_bulk(struct ofi_peer *peer, char *buffer, uint64_t length);

/* stream.c. Neither does more than note a failure. */
void ofi_send_frames(struct ofi_peer *peer);
void ofi_take_frames(struct ofi_peer *peer);

#endif
