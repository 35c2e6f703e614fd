#include "host/services/kept_file.h"

#include "base/sys.h"

#include <errno.h>
#include <fcntl.h>
#include <sys/stat.h>

/* Above the numbers that shells pick for themselves. */
enum { OUT_OF_THE_WAY = 300, AFTER_STANDARD = 3 };

int kept_file_copy(struct kept_file *kept, int descriptor)
{
    struct stat file = {0};
    long copy = sys2(SYS_fstat, descriptor, (long)&file);
    if (copy < 0)
        return (int)copy;
    kept_file_close(kept);
    STORE(kept->type, file.st_mode & S_IFMT, RELAXED);
    STORE(kept->device, file.st_dev, RELAXED);
    STORE(kept->inode, file.st_ino, RELAXED);
    copy = sys3(SYS_fcntl, descriptor, F_DUPFD_CLOEXEC, OUT_OF_THE_WAY);
    if (copy < 0)
        copy = sys3(SYS_fcntl, descriptor, F_DUPFD_CLOEXEC, AFTER_STANDARD);
    if (copy < 0)
        return -EMFILE;
    STORE(kept->descriptor, (int)copy, RELEASE);
    return 0;
}

bool kept_file_is(const struct kept_file *kept, int descriptor)
{
    struct stat now = {0};
    return descriptor >= 0 && sys2(SYS_fstat, descriptor, (long)&now) == 0 &&
           now.st_dev == LOAD(kept->device, RELAXED) && now.st_ino == LOAD(kept->inode, RELAXED);
}

int kept_file_get(const struct kept_file *kept)
{
    int descriptor = LOAD(kept->descriptor, SEQ_CST);
    return kept_file_is(kept, descriptor) ? descriptor : -1;
}

void kept_file_hold(struct kept_file *kept)
{
    ADD(kept->holds, 1, SEQ_CST);
}

/* Ends a hold, leaving `doomed`, unless it is 0, to be closed with the last. One that was waiting
 * then stays open. The count is 0 already if a signal handler forked during the hold. */
static void release_and_close(struct kept_file *kept, uint64_t doomed)
{
    uint64_t holds = LOAD(kept->holds, RELAXED), descriptor, left;
    do {
        descriptor = doomed ? doomed : holds >> 32;
        left = (uint32_t)holds > 1 ? descriptor << 32 | ((uint32_t)holds - 1) : 0;
    } while (!CAS(kept->holds, &holds, left));
    if (descriptor && !left)
        sys2(SYS_close, (long)descriptor, 0);
}

void kept_file_release(struct kept_file *kept)
{
    release_and_close(kept, 0);
}

void kept_file_after_fork(struct kept_file *kept)
{
    kept->holds &= ~(uint64_t)UINT32_MAX;
    kept_file_release(kept);
}

void kept_file_close(struct kept_file *kept)
{
    int descriptor = kept_file_get(kept);
    STORE(kept->descriptor, -1, SEQ_CST);
    kept_file_hold(kept);
    release_and_close(kept, descriptor < 0 ? 0 : (uint64_t)descriptor);
}
