/* Posts operations to the provider, and sorts out their completions. */
#include <errno.h>
#include <stdlib.h>
#include <string.h>

#include <rdma/fi_tagged.h>

#include "transports/ofi/ofi.h"

enum { BATCH = 16, RECONNECT_MS = 1000, EAGER_MS = 100, RETRY_MS = 10 };

static void note_error(struct ofi_peer *peer, ssize_t code)
{
    int error = ofi_errno(code);
    /* Providers have many words for a lost connection, and few for anything else. */
    if (error == -ENOMEM || error == -EFAULT || error == -EINVAL || error == -EACCES)
        peer_fail(&peer->base, error, "libfabric failed a transfer: %s", fi_strerror((int)-code));
    else
        peer_fail(&peer->base, -ECONNRESET, "the peer is gone: libfabric says \"%s\"",
                  fi_strerror((int)-code));
}

/* A provider that keeps connections of its own answers "try again" while it makes one, and so for
 * ever to a dead peer. With room in its queues it has no other reason to. */
static void note_refusal(struct ofi_peer *peer)
{
    const struct ofi_endpoint *endpoint = ofi_endpoint_of(peer);
    uint64_t now = endpoint->base.now_ms;
    bool reconnecting =
        endpoint->makes_connections && endpoint->sends_posted < endpoint->info->tx_attr->size / 2;
    peer->refused_ms = now;
    if (!peer->refusing_ms || (peer->reached && !reconnecting))
        peer->refusing_ms = clock_ms();
    else if (peer->reached && now > peer->refusing_ms + RECONNECT_MS)
        peer_fail(&peer->base, -ECONNRESET, "the peer is gone: its connection was lost");
    else if (!peer->reached && now > peer->refusing_ms &&
             now - peer->refusing_ms > endpoint->connect_timeout_ms)
        peer_fail(&peer->base, -ECONNRESET, "the peer is gone or unreachable: it never answered");
}

/* Each try may be a new attempt to connect. */
static bool backing_off(const struct ofi_peer *peer)
{
    uint64_t now = peer->base.endpoint->now_ms;
    return peer->refusing_ms && now > peer->refusing_ms + EAGER_MS &&
           now < peer->refused_ms + RETRY_MS;
}

static bool note_post(struct ofi_peer *peer, struct post *post, uint64_t length, ssize_t code)
{
    if (code && code != -FI_EAGAIN)
        note_error(peer, code);
    post->peer = peer;
    post->length = length;
    post->busy = code == 0;
    return post->busy;
}

static bool note_send(struct ofi_peer *peer, struct post *post, uint64_t length, ssize_t code)
{
    if (code == -FI_EAGAIN)
        note_refusal(peer);
    if (!note_post(peer, post, length, code))
        return false;
    ofi_endpoint_of(peer)->sends_posted++;
    peer->reached = true;
    peer->refusing_ms = 0;
    return true;
}

bool ofi_send_frame(struct ofi_peer *peer, unsigned index, enum frame_kind kind, uint64_t bytes)
{
    struct ofi_endpoint *endpoint = ofi_endpoint_of(peer);
    struct frame *frame = &peer->frames.frame[index];
    struct post *post = &peer->frame_posts[index];
    if (backing_off(peer))
        return false;
    frame->from = endpoint->base.address.id;
    frame->to = peer->base.id;
    frame->kind = kind;
    frame->number = peer->sent;
    frame->taken = peer->taken;
    frame->refused = peer->refused_here;
    ssize_t code = fi_send(endpoint->ep, frame, FRAME_HEADER + bytes, peer->frames.descriptor,
                           peer->address, &post->context);
    if (code == 0)
        peer->taken_told = peer->taken;
    return note_send(peer, post, bytes, code);
}

void ofi_send_report(struct ofi_peer *peer)
{
    if (!peer->report_due || peer->frame_posts[REPORT_FRAME].busy)
        return;
    peer->report.probing = peer->unanswered > 0;
    peer->frames.frame[REPORT_FRAME].report = peer->report;
    peer->report_due = !ofi_send_frame(peer, REPORT_FRAME, FRAME_REPORT, sizeof peer->report);
}

/* As much of the sender's id as the provider's tags hold. */
static uint64_t tag_of(const struct ofi_endpoint *endpoint, uint64_t sender)
{
    uint64_t format = endpoint->info->ep_attr->mem_tag_format;
    return format ? sender >> __builtin_clzll(format) : sender;
}

bool ofi_send_bulk(struct ofi_peer *peer, const char *buffer, uint64_t length)
{
    struct ofi_endpoint *endpoint = ofi_endpoint_of(peer);
    if (backing_off(peer))
        return false;
    ssize_t code = fi_tsend(endpoint->ep, buffer, length, peer->out.descriptor, peer->address,
                            tag_of(endpoint, endpoint->base.address.id), &peer->out.post.context);
    return note_send(peer, &peer->out.post, length, code);
}

bool ofi_receive_bulk(struct ofi_peer *peer, char *buffer, uint64_t length)
{
    struct ofi_endpoint *endpoint = ofi_endpoint_of(peer);
    ssize_t code = fi_trecv(endpoint->ep, buffer, length, peer->in.descriptor, FI_ADDR_UNSPEC,
                            tag_of(endpoint, peer->base.id), 0, &peer->in.post.context);
    return note_post(peer, &peer->in.post, length, code);
}

