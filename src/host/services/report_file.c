/* A file is read and replaced under a POSIX lock, which keeps out even a forked child that shares
 * the descriptor. A name's lock is taken before that of any longer name. */
#include "host/services/report_file.h"

#include "base/sys.h"
#include "base/write.h"
#include "host/services/memory.h"

#include <errno.h>
#include <fcntl.h>
#include <sched.h>
#include <string.h>
#include <sys/stat.h>
#include <sys/wait.h>

enum { SUFFIX_BYTES = 160, MAX_NAMESAKES = 64, MAX_TRIES = 10000 };

struct open_file {
    long descriptor;
    struct location location;
    struct stat about;
    bool is_at_location; /* and no link to it, so that a rename can replace it */
    bool is_taken;       /* by a report that must be kept, which has `stamp` */
    struct stamp stamp;
};

/* A holder may be stopped, so this gives up after about five seconds. */
static bool lock(long file)
{
    enum { PATIENCE = 5000 };
    for (unsigned steps = 0; steps < PATIENCE; sys_pause(&steps)) {
        long status = sys3(SYS_fcntl, file, F_SETLK, (long)&(struct flock){.l_type = F_WRLCK});
        if (status != -EAGAIN && status != -EACCES)
            return true;
    }
    return false;
}

static long read_at(long file, char *bytes, off_t length, off_t offset)
{
    return sys6(SYS_pread64, file, (long)bytes, length, offset, 0, 0);
}

static bool read_stamp(struct open_file *file)
{
    char tail[STAMP_REACH + 1] = "";
    off_t size = file->about.st_size, length = size < STAMP_REACH ? size : STAMP_REACH;
    return read_at(file->descriptor, tail, length, size - length) == length &&
           stamp_parse(tail, (size_t)length, &file->stamp);
}

/* Whoever had the lock may have renamed another file over this one. */
static long open_locked(const struct report_file *report, const char *suffix,
                        struct open_file *file)
{
    for (int tries = 0; tries < MAX_TRIES; tries++) {
        file->descriptor = destination_open(report->destination, suffix, O_RDWR, &file->location);
        if (file->descriptor < 0)
            return file->descriptor;
        bool locked = lock(file->descriptor);
        struct stat now = {0};
        sys2(SYS_fstat, file->descriptor, (long)&file->about);
        sys6(SYS_newfstatat, file->location.folder, (long)file->location.path, (long)&now,
             AT_SYMLINK_NOFOLLOW, 0, 0);
        file->is_at_location = now.st_ino == file->about.st_ino && now.st_nlink == 1;
        file->is_taken =
            report->stamp && read_stamp(file) && stamp_must_be_kept(&file->stamp, report->stamp);
        if (locked && (now.st_ino == file->about.st_ino || !S_ISREG(now.st_mode) ||
                       kept_file_is(&report->destination->file, (int)file->descriptor)))
            return 0;
        sys2(SYS_close, file->descriptor, 0);
        if (!locked)
            break;
    }
    return -EBUSY;
}

static long write_and_close(long file, const struct report_file *report)
{
    long status = write_all_quietly((int)file, report->bytes, report->length);
    long closed = sys2(SYS_close, file, 0);
    return status < 0 ? status : closed;
}

/* So that a kill or a full disk in the middle leaves the last report whole. Returns 1 if no file
 * can be put in this one's place. */
static long replace_by_rename(const struct open_file *file, const struct report_file *report)
{
    char path[PATH_MAX + sizeof ".reltap-new"];
    stpcpy(stpcpy(path, file->location.path), ".reltap-new");
    int folder = file->location.folder;
    sys3(SYS_unlinkat, folder, (long)path, 0);
    long fresh = sys_keep_descriptor(
        sys6(SYS_openat, folder, (long)path, O_WRONLY | O_CREAT | O_EXCL | O_CLOEXEC, 0600, 0, 0));
    if (fresh < 0)
        return 1;
    sys3(SYS_fchown, fresh, file->about.st_uid, file->about.st_gid);
    sys2(SYS_fchmod, fresh, file->about.st_mode & ACCESSPERMS);
    long status = write_and_close(fresh, report);
    if (status == 0 &&
        sys6(SYS_renameat, folder, (long)path, folder, (long)file->location.path, 0, 0) < 0)
        status = 1;
    if (status)
        sys3(SYS_unlinkat, folder, (long)path, 0);
    return status;
}

/* It closes the file. */
static long replace(const struct open_file *file, const struct report_file *report)
{
    long status = file->is_at_location ? replace_by_rename(file, report) : 1;
    if (status == 1 && (status = sys2(SYS_ftruncate, file->descriptor, 0)) == 0) {
        sys3(SYS_lseek, file->descriptor, 0, SEEK_SET);
        return write_and_close(file->descriptor, report);
    }
    sys2(SYS_close, file->descriptor, 0);
    return status;
}

static void add_writer(struct text *suffix, const struct stamp *stamp)
{
    text_add(suffix, ".");
    text_add(suffix, stamp->program);
    text_add(suffix, ".");
    text_number(suffix, stamp->fields[STAMP_PID], 10, 1);
}

