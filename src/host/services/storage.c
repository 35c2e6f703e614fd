/* A thread record's `storage` field holds a number that is that record's for good, and each storage
 * is a table of blocks by that number. So a block outlives its thread just as the record does. */
#include "host/services/storage.h"

#include "base/error.h"
#include "base/thread.h"
#include "host/services/memory.h"

#include <errno.h>
#include <string.h>

enum { ROW = 512, ROWS = 2048, CACHE_LINE = 64 };

/* Only the thread that has the record writes its slot, signal handlers included. */
struct slot {
    _Alignas(16) uint32_t generation; /* the record's, when the block was last zeroed */
    uint32_t retiring;                /* the record's generation, when `retire` was last called */
    bool entered;
    _Alignas(16) char block[];
};

/* A row or a slot is published once, with release order, and stays as long as the pool. */
struct reltap_storage {
    reltap_pool *pool;
    reltap_storage_options options;
    struct slot *first_row[ROW], **rows[ROWS];
};

int storage_open(reltap_session *session, const reltap_storage_options *given,
                 reltap_storage **storage)
{
    reltap_pool *pool;
    reltap_storage_options options;
    int status = service_open(session, storage, &pool);
    if (status == 0)
        status = struct_read(&options, sizeof options, given, "reltap_storage_options");
    if (status < 0)
        return status;
    if (!(*storage = memory_allocate(pool, sizeof **storage)))
        return fail_with(ENOMEM, "no memory for per-thread storage");
    (*storage)->pool = pool;
    (*storage)->options = options;
    (*storage)->rows[0] = (*storage)->first_row;
    return 0;
}

static struct slot **find_place(reltap_storage *storage, struct thread *self)
{
    static uintptr_t numbered;
    if (!self->storage)
        self->storage = (void *)ADD(numbered, 1, RELAXED);
    uintptr_t number = (uintptr_t)self->storage;
    if (number / ROW >= ROWS)
        return NULL;
    struct slot **row = LOAD(storage->rows[number / ROW], ACQUIRE), **fresh;
    if (!row && (fresh = memory_allocate(storage->pool, ROW * sizeof(void *)))) {
        if (CAS(storage->rows[number / ROW], &row, fresh))
            row = fresh;
        else
            memory_free(storage->pool, fresh);
    }
    return row ? &row[number % ROW] : NULL;
}

/* Whether a slot, which may be NULL, has been zeroed for this thread. */
RACY static bool is_ready(const struct slot *slot, const struct thread *self)
{
    return slot && slot->generation == self->generation;
}

/* The slot's last owner is dead, which orders its writes before these in a way that
 * ThreadSanitizer cannot see. */
RACY static struct slot *take_slot(reltap_storage *storage, struct thread *self)
{
    struct slot **place = find_place(storage, self), *slot = place ? *place : NULL;
    if (!place || is_ready(slot, self))
        return slot;
    if (slot && storage->options.retire) {
        if (slot->retiring == self->generation) /* `retire` has run into a hook or a callback */
            return NULL;
        slot->retiring = self->generation;
        storage->options.retire(slot->block, storage->options.data);
    }
    for (size_t i = 0; slot && i < storage->options.bytes; i++)
        ((volatile char *)slot->block)[i] = 0;
    /* The padding keeps two threads' blocks off one cache line. */
    size_t bytes = sizeof *slot + storage->options.bytes + CACHE_LINE;
    if (!slot && !(slot = memory_allocate(storage->pool, bytes)))
        return NULL;
    slot->generation = self->generation;
    slot->entered = false;
    STORE(*place, slot, RELEASE);
    return slot;
}

/* On a thread's first use signals wait, or a handler could find the block half made. */
NOINLINE RACY static void *get_slowly(reltap_storage *storage)
{
    struct thread *self = thread_self();
    if (!self)
        return NULL;
    uintptr_t number = (uintptr_t)self->storage;
    struct slot **row = number / ROW < ROWS ? LOAD(storage->rows[number / ROW], ACQUIRE) : NULL;
    if (row && is_ready(row[number % ROW], self))
        return row[number % ROW]->block;
    int saved_errno = errno;
    uint64_t mask = sys_mask_signals(ALL_SIGNALS);
    struct slot *slot = take_slot(storage, self);
    sys_mask_signals(mask);
    errno = saved_errno;
    return slot ? slot->block : NULL;
}

RACY void *storage_get(reltap_storage *storage)
{
    const struct thread *self = this_thread;
    uintptr_t number = likely(self) ? (uintptr_t)self->storage : ROW; /* 0 has no slot */
    struct slot *slot = likely(number < ROW) ? storage->first_row[number] : NULL;
    return likely(is_ready(slot, self)) ? slot->block : get_slowly(storage);
}

RACY static void *enter(reltap_storage *storage)
{
    void *block = storage_get(storage);
    if (!block || CONTAINER(block, struct slot, block)->entered)
        return NULL;
    CONTAINER(block, struct slot, block)->entered = true;
    return block;
}

RACY static void leave(void *block)
{
    if (block)
        CONTAINER(block, struct slot, block)->entered = false;
}

static void each(reltap_storage *storage, reltap_block_fn visit, void *data)
{
    for (size_t i = 0; i < ROWS; i++) {
        struct slot **row = LOAD(storage->rows[i], ACQUIRE);
        for (size_t j = 0; row && j < ROW; j++) {
            struct slot *slot = LOAD(row[j], ACQUIRE);
            if (slot)
                visit(slot->block, data);
        }
    }
}

const reltap_threads_service THREADS_SERVICE = {
    .size = sizeof THREADS_SERVICE,
    .open = storage_open,
    .get = storage_get,
    .enter = enter,
    .leave = leave,
    .each = each,
};
