/* The public calls: they check their arguments and hand over to a transport. */
#include <errno.h>
#include <inttypes.h>
#include <stdarg.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <time.h>

#include <reltap/session.h>

#include "base/sized.h"
#include "base/sys.h"
#include "transports/transport.h"

int transport_error(int error, const char *format, ...)
{
    char message[256];
    va_list arguments;
    va_start(arguments, format);
    vsnprintf(message, sizeof message, format, arguments);
    va_end(arguments);
    reltap_set_error(error, message);
    return error;
}

int transport_errno(const char *what)
{
    return transport_error(-errno, "cannot %s: %m", what);
}

int keep_descriptor(int fd)
{
    long kept = fd < 0 ? -errno : sys_keep_descriptor(fd);
    if (kept < 0)
        errno = (int)-kept;
    return kept < 0 ? -1 : (int)kept;
}

uint64_t clock_ms(void)
{
    struct timespec now;
    clock_gettime(CLOCK_MONOTONIC_COARSE, &now);
    return (uint64_t)now.tv_sec * 1000 + (uint32_t)now.tv_nsec / 1000000;
}

static int missing(const char *argument)
{
    transport_error(-EINVAL, "`%s` is NULL", argument);
    return -EINVAL;
}

static int check_endpoint(const reltap_endpoint *endpoint)
{
    if (!endpoint)
        return missing("endpoint");
    if (endpoint_inherited(endpoint))
        return transport_error(-ECHILD, "the endpoint was inherited across fork: open a new one");
    return 0;
}

static int read_options(const reltap_endpoint_options *given, reltap_endpoint_options *options)
{
    int error = struct_read(options, sizeof *options, given, "reltap_endpoint_options");
    if (error)
        return error;
    if (options->flags & ~(uint32_t)(RELTAP_ENDPOINT_NO_XPMEM | RELTAP_ENDPOINT_NO_VM_READ))
        return transport_error(-EINVAL, "unknown endpoint flags in %#x", options->flags);
    return 0;
}

static const struct transport *find_transport(const char *name)
{
    if (!name || strcmp(name, shm_transport.name) == 0)
        return &shm_transport;
#if HAVE_OFI
    if (strcmp(name, ofi_transport.name) == 0)
        return &ofi_transport;
#endif
    return NULL;
}

int reltap_endpoint_open(const reltap_endpoint_options *options, reltap_endpoint **endpoint)
{
    reltap_endpoint_options known;
    uint64_t id;
    int error = endpoint ? read_options(options, &known) : missing("endpoint");
    if (error || (error = fork_watch()) || (error = random_word(&id)))
        return error;
    const struct transport *transport = find_transport(known.transport);
    if (!transport)
        return transport_error(-EPROTONOSUPPORT, "no transport \"%s\": this library has %s",
                               known.transport,
                               HAVE_OFI ? "shm and ofi" : "shm, and was built without libfabric");
    reltap_endpoint *opened = calloc(1, transport->endpoint_size);
    if (!opened)
        return transport_errno("allocate an endpoint");
    opened->transport = transport;
    opened->generation = fork_generation();
    opened->address.id = id;
    memcpy(opened->address.transport, transport->name, sizeof opened->address.transport);
    error = transport->open(opened, &known);
    if (error)
        reltap_endpoint_close(opened);
    else
        *endpoint = opened;
    return error;
}

static void free_operations(struct operation *operation)
{
    while (operation) {
        struct operation *next = operation->next;
        free(operation);
        operation = next;
    }
}

static void free_peers(reltap_peer *peer)
{
    while (peer) {
        reltap_peer *next = peer->next;
        /* In a child, a transfer may lie in shared memory or on a stack that has a new owner. */
        if (!endpoint_inherited(peer->endpoint)) {
            peer->error = 0;
            peer_fail(peer, -ECANCELED, "the endpoint was closed");
            peer_end_queue(peer, &peer->sends);
            peer_end_queue(peer, &peer->receives);
        }
        free_operations(peer->sends.first);
        free_operations(peer->receives.first);
        free(peer);
        peer = next;
    }
}

int reltap_endpoint_close(reltap_endpoint *endpoint)
{
    if (!endpoint)
        return 0;
    endpoint->transport->close(endpoint);
    free_peers(endpoint->peers);
    free_peers(endpoint->ended_peers);
    free_operations(endpoint->spare);
    free(endpoint);
    return 0;
}

