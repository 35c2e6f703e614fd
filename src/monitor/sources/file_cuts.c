#include "monitor/sources/file_cuts.h"

#include "monitor/events/dispatch.h"

#include <errno.h>
#include <fcntl.h>
#include <sys/mman.h>
#include <sys/stat.h>
#include <sys/uio.h>

/* openat2, which older headers lack. */
struct open_request {
    uint64_t flags, mode, resolve;
};

/* Part of a file, and who is to be told that it goes. */
struct cut {
    struct call *call;
    uint64_t among;
    uint32_t flags; /* LATE_REPORT_FLAGS once the call has been made */
    uint16_t cause;
    int file;          /* a descriptor for it, or -1 */
    struct backing of; /* which file it is */
    uint64_t from, to; /* in bytes; `to` is UINT64_MAX if the cut reaches the end */
    struct span told;  /* addresses that have been announced already */
};

static void tell(const struct cut *cut, uintptr_t start, uintptr_t end, uint32_t flags)
{
    if (start < end && (start < cut->told.start || end > cut->told.end))
        dispatch_among(RELEASE_OF(start, end, .cause = cut->cause, .source = cut->call->source,
                                  .flags = flags | cut->flags | RELTAP_FLAG_IN_ALLOCATOR,
                                  .caller = cut->call->caller),
                       cut->among);
}

/* Any address may yet be given a mapping of the file, so it is the file that is published. */
static void publish(const struct cut *cut, uint64_t inode)
{
    if (!cut->flags)
        release_publish_file(&cut->call->release, inode);
}

static void tell_unknown(const struct cut *cut)
{
    publish(cut, ANY_FILE);
    tell(cut, 0, page_down(UINTPTR_MAX), RELTAP_FLAG_CONSERVATIVE);
}

/* Tells of the pages of a mapping that show the file from `from` to `to`. */
static void tell_part(const struct cut *cut, const struct backed_range *mapping, uint64_t from,
                      uint64_t to, uint32_t flags)
{
    uintptr_t start = mapping->span.start;
    uint64_t offset = mapping->backing.offset;
    from = MAX(from, offset);
    to = MIN(to, offset + (mapping->span.end - start));
    if (from < to)
        tell(cut, start + (from - offset), start + (to - offset), flags);
}

/* The page cache holds a file in folios, each aligned to its size. One that is cut in two while it
 * is pinned cannot be split, and a file system with a disk behind it then drops all of it. */
static uint64_t largest_folio(const struct backing *backing, const struct cut *cut)
{
    if (backing->in_memory || (cut->file >= 0 && file_is_in_memory(cut->file)))
        return page_size();
    return page_size() * MIN(page_size() / sizeof(uint64_t), 2048);
}

/* Whether the call is certain to fail. Rights to a path are not asked for, since a file system may
 * answer that question otherwise than it answers the call. */
static bool is_refused(const struct call *call)
{
    const long *a = call->arguments;
    struct stat status = {0};
    if (call->number == SYS_openat)
        return a[2] & O_NOFOLLOW &&
               !sys6(SYS_newfstatat, (int)a[0], a[1], (long)&status, AT_SYMLINK_NOFOLLOW, 0, 0) &&
               S_ISLNK(status.st_mode);
    if (call->number != SYS_ftruncate && call->number != SYS_fallocate)
        return false;
    long seals = sys2(SYS_fcntl, (int)a[0], F_GET_SEALS),
         mode = sys2(SYS_fcntl, (int)a[0], F_GETFL);
    return (mode >= 0 && (mode & O_ACCMODE) == O_RDONLY) ||
           (seals > 0 && seals & (call->number == SYS_ftruncate ? F_SEAL_SHRINK : F_SEAL_WRITE));
}

