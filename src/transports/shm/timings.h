/* Chooses how a large message from one peer is copied, by timing both ways on real messages.
 *
 * Which is faster depends on the CPU's caches, on how far apart the two cores are, and on whether
 * the sender has just written the bytes. So the choice is made for each peer and each power of two
 * of the size, and the slower way is tried again now and then. */
#ifndef TRANSPORTS_SHM_TIMINGS_H
#define TRANSPORTS_SHM_TIMINGS_H

#include <stdint.h>

enum copy_way {
    WAY_SINGLE, /* the receiver copies from the sender's buffer */
    WAY_SHARED  /* each side copies once, at the same time, through the ring */
};

/* Smaller messages are always copied once. Larger ones are timed together with TIMED_UNTIL. */
enum { SIZE_CLASSES = 9, TIMED_FROM = 64 << 10, TIMED_UNTIL = TIMED_FROM << (SIZE_CLASSES - 1) };

/* Starts zeroed. */
struct timings {
    struct size_class {
        uint32_t messages;
        uint32_t ns_per_mib[2]; /* by copy_way; 0 until it has been timed */
    } classes[SIZE_CLASSES];
};

/* Call once for each message. */
enum copy_way timings_choose(struct timings *timings, uint64_t length);
void timings_add(struct timings *timings, uint64_t length, enum copy_way way, uint64_t ns);

#endif
