#include "ring.h"

#include <liburing.h>
#include <string.h>
#include <sys/mman.h>
#include <unistd.h>

static struct io_uring ring;
static int ends[2];

int ring_open(unsigned slots)
{
    if (ring.ring_fd)
        io_uring_queue_exit(&ring);
    else if (pipe(ends))
        return -errno;
    int result = io_uring_queue_init(4, &ring, 0);
    if (!result && slots)
        result = io_uring_register_buffers_sparse(&ring, slots);
    return result ? result : ring.ring_fd;
}

int ring_pin(unsigned slot, void *address, size_t length)
{
    int result = io_uring_register_buffers_update_tag(&ring, slot, &(struct iovec){address, length},
                                                      NULL, 1);
    return result < 0 ? result : 0;
}

int ring_send(unsigned slot, const void *address)
{
    struct io_uring_cqe *completion;
    io_uring_prep_write_fixed(io_uring_get_sqe(&ring), ends[1], address, 1, 0, (int)slot);
    io_uring_submit(&ring);
    int result = io_uring_wait_cqe(&ring, &completion);
    if (result)
        return result;
    result = completion->res;
    io_uring_cqe_seen(&ring, completion);
    unsigned char byte;
    return result == 1 && read(ends[0], &byte, 1) == 1 ? byte : result;
}

void *ring_fresh_pages(void *address, size_t length, int byte)
{
    int flags = MAP_PRIVATE | MAP_ANONYMOUS | (address ? MAP_FIXED : 0);
    return memset(mmap(address, length, PROT_READ | PROT_WRITE, flags, -1, 0), byte, length);
}

void *ring_shared_pages(size_t length)
{
    return mmap(NULL, length, PROT_READ | PROT_WRITE, MAP_SHARED | MAP_ANONYMOUS, -1, 0);
}