/* A page that is only partly cut is zeroed where it is, and stays. */
static uintptr_t cut_mapping(const struct backed_range *mapping, void *argument)
{
    const struct cut *cut = argument;
    bool same_device = mapping->backing.device == cut->of.device;
    if (same_device || mapping->backing.device_in_doubt || cut->of.device_in_doubt) {
        if (is_refused(cut->call))
            return MAPS_END;
        uint32_t flags = same_device ? 0 : RELTAP_FLAG_CONSERVATIVE;
        uint64_t from = page_up(cut->from), to = page_down(cut->to);
        uint64_t in_folio = largest_folio(&mapping->backing, cut) - 1;
        tell_part(cut, mapping, from, to, flags);
        if (in_folio > page_mask)
            tell_part(cut, mapping, cut->from & ~in_folio, from, RELTAP_FLAG_CONSERVATIVE);
        if (in_folio > page_mask && cut->to < UINT64_MAX - in_folio)
            tell_part(cut, mapping, MAX(from, to), (cut->to + in_folio) & ~in_folio,
                      RELTAP_FLAG_CONSERVATIVE);
    }
    return watches_next(cut->among, mapping->span.end);
}

static void cut_mappings(struct cut *cut)
{
    uintptr_t first = watches_next(cut->among, 0);
    if (first != UINTPTR_MAX && !mappings_walk_file(cut->of.inode, first, cut_mapping, cut))
        tell_unknown(cut);
}

/* Whether the call that we ask on behalf of will find no file either. */
static bool means_no_file(long error)
{
    return error == -ENOENT || error == -ENOTDIR || error == -ELOOP || error == -ENAMETOOLONG ||
           error == -EACCES || error == -EBADF || error == -EFAULT || error == -EXDEV;
}

static long stat_at(int folder, const char *path, struct stat *status)
{
    *status = (struct stat){0};
    if (LOAD(sys_sandboxed, RELAXED))
        return -EPERM;
    return *path ? sys6(SYS_newfstatat, folder, (long)path, (long)status, 0, 0, 0)
                 : sys2(SYS_fstat, folder, (long)status);
}

/* An empty path stands for the descriptor itself. */
static void cut_file(struct cut cut, int folder, const char *path, uint64_t from, uint64_t length)
{
    struct stat status;
    if ((int64_t)from < 0)
        return;
    long error = stat_at(folder, path, &status);
    if (error && !means_no_file(error))
        tell_unknown(&cut);
    if (error || !S_ISREG(status.st_mode))
        return;
    /* Afterwards, the size that the file had is no longer known. */
    uint64_t size = cut.flags ? UINT64_MAX : (uint64_t)status.st_size;
    if (from >= size)
        return;
    cut.file = *path ? -1 : folder;
    publish(&cut, status.st_ino);
    cut.of = (struct backing){.device = status.st_dev, .inode = status.st_ino};
    cut.from = from;
    cut.to = length < size - from ? from + length : cut.flags ? size : page_up(size);
    cut_mappings(&cut);
}

static void truncate_path(struct cut cut, int folder, const char *path, uint64_t size)
{
    if (sys_readable(path) && *path)
        cut_file(cut, folder, path, size, UINT64_MAX);
}

bool flags_truncate(int flags)
{
    return flags & O_TRUNC && !(flags & (O_PATH | O_DIRECTORY)) && ~flags & (O_CREAT | O_EXCL);
}

static void open_as_asked(struct cut cut, const long *a)
{
    const struct open_request *asked = (const struct open_request *)a[2];
    if (!sys_readable(asked) || !sys_readable(&asked->resolve) ||
        !flags_truncate((int)asked->flags))
        return;
    if (!(asked->resolve & RESOLVE_IN_ROOT) || LOAD(sys_sandboxed, RELAXED))
        return truncate_path(cut, (int)a[0], (const char *)a[1], 0);
    struct open_request find = {.flags = O_PATH | O_CLOEXEC, .resolve = RESOLVE_IN_ROOT};
    long file = sys6(SYS_openat2, a[0], a[1], (long)&find, sizeof find, 0, 0);
    if (file >= 0) {
        cut_file(cut, (int)file, "", 0, UINT64_MAX);
        sys2(SYS_close, file, 0);
    } else if (!means_no_file(file) && file != -ENOSYS) {
        tell_unknown(&cut);
    }
}

