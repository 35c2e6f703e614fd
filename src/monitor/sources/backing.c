#include "monitor/sources/backing.h"

#include "base/sys.h"
#include "base/text.h"

#include <fcntl.h>
#include <linux/magic.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/param.h>
#include <sys/stat.h>
#include <sys/sysmacros.h>
#include <sys/vfs.h>

static bool starts_with(const char *text, const char *prefix)
{
    return !strncmp(text, prefix, strlen(prefix));
}

struct backing backing_of_segment(int id)
{
    return (struct backing){.kind = BACKING_SEGMENT, .in_memory = true, .inode = (unsigned)id};
}

bool file_is_in_memory(int file)
{
    return sys2(SYS_fcntl, file, F_GET_SEALS) >= 0;
}

static bool names_a_device(const char *path)
{
    struct stat status = {0};
    if (starts_with(path, "/dev/"))
        return !sys6(SYS_newfstatat, AT_FDCWD, (long)path, (long)&status, 0, 0, 0) &&
               !S_ISREG(status.st_mode);
    return starts_with(path, "/dmabuf:") || (*path && *path != '/');
}

/* libhugetlbfs makes its heap of a file that it has unlinked. */
static bool is_unlinked_huge_file(const struct mapping *mapping)
{
    return !major(mapping->device) && strstr(mapping->path, " (deleted)") &&
           maps_page_size(mapping->start) > page_size();
}

bool backing_of_listed(const struct mapping *mapping, struct backing *backing)
{
    const char *path = mapping->path;
    bool shared = mapping->permissions[3] == 's';
    bool is_zeros = !strcmp(path, "/dev/zero") || !strcmp(path, "/dev/zero (deleted)");
    if (!mapping->device || (is_zeros && !shared))
        return false;
    *backing = (struct backing){.kind = shared ? BACKING_SHARED : BACKING_PRIVATE_FILE,
                                .in_memory = true,
                                .device = mapping->device,
                                .inode = mapping->inode};
    if (shared && starts_with(path, "/SYSV")) {
        *backing = backing_of_segment((int)mapping->inode);
    } else if (starts_with(path, "/anon_hugepage")) {
        backing->kind = shared ? BACKING_SHARED : BACKING_HUGE_HEAP;
    } else if (!is_zeros && !starts_with(path, "/memfd:") && !starts_with(path, "/dev/shm/") &&
               !starts_with(path, "[anon_shmem:")) {
        if (names_a_device(path))
            backing->kind = BACKING_DEVICE;
        else if (!shared && is_unlinked_huge_file(mapping))
            backing->kind = BACKING_HUGE_HEAP;
        else
            backing->in_memory = false;
    }
    backing->device_in_doubt = !backing->in_memory;
    backing->offset = mapping->offset;
    return true;
}

/* The kernel does not tell which file it made, so each gets a number of ours, on device 0. */
static struct backing anonymous_file(bool shared)
{
    static uint64_t latest = UINT32_MAX; /* above any segment's id */
    return (struct backing){.kind = shared ? BACKING_SHARED : BACKING_HUGE_HEAP,
                            .in_memory = true,
                            .inode = ADD(latest, 1, RELAXED)};
}

static bool is_on_huge_pages(int file, const struct stat *status)
{
    struct statfs system = {0};
    return (uintptr_t)status->st_blksize > page_size() && !sys2(SYS_fstatfs, file, (long)&system) &&
           system.f_type == HUGETLBFS_MAGIC;
}

/* A memfd has no link either, but is made to be passed on. Only its name tells it apart. */
static bool is_unlinked(int file, const struct stat *status)
{
    char buffer[48], name[sizeof "/memfd:"] = "";
    struct text link = text_in(buffer, sizeof buffer);
    text_add(&link, "/proc/thread-self/fd/");
    text_number(&link, (unsigned)file, 10, 1);
    return !status->st_nlink &&
           sys6(SYS_readlinkat, AT_FDCWD, (long)buffer, (long)name, sizeof name - 1, 0, 0) > 0 &&
           !starts_with(name, "/memfd:");
}

bool backing_of_mmap(const long *arguments, struct backing *backing, uint64_t *length)
{
    int flags = (int)arguments[3], file = (int)arguments[4];
    bool shared = (flags & MAP_TYPE) == MAP_SHARED || (flags & MAP_TYPE) == MAP_SHARED_VALIDATE;
    struct stat status = {0};
    if (!(flags & MAP_ANONYMOUS) &&
        (LOAD(sys_sandboxed, RELAXED) || sys2(SYS_fstat, file, (long)&status))) {
        *backing = (struct backing){.kind = BACKING_PRIVATE_FILE};
        return true;
    }
    if (flags & MAP_ANONYMOUS || (S_ISCHR(status.st_mode) && status.st_rdev == makedev(1, 5))) {
        if (!shared && !(flags & MAP_HUGETLB))
            return false;
        *backing = anonymous_file(shared);
        return true;
    }
    *backing = (struct backing){.kind = !S_ISREG(status.st_mode) ? BACKING_DEVICE
                                        : shared                 ? BACKING_SHARED
                                                                 : BACKING_PRIVATE_FILE,
                                .in_memory = !major(status.st_dev) && file_is_in_memory(file),
                                .device = status.st_dev,
                                .inode = status.st_ino,
                                .offset = arguments[5]};
    if (backing->in_memory && is_on_huge_pages(file, &status)) {
        *length = roundup(*length, (uint64_t)status.st_blksize);
        if (!shared && is_unlinked(file, &status))
            backing->kind = BACKING_HUGE_HEAP;
    }
    return true;
}
