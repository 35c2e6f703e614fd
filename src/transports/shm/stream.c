/* Turns messages into boxes and back. segment.h gives the protocol. */
#include <string.h>
#include <time.h>

#include "transports/shm/shm.h"

enum {
    OFFER_FROM = 16 << 10,
    WATCH_NS = 2000,
    /* The receiver copies one part while the sender copies the next. */
    PART_MIN = 2 << 10,
    PART_MAX = 16 << 10,
    SLICE_BYTES = TIMED_UNTIL /* no call copies more of an offer, so that none takes long */
};

static bool read_counters(struct shm_peer *peer)
{
    struct shm_sender *out = &peer->out;
    uint64_t taken = atomic_load_explicit(&out->segment->taken, memory_order_acquire);
    uint64_t ring_taken = atomic_load_explicit(&out->segment->ring_taken, memory_order_acquire);
    if (taken < out->taken || taken > out->sent || ring_taken < out->ring_taken ||
        ring_taken > out->ring_sent)
        return peer_corrupt(&peer->base, "counter");
    out->taken = taken;
    out->ring_taken = ring_taken;
    return true;
}

static bool seems_free(const struct shm_sender *out, uint64_t ring_bytes)
{
    return out->sent - out->taken < BOX_COUNT &&
           out->ring_sent + ring_bytes - out->ring_taken <= RING_BYTES;
}

/* The receiver's cache line is left alone until what we know of it is not enough. */
static struct box *free_box(struct shm_peer *peer, uint64_t ring_bytes)
{
    struct shm_sender *out = &peer->out;
    if (seems_free(out, ring_bytes) || (read_counters(peer) && seems_free(out, ring_bytes)))
        return &out->segment->boxes[out->sent % BOX_COUNT];
    return NULL;
}

static void publish(struct shm_sender *out, struct box *box, enum box_kind kind, uint64_t length)
{
    box->kind = kind;
    box->length = length;
    atomic_store_explicit(&box->sequence, (uint32_t)++out->sent, memory_order_release);
}

/* Each of these steps returns false if it must wait. */
static bool send_inline(struct shm_peer *peer, const struct operation *send)
{
    struct box *box = free_box(peer, 0);
    if (!box)
        return false;
    if (send->length)
        memcpy(box->bytes, send->buffer, send->length);
    publish(&peer->out, box, BOX_INLINE, send->length);
    peer_end_send(&peer->base);
    return true;
}

static bool send_part(struct shm_peer *peer, struct operation *send)
{
    struct shm_sender *out = &peer->out;
    uint64_t at = out->ring_sent % RING_BYTES;
    uint64_t usual = send->length / 4 < PART_MIN ? PART_MIN : whole_lines(send->length / 4);
    uint64_t part =
        smaller(smaller(usual, PART_MAX), smaller(send->length - send->moved, RING_BYTES - at));
    struct box *box = free_box(peer, whole_lines(part));
    if (!box)
        return false;
    memcpy(out->segment->ring + at, send->buffer + send->moved, part);
    box->part = part;
    publish(out, box, BOX_PART, send->length);
    out->ring_sent += whole_lines(part);
    send->moved += part;
    if (send->moved == send->length)
        peer_end_send(&peer->base);
    return true;
}

static bool send_offer(struct shm_peer *peer, const struct operation *send)
{
    struct box *box = free_box(peer, 0);
    if (!box)
        return false;
    box->address = (uintptr_t)send->buffer;
    publish(&peer->out, box, BOX_OFFER, send->length);
    peer->out.offered = true;
    return true;
}

static bool hear_answer(struct shm_peer *peer, struct operation *send)
{
    struct shm_sender *out = &peer->out;
    atomic_store_explicit(&out->segment->polls, ++out->polls, memory_order_relaxed);
    if (!read_counters(peer) || out->taken != out->sent)
        return false;
    out->offered = false;
    out->no_offers = atomic_load_explicit(&out->segment->no_offers, memory_order_relaxed);
    if (atomic_load_explicit(&out->segment->refused, memory_order_relaxed) == out->sent)
        send->must_copy = true;
    else
        peer_end_send(&peer->base);
    return true;
}

static bool send_step(struct shm_peer *peer, struct operation *send)
{
    if (peer->out.offered)
        return hear_answer(peer, send);
    if (peer->base.error)
        return false;
    if (send->length <= BOX_BYTES)
        return send_inline(peer, send);
    if (send->length < OFFER_FROM || send->must_copy || peer->out.no_offers)
        return send_part(peer, send);
    return send_offer(peer, send);
}

/* A lap at most, here and in receiving, so that one busy peer cannot starve the others. */
void shm_send_boxes(struct shm_peer *peer)
{
    for (int i = 0; i < BOX_COUNT && peer->base.sends.first; i++)
        if (!send_step(peer, peer->base.sends.first))
            break;
}

static struct box *next_box(const struct shm_receiver *in)
{
    return &in->segment->boxes[in->taken % BOX_COUNT];
}