/* `suffix` is left as that of the file. A pid can come again, as on another host. */
static long write_aside(const struct report_file *report, struct text *suffix)
{
    struct open_file file = {0};
    add_writer(suffix, report->stamp);
    for (int i = 0; i < MAX_NAMESAKES; i++, text_add(suffix, "+")) {
        long status = open_locked(report, suffix->bytes, &file);
        if (status < 0)
            return status;
        if (!file.is_taken)
            return replace(&file, report);
        sys2(SYS_close, file.descriptor, 0);
    }
    return -EEXIST;
}

/* By copying, since its writer may have no way to the name but a descriptor. */
static bool move_aside(const struct open_file *file, const struct report_file *report,
                       const char *name)
{
    char buffer[SUFFIX_BYTES], *bytes = memory_allocate(report->pool, (size_t)file->about.st_size);
    struct text suffix = text_in(buffer, sizeof buffer);
    struct report_file theirs = *report;
    theirs.stamp = &file->stamp;
    theirs.bytes = bytes;
    theirs.length = (size_t)file->about.st_size;
    text_add(&suffix, name);
    bool moved = bytes &&
                 read_at(file->descriptor, bytes, file->about.st_size, 0) == file->about.st_size &&
                 write_aside(&theirs, &suffix) == 0;
    memory_free(report->pool, bytes);
    return moved;
}

/* A writer that takes the name may have an earlier report aside. */
static void remove_outdated(const struct open_file *file, const struct stamp *stamp)
{
    char path[PATH_MAX + SUFFIX_BYTES];
    struct text text = text_in(path, sizeof path);
    text_add(&text, file->location.path);
    add_writer(&text, stamp);
    struct open_file aside = {.descriptor = sys3(SYS_openat, file->location.folder, (long)path,
                                                 O_RDONLY | O_CLOEXEC | O_NONBLOCK)};
    if (aside.descriptor < 0)
        return;
    if (sys2(SYS_fstat, aside.descriptor, (long)&aside.about) == 0 && read_stamp(&aside) &&
        aside.stamp.fields[STAMP_OPENED] == stamp->fields[STAMP_OPENED])
        sys3(SYS_unlinkat, file->location.folder, (long)path, 0);
    sys2(SYS_close, aside.descriptor, 0);
}

static long write_as(const struct report_file *report, struct text *suffix)
{
    struct open_file file = {0};
    long status = open_locked(report, suffix->bytes, &file);
    if (status < 0)
        return status == -EBUSY && report->stamp ? write_aside(report, suffix) : status;
    if (file.is_taken && (!stamp_outranks(report->stamp, &file.stamp) ||
                          !move_aside(&file, report, suffix->bytes))) {
        sys2(SYS_close, file.descriptor, 0);
        return write_aside(report, suffix);
    }
    status = replace(&file, report);
    if (status == 0 && file.is_taken)
        remove_outdated(&file, report->stamp);
    return status;
}

static long write_with_copy(const struct report_file *report)
{
    char buffer[SUFFIX_BYTES];
    struct text suffix = text_in(buffer, sizeof buffer);
    long status = write_as(report, &suffix);
    if (status < 0 || !report->number)
        return status;
    text_add(&suffix, ".");
    text_number(&suffix, report->number, 10, 4);
    return write_as(report, &suffix);
}

/* Returns an errno. What it closes are its own copies of the program's descriptors. */
static int make_room_and_write(void *argument)
{
    enum { ROOM = 16 };
    const struct report_file *report = argument;
    for (int descriptor = 0; descriptor < ROOM; descriptor++)
        if (!destination_holds(report->destination, descriptor))
            sys2(SYS_close, descriptor, 0);
    return (int)-write_with_copy(report);
}

/* By this name, since a sanitizer's `clone` takes every child for a fork's. */
extern __typeof__(clone) libc_clone __asm__("__clone") __attribute__((visibility("default")));

/* In a child that shares this memory, sends no SIGCHLD, and has ended before this returns. */
static long write_in_child(const struct report_file *report)
{
    enum { STACK_BYTES = 128 << 10 };
    char *stack = memory_allocate(report->pool, STACK_BYTES);
    int saved_errno = errno, ending = 0;
    uint64_t mask = sys_mask_signals(ALL_SIGNALS);
    long child = stack ? libc_clone(make_room_and_write, stack + STACK_BYTES,
                                    CLONE_VM | CLONE_VFORK, (void *)report)
                       : -1;
    bool has_ended = child > 0 && sys6(SYS_wait4, child, (long)&ending, __WCLONE, 0, 0, 0) == child;
    sys_mask_signals(mask);
    memory_free(report->pool, stack);
    errno = saved_errno;
    return has_ended && WIFEXITED(ending) ? -WEXITSTATUS(ending) : -EMFILE;
}

long report_file_write(const struct report_file *report)
{
    long status = write_with_copy(report);
    return status == -EMFILE && !LOAD(sys_sandboxed, RELAXED) ? write_in_child(report) : status;
}
