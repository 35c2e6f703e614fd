#include "queue.h"

static char *place(const struct queue *queue, uint64_t position)
{
    return queue->bytes + (position & (queue->capacity - 1));
}

bool queue_add(struct queue *queue, const char *line, size_t length)
{
    uint64_t start = queue->head;
    do {
        /* Not a subtraction: a stale `start` may lie before the tail. */
        if (start + length >= queue->tail + queue->capacity)
            return false;
    } while (!atomic_compare_exchange_weak(&queue->head, &start, start + length));
    for (size_t i = 1; i < length; i++)
        *place(queue, start + i) = line[i];
    __atomic_store_n(place(queue, start), line[0], __ATOMIC_SEQ_CST);
    return true;
}

static bool is_whole(const struct queue *queue, uint64_t start)
{
    return __atomic_load_n(place(queue, start), __ATOMIC_SEQ_CST) != '\0';
}

size_t queue_take(struct queue *queue, char *lines, size_t capacity)
{
    uint64_t tail = queue->tail;
    size_t whole = 0;
    for (size_t i = 0; i < capacity && (i != whole || is_whole(queue, tail + i)); i++)
        if ((lines[i] = *place(queue, tail + i)) == '\n')
            whole = i + 1;
    for (size_t i = 0; i < whole; i++)
        __atomic_store_n(place(queue, tail + i), '\0', __ATOMIC_RELAXED);
    queue->tail = tail + whole;
    return whole;
}

size_t queue_used(struct queue *queue)
{
    uint64_t tail = queue->tail;
    return queue->head - tail;
}

void queue_clear(struct queue *queue)
{
    for (uint64_t position = queue->tail; position < queue->head; position++)
        *place(queue, position) = '\0';
    queue->tail = queue->head;
}