static void hear_report(struct ofi_peer *peer, const struct report *report)
{
    struct report *heard = &peer->heard;
    /* Completions need not keep their order. */
    if (report->offer > heard->offer ||
        (report->offer == heard->offer && report->until > heard->until)) {
        heard->offer = report->offer;
        heard->until = report->until;
    }
    peer->report_due |= report->probing != 0;
    if (report->closed)
        peer_fail(&peer->base, -ECONNRESET, "the peer is gone: it closed its endpoint");
}

static void put_in_inbox(struct ofi_peer *peer, unsigned slot, const struct frame *frame,
                         size_t length)
{
    void *place = peer->frames.frame ? &peer->frames.frame[FIRST_INBOX_FRAME + slot]
                                     : (peer->early[slot] = malloc(length));
    if (!place) {
        peer_fail(&peer->base, -ENOMEM, "no memory for a message that came before we connected");
        return;
    }
    memcpy(place, frame, length);
    peer->inbox_length[slot] = length;
}

static void hear_frame(struct ofi_peer *peer, const struct frame *frame, size_t length)
{
    unsigned slot = frame->number % WINDOW;
    peer->reached = true;
    peer->alive_ms = peer->base.endpoint->now_ms;
    peer->unanswered = 0;
    if (frame->taken > peer->sent) {
        peer_corrupt(&peer->base, "counter");
        return;
    }
    if (frame->taken > peer->acknowledged) {
        peer->acknowledged = frame->taken;
        peer->refused_there = frame->refused;
    }
    if (frame->kind == FRAME_REPORT && length == FRAME_HEADER + sizeof frame->report) {
        hear_report(peer, &frame->report);
    } else if ((frame->kind != FRAME_PART && frame->kind != FRAME_OFFER) ||
               frame->number - peer->taken >= WINDOW || peer->inbox_length[slot]) {
        peer_corrupt(&peer->base, "frame");
    } else {
        put_in_inbox(peer, slot, frame, length);
    }
}

/* A peer may speak before we have connected to it. */
static int land(struct ofi_endpoint *endpoint, const struct frame *frame, size_t length)
{
    if (length < FRAME_HEADER || length > sizeof *frame || frame->to != endpoint->base.address.id)
        return 0;
    reltap_peer *base = peer_find(&endpoint->base, frame->from);
    if (!base && !(base = peer_add(&endpoint->base, frame->from)))
        return transport_errno("allocate a peer");
    if (!base->receives.error)
        hear_frame((struct ofi_peer *)base, frame, length);
    return 0;
}

static int complete(struct ofi_endpoint *endpoint, struct post *post, size_t length, int code)
{
    struct ofi_peer *peer = post->peer;
    post->busy = false;
    if (!peer) {
        endpoint->landings_posted--;
        const struct frame *frame = &endpoint->landings.frame[post - endpoint->landing_posts];
        return code ? 0 : land(endpoint, frame, length);
    }
    if (post != &peer->in.post)
        endpoint->sends_posted--;
    if (code)
        note_error(peer, code);
    else if (post == &peer->out.post)
        peer->out.moved += post->length;
    else if (post == &peer->in.post && length == post->length)
        peer->in.moved += length;
    else if (post == &peer->in.post)
        peer_corrupt(&peer->base, "length");
    return 0;
}

static int post_landings(struct ofi_endpoint *endpoint)
{
    for (unsigned i = 0; i < LANDING_COUNT && endpoint->landings_posted < LANDING_COUNT; i++) {
        struct post *post = &endpoint->landing_posts[i];
        if (post->busy)
            continue;
        ssize_t code = fi_recv(endpoint->ep, &endpoint->landings.frame[i], sizeof(struct frame),
                               endpoint->landings.descriptor, FI_ADDR_UNSPEC, &post->context);
        if (code)
            return code == -FI_EAGAIN ? 0 : ofi_error(code, "post a receive");
        post->busy = true;
        endpoint->landings_posted++;
    }
    return 0;
}

/* Returns how many there were. */
static int read_completions(struct ofi_endpoint *endpoint)
{
    struct fi_cq_msg_entry entries[BATCH];
    ssize_t count = fi_cq_read(endpoint->completions, entries, BATCH);
    if (count == -FI_EAVAIL) {
        struct fi_cq_err_entry failure = {0};
        count = fi_cq_readerr(endpoint->completions, &failure, 0);
        if (count > 0 && failure.op_context)
            complete(endpoint, failure.op_context, 0, failure.err > 0 ? -failure.err : -FI_EIO);
        if (count > 0)
            return 1;
    }
    if (count < 0)
        return count == -FI_EAGAIN ? 0 : ofi_error(count, "read completions");
    int result = (int)count;
    for (ssize_t i = 0; i < count; i++) {
        int error = complete(endpoint, entries[i].op_context, entries[i].len, 0);
        result = error ? error : result;
    }
    return result;
}

int ofi_poll(reltap_endpoint *base)
{
    struct ofi_endpoint *endpoint = (struct ofi_endpoint *)base;
    int result = post_landings(endpoint);
    if (result == 0)
        do
            result = read_completions(endpoint);
        while (result == BATCH);
    return result < 0 ? result : 0;
}
