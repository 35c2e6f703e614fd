/* The ofi transport: the life of its endpoints and peers. */
#include "transports/ofi/ofi.h"

#include <errno.h>
#include <sched.h>
#include <signal.h>
#include <stdlib.h>
#include <string.h>

#include <reltap/align.h>
#include <reltap/session.h>

#include "base/write.h"

enum {
    CONNECT_TIMEOUT_MS = 60000,
    /* Only sending shows that a silent peer has died. The wait doubles while none is answered, or
     * they would fill the queues of a peer that is merely busy. */
    PROBE_MS = 250,
    IDLE_PROBE_MS = 2000, /* with no transfer pending, only the peer's memory is at stake */
    GRACE_MS = 250,       /* for what a failed peer still has in the provider */
    LINGER_MS = 1000
};

/* A provider may make a file that is larger than RLIMIT_FSIZE. Threads that it starts here inherit
 * the mask, which only spares them these signals too. */
static int open_fabric_quietly(struct ofi_endpoint *endpoint,
                               const reltap_endpoint_options *options)
{
    struct held_signals held = hold_write_signals();
    int error = ofi_open_fabric(endpoint, options);
    release_write_signals(held, SIGXFSZ);
    return error;
}

static int open_endpoint(reltap_endpoint *base, const reltap_endpoint_options *options)
{
    struct ofi_endpoint *endpoint = (struct ofi_endpoint *)base;
    endpoint->connect_timeout_ms =
        options->connect_timeout_ms ? options->connect_timeout_ms : CONNECT_TIMEOUT_MS;
    base->statistics.peer_bytes = PEER_FRAMES * sizeof(struct frame) + sizeof(struct ofi_peer);
    reltap_session_options session = {.size = sizeof session, .name = "ofi transport"};
    int error = reltap_open(&session, &endpoint->session);
    if (!error && options->align_bytes)
        error = reltap_request_alignment(endpoint->session, options->align_bytes,
                                         options->align_from, NULL);
    if (error < 0 || (error = open_fabric_quietly(endpoint, options)) ||
        (error = ofi_add_sibling(endpoint)) ||
        (error = ofi_open_cache(endpoint, options->max_registered_bytes)) ||
        (error = ofi_map_frames(endpoint, &endpoint->landings, LANDING_COUNT)))
        return error;
    return ofi_poll(base);
}

static bool has_frames_posted(const struct ofi_peer *peer)
{
    for (unsigned i = 0; i <= REPORT_FRAME; i++)
        if (peer->frame_posts[i].busy)
            return true;
    return false;
}

/* Whether the peer has been told that we go, or cannot be. */
static bool take_leave(struct ofi_peer *peer)
{
    if (!peer->base.connected || !peer->reached || peer->base.error == -ECONNRESET)
        return true;
    peer->report_due |= !peer->report.closed;
    peer->report.closed = 1;
    ofi_send_report(peer);
    return !has_frames_posted(peer) && (!peer->report_due || peer->refusing_ms);
}

static void cancel_bulk(struct ofi_peer *peer)
{
    if (peer->in.post.busy)
        fi_cancel(&ofi_endpoint_of(peer)->ep->fid, &peer->in.post.context);
}

static bool can_close(const struct ofi_endpoint *endpoint)
{
    for (const reltap_peer *peer = endpoint->base.peers; peer; peer = peer->next)
        if (((const struct ofi_peer *)peer)->in.post.busy)
            return !endpoint->crashes_in_bulk;
    return true;
}

static void linger(reltap_endpoint *base)
{
    const struct ofi_endpoint *endpoint = (struct ofi_endpoint *)base;
    for (uint64_t end = clock_ms() + LINGER_MS; (base->now_ms = clock_ms()) < end; sched_yield()) {
        /* First, to learn who has gone before us. */
        if (ofi_poll(base) < 0)
            return;
        bool done = can_close(endpoint);
        for (reltap_peer *each = base->peers; each; each = each->next) {
            struct ofi_peer *peer = (struct ofi_peer *)each;
            bool told = take_leave(peer);
            /* No sooner, since a cancelled receive looks like a lost connection. */
            if (endpoint->crashes_in_bulk && (told || !peer->report_due))
                cancel_bulk(peer);
            done &= told;
        }
        if (done)
            return;
    }
}

static void for_all_frames(struct ofi_endpoint *endpoint, void (*action)(struct frames *))
{
    action(&endpoint->landings);
    for (reltap_peer *peer = endpoint->base.peers; peer; peer = peer->next)
        action(&((struct ofi_peer *)peer)->frames);
    for (reltap_peer *peer = endpoint->base.ended_peers; peer; peer = peer->next)
        action(&((struct ofi_peer *)peer)->frames);
}

/* Moves what came before we connected into the inbox, or drops it if there is none. */
static void move_early_frames(struct ofi_peer *peer)
{
    for (unsigned slot = 0; slot < WINDOW; slot++) {
        if (peer->early[slot] && peer->frames.frame)
            memcpy(&peer->frames.frame[FIRST_INBOX_FRAME + slot], peer->early[slot],
                   peer->inbox_length[slot]);
        free(peer->early[slot]);
        peer->early[slot] = NULL;
    }
}

