/* The io_uring registrar: hands out the slots of a sparse buffer table. */
#include <reltap/uring.h>

#include "base/fork.h"
#include "base/sized.h"
#include "cache/registrar.h"

#include <errno.h>
#include <liburing.h>
#include <pthread.h>
#include <reltap/session.h>
#include <stdlib.h>
#include <string.h>

enum { DEFAULT_SLOTS = 1024, MAX_SLOTS = 16384, OLDEST_LIMIT = 1 << 30 };

struct reltap_uring {
    struct io_uring *ring; /* the program's, or `bare` */
    struct io_uring bare;  /* a descriptor, which is all that liburing needs to register */
    uint32_t generation;   /* of the process that opened it */
    pthread_mutex_t lock;  /* over the rest; the child of a fork never takes it */
    uint32_t vacancies;
    uint32_t vacant[];
};

static int fail(int code, const char *message)
{
    return reltap_set_error(-code, message);
}

static int read_slots(const reltap_uring_options *given)
{
    reltap_uring_options options;
    int error = struct_read(&options, sizeof options, given, "reltap_uring_options");
    if (error)
        return error;
    if (options.entries > MAX_SLOTS)
        return fail(EINVAL, "reltap_uring_options: a ring has at most 16384 `entries`");
    return options.entries ? (int)options.entries : DEFAULT_SLOTS;
}

static const char *why_no_table(int code)
{
    switch (code) {
    case EBUSY:
        return "the ring has a buffer table already";
    case EINVAL:
        return "this kernel has no sparse buffer tables: they need Linux 5.19";
    case EBADF:
    case EOPNOTSUPP:
        return "the descriptor is not an io_uring's";
    default:
        return "the kernel refused the ring a buffer table";
    }
}

/* `ring` is NULL if there is only a descriptor. */
static int open_registrar(struct io_uring *ring, int descriptor,
                          const reltap_uring_options *options, reltap_uring **opened)
{
    int slots = read_slots(options);
    if (slots < 0)
        return slots;
    reltap_uring *uring = malloc(sizeof *uring + slots * sizeof *uring->vacant);
    if (!uring)
        return fail(ENOMEM, "reltap_uring_open: no memory for the registrar");
    *uring = (reltap_uring){.ring = ring ? ring : &uring->bare,
                            .bare.ring_fd = descriptor,
                            .generation = fork_generation()};
    int result = io_uring_register_buffers_sparse(uring->ring, slots);
    if (result < 0) {
        free(uring);
        return fail(-result, why_no_table(-result));
    }
    pthread_mutex_init(&uring->lock, NULL);
    while (slots > 0)
        uring->vacant[uring->vacancies++] = --slots;
    *opened = uring;
    return 0;
}

int reltap_uring_open(struct io_uring *ring, const reltap_uring_options *options,
                      reltap_uring **uring)
{
    if (!ring || !uring)
        return fail(EINVAL, "reltap_uring_open: `ring` or `uring` is NULL");
    return open_registrar(ring, -1, options, uring);
}

int reltap_uring_open_descriptor(int ring, const reltap_uring_options *options,
                                 reltap_uring **uring)
{
    if (ring < 0)
        return fail(EBADF, why_no_table(EBADF));
    if (!uring)
        return fail(EINVAL, "reltap_uring_open_descriptor: `uring` is NULL");
    return open_registrar(NULL, ring, options, uring);
}

int reltap_uring_close(reltap_uring *uring)
{
    if (uring && uring->generation == fork_generation()) {
        int result = io_uring_unregister_buffers(uring->ring);
        if (result < 0)
            return fail(-result, "the kernel refused to remove the ring's buffer table");
        pthread_mutex_destroy(&uring->lock);
    }
    free(uring);
    return 0;
}

static int take_slot(reltap_uring *uring)
{
    pthread_mutex_lock(&uring->lock);
    int slot = uring->vacancies ? (int)uring->vacant[--uring->vacancies] : -1;
    pthread_mutex_unlock(&uring->lock);
    return slot;
}

static void vacate_slot(reltap_uring *uring, uint32_t slot)
{
    pthread_mutex_lock(&uring->lock);
    uring->vacant[uring->vacancies++] = slot;
    pthread_mutex_unlock(&uring->lock);
}

static int fill_slot(reltap_uring *uring, uint32_t slot, void *address, size_t length)
{
    struct iovec buffer = {address, length};
    return io_uring_register_buffers_update_tag(uring->ring, slot, &buffer, NULL, 1);
}

/* How large a buffer may be is left to the kernel, which has no error of its own for too large. */
static const char *why_no_buffer(int code, uint64_t length)
{
    if ((code == EFAULT || code == EINVAL) && length > OLDEST_LIMIT)
        return "the range is more than this kernel takes in one fixed buffer (1 GiB in older "
               "ones), "
               "or is not all writable memory";
    switch (code) {
    case ENOMEM:
        return "pinning these pages would pass RLIMIT_MEMLOCK (ulimit -l)";
    case EFAULT:
    case EOPNOTSUPP:
        return "a fixed buffer must be writable memory that is no disk file's";
    case EEXIST:
        return "the ring has IORING_SETUP_SINGLE_ISSUER, and this thread is not its issuer";
    default:
        return "the kernel refused the fixed buffer";
    }
}

int reltap_uring_register(reltap_region *region, void *data)
{
    reltap_uring *uring = data;
    if (!region || !uring)
        return fail(EINVAL, "reltap_uring_register: `region` or `uring` is NULL");
    if (uring->generation != fork_generation())
        return fail(EPERM, "the ring is the parent process's: open another after fork");
    int slot = take_slot(uring);
    if (slot < 0)
        return fail(ENOSPC, "every slot of the ring's buffer table is taken");
    int result = fill_slot(uring, slot, region->address, region->length);
    if (result < 0) {
        vacate_slot(uring, slot);
        return fail(-result, why_no_buffer(-result, region->length));
    }
    region->key = slot;
    mark_survives_fork(region); /* since Linux 5.12, fork gives the child a copy of a pinned page */
    return 0;
}

void reltap_uring_deregister(const reltap_region *region, void *data)
{
    reltap_uring *uring = data;
    if (!region || !uring || uring->generation != fork_generation())
        return;
    /* Should this fail, the slot's next buffer still replaces the old one. */
    int result = fill_slot(uring, region->key, NULL, 0);
    if (result < 0)
        fail(-result, result == -EEXIST ? why_no_buffer(EEXIST, 0) : strerror(-result));
    vacate_slot(uring, region->key);
}