static void allocate(struct cut cut, const long *a)
{
    int mode = (int)a[1] & ~(FALLOC_FL_KEEP_SIZE | FALLOC_FL_UNSHARE_RANGE);
    cut.cause = RELTAP_CAUSE_FALLOCATE;
    if (mode & (FALLOC_FL_COLLAPSE_RANGE | FALLOC_FL_INSERT_RANGE)) /* the rest of the file moves */
        cut_file(cut, (int)a[0], "", page_down(a[2]), UINT64_MAX);
    else if (mode && a[3] > 0)
        cut_file(cut, (int)a[0], "", a[2], a[3]);
}

static uintptr_t punch_file_behind(const struct backed_range *mapping, void *argument)
{
    struct cut cut = *(const struct cut *)argument;
    struct span part = span_overlap(mapping->span, cut.told);
    cut.of = mapping->backing;
    cut.from = mapping->backing.offset + (part.start - mapping->span.start);
    cut.to = cut.from + (part.end - part.start);
    cut_mappings(&cut);
    return part.end;
}

static void remove_range(struct cut cut, uintptr_t start, uint64_t length)
{
    cut.cause = RELTAP_CAUSE_MADVISE;
    cut.told = (struct span){untagged(start), untagged(start) + page_up(length)};
    if (start & page_mask || span_is_empty(cut.told))
        return;
    publish(&cut, ANY_FILE);
    if (watches_next(cut.among, 0) != UINTPTR_MAX &&
        (LOAD(sys_sandboxed, RELAXED) || !mappings_walk(cut.told, punch_file_behind, &cut)))
        tell_unknown(&cut);
}

static void remove_ranges(struct cut cut, const struct iovec *ranges, size_t count)
{
    for (; count-- && sys_readable(&ranges->iov_base) && sys_readable(&ranges->iov_len); ranges++)
        remove_range(cut, (uintptr_t)ranges->iov_base, ranges->iov_len);
}

static void report(struct call *call, uint64_t among, uint32_t flags)
{
    const long *a = call->arguments;
    struct cut cut = {call, among, flags, RELTAP_CAUSE_TRUNCATE, .file = -1};
    switch (call->number) {
    case SYS_ftruncate:
        return cut_file(cut, (int)a[0], "", a[1], UINT64_MAX);
    case SYS_truncate:
        return truncate_path(cut, AT_FDCWD, (const char *)a[0], a[1]);
    case SYS_fallocate:
        return allocate(cut, a);
    case SYS_madvise:
        return remove_range(cut, a[0], a[1]);
    case SYS_process_madvise:
        return remove_ranges(cut, (const struct iovec *)a[1], a[2]);
    case SYS_openat:
        if (flags_truncate((int)a[2]))
            truncate_path(cut, (int)a[0], (const char *)a[1], 0);
        return;
    case SYS_openat2:
        return open_as_asked(cut, a);
    default:
        return;
    }
}

void file_cuts_before(struct call *call)
{
    call->cuts_files = true;
    report(call, EVERYONE, 0);
}

void file_cuts_after(struct call *call)
{
    uint64_t among = LOAD(audience.again, SEQ_CST);
    if (among)
        report(call, among, LATE_REPORT_FLAGS);
}

struct reach {
    const struct pending *cut;
    bool found;
};

static uintptr_t look_for_file(const struct backed_range *mapping, void *argument)
{
    struct reach *reach = argument;
    reach->found = reach->cut->inode == ANY_FILE || reach->cut->inode == mapping->backing.inode;
    return reach->found ? MAPS_END : mapping->span.end;
}

bool file_cut_reaches(const struct pending *cut)
{
    struct reach reach = {cut, false};
    return !mappings_walk(cut->span, look_for_file, &reach) || reach.found;
}
