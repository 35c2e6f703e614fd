#include "transports/shm/segment.h"

#include <errno.h>
#include <fcntl.h>
#include <signal.h>
#include <sys/mman.h>
#include <sys/stat.h>
#include <unistd.h>

#include "base/write.h"
#include "transports/transport.h"

enum { SEALS = F_SEAL_SHRINK | F_SEAL_GROW | F_SEAL_SEAL };

struct segment *segment_map(int fd)
{
    struct stat status;
    int seals = fcntl(fd, F_GET_SEALS);
    if (seals < 0 || (seals & SEALS) != SEALS || fstat(fd, &status) != 0 ||
        status.st_size != sizeof(struct segment)) {
        errno = EPROTO;
        return NULL;
    }
    void *segment = mmap(NULL, sizeof(struct segment), PROT_READ | PROT_WRITE, MAP_SHARED, fd, 0);
    if (segment == MAP_FAILED)
        return NULL;
    madvise(segment, sizeof(struct segment), MADV_DONTFORK);
    return segment;
}

/* RLIMIT_FSIZE covers a memfd too. */
static bool set_size(int fd)
{
    struct held_signals held = hold_write_signals();
    bool done = ftruncate(fd, sizeof(struct segment)) == 0;
    release_write_signals(held, done ? 0 : SIGXFSZ);
    return done;
}

int segment_create(int64_t xpmem_id, struct segment **segment)
{
    uint64_t cookie;
    int error = random_word(&cookie);
    if (error)
        return error;
    int fd = keep_descriptor(memfd_create("reltap-shm", MFD_CLOEXEC | MFD_ALLOW_SEALING));
    if (fd < 0)
        return transport_errno("create a segment");
    struct segment *made = NULL;
    if (fchmod(fd, S_IRUSR | S_IWUSR) != 0 || !set_size(fd) || fcntl(fd, F_ADD_SEALS, SEALS) != 0 ||
        !(made = segment_map(fd))) {
        error = transport_errno("set up a segment");
        close(fd);
        return error;
    }
    made->cookie = cookie;
    made->home = (uintptr_t)made;
    made->xpmem_id = xpmem_id;
    *segment = made;
    return fd;
}

void segment_unmap(struct segment *segment)
{
    if (segment)
        munmap(segment, sizeof *segment);
}
