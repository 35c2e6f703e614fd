/* The shm transport: the life of its endpoints and peers. */
#include "transports/shm/shm.h"

#include <errno.h>
#include <string.h>

#include <reltap/session.h>

static struct shm_endpoint *endpoint_of(const struct shm_peer *peer)
{
    return (struct shm_endpoint *)peer->base.endpoint;
}

static int open_endpoint(reltap_endpoint *base, const reltap_endpoint_options *options)
{
    struct shm_endpoint *endpoint = (struct shm_endpoint *)base;
    endpoint->vm_read = !(options->flags & RELTAP_ENDPOINT_NO_VM_READ);
    if (!(options->flags & RELTAP_ENDPOINT_NO_XPMEM))
        xpmem_start(&endpoint->xpmem);
    base->address.dialect = sizeof(struct segment);
    base->statistics.peer_bytes = sizeof(struct segment) + sizeof(struct shm_peer);
    return link_listen(&endpoint->listener, base->address.id);
}

static void stop_sending(struct shm_sender *out)
{
    if (out->segment)
        atomic_exchange(&out->segment->closed, 1);
    segment_unmap(out->segment);
    out->segment = NULL;
    private_socket_close(&out->socket);
}

static void stop_receiving(struct shm_peer *peer)
{
    xpmem_view_close(&endpoint_of(peer)->xpmem, &peer->in.view);
    link_free_arrival(peer->in.arrival, true);
    peer->in.arrival = NULL;
    peer->in.segment = NULL;
}

static void close_endpoint(reltap_endpoint *base)
{
    struct shm_endpoint *endpoint = (struct shm_endpoint *)base;
    /* A child has none of the mappings and sockets, and their places may have new owners. */
    bool own = !endpoint_inherited(base);
    for (reltap_peer *each = base->peers; each; each = each->next) {
        struct shm_peer *peer = (struct shm_peer *)each;
        if (own) {
            stop_sending(&peer->out);
            stop_receiving(peer);
        } else {
            link_free_arrival(peer->in.arrival, false);
        }
    }
    link_stop_listening(&endpoint->listener, own);
    if (own)
        xpmem_stop(&endpoint->xpmem);
}

static void look_for_arrival(struct shm_peer *peer)
{
    struct shm_receiver *in = &peer->in;
    int error =
        in->arrival ? 0 : link_claim(&endpoint_of(peer)->listener, peer->base.id, &in->arrival);
    if (error)
        peer_fail(&peer->base, error, "cannot take the peer's segment: %s", strerror(-error));
    shm_take_parts(peer);
}

static void send_some(struct shm_peer *peer)
{
    if (!peer->out.segment && peer->base.sends.first)
        shm_send_parts(peer);
    if (peer->out.segment)
        shm_send_boxes(peer);
}

static bool has_message(struct shm_peer *peer)
{
    if (!peer->in.segment)
        look_for_arrival(peer);
    return shm_has_box(peer) || (peer->in.arrival && peer->in.arrival->parts);
}

static void note_gone(struct shm_peer *peer)
{
    peer_fail(&peer->base, -ECONNRESET, "the peer is gone: it closed, exited or was killed");
}

/* A failed peer gets nothing more. One that is merely gone may have left messages. */
static void wind_down(struct shm_peer *peer)
{
    reltap_peer *base = &peer->base;
    if (!base->sends.error) {
        send_some(peer); /* its last act may have been to take an offer */
        stop_sending(&peer->out);
        peer_end_queue(base, &base->sends);
    }
    if (!base->receives.error && (base->error != -ECONNRESET || !has_message(peer))) {
        stop_receiving(peer);
        peer_end_queue(base, &base->receives);
    }
}

static int connect_peer(reltap_peer *base, const struct address *address)
{
    struct shm_peer *peer = (struct shm_peer *)base;
    struct shm_endpoint *endpoint = endpoint_of(peer);
    int error = shm_greet(peer);
    if (error == -ECONNRESET) {
        /* It may have connected, sent and gone before we came to connect. */
        link_claim(&endpoint->listener, base->id, &peer->in.arrival);
        if (peer->in.arrival) {
            note_gone(peer);
            error = 0;
        }
    }
    if (error)
        stop_sending(&peer->out);
    else
        look_for_arrival(peer);
    return error;
}

static void push(reltap_peer *base)
{
    struct shm_peer *peer = (struct shm_peer *)base;
    send_some(peer);
    if (base->error)
        wind_down(peer);
}

static void pull(reltap_peer *base)
{
    struct shm_peer *peer = (struct shm_peer *)base;
    if (!peer->in.segment && base->receives.first)
        shm_take_parts(peer);
    if (peer->in.segment)
        shm_take_boxes(peer);
    if (base->error)
        wind_down(peer);
}

static uint64_t traffic_of(const struct shm_peer *peer)
{
    return peer->in.taken + peer->out.taken;
}

/* With sweep_if_due, the only system calls of a poll. None is made while boxes flow. */
static void check_on(struct shm_peer *peer)
{
    bool silent = traffic_of(peer) == peer->alive_traffic;
    peer->alive_ms = peer->base.endpoint->now_ms;
    peer->alive_traffic = traffic_of(peer);
    if (peer->base.error || (!silent && peer->in.segment && peer->out.greeted))
        return;
    int error = peer->out.greeted ? 0 : shm_greet(peer);
    if (error)
        peer_fail(&peer->base, error, "%s", reltap_error());
    /* In this order, since it may have said hello just before it went. */
    bool gone = peer->out.greeted && link_hung_up(&peer->out.socket);
    if (!peer->in.segment)
        look_for_arrival(peer);
    if (gone)
        note_gone(peer);
}

/* A connection that fails here is reported to whoever waits for it, by link_claim. */
static int sweep_if_due(reltap_endpoint *base)
{
    struct shm_endpoint *endpoint = (struct shm_endpoint *)base;
    if (base->now_ms < endpoint->checked_ms + SILENCE_MS)
        return 0;
    uint64_t traffic = 0;
    for (const reltap_peer *peer = base->peers; peer; peer = peer->next)
        traffic += traffic_of((const struct shm_peer *)peer);
    if (traffic == endpoint->checked_traffic || endpoint->listener.arrivals)
        link_sweep(&endpoint->listener);
    endpoint->checked_ms = base->now_ms;
    endpoint->checked_traffic = traffic;
    return 0;
}

static void progress(reltap_peer *base)
{
    struct shm_peer *peer = (struct shm_peer *)base;
    if (base->endpoint->now_ms >= peer->alive_ms + (peer->in.arrival ? SILENCE_MS : 1))
        check_on(peer);
    send_some(peer);
    pull(base);
}

const struct transport shm_transport = {
    .name = "shm",
    .endpoint_size = sizeof(struct shm_endpoint),
    .peer_size = sizeof(struct shm_peer),
    .open = open_endpoint,
    .close = close_endpoint,
    .connect = connect_peer,
    .push = push,
    .pull = pull,
    .poll = sweep_if_due,
    .progress = progress,
};