int reltap_endpoint_address(reltap_endpoint *endpoint, void *address, uint64_t capacity)
{
    int error = address ? check_endpoint(endpoint) : missing("address");
    return error ? error : address_write(&endpoint->address, address, capacity);
}

int reltap_connect(reltap_endpoint *endpoint, const void *address, uint64_t length,
                   reltap_peer **peer)
{
    if (!address || !peer)
        return missing(address ? "peer" : "address");
    struct address remote;
    int error = check_endpoint(endpoint);
    if (error || (error = address_read(address, length, &endpoint->address, &remote)))
        return error;
    /* It is known already if it spoke first, or if connecting failed before. */
    reltap_peer *found = peer_find(endpoint, remote.id);
    if (found && found->connected)
        return transport_error(-EISCONN, "the endpoint has connected to this address before");
    if (!found && !(found = peer_add(endpoint, remote.id)))
        return transport_errno("allocate a peer");
    error = endpoint->transport->connect(found, &remote);
    if (error)
        return error;
    found->connected = true;
    *peer = found;
    return 0;
}

static int check_transfer(const reltap_peer *peer, const void *buffer, uint64_t length,
                          const reltap_transfer *transfer)
{
    if (!peer || !transfer)
        return missing(peer ? "transfer" : "peer");
    if (!buffer && length)
        return missing("buffer");
    if (transfer->size < sizeof *transfer)
        return transport_error(-EINVAL, "the transfer's `size` is not set");
    if (length > LENGTH_MAX)
        return transport_error(-EINVAL, "no buffer has %" PRIu64 " bytes", length);
    return check_endpoint(peer->endpoint);
}

static int enqueue(reltap_peer *peer, struct queue *queue, struct operation wanted)
{
    if (queue->error)
        return transport_error(queue->error, "%s", peer->reason);
    struct operation *operation = peer->endpoint->spare;
    if (operation)
        peer->endpoint->spare = operation->next;
    else if (!(operation = malloc(sizeof *operation)))
        return transport_errno("allocate a transfer");
    *operation = wanted;
    *operation->transfer = (reltap_transfer){sizeof(reltap_transfer), RELTAP_PENDING, 0};
    *(queue->first ? &queue->last->next : &queue->first) = operation;
    queue->last = operation;
    return 0;
}

int reltap_send(reltap_peer *peer, const void *buffer, uint64_t length, reltap_transfer *transfer)
{
    struct operation send = {.transfer = transfer, .buffer = (char *)buffer, .length = length};
    int error = check_transfer(peer, buffer, length, transfer);
    if (error || (error = enqueue(peer, &peer->sends, send)))
        return error;
    peer->endpoint->transport->push(peer);
    return 0;
}

int reltap_receive(reltap_peer *peer, void *buffer, uint64_t capacity, reltap_transfer *transfer)
{
    struct operation receive = {.transfer = transfer, .buffer = buffer, .capacity = capacity};
    int error = check_transfer(peer, buffer, capacity, transfer);
    if (error || (error = enqueue(peer, &peer->receives, receive)))
        return error;
    peer->endpoint->transport->pull(peer);
    return 0;
}

int reltap_progress(reltap_endpoint *endpoint)
{
    int error = check_endpoint(endpoint);
    if (error)
        return error;
    const struct transport *transport = endpoint->transport;
    uint64_t endings = endpoint->endings;
    endpoint->now_ms = clock_ms();
    if (transport->poll && (error = transport->poll(endpoint)))
        return error;
    for (reltap_peer **link = &endpoint->peers, *peer; (peer = *link);) {
        if (peer->connected)
            transport->progress(peer);
        if (peer->receives.error) {
            *link = peer->next;
            peer->next = endpoint->ended_peers;
            endpoint->ended_peers = peer;
        } else {
            link = &peer->next;
        }
    }
    return (int)smaller(endpoint->endings - endings, INT32_MAX);
}

int reltap_endpoint_get_statistics(reltap_endpoint *endpoint,
                                   reltap_endpoint_statistics *statistics)
{
    int error = statistics ? check_endpoint(endpoint) : missing("statistics");
    if (error || (endpoint->transport->count && (error = endpoint->transport->count(endpoint))))
        return error;
    reltap_endpoint_statistics counted = endpoint->statistics;
    for (const reltap_peer *peer = endpoint->peers; peer; peer = peer->next)
        counted.peers += peer->connected && !peer->error;
    return struct_write(statistics, &counted, sizeof counted);
}
