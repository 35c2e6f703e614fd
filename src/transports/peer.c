/* Peers and their queues: the bookkeeping that is the same on every transport. */
#include <errno.h>
#include <inttypes.h>
#include <stdarg.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "transports/transport.h"

static reltap_peer *find_in(reltap_peer *peer, uint64_t id)
{
    while (peer && peer->id != id)
        peer = peer->next;
    return peer;
}

reltap_peer *peer_find(const reltap_endpoint *endpoint, uint64_t id)
{
    reltap_peer *peer = find_in(endpoint->peers, id);
    return peer ? peer : find_in(endpoint->ended_peers, id);
}

reltap_peer *peer_add(reltap_endpoint *endpoint, uint64_t id)
{
    reltap_peer *peer = calloc(1, endpoint->transport->peer_size);
    if (!peer)
        return NULL;
    peer->endpoint = endpoint;
    peer->id = id;
    peer->next = endpoint->peers;
    endpoint->peers = peer;
    return peer;
}

void peer_fail(reltap_peer *peer, int error, const char *format, ...)
{
    if (peer->error)
        return;
    peer->error = error;
    va_list arguments;
    va_start(arguments, format);
    vsnprintf(peer->reason, sizeof peer->reason, format, arguments);
    va_end(arguments);
}

bool peer_corrupt(reltap_peer *peer, const char *what)
{
    /* This outranks being gone, after which we would go on reading what it left. */
    if (peer->error == -ECONNRESET)
        peer->error = 0;
    peer_fail(peer, -EPROTO, "the peer sent a corrupt %s", what);
    return false;
}

static void end_first(reltap_endpoint *endpoint, struct queue *queue, int status)
{
    struct operation *operation = queue->first;
    queue->first = operation->next;
    operation->transfer->length = operation->length;
    operation->transfer->status = status;
    operation->next = endpoint->spare;
    endpoint->spare = operation;
    endpoint->endings++;
}

void peer_end_queue(reltap_peer *peer, struct queue *queue)
{
    queue->error = peer->error;
    while (queue->first)
        end_first(peer->endpoint, queue, transport_error(peer->error, "%s", peer->reason));
}

void peer_end_send(reltap_peer *peer)
{
    end_first(peer->endpoint, &peer->sends, 0);
}

void peer_end_receive(reltap_peer *peer)
{
    const struct operation *receive = peer->receives.first;
    int status = 0;
    if (receive->length > receive->capacity)
        status = transport_error(-EMSGSIZE,
                                 "a message of %" PRIu64 " bytes was cut to its buffer's %" PRIu64,
                                 receive->length, receive->capacity);
    end_first(peer->endpoint, &peer->receives, status);
}

bool peer_announce(reltap_peer *peer, uint64_t length)
{
    struct operation *receive = peer->receives.first;
    if (length > LENGTH_MAX || (receive->moved && length != receive->length))
        return peer_corrupt(peer, "length");
    receive->length = length;
    return true;
}

bool peer_deliver(reltap_peer *peer, uint64_t length, const void *bytes, uint64_t count)
{
    struct operation *receive = peer->receives.first;
    if (!peer_announce(peer, length))
        return false;
    if (count > length - receive->moved || (count == 0 && length != 0))
        return peer_corrupt(peer, "length");
    if (receive->moved < receive->capacity) {
        uint64_t kept = smaller(count, receive->capacity - receive->moved);
        memcpy(receive->buffer + receive->moved, bytes, kept);
        peer->endpoint->statistics.copied_bytes += kept;
    }
    receive->moved += count;
    if (receive->moved == length)
        peer_end_receive(peer);
    return true;
}
