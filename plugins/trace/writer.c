#include "writer.h"

#include "base/helper_thread.h"
#include "base/sys.h"

#include <limits.h>
#include <time.h>

enum { TICK_NS = 2000000, TICKS_A_SECOND = 1000000000 / TICK_NS };

static void wait_a_tick(void)
{
    sys2(SYS_nanosleep, (long)&(struct timespec){.tv_nsec = TICK_NS}, 0);
}

/* Returns the bytes written. */
static size_t write_batch(struct writer *writer)
{
    if (writer->sent == writer->length) {
        /* A pipe keeps small writes whole, so that processes do not mix their lines. */
        size_t limit = writer->sink.is_file ? MAX_BATCH : PIPE_BUF;
        writer->length = queue_take(&writer->queue, writer->batch, limit);
        writer->sent = 0;
    }
    size_t left = writer->length - writer->sent;
    size_t count = left ? sink_write(&writer->sink, writer->batch + writer->sent, left) : 0;
    writer->sent += count;
    return count;
}

/* Bounded, so that a thread is not kept writing for the others. */
static size_t drain(struct writer *writer)
{
    enum { MAX_BATCHES = 32 };
    size_t total = 0;
    for (int i = 0; i < MAX_BATCHES && !atomic_flag_test_and_set(&writer->busy); i++) {
        size_t count = write_batch(writer);
        /* Finding nothing is no reason to stop: a line added since was left to us. */
        bool refused = !count && writer->sent < writer->length;
        atomic_flag_clear(&writer->busy);
        total += count;
        if (refused || !queue_used(&writer->queue))
            break;
    }
    return total;
}

bool writer_add(struct writer *writer, const char *line, size_t length)
{
    bool added = queue_add(&writer->queue, line, length);
    if (!writer->in_background)
        drain(writer);
    return added;
}

static void *write_in_background(void *argument)
{
    struct writer *writer = argument;
    for (unsigned ticks = 0; writer->in_background;) {
        if (drain(writer) > MAX_BATCH)
            continue;
        wait_a_tick();
        if (++ticks % (TICKS_A_SECOND / 10) == 0 && program_has_ended())
            writer->in_background = false;
    }
    drain(writer);
    return NULL;
}

void writer_start_thread(struct writer *writer)
{
    writer->in_background = true;
    writer->has_thread =
        helper_thread_start(&writer->thread, "reltap/trace", write_in_background, writer) == 0;
    if (!writer->has_thread)
        writer->in_background = false;
}

void writer_stop_thread(struct writer *writer)
{
    writer->in_background = false;
    if (writer->has_thread)
        pthread_join(writer->thread, NULL);
    writer->has_thread = false;
}

/* True if nothing is waiting or nothing more can be written. */
static bool is_settled(struct writer *writer, bool *empty)
{
    if (atomic_flag_test_and_set(&writer->busy))
        return false;
    *empty = writer->sent == writer->length && !queue_used(&writer->queue);
    bool settled = *empty || writer->sink.error || sink_is_gone(&writer->sink);
    atomic_flag_clear(&writer->busy);
    return settled;
}

bool writer_flush(struct writer *writer)
{
    bool empty = false;
    for (unsigned idle = 0; idle < TICKS_A_SECOND; idle++) {
        while (drain(writer))
            idle = 0;
        if (is_settled(writer, &empty))
            break;
        wait_a_tick();
    }
    return empty;
}

uint64_t writer_abandon(struct writer *writer)
{
    uint64_t lines = 0;
    /* It stays set for good. If it is set already, exit was called in the middle of a write. */
    if (atomic_flag_test_and_set(&writer->busy))
        return 0;
    do {
        for (; writer->sent < writer->length; writer->sent++)
            lines += writer->batch[writer->sent] == '\n';
        writer->sent = 0;
    } while ((writer->length = queue_take(&writer->queue, writer->batch, MAX_BATCH)));
    return lines;
}

void writer_reset(struct writer *writer)
{
    queue_clear(&writer->queue);
    writer->length = writer->sent = 0;
    writer->in_background = writer->has_thread = false;
    atomic_flag_clear(&writer->busy);
}
