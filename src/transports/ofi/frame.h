/* What ofi endpoints say to each other.
 *
 * Frames travel as untagged messages between buffers that stay registered. Data frames are
 * numbered, and a sender is never more than WINDOW of them ahead of what the receiver has taken, so
 * nothing piles up in the provider. A large message is only offered by a frame. Once the user has
 * a buffer for it, the receiver posts that and asks for as much as fits, which then comes as a
 * tagged message: never unexpected, never truncated. */
#ifndef TRANSPORTS_OFI_FRAME_H
#define TRANSPORTS_OFI_FRAME_H

#include <stddef.h>
#include <stdint.h>

enum { WINDOW = 16, FRAME_BYTES = 8 << 10 };

enum frame_kind {
    FRAME_PART = 1, /* the next bytes of a message */
    FRAME_OFFER,
    FRAME_REPORT /* not numbered: it holds the whole state, so a later one makes up for it */
};

/* Offers are named by their frame's number + 1. */
struct report {
    uint64_t offer;   /* of this offer, */
    uint64_t until;   /* the receiver has posted a buffer up to this byte */
    uint32_t probing; /* it would like to hear from us */
    uint32_t closed;
};

struct frame {
    uint64_t from, to; /* endpoint ids */
    uint64_t kind;
    uint64_t number;
    uint64_t length;  /* of the whole message */
    uint64_t taken;   /* how many data frames `from` has taken from `to` */
    uint64_t refused; /* the latest offer among them that must come in parts instead */
    union {
        char bytes[FRAME_BYTES];
        struct report report;
    };
};

enum { FRAME_HEADER = offsetof(struct frame, bytes) };

#endif
