/* The shared memory that carries one direction between two endpoints.
 *
 * It is a sealed memfd. So it has no name to open or to leave behind, it lasts while either side
 * maps it, and neither can shrink it under the other.
 *
 * The sender fills box (n % BOX_COUNT), and any part of the ring that the box refers to, and then
 * stores n + 1 in its `sequence` (release). The receiver polls that word (acquire), and when it is
 * done with both stores n + 1 in `taken` (release). Each side keeps its own copy of the counters,
 * reads what the other wrote only once, and checks it. */
#ifndef TRANSPORTS_SHM_SEGMENT_H
#define TRANSPORTS_SHM_SEGMENT_H

#include <stdalign.h>
#include <stdatomic.h>
#include <stdint.h>

enum {
    LINE = 64,
    LINE_PAIR = 128, /* CPUs fetch lines in pairs */
    BOX_COUNT = 256,
    BOX_BYTES = 48,
    RING_BYTES = 128 << 10
};

enum box_kind {
    BOX_INLINE = 1, /* the whole message is in `bytes` */
    BOX_PART,       /* its next `part` bytes are in the ring, after the previous part's last line */
    BOX_OFFER       /* it is at `address` in the sender, who waits until the box is taken */
};

struct box {
    alignas(LINE) _Atomic uint32_t sequence;
    uint32_t kind;
    uint64_t length; /* of the whole message */
    union {
        char bytes[BOX_BYTES];
        uint64_t part;
        uint64_t address;
    };
};

struct segment {
    /* The sender's. A single copy counts only if it reads the same `cookie` at `home`, the
     * segment's address in the sender: a process that was given its pid has no such thing. */
    uint64_t cookie;
    uint64_t home;
    int64_t xpmem_id; /* 0 if it exports nothing */
    /* Stored before the sender takes back an offered buffer, and so loaded after copying one. */
    _Atomic uint32_t closed;
    alignas(LINE_PAIR) _Atomic uint64_t polls; /* for the answer to an offer; only ever a hint */

    /* The receiver's. The others are stored before `taken`. */
    alignas(LINE_PAIR) _Atomic uint64_t taken;
    _Atomic uint64_t ring_taken;
    _Atomic uint64_t refused;   /* n + 1 of the latest offer that must come by the ring instead */
    _Atomic uint32_t no_offers; /* and so would all others */

    alignas(LINE_PAIR) struct box boxes[BOX_COUNT];
    alignas(LINE_PAIR) char ring[RING_BYTES];
};

static inline uint64_t whole_lines(uint64_t bytes)
{
    return (bytes + LINE - 1) & ~(uint64_t)(LINE - 1);
}

/* Returns a descriptor for the receiver. */
int segment_create(int64_t xpmem_id, struct segment **segment);

/* Maps a descriptor from a sender, and sets errno if it fails. No child inherits a mapping. */
struct segment *segment_map(int fd);

void segment_unmap(struct segment *segment);

#endif