bool shm_has_box(const struct shm_peer *peer)
{
    return peer->in.segment &&
           atomic_load(&next_box(&peer->in)->sequence) == (uint32_t)(peer->in.taken + 1);
}

static uint64_t clock_ns(void)
{
    struct timespec now;
    clock_gettime(CLOCK_MONOTONIC, &now);
    return (uint64_t)now.tv_sec * 1000000000 + now.tv_nsec;
}

static bool take_part(struct shm_peer *peer, uint64_t length, uint64_t part)
{
    struct shm_receiver *in = &peer->in;
    uint64_t at = in->ring_taken % RING_BYTES;
    if (part > RING_BYTES - at)
        return peer_corrupt(&peer->base, "length");
    bool last = peer->base.receives.first->moved + part == length;
    if (!peer_deliver(&peer->base, length, in->segment->ring + at, part))
        return false;
    if (last && in->shared_since_ns)
        timings_add(&in->timings, length, WAY_SHARED, clock_ns() - in->shared_since_ns);
    if (last)
        in->shared_since_ns = 0;
    in->ring_taken += whole_lines(part);
    atomic_store_explicit(&in->segment->ring_taken, in->ring_taken, memory_order_release);
    return true;
}

/* If it is at work on something else, or waits for our CPU, the ring would only stall. */
static bool sender_is_polling(struct segment *segment)
{
    uint64_t polls = atomic_load_explicit(&segment->polls, memory_order_relaxed);
    for (uint64_t end = clock_ns() + WATCH_NS; clock_ns() < end;)
        if (atomic_load_explicit(&segment->polls, memory_order_relaxed) != polls)
            return true;
    return false;
}

static bool refuse_offer(struct shm_peer *peer)
{
    struct segment *segment = peer->in.segment;
    peer->base.receives.first->moved = 0;
    atomic_store_explicit(&segment->refused, peer->in.taken + 1, memory_order_relaxed);
    atomic_store_explicit(&segment->no_offers, !shm_may_read_remote(peer), memory_order_relaxed);
    return true;
}

/* Whatever keeps us from reading an offer, the ring still works; and if the cause is the peer's
 * death, its socket will say so. */
static bool take_offer(struct shm_peer *peer, uint64_t length, uint64_t address)
{
    struct operation *receive = peer->base.receives.first;
    struct segment *segment = peer->in.segment;
    if (!peer_announce(&peer->base, length))
        return false;
    uint64_t wanted = smaller(length, receive->capacity);
    if (receive->moved > wanted)
        return peer_corrupt(&peer->base, "offer");
    bool timed = !receive->moved && wanted == length && length >= TIMED_FROM;
    uint64_t start_ns = timed ? clock_ns() : 0;
    if (timed && timings_choose(&peer->in.timings, length) == WAY_SHARED &&
        sender_is_polling(segment)) {
        peer->in.shared_since_ns = start_ns;
        return refuse_offer(peer);
    }
    uint64_t slice = smaller(wanted - receive->moved, SLICE_BYTES);
    bool copied = slice == 0 || shm_read_remote(peer, receive->buffer + receive->moved,
                                                address + receive->moved, slice);
    /* An exchange, unlike a load, cannot be done before the copy. */
    if (!copied || atomic_fetch_or(&segment->closed, 0))
        return refuse_offer(peer);
    if (timed)
        timings_add(&peer->in.timings, slice, WAY_SINGLE, clock_ns() - start_ns);
    receive->moved += slice;
    if (receive->moved < wanted)
        return false;
    peer_end_receive(&peer->base);
    return true;
}

static bool take_box(struct shm_peer *peer)
{
    struct shm_receiver *in = &peer->in;
    struct box *box = next_box(in);
    uint32_t sequence = atomic_load_explicit(&box->sequence, memory_order_acquire);
    if (sequence != (uint32_t)(in->taken + 1)) {
        uint32_t last_lap = in->taken < BOX_COUNT ? 0 : (uint32_t)(in->taken + 1 - BOX_COUNT);
        return sequence == last_lap ? false : peer_corrupt(&peer->base, "sequence number");
    }
    const volatile struct box *once = box;
    uint64_t length = once->length;
    switch (once->kind) {
    case BOX_INLINE:
        if (length > BOX_BYTES)
            return peer_corrupt(&peer->base, "length");
        return peer_deliver(&peer->base, length, box->bytes, length);
    case BOX_PART:
        return take_part(peer, length, once->part);
    case BOX_OFFER:
        return take_offer(peer, length, once->address);
    default:
        return peer_corrupt(&peer->base, "box");
    }
}

void shm_take_boxes(struct shm_peer *peer)
{
    struct shm_receiver *in = &peer->in;
    for (int i = 0; i < BOX_COUNT && peer->base.receives.first && take_box(peer); i++)
        atomic_store_explicit(&in->segment->taken, ++in->taken, memory_order_release);
}
