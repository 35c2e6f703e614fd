#include "monitor/sources/files.h"

#include "base/maps.h"
#include "base/sys.h"

#include <fcntl.h>
#include <reltap/events.h>
#include <string.h>
#include <sys/stat.h>

enum { CALL_OPENAT2 = 437 };

/* Part of a file, in whole pages. */
struct cut {
    const struct call *call;
    uint16_t cause;
    dev_t device;
    uint64_t inode, from, to;
    uintptr_t told_start, told_end; /* addresses that have been announced already */
};

static uint64_t lesser(uint64_t a, uint64_t b)
{
    return a < b ? a : b;
}

static uint64_t greater(uint64_t a, uint64_t b)
{
    return a > b ? a : b;
}

static bool stat_at(int folder, const char *path, int flags, struct stat *status)
{
    *status = (struct stat){0};
    return !sys6(SYS_newfstatat, folder, (long)path, (long)status, flags, 0, 0) &&
           S_ISREG(status->st_mode);
}

/* On overlayfs and btrfs, maps and stat give different devices for one file. So only a path that
 * leads to another file, or a file system with no disk behind it, rules a mapping out. */
static bool is_other_file(const struct mapping *mapping, const struct cut *cut, uint32_t *flags)
{
    struct stat status;
    if (mapping->inode != cut->inode)
        return true;
    if (mapping->device == cut->device)
        return false;
    if (stat_at(AT_FDCWD, mapping->path, 0, &status))
        return status.st_dev != cut->device;
    *flags = RELTAP_FLAG_CONSERVATIVE;
    return !strncmp(mapping->path, "/memfd:", 7) || !strncmp(mapping->path, "/SYSV", 5) ||
           !strncmp(mapping->path, "/dev/zero", 9);
}

static bool release_mapping(const struct mapping *mapping, void *argument)
{
    const struct cut *cut = argument;
    uint32_t flags = 0;
    uint64_t from = greater(cut->from, mapping->offset);
    uint64_t to = lesser(cut->to, mapping->offset + (mapping->end - mapping->start));
    if (from >= to || is_other_file(mapping, cut, &flags))
        return true;
    uintptr_t start = mapping->start + (from - mapping->offset), end = start + (to - from);
    if (start < cut->told_start || end > cut->told_end)
        call_releases(cut->call, start, end, cut->cause, flags);
    return true;
}

static void release_cut(struct cut *cut)
{
    if (cut->from < cut->to && !maps_each(release_mapping, cut))
        call_releases_unknown(cut->call, 0, cut->cause);
}

/* A page that is only partly cut is zeroed where it is, and stays. */
static void cut_file(const struct call *call, int folder, const char *path, uint64_t from,
                     uint64_t length, uint16_t cause)
{
    struct stat status;
    if ((int64_t)from < 0 || !stat_at(folder, path, path && *path ? 0 : AT_EMPTY_PATH, &status))
        return;
    uint64_t size = (uint64_t)status.st_size;
    uint64_t to =
        length >= size || from + length >= size ? page_up(size) : page_down(from + length);
    release_cut(&(struct cut){.call = call,
                              .cause = cause,
                              .device = status.st_dev,
                              .inode = status.st_ino,
                              .from = page_up(from),
                              .to = to});
}

static void truncate_path(const struct call *call, int folder, const char *path, uint64_t size)
{
    if (sys_readable(path) && *path)
        cut_file(call, folder, path, size, UINT64_MAX, RELTAP_CAUSE_TRUNCATE);
}

void files_opening(const struct call *call, int folder, const char *path, int flags)
{
    if (flags & O_TRUNC && !(flags & O_PATH) && ~flags & (O_CREAT | O_EXCL))
        truncate_path(call, folder, path, 0);
}

static void before_fallocate(const struct call *call, const long *a)
{
    int mode = (int)a[1] & ~(FALLOC_FL_KEEP_SIZE | FALLOC_FL_UNSHARE_RANGE);
    if (mode & (FALLOC_FL_COLLAPSE_RANGE | FALLOC_FL_INSERT_RANGE)) /* the rest of the file moves */
        cut_file(call, (int)a[0], "", page_down(a[2]), UINT64_MAX, RELTAP_CAUSE_FALLOCATE);
    else if (mode && a[3] > 0)
        cut_file(call, (int)a[0], "", a[2], a[3], RELTAP_CAUSE_FALLOCATE);
}

bool files_call_may_cut(long number)
{
#ifdef SYS_open
    if (number == SYS_open || number == SYS_creat)
        return true;
#endif
    return number == SYS_fallocate || number == SYS_openat || number == CALL_OPENAT2;
}

void files_before(const struct call *call)
{
    const long *a = call->arguments;
    switch (call->number) {
    case SYS_ftruncate:
        return cut_file(call, (int)a[0], "", a[1], UINT64_MAX, RELTAP_CAUSE_TRUNCATE);
    case SYS_truncate:
        return truncate_path(call, AT_FDCWD, (const char *)a[0], a[1]);
    case SYS_fallocate:
        return before_fallocate(call, a);
    case SYS_openat:
        return files_opening(call, (int)a[0], (const char *)a[1], (int)a[2]);
    case CALL_OPENAT2: /* the flags come first in its struct */
        if (sys_readable((const void *)a[2]))
            files_opening(call, (int)a[0], (const char *)a[1], *(const int *)a[2]);
        return;
#ifdef SYS_open
    case SYS_open:
        return files_opening(call, AT_FDCWD, (const char *)a[0], (int)a[1]);
    case SYS_creat:
        return truncate_path(call, AT_FDCWD, (const char *)a[0], 0);
#endif
    default:
        return;
    }
}

static bool release_aliases(const struct mapping *mapping, void *argument)
{
    struct cut cut = *(const struct cut *)argument;
    uintptr_t start = greater(mapping->start, cut.told_start),
              end = lesser(mapping->end, cut.told_end);
    if (start < end && mapping->inode) {
        cut.device = mapping->device;
        cut.inode = mapping->inode;
        cut.from = mapping->offset + (start - mapping->start);
        cut.to = cut.from + (end - start);
        release_cut(&cut);
    }
    return mapping->end < cut.told_end;
}

void files_removing(const struct call *call, uintptr_t start, uintptr_t end)
{
    struct cut cut = {
        .call = call, .cause = RELTAP_CAUSE_MADVISE, .told_start = start, .told_end = end};
    if (start < end && !maps_each(release_aliases, &cut))
        call_releases_unknown(call, 0, cut.cause);
}
