/* Lines waiting to be written: any thread or signal handler adds, and one at a time takes. */
#ifndef TRACE_QUEUE_H
#define TRACE_QUEUE_H

#include <stdatomic.h>
#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

/* A ring of bytes, all zero outside [tail, head). Adding reserves room by moving `head` and stores
 * the line's first byte last, so a line is whole once that byte is not zero. Taking zeroes a line
 * before moving `tail` past it. Those steps are sequentially consistent, so whoever adds a line
 * and finds a taker at work may count on the taker's next queue_used to see it. */
struct queue {
    _Atomic uint64_t head, tail;
    size_t capacity; /* a power of two */
    char *bytes;
};

/* A line has one newline, at its end, and no NUL. False if there is no room. */
bool queue_add(struct queue *queue, const char *line, size_t length);

/* Takes whole lines, up to `capacity` bytes, and returns their length. */
size_t queue_take(struct queue *queue, char *lines, size_t capacity);

size_t queue_used(struct queue *queue);

/* Only while no other thread uses it. */
void queue_clear(struct queue *queue);

#endif
