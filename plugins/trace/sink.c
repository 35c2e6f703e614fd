#include "sink.h"

#include "common/file_name.h"

#include <errno.h>
#include <fcntl.h>
#include <linux/magic.h>
#include <poll.h>
#include <sched.h>
#include <stdint.h>
#include <string.h>
#include <sys/syscall.h>
#include <sys/vfs.h>
#include <time.h>
#include <unistd.h>

/* Two of the file's bytes serve as locks: one is held to move its end, and the other is shared by
 * all who have it open. Where locks do not work, each process takes itself to be alone. */
enum { END_LOCK, PRESENCE_LOCK };

static bool set_lock(int file, int byte, short type)
{
    struct flock lock = {.l_type = type, .l_start = byte, .l_len = 1};
    return syscall(SYS_fcntl, file, F_OFD_SETLK, &lock) == 0 ||
           (errno != EAGAIN && errno != EACCES);
}

/* Its holder may be stopped, so this gives up. */
static bool lock_end(int file, int tries)
{
    while (!set_lock(file, END_LOCK, F_WRLCK)) {
        if (!--tries)
            return false;
        sched_yield();
    }
    return true;
}

static bool others_present(int file)
{
    struct flock lock = {.l_type = F_WRLCK, .l_start = PRESENCE_LOCK, .l_len = 1};
    return fcntl(file, F_OFD_GETLK, &lock) == 0 && lock.l_type != F_UNLCK;
}

static int open_path(struct sink *sink, int flags)
{
    /* Reading too: a FIFO then opens without a reader. A trailer must be written over. */
    flags |= file_name_is_stream(sink->path) ? O_WRONLY | O_APPEND : O_RDWR;
    flags |= O_CLOEXEC | O_NOCTTY | O_NONBLOCK | (*sink->trailer ? 0 : O_APPEND);
    long file = syscall(SYS_openat, AT_FDCWD, sink->path, flags, 0666);
    if (file < 0)
        return -errno;
    held_take(&sink->held, (int)file);
    if (file_name_is_stream(sink->path))
        held_find_standard(&sink->held);
    sink->is_file = S_ISREG(sink->held.file.st_mode) && !file_name_is_stream(sink->path);
    return sink->held.descriptor < 0 ? -EMFILE : 0;
}

static int reopen(struct sink *sink)
{
    if (open_path(sink, 0) == 0 && sink->is_file)
        set_lock(sink->held.descriptor, PRESENCE_LOCK, F_RDLCK);
    return sink->held.descriptor;
}

static int begin_file(const struct sink *sink, int file)
{
    char start[MAX_HEADER + MAX_TRAILER];
    size_t length = strlen(sink->header);
    ssize_t found = pread(file, start, length, 0);
    bool ours = found == (ssize_t)length && memcmp(start, sink->header, length) == 0;
    if (ours || (found > 0 && others_present(file)))
        return 0;
    if (found > 0 && ftruncate(file, 0) != 0)
        return -errno;
    length = (size_t)(stpcpy(stpcpy(start, sink->header), sink->trailer) - start);
    long count = write_quietly(file, start, length, 0);
    return count < 0 ? (int)count : 0;
}

/* Standard error's own O_NONBLOCK is the program's, so a pipe or terminal is opened anew. */
static void open_stderr(struct sink *sink)
{
    held_take_stderr(&sink->held);
    if (!S_ISFIFO(sink->held.file.st_mode) && !isatty(STDERR_FILENO))
        return;
    int again = open("/proc/thread-self/fd/2", O_WRONLY | O_CLOEXEC | O_NOCTTY | O_NONBLOCK);
    if (again < 0)
        return;
    dup3(again, sink->held.descriptor, O_CLOEXEC);
    close(again);
}

int sink_open(struct sink *sink)
{
    enum { PATIENT = 100000 };
    sink->error = 0;
    if (!*sink->path) {
        open_stderr(sink);
        return 0;
    }
    int status = open_path(sink, O_CREAT), file = sink->held.descriptor;
    if (status < 0 || !sink->is_file)
        return status;
    if (lock_end(file, PATIENT))
        status = begin_file(sink, file);
    set_lock(file, PRESENCE_LOCK, F_RDLCK);
    set_lock(file, END_LOCK, F_UNLCK);
    return status;
}

/* A lock belongs to an open file, which fork leaves shared. */
void sink_inherit(struct sink *sink)
{
    if (sink->is_file || sink->held.standard)
        held_drop(&sink->held);
    if (sink->is_file)
        reopen(sink);
}

bool sink_is_remote(const struct sink *sink)
{
    enum { ZFS_MAGIC = 0x2fc12fc1 };
    static const uint32_t LOCAL[] = {EXT4_SUPER_MAGIC, XFS_SUPER_MAGIC, BTRFS_SUPER_MAGIC,
                                     F2FS_SUPER_MAGIC, ZFS_MAGIC,       OVERLAYFS_SUPER_MAGIC,
                                     TMPFS_MAGIC,      RAMFS_MAGIC};
    struct statfs system;
    if (!S_ISREG(sink->held.file.st_mode) || fstatfs(sink->held.descriptor, &system) != 0)
        return false;
    for (size_t i = 0; i < sizeof LOCAL / sizeof *LOCAL; i++)
        if ((uint32_t)system.f_type == LOCAL[i])
            return false;
    return true;
}

static long write_before_trailer(const struct sink *sink, int file, char *lines, size_t length)
{
    enum { HASTY = 64 };
    if (!lock_end(file, HASTY))
        return -EAGAIN;
    size_t extra = strlen(sink->trailer);
    memcpy(lines + length, sink->trailer, extra);
    off_t end = syscall(SYS_lseek, file, -(off_t)extra, SEEK_END);
    long count = end < 0 ? -errno : write_quietly(file, lines, length + extra, end);
    if (count >= 0 && (size_t)count < length + extra) {
        /* Leave the file as it was, which is valid. */
        syscall(SYS_ftruncate, file, end + (off_t)extra);
        write_quietly(file, sink->trailer, extra, end);
        count = -ENOSPC;
    }
    set_lock(file, END_LOCK, F_UNLCK);
    return count < 0 ? count : (long)length;
}

/* For a descriptor that we could not make non-blocking. */
static bool would_block(int descriptor)
{
    struct pollfd request = {.fd = descriptor, .events = POLLOUT};
    return syscall(SYS_ppoll, &request, 1, &(struct timespec){0}, NULL, 0) <= 0;
}

size_t sink_write(struct sink *sink, char *lines, size_t length)
{
    if (sink->error)
        return 0;
    int file = held_get(&sink->held);
    if (file < 0 && *sink->path && !file_name_is_stream(sink->path))
        file = reopen(sink);
    long count = -EAGAIN;
    if (file >= 0 && sink->is_file && *sink->trailer)
        count = write_before_trailer(sink, file, lines, length);
    else if (file >= 0 && (sink->is_file || !would_block(file)))
        count = write_quietly(file, lines, length, -1);
    if (count < 0 && count != -EAGAIN && count != -EINTR)
        sink->error = (int)-count;
    return count < 0 ? 0 : (size_t)count;
}
