/* One direction to a peer before it has its segment: the hello, and any messages that travel on the
 * socket meanwhile. link.h gives the protocol. */
#include <errno.h>
#include <poll.h>
#include <string.h>
#include <unistd.h>

#include "transports/shm/shm.h"

/* Makes a segment and sends it. Returns 0 with `sent` set as by link_send, or why it has none. */
static int send_segment(struct shm_peer *peer, int *sent)
{
    struct shm_endpoint *endpoint = (struct shm_endpoint *)peer->base.endpoint;
    struct segment *segment;
    int fd = segment_create(endpoint->xpmem.id, &segment);
    if (fd < 0)
        return fd;
    *sent = link_send(&peer->out.socket, endpoint->base.address.id, NULL, 0, fd);
    close(fd);
    if (*sent)
        segment_unmap(segment);
    else
        peer->out.segment = segment;
    return 0;
}

int shm_greet(struct shm_peer *peer)
{
    int sent = 0, error = link_connect(&peer->out.socket, peer->base.id);
    if (error || (error = send_segment(peer, &sent)))
        return error == -EAGAIN ? 0 : error;
    if (sent == -ETOOMANYREFS)
        sent = link_send(&peer->out.socket, peer->base.endpoint->address.id, NULL, 0, -1);
    peer->out.greeted = !sent;
    if (sent == -ECONNRESET)
        return transport_error(sent, "the peer is gone: it closed, exited or was killed");
    return sent ? transport_error(sent, "cannot greet the peer: %s", strerror(-sent)) : 0;
}

static bool has_room(const struct private_socket *socket)
{
    return poll(&(struct pollfd){.fd = socket->fd, .events = POLLOUT}, 1, 0) > 0;
}

void shm_send_parts(struct shm_peer *peer)
{
    struct shm_sender *out = &peer->out;
    if (!out->greeted || peer->base.error)
        return;
    int sent = 0;
    if (clock_ms() >= out->retry_ms && has_room(&out->socket)) {
        send_segment(peer, &sent);
        out->retry_ms = clock_ms() + SILENCE_MS;
    }
    for (struct operation *send; !out->segment && (send = peer->base.sends.first);) {
        uint64_t count = smaller(send->length - send->moved, SOCKET_PART_MAX);
        sent = link_send(&out->socket, send->length, count ? send->buffer + send->moved : NULL,
                         count, -1);
        if (sent == -ECONNRESET)
            peer_fail(&peer->base, sent, "the peer is gone: it closed, exited or was killed");
        else if (sent && sent != -EAGAIN && sent != -ENOBUFS)
            peer_fail(&peer->base, sent, "cannot send to the peer: %s", strerror(-sent));
        if (sent)
            return;
        send->must_copy = true; /* an offer would start from the beginning again */
        send->moved += count;
        if (send->moved == send->length)
            peer_end_send(&peer->base);
    }
}

/* It reads one part ahead at most, so what nobody receives stays in the socket. */
void shm_take_parts(struct shm_peer *peer)
{
    struct arrival *arrival = peer->in.arrival;
    if (!arrival || peer->base.error == -EPROTO)
        return;
    while (arrival->parts || (link_hear(arrival) && arrival->parts)) {
        const struct part *part = arrival->parts;
        if (!peer->base.receives.first ||
            !peer_deliver(&peer->base, part->length, part->bytes, part->count))
            return;
        link_drop_part(arrival);
    }
    peer->in.segment = arrival->segment;
    if (arrival->error)
        peer_fail(&peer->base, -arrival->error, "cannot take the peer's segment: %s",
                  strerror(arrival->error));
}
