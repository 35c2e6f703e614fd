/* Moves lines from the queue to the sink.
 *
 * Normally a thread that adds a line also writes what is waiting, unless another is doing so. A
 * line is so in the file before the program goes on, whatever ends it next, and the program gets
 * no thread that it did not start. Where a write could wait on a network, a thread does them. */
#ifndef TRACE_WRITER_H
#define TRACE_WRITER_H

#include "queue.h"
#include "sink.h"

#include <pthread.h>

enum { MAX_BATCH = 64 * 1024 };

struct writer {
    struct queue queue;
    atomic_bool in_background;
    bool has_thread;
    pthread_t thread;
    /* Whoever sets this owns what follows, and may take from the queue. */
    atomic_flag busy;
    struct sink sink;
    size_t length, sent; /* of `batch` */
    char batch[MAX_BATCH + MAX_TRAILER];
};

/* False if there is no room for the line. Safe in a RELEASE callback. */
bool writer_add(struct writer *writer, const char *line, size_t length);

/* If there is no thread to be had, writing goes on as before. */
void writer_start_thread(struct writer *writer);
void writer_stop_thread(struct writer *writer);

/* Writes what is waiting, for as long as the sink keeps taking some. False if any is left. */
bool writer_flush(struct writer *writer);

/* Ends all writing, and returns how many lines were left. */
uint64_t writer_abandon(struct writer *writer);

/* In a forked child: the lines that wait are the parent's to write. */
void writer_reset(struct writer *writer);

#endif