static void close_endpoint(reltap_endpoint *base)
{
    struct ofi_endpoint *endpoint = (struct ofi_endpoint *)base;
    /* In a child, closing libfabric's objects would end the parent's connections. */
    if (!endpoint_inherited(base)) {
        if (base->peers)
            linger(base);
        /* Left open and never polled, the provider touches neither frames nor buffers again. */
        bool closing = can_close(endpoint);
        if (closing && !endpoint->sibling)
            ofi_close_endpoint(endpoint);
        reltap_cache_close(endpoint->cache);
        for_all_frames(endpoint, ofi_unregister_frames);
        if (closing)
            (endpoint->sibling ? ofi_close_sibling : ofi_close_fabric)(endpoint);
        for_all_frames(endpoint, ofi_unmap_frames);
    }
    for (reltap_peer *peer = base->peers; peer; peer = peer->next)
        move_early_frames((struct ofi_peer *)peer);
    reltap_close(endpoint->session);
    reltap_ofi_close(endpoint->registrar);
}

static int connect_peer(reltap_peer *base, const struct address *address)
{
    struct ofi_peer *peer = (struct ofi_peer *)base;
    struct ofi_endpoint *endpoint = ofi_endpoint_of(peer);
    int error = peer->frames.frame ? 0 : ofi_map_frames(endpoint, &peer->frames, PEER_FRAMES);
    if (error)
        return error;
    move_early_frames(peer);
    if ((error = ofi_link_siblings(endpoint, address->id)))
        return error;
    int count = fi_av_insert(endpoint->addresses, address->name, 1, &peer->address, 0, NULL);
    if (count != 1)
        return ofi_error(count < 0 ? count : -FI_EADDRNOTAVAIL, "use the peer's address");
    peer->alive_ms = clock_ms();
    return 0;
}

static bool has_part(const struct ofi_peer *peer)
{
    unsigned slot = peer->taken % WINDOW;
    return peer->inbox_length[slot] &&
           peer->frames.frame[FIRST_INBOX_FRAME + slot].kind == FRAME_PART;
}

/* A failed peer gets nothing more. One that is merely gone may have left messages. */
static void wind_down(struct ofi_peer *peer)
{
    struct ofi_endpoint *endpoint = ofi_endpoint_of(peer);
    reltap_peer *base = &peer->base;
    if (!peer->failed_ms) {
        peer->failed_ms = clock_ms();
        cancel_bulk(peer);
    }
    bool settled = take_leave(peer) && !peer->in.post.busy && !peer->out.post.busy;
    /* Providers forget to complete some operations on a lost connection. On a live one they may
     * still be filling the user's buffer. */
    bool filling = peer->in.post.busy && base->error != -ECONNRESET;
    if (filling || (!settled && endpoint->base.now_ms < peer->failed_ms + GRACE_MS))
        return;
    ofi_let_go(endpoint, &peer->out);
    peer_end_queue(base, &base->sends);
    if (base->error == -ECONNRESET && has_part(peer))
        return;
    ofi_let_go(endpoint, &peer->in);
    peer_end_queue(base, &base->receives);
    if (!has_frames_posted(peer))
        ofi_unmap_frames(&peer->frames);
}

static void advance(reltap_peer *base)
{
    struct ofi_peer *peer = (struct ofi_peer *)base;
    if (base->receives.error)
        return;
    if (base->error != -EPROTO)
        ofi_take_frames(peer);
    ofi_send_frames(peer);
    if (base->error)
        wind_down(peer);
    else
        ofi_send_report(peer);
}

static void progress(reltap_peer *base)
{
    struct ofi_peer *peer = (struct ofi_peer *)base;
    uint64_t now = base->endpoint->now_ms;
    bool waiting = base->sends.first || base->receives.first;
    uint64_t patience = waiting ? PROBE_MS : IDLE_PROBE_MS;
    if ((waiting || peer->reached) && now >= peer->alive_ms + (patience << peer->unanswered)) {
        peer->alive_ms = now;
        peer->unanswered++;
        peer->report_due = true;
    }
    advance(base);
}

static int count(reltap_endpoint *base)
{
    reltap_cache *cache = ((struct ofi_endpoint *)base)->cache;
    reltap_cache_statistics counted = {.size = sizeof counted};
    int error = cache ? reltap_cache_get_statistics(cache, &counted) : 0;
    base->statistics.cache_hits = counted.hits;
    base->statistics.cache_misses = counted.misses;
    return error;
}

const struct transport ofi_transport = {
    .name = "ofi",
    .endpoint_size = sizeof(struct ofi_endpoint),
    .peer_size = sizeof(struct ofi_peer),
    .open = open_endpoint,
    .close = close_endpoint,
    .connect = connect_peer,
    .push = advance,
    .pull = advance,
    .poll = ofi_poll,
    .progress = progress,
    .count = count,
};
