#include "monitor/control/twin.h"

#include "base/fork.h"
#include "base/kernel.h"
#include "monitor/sources/mappings.h"

#include <errno.h>
#include <fcntl.h>
#include <sys/stat.h>

#define PAGE_IS_PRESENT (UINT64_C(1) << 63)
#define PAGE_IS_SHARED (UINT64_C(1) << 61)

static bool is_still_ours(const struct pagemap *pagemap)
{
    struct stat status = {0};
    return pagemap->generation && !LOAD(sys_sandboxed, RELAXED) &&
           !sys2(SYS_fstat, pagemap->descriptor, (long)&status) &&
           status.st_dev == pagemap->device && status.st_ino == pagemap->inode;
}

static bool is_usable(const struct pagemap *pagemap)
{
    return pagemap->generation == fork_generation() && is_still_ours(pagemap);
}

void pagemap_close(struct pagemap *pagemap)
{
    if (is_still_ours(pagemap))
        sys2(SYS_close, pagemap->descriptor, 0);
    pagemap->generation = 0;
}

bool pagemap_open(struct pagemap *pagemap)
{
    if (is_usable(pagemap))
        return true;
    pagemap_close(pagemap);
    struct stat status = {0};
    long file = sys_keep_descriptor(sys_open("/proc/thread-self/pagemap", O_RDONLY));
    if (file < 0)
        return false;
    sys2(SYS_fstat, file, (long)&status);
    *pagemap = (struct pagemap){(int)file, status.st_dev, status.st_ino, fork_generation()};
    return true;
}

static uint64_t length_of(const struct twin *twin)
{
    return twin->original.end - twin->original.start;
}

static bool fill(uintptr_t start, uint64_t length)
{
    long result = sys3(SYS_madvise, (long)start, (long)length, MADV_POPULATE_READ);
    if (result != -EINVAL)
        return !result;
    for (uint64_t at = 0; at < length; at += page_size()) /* before Linux 5.14 */
        if (!sys_readable((void *)(start + at)))
            return false;
    return true;
}

/* With no access allowed, neither mlockall nor a collector that scans memory fills it again. An
 * emulator's pagemap may not show it at all. */
bool twin_map(struct twin *twin)
{
    long length = (long)length_of(twin);
    long start = sys6(SYS_mremap, (long)twin->original.start, 0, length, MREMAP_MAYMOVE, 0, 0);
    if (sys_failed(start))
        return false;
    twin->start = start;
    if (fill(start, length) && !sys3(SYS_mprotect, start, length, PROT_NONE) &&
        !sys3(SYS_madvise, start, length, MADV_DONTDUMP) &&
        !sys3(SYS_madvise, start, length, MADV_DONTFORK) &&
        twin_is_intact(twin,
                       (struct span){twin->original.start, twin->original.start + page_size()}))
        return true;
    twin_unmap(twin);
    return false;
}

void twin_unmap(const struct twin *twin)
{
    if (twin->pagemap.generation == fork_generation())
        mappings_own_call(SYS_munmap, (long[6]){(long)twin->start, (long)length_of(twin)});
}

bool twin_is_intact(const struct twin *twin, struct span span)
{
    span = span_overlap(span, twin->original);
    if (span_is_empty(span))
        return true;
    if (!is_usable(&twin->pagemap))
        return false;
    uint64_t entries[256], all = PAGE_IS_PRESENT | PAGE_IS_SHARED;
    uint64_t page = (twin->start + (span.start - twin->original.start)) / page_size();
    for (uint64_t left = (span.end - span.start) / page_size(), count; left; left -= count) {
        count = MIN(left, COUNT(entries));
        long bytes = (long)(count * sizeof *entries);
        if (sys6(SYS_pread64, twin->pagemap.descriptor, (long)entries, bytes,
                 (long)(page * sizeof *entries), 0, 0) != bytes)
            return false;
        for (uint64_t i = 0; i < count; i++)
            all &= entries[i]; /* NOLINT(clang-analyzer-core.uninitialized.Assign): pread's */
        page += count;
    }
    return all == (PAGE_IS_PRESENT | PAGE_IS_SHARED);
}
