/* The single copy: reading a message where it lies in the sender.
 *
 * A pid, and an XPMEM id with it, can pass to a stranger once the peer is dead. Both ways therefore
 * check the segment's cookie through the same hold on the other process that the copy uses. */
#include <errno.h>
#include <sys/uio.h>

#include "transports/shm/shm.h"

static uint64_t cookie_address(const struct segment *segment)
{
    return segment->home + offsetof(struct segment, cookie);
}

static void open_view(struct shm_receiver *in, const struct xpmem *xpmem)
{
    uint64_t cookie = 0;
    reltap_endpoint_statistics uncounted = {0};
    in->xpmem_tried = true;
    if (!xpmem_view_open(xpmem, &in->view, in->segment->xpmem_id))
        return;
    if (!xpmem_read(xpmem, &in->view, (char *)&cookie, cookie_address(in->segment), sizeof cookie,
                    &uncounted) ||
        cookie != in->segment->cookie)
        xpmem_view_close(xpmem, &in->view);
}

static bool vm_read(struct shm_receiver *in, char *to, uint64_t from, uint64_t length)
{
    uint64_t cookie = 0;
    struct iovec local[] = {{&cookie, sizeof cookie}, {to, length}};
    struct iovec remote[] = {{(void *)cookie_address(in->segment), sizeof cookie},
                             {(void *)from, length}};
    ssize_t copied = process_vm_readv(in->arrival->pid, local, 2, remote, 2, 0);
    /* With the cookie read, a failure lies in this one buffer. */
    if (copied < 0 ? errno != ENOMEM : cookie != in->segment->cookie)
        in->vm_read_denied = true;
    return !in->vm_read_denied && copied == (ssize_t)(sizeof cookie + length);
}

static bool may_vm_read(const struct shm_peer *peer)
{
    return ((const struct shm_endpoint *)peer->base.endpoint)->vm_read && !peer->in.vm_read_denied;
}

bool shm_read_remote(struct shm_peer *peer, char *to, uint64_t from, uint64_t length)
{
    struct shm_endpoint *endpoint = (struct shm_endpoint *)peer->base.endpoint;
    reltap_endpoint_statistics *statistics = &endpoint->base.statistics;
    struct shm_receiver *in = &peer->in;
    if (!in->xpmem_tried)
        open_view(in, &endpoint->xpmem);
    if (in->view.access_id &&
        xpmem_read(&endpoint->xpmem, &in->view, to, from, length, statistics)) {
        statistics->xpmem_bytes += length;
        return true;
    }
    if (may_vm_read(peer) && vm_read(in, to, from, length)) {
        statistics->vm_read_bytes += length;
        return true;
    }
    return false;
}

bool shm_may_read_remote(const struct shm_peer *peer)
{
    return !peer->in.xpmem_tried || peer->in.view.access_id || may_vm_read(peer);
}
