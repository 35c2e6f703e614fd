/* Turns messages into frames and back. frame.h gives the protocol. */
#include <string.h>

#include "transports/ofi/ofi.h"

enum { OFFER_FROM = 4 * FRAME_BYTES + 1, BULK_MAX = 1 << 30 };

static uint64_t bulk_limit(const struct ofi_peer *peer)
{
    return smaller(BULK_MAX, ofi_endpoint_of(peer)->info->ep_attr->max_msg_size);
}

/* Each of these steps returns false if it must wait. */
static bool send_data_frame(struct ofi_peer *peer, enum frame_kind kind,
                            const struct operation *send, uint64_t bytes)
{
    unsigned index = peer->sent % WINDOW;
    if (peer->sent - peer->acknowledged == WINDOW || peer->frame_posts[index].busy)
        return false;
    struct frame *frame = &peer->frames.frame[index];
    frame->length = send->length;
    if (bytes)
        memcpy(frame->bytes, send->buffer + send->moved, bytes);
    if (!ofi_send_frame(peer, index, kind, bytes))
        return false;
    peer->sent++;
    return true;
}

static bool send_part(struct ofi_peer *peer, struct operation *send)
{
    uint64_t part = smaller(send->length - send->moved, FRAME_BYTES);
    if (!send_data_frame(peer, FRAME_PART, send, part))
        return false;
    send->moved += part;
    if (send->moved == send->length)
        peer_end_send(&peer->base);
    return true;
}

/* Memory that cannot be registered still travels, in parts. */
static bool send_offer(struct ofi_peer *peer, struct operation *send)
{
    struct bulk *out = &peer->out;
    if (!out->region &&
        !ofi_hold(ofi_endpoint_of(peer), out, send->buffer, send->length, FI_SEND)) {
        send->must_copy = true;
        return true;
    }
    if (!send_data_frame(peer, FRAME_OFFER, send, 0))
        return false;
    out->offer = peer->sent;
    return true;
}

static bool serve_offer(struct ofi_peer *peer, struct operation *send)
{
    struct bulk *out = &peer->out;
    const struct report *heard = &peer->heard;
    if (out->post.busy)
        return false;
    /* A receiver with a short buffer takes the offer without having asked for all of it. */
    if (out->moved == send->length || peer->acknowledged == out->offer) {
        send->must_copy = peer->refused_there == out->offer;
        ofi_let_go(ofi_endpoint_of(peer), out);
        if (!send->must_copy)
            peer_end_send(&peer->base);
        return true;
    }
    if (peer->base.error || heard->offer != out->offer || heard->until <= out->moved)
        return false;
    if (heard->until > send->length || heard->until - out->moved > bulk_limit(peer))
        return peer_corrupt(&peer->base, "length");
    return ofi_send_bulk(peer, send->buffer + out->moved, heard->until - out->moved);
}

static bool send_step(struct ofi_peer *peer, struct operation *send)
{
    if (peer->out.offer)
        return serve_offer(peer, send);
    if (peer->base.error)
        return false;
    if (send->length < OFFER_FROM || send->must_copy)
        return send_part(peer, send);
    return send_offer(peer, send);
}

void ofi_send_frames(struct ofi_peer *peer)
{
    while (peer->base.sends.first && send_step(peer, peer->base.sends.first))
        continue;
}

static bool take_offer(struct ofi_peer *peer, uint64_t length)
{
    struct ofi_endpoint *endpoint = ofi_endpoint_of(peer);
    struct operation *receive = peer->base.receives.first;
    struct bulk *in = &peer->in;
    if (in->post.busy || !peer_announce(&peer->base, length))
        return false;
    uint64_t wanted = smaller(length, receive->capacity);
    if (!in->offer) {
        in->moved = 0;
        if (wanted && !ofi_hold(endpoint, in, receive->buffer, wanted, FI_RECV)) {
            peer->refused_here = peer->taken + 1;
            peer->report_due = true;
            return true;
        }
        in->offer = peer->taken + 1;
    }
    if (in->moved == wanted) {
        ofi_let_go(endpoint, in);
        endpoint->base.statistics.direct_bytes += wanted;
        peer->report_due |= wanted < length;
        peer_end_receive(&peer->base);
        return true;
    }
    uint64_t part = smaller(wanted - in->moved, bulk_limit(peer));
    if (!peer->base.error && ofi_receive_bulk(peer, receive->buffer + in->moved, part)) {
        peer->report.offer = in->offer;
        peer->report.until = in->moved + part;
        peer->report_due = true;
    }
    return false;
}

static bool take_frame(struct ofi_peer *peer)
{
    unsigned slot = peer->taken % WINDOW;
    if (!peer->inbox_length[slot])
        return false;
    const struct frame *frame = &peer->frames.frame[FIRST_INBOX_FRAME + slot];
    if (frame->kind == FRAME_OFFER)
        return take_offer(peer, frame->length);
    return peer_deliver(&peer->base, frame->length, frame->bytes,
                        peer->inbox_length[slot] - FRAME_HEADER);
}

void ofi_take_frames(struct ofi_peer *peer)
{
    while (peer->base.receives.first && take_frame(peer))
        peer->inbox_length[peer->taken++ % WINDOW] = 0;
    peer->report_due |= peer->taken - peer->taken_told >= WINDOW / 2;
}
