#include "sink.h"

#include "base/sys.h"
#include "base/write.h"

#include <errno.h>
#include <fcntl.h>
#include <linux/magic.h>
#include <string.h>
#include <sys/stat.h>
#include <sys/vfs.h>
#include <unistd.h>

/* Two of the file's bytes serve as locks: one is held to move its end, and the other is shared by
 * all who have it open. Where locks do not work, each process takes itself to be alone.
 *
 * A forked child shares the open file. So the first lock belongs to a process, and keeps the child
 * out, while the second belongs to the open file, and stays while either has it. */
enum { END_LOCK, PRESENCE_LOCK };

static bool set_lock(int file, int byte, short type)
{
    struct flock lock = {.l_type = type, .l_start = byte, .l_len = 1};
    long status = sys3(SYS_fcntl, file, byte == END_LOCK ? F_SETLK : F_OFD_SETLK, (long)&lock);
    return status != -EAGAIN && status != -EACCES;
}

/* Its holder may be stopped, so this gives up. */
static bool lock_end(int file, int tries)
{
    while (!set_lock(file, END_LOCK, F_WRLCK)) {
        if (!--tries)
            return false;
        sys2(SYS_sched_yield, 0, 0);
    }
    return true;
}

static bool others_present(int file)
{
    struct flock lock = {.l_type = F_WRLCK, .l_start = PRESENCE_LOCK, .l_len = 1};
    return sys3(SYS_fcntl, file, F_OFD_GETLK, (long)&lock) == 0 && lock.l_type != F_UNLCK;
}

static reltap_output_info look(const struct sink *sink)
{
    reltap_output_info info = {.size = sizeof info};
    sink->service->get_info(sink->output, &info);
    return info;
}

static bool is_of_this_run(const struct sink *sink, int file)
{
    char start[MAX_HEADER] = "";
    long length = (long)strlen(sink->header);
    return sys6(SYS_pread64, file, (long)start, length, 0, 0, 0) == length &&
           memcmp(start, sink->header, (size_t)length) == 0;
}

static long begin_file(const struct sink *sink, int file)
{
    char start[MAX_HEADER + MAX_TRAILER];
    if (is_of_this_run(sink, file) ||
        (sys3(SYS_lseek, file, 0, SEEK_END) > 0 && others_present(file)))
        return 0;
    long status = sys2(SYS_ftruncate, file, 0);
    size_t length = (size_t)(stpcpy(stpcpy(start, sink->header), sink->trailer) - start);
    return status < 0 ? status : write_quietly(file, start, length, 0);
}

/* Each time that the file has been opened: at first, and when the program has closed it. */
static int join_file(struct sink *sink, const reltap_output_info *info)
{
    enum { PATIENT = 100000 };
    int file = info->descriptor;
    long status = 0;
    sink->openings = info->openings;
    if (*sink->trailer) /* which must be written over */
        sys3(SYS_fcntl, file, F_SETFL, O_NONBLOCK);
    if (!is_of_this_run(sink, file) && lock_end(file, PATIENT))
        status = begin_file(sink, file);
    set_lock(file, PRESENCE_LOCK, F_RDLCK);
    set_lock(file, END_LOCK, F_UNLCK);
    return status < 0 ? (int)status : 0;
}

int sink_open(struct sink *sink, reltap_session *session, const char *name, enum format format)
{
    int status = sink->service->open(session, name, RELTAP_OUTPUT_NO_WAIT, &sink->output);
    if (status < 0)
        return status;
    reltap_output_info info = look(sink);
    struct text header = text_in(sink->header, sizeof sink->header);
    format_header(&header, format, info.run);
    sink->trailer = format_trailer(format);
    sink->is_file = info.is_file;
    sink->is_standard = !info.path;
    if (sink->is_file)
        sink->error = -join_file(sink, &info);
    return -sink->error;
}

bool sink_is_gone(const struct sink *sink)
{
    return look(sink).descriptor < 0;
}

bool sink_is_remote(const struct sink *sink)
{
    enum { ZFS_MAGIC = 0x2fc12fc1 };
    static const uint32_t LOCAL[] = {EXT4_SUPER_MAGIC, XFS_SUPER_MAGIC, BTRFS_SUPER_MAGIC,
                                     F2FS_SUPER_MAGIC, ZFS_MAGIC,       OVERLAYFS_SUPER_MAGIC,
                                     TMPFS_MAGIC,      RAMFS_MAGIC};
    struct statfs system;
    struct stat about;
    int file = look(sink).descriptor;
    if (fstat(file, &about) != 0 || !S_ISREG(about.st_mode) || fstatfs(file, &system) != 0)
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
    off_t end = sys3(SYS_lseek, file, -(off_t)extra, SEEK_END);
    long count = end < 0 ? end : write_quietly(file, lines, length + extra, end);
    if (count >= 0 && (size_t)count < length + extra) {
        /* Leave the file as it was, which is valid. */
        sys2(SYS_ftruncate, file, end + (off_t)extra);
        write_quietly(file, sink->trailer, extra, end);
        count = -ENOSPC;
    }
    set_lock(file, END_LOCK, F_UNLCK);
    return count < 0 ? count : (long)length;
}

static long write_file(struct sink *sink, char *lines, size_t length)
{
    reltap_output_info info = look(sink);
    if (info.descriptor < 0)
        return -EAGAIN;
    int status = info.openings == sink->openings ? 0 : join_file(sink, &info);
    if (status < 0)
        return status;
    return *sink->trailer ? write_before_trailer(sink, info.descriptor, lines, length)
                          : write_quietly(info.descriptor, lines, length, -1);
}

size_t sink_write(struct sink *sink, char *lines, size_t length)
{
    if (sink->error)
        return 0;
    long count = sink->is_file ? write_file(sink, lines, length)
                               : sink->service->write(sink->output, lines, length);
    /* A vfork child may have closed a descriptor that its parent still has. */
    if (count < 0 && count != -EAGAIN && count != -EINTR && count != -EBADF)
        sink->error = (int)-count;
    return count < 0 ? 0 : (size_t)count;
}
