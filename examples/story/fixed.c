/* Writes messages to a file in memory through io_uring's fixed buffers. */
#include "device.h"

#include <errno.h>
#include <liburing.h>
#include <reltap/session.h>
#include <reltap/uring.h>
#include <string.h>
#include <sys/mman.h>
#include <unistd.h>

static struct io_uring ring;
static int file;
static char arrived[MESSAGE];

static long send_fixed(const reltap_region *region, const char *message)
{
    struct io_uring_sqe *sqe = io_uring_get_sqe(&ring);
    io_uring_prep_write_fixed(sqe, file, message, MESSAGE, 0, (int)region->key);
    struct io_uring_cqe *cqe;
    int result = io_uring_submit(&ring);
    if (result < 0 || (result = io_uring_wait_cqe(&ring, &cqe)) < 0)
        return result;
    result = cqe->res;
    io_uring_cqe_seen(&ring, cqe);
    if (result != MESSAGE || pread(file, arrived, MESSAGE, 0) != MESSAGE)
        return result < 0 ? result : -EIO;

    long wrong = 0;
    for (size_t i = 0; i < MESSAGE; i++)
        wrong += arrived[i] != message[i];
    return wrong;
}

const char *open_fixed_buffers(struct device *device)
{
    file = memfd_create("story", MFD_CLOEXEC);
    int result = file < 0 ? -errno : io_uring_queue_init(1, &ring, 0);
    if (result < 0)
        return strerror(-result);

    reltap_uring *uring;
    if (reltap_uring_open(&ring, NULL, &uring) < 0)
        return reltap_error();
    reltap_cache_options options = {.size = sizeof options,
                                    .register_region = reltap_uring_register,
                                    .deregister_region = reltap_uring_deregister,
                                    .data = uring};

    *device = (struct device){options, send_fixed};
    return NULL;
}
