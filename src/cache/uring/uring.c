/* The io_uring registrar: hands out the slots of a sparse buffer table. */
#include <reltap/uring.h>

#include "base/sized.h"

#include <errno.h>
#include <liburing.h>
#include <pthread.h>
#include <reltap/session.h>
#include <stdlib.h>
#include <unistd.h>

enum { DEFAULT_SLOTS = 1024, MAX_SLOTS = 16384, OLDEST_LIMIT = 1 << 30 };

struct reltap_uring {
    struct io_uring *ring;
    pid_t owner;
    pthread_mutex_t lock; /* over the rest; the child of a fork never takes it */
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
    default:
        return "the kernel refused the ring a buffer table";
    }
}

int reltap_uring_open(struct io_uring *ring, const reltap_uring_options *options,
                      reltap_uring **opened)
{
    if (!ring || !opened)
        return fail(EINVAL, "reltap_uring_open: `ring` or `uring` is NULL");
    int slots = read_slots(options);
    if (slots < 0)
        return slots;
    reltap_uring *uring = malloc(sizeof *uring + slots * sizeof *uring->vacant);
    if (!uring)
        return fail(ENOMEM, "reltap_uring_open: no memory for the registrar");
    int result = io_uring_register_buffers_sparse(ring, slots);
    if (result < 0) {
        free(uring);
        return fail(-result, why_no_table(-result));
    }
    *uring = (reltap_uring){.ring = ring, .owner = getpid()};
    pthread_mutex_init(&uring->lock, NULL);
    while (slots > 0)
        uring->vacant[uring->vacancies++] = --slots;
    *opened = uring;
    return 0;
}

int reltap_uring_close(reltap_uring *uring)
{
    if (uring && uring->owner == getpid()) {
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
    if (uring->owner != getpid())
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
    return 0;
}

void reltap_uring_deregister(const reltap_region *region, void *data)
{
    reltap_uring *uring = data;
    if (!region || !uring || uring->owner != getpid())
        return;
    /* Should this fail, the slot's next buffer still replaces the old one. */
    fill_slot(uring, region->key, NULL, 0);
    vacate_slot(uring, region->key);
}
