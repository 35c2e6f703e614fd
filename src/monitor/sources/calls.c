#include "monitor/sources/calls.h"

#include "base/maps.h"
#include "base/proc.h"
#include "monitor/alloc/events.h"
#include "monitor/events/dispatch.h"
#include "monitor/sources/file_cuts.h"
#include "monitor/sources/kernel_ranges.h"
#include "monitor/sources/rings.h"

#include <errno.h>
#include <fcntl.h>
#include <limits.h>
#include <linux/magic.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/shm.h>
#include <sys/uio.h>
#include <sys/vfs.h>

/* No CPU has a hugetlb page smaller than this many ordinary ones. */
#define SMALLEST_HUGE_PAGE (16 * page_size())

/* The argument that says in what manner a call releases. */
static uint32_t manner_of(const struct call *call)
{
    if (call->number == SYS_mremap || call->number == SYS_process_madvise)
        return (uint32_t)call->arguments[3];
    return call->number == SYS_madvise ? (uint32_t)call->arguments[2] : 0;
}

static inline void announce(struct call *call, uintptr_t start, uintptr_t end, uint16_t cause,
                            uint32_t flags)
{
    uint64_t hearers = release_publish(
        &call->release, &(struct pending){{start, end}, EVERYONE, 0, cause, call->source});
    if (hearers)
        dispatch_to(hearers,
                    RELEASE_OF(start, end, .cause = cause, .source = call->source,
                               .flags = flags | RELTAP_FLAG_IN_ALLOCATOR, .caller = call->caller,
                               .argument = manner_of(call), .onward = call->onward));
}

/* The kernel source would report the range again, slowly. */
static void take_from_kernel(struct call *call, struct span span, bool unmaps)
{
    if (!kernel_is_running())
        return;
    call->suspended = span_union(call->suspended, span);
    kernel_suspend(span, unmaps);
}

/* The kernel refuses a start that is not a page's, and a range that wraps. */
static void release(struct call *call, uintptr_t start, uint64_t length, uint16_t cause,
                    uint32_t flags)
{
    start = untagged(start);
    uintptr_t end = start + page_up(length);
    if (start & page_mask || start >= end)
        return;
    rings_before_release(start);
    take_from_kernel(call, (struct span){start, end}, cause != RELTAP_CAUSE_MADVISE);
    announce(call, start, end, cause, flags);
}

static uint64_t round_up(uint64_t length, uint64_t unit)
{
    return unit ? (length + unit - 1) & ~(unit - 1) : length;
}

/* Without knowing the page size, which costs system calls, rules out most lengths. */
static bool may_round_to_huge(uintptr_t address)
{
    return address % SMALLEST_HUGE_PAGE == 0;
}

static uint64_t mapped_length(const long *a)
{
    int flags = (int)a[3];
    struct statfs system = {0};
    if (flags & MAP_ANONYMOUS) {
        unsigned shift = (unsigned)flags >> MAP_HUGE_SHIFT;
        if (flags & MAP_HUGETLB)
            return round_up(a[1], shift ? 1ULL << shift : maps_huge_page_size());
    } else if (flags & MAP_FIXED && may_round_to_huge(a[0]) &&
               !sys2(SYS_fstatfs, (int)a[4], (long)&system) && system.f_type == HUGETLBFS_MAGIC) {
        return round_up(a[1], system.f_bsize);
    }
    return a[1];
}

/* For these faults the kernel fails the call before it unmaps anything. */
static bool mmap_is_refused(const long *a)
{
    return !(a[3] & MAP_TYPE) || a[5] & page_mask ||
           (!(a[3] & MAP_ANONYMOUS) && !LOAD(sys_sandboxed, RELAXED) &&
            sys2(SYS_fcntl, (int)a[4], F_GETFD) == -EBADF);
}

static bool mremap_is_refused(const long *a)
{
    int flags = (int)a[3];
    return a[0] & page_mask || (flags & MREMAP_FIXED && a[4] & page_mask) ||
           (flags & (MREMAP_FIXED | MREMAP_DONTUNMAP) && !(flags & MREMAP_MAYMOVE));
}

NOINLINE static void before_mmap(struct call *call)
{
    const long *a = call->arguments;
    call->length = mapped_length(a);
    if ((a[3] & (MAP_FIXED | MAP_FIXED_NOREPLACE)) == MAP_FIXED && !mmap_is_refused(a))
        release(call, a[0], call->length, RELTAP_CAUSE_MMAP, 0);
}

enum { LARGEST_HUGE_PAGE = 1 << 30 };

/* From Linux 6.17 mremap moves several mappings at once, and keeps what faces the holes between. */
static bool may_have_holes(uintptr_t start, uint64_t length)
{
    return LOAD(sys_sandboxed, RELAXED) || sys3(SYS_msync, (long)start, (long)length, MS_ASYNC);
}

/* An mremap that changes nothing is refused inside a huge page. Before Linux 5.16 it is not, and
 * mremap rounds no length to huge pages either. */
static uintptr_t remapped_page_size(uintptr_t start)
{
    uintptr_t size = page_size();
    while (size < LARGEST_HUGE_PAGE && !(start & size) &&
           sys6(SYS_mremap, (long)(start + size), 1, 1, 0, 0, 0) == -EINVAL)
        size *= 2;
    return size;
}

NOINLINE static void before_mremap(struct call *call)
{
    const long *a = call->arguments;
    uintptr_t old = untagged(a[0]), unit = page_size();
    uint64_t most = round_up(a[1], LARGEST_HUGE_PAGE);
    int flags = (int)a[3];
    if (mremap_is_refused(a))
        return;
    /* A hugetlb mapping cannot grow, and its lengths are rounded up to its pages. */
    if (may_round_to_huge(old) && (uint64_t)a[2] <= most &&
        (flags & MREMAP_FIXED || (uint64_t)a[2] < (uint64_t)a[1]))
        unit = remapped_page_size(old);
    uint64_t before = round_up(a[1], unit), after = round_up(a[2], unit);
    if (!after)
        return;
    call->length = after;
    if (flags & (MREMAP_FIXED | MREMAP_DONTUNMAP)) {
        release(call, old, before, RELTAP_CAUSE_MREMAP, 0);
        if (flags & MREMAP_FIXED)
            release(call, a[4], after, RELTAP_CAUSE_MREMAP,
                    before == after && may_have_holes(old, before) ? RELTAP_FLAG_CONSERVATIVE : 0);
    } else if (after > before && flags & MREMAP_MAYMOVE) {
        release(call, old, before, RELTAP_CAUSE_MREMAP, RELTAP_FLAG_CONSERVATIVE);
    } else {
        call->old_end = old + before;
        if (after < before)
            release(call, old + after, before - after, RELTAP_CAUSE_MREMAP, 0);
    }
}

/* The advice that leaves a pinned page where it is. Any other is taken to destroy. */
static bool is_harmless(int advice)
{
    return (advice >= MADV_NORMAL && advice <= MADV_WILLNEED) ||
           (advice >= MADV_DONTFORK && advice <= MADV_POPULATE_WRITE) || advice == MADV_COLLAPSE ||
           advice == MADV_GUARD_REMOVE;
}

bool call_takes(long number, const long *a, struct span span)
{
    struct span range = {untagged(a[0]), page_end(untagged(a[0]), a[1])};
    return !span_is_empty(span_overlap(range, span)) &&
           (number == SYS_munmap || (number == SYS_madvise && !is_harmless((int)a[2])));
}

static void advise(struct call *call, uintptr_t start, uint64_t length, int advice)
{
    bool known = advice == MADV_DONTNEED || advice == MADV_FREE || advice == MADV_REMOVE ||
                 advice == MADV_DONTNEED_LOCKED || advice == MADV_GUARD_INSTALL;
    release(call, start, length, RELTAP_CAUSE_MADVISE, known ? 0 : RELTAP_FLAG_CONSERVATIVE);
}

NOINLINE static void before_process_madvise(struct call *call)
{
    const long *a = call->arguments;
    const struct iovec *ranges = (const struct iovec *)a[1];
    /* The kernel takes destructive advice only for the caller. Ask it, with no ranges. */
    if (is_harmless((int)a[3]) || (size_t)a[2] > IOV_MAX ||
        sys6(SYS_process_madvise, a[0], 0, 0, a[3], a[4], 0))
        return;
    for (size_t i = 0; i < (size_t)a[2]; i++) {
        if (!sys_readable(&ranges[i].iov_base) || !sys_readable(&ranges[i].iov_len))
            break;
        advise(call, (uintptr_t)ranges[i].iov_base, ranges[i].iov_len, (int)a[3]);
    }
    if ((int)a[3] == MADV_REMOVE)
        file_cuts_before(call);
}

static uintptr_t current_break(void)
{
    return page_up(sys2(SYS_brk, 0, 0));
}

NOINLINE static void before_brk(struct call *call)
{
    static long lowest;
    uintptr_t wanted = call->arguments[0];
    call->old_end = current_break();
    if (!wanted || page_up(wanted) >= call->old_end)
        return;
    if (LOAD(lowest, RELAXED) <= 0)
        STORE(lowest, proc_stat_field(STAT_FIRST_BREAK), RELAXED);
    if ((long)wanted >= LOAD(lowest, RELAXED))
        release(call, page_up(wanted), call->old_end - page_up(wanted), RELTAP_CAUSE_BRK, 0);
}

/* The mappings of the System V segment that is attached at `base`, which mprotect may have split
 * and munmap may have left holes in. */
struct segment {
    struct call *call;
    uintptr_t base;
    bool found;
    uint64_t id, size;
};

static uint64_t size_asked_for(int id)
{
    struct shmid_ds status = {0};
    return sys3(SYS_shmctl, id, IPC_STAT, (long)&status) ? 0 : status.shm_segsz;
}

static uintptr_t release_part(const struct backed_range *part, void *argument)
{
    struct segment *segment = argument;
    struct span span = part->span;
    if (part->backing.kind == BACKING_SEGMENT &&
        span.start - segment->base == part->backing.offset &&
        (!segment->found || part->backing.inode == segment->id)) {
        if (!segment->found)
            segment->size = size_asked_for((int)(segment->id = part->backing.inode));
        segment->found = true;
        release(segment->call, span.start, span.end - span.start, RELTAP_CAUSE_SHMDT, 0);
    }
    return segment->size && span.end - segment->base >= segment->size ? MAPS_END : span.end;
}

/* If nothing above the address is watched, the segment is not looked for. Nobody then hears what is
 * announced, but it keeps a watch from being made meanwhile. */
NOINLINE static void before_shmdt(struct call *call)
{
    uintptr_t base = page_down(call->arguments[0]), top = page_down(UINTPTR_MAX);
    struct segment segment = {.call = call, .base = call->arguments[0]};
    if (base < top && (watches_next(EVERYONE, base) >= top ||
                       !mappings_walk((struct span){base, top}, release_part, &segment)))
        announce(call, base, top, RELTAP_CAUSE_SHMDT, RELTAP_FLAG_CONSERVATIVE);
}

/* IPC_STAT gives the size asked for, which hugetlb rounds up. Its pages cannot be made cold, and
 * that advice does nothing to others that have only just been attached. */
static uint64_t attached_length(int id, uintptr_t at)
{
    bool may_be_huge = may_round_to_huge(at) && !LOAD(sys_sandboxed, RELAXED) &&
                       sys3(SYS_madvise, (long)at, (long)page_size(), MADV_COLD);
    return round_up(size_asked_for(id), may_be_huge ? maps_page_size(at) : 0);
}

/* The length that a segment will have at `start`, which attaching it elsewhere shows. */
static uint64_t segment_length(int id, uintptr_t start)
{
    long at = may_round_to_huge(start) ? sys3(SYS_shmat, id, 0, SHM_RDONLY) : -1;
    if (sys_failed(at))
        return size_asked_for(id);
    uint64_t length = attached_length(id, at);
    sys2(SYS_shmdt, at, 0);
    return length;
}

NOINLINE static void before_shmat(struct call *call)
{
    const long *a = call->arguments;
    uintptr_t start = a[2] & SHM_RND ? page_down(a[1]) : (uintptr_t)a[1];
    if (a[2] & SHM_REMAP && start) {
        call->length = segment_length((int)a[0], start);
        release(call, start, call->length, RELTAP_CAUSE_SHMAT, 0);
    }
}

FLATTEN void call_before(struct call *call, void (*on_jump)(void *release))
{
    const long *a = call->arguments;
    call->cuts_files = false;
    call->tries = 0;
    call->suspended = (struct span){0};
    call->old_end = call->length = 0;
    mappings_before(&call->note, call->number, a);
    release_begin(&call->release, on_jump);
    switch (call->number) {
    case SYS_munmap:
        return release(call, a[0], a[1], RELTAP_CAUSE_MUNMAP, 0);
    case SYS_madvise:
        if (!is_harmless((int)a[2]))
            advise(call, a[0], a[1], (int)a[2]);
        if ((int)a[2] == MADV_REMOVE)
            file_cuts_before(call);
        return;
    case SYS_mmap:
        return before_mmap(call);
    case SYS_mremap:
        return before_mremap(call);
    case SYS_brk:
        return before_brk(call);
    case SYS_process_madvise:
        return before_process_madvise(call);
    case SYS_shmat:
        return before_shmat(call);
    case SYS_shmdt:
        return before_shmdt(call);
    case SYS_remap_file_pages:
        return release(call, page_down(a[0]), page_down(a[1]), RELTAP_CAUSE_REMAP_FILE_PAGES, 0);
    default:
        return file_cuts_before(call);
    }
}

static void describe_map(const struct call *call, uintptr_t address, reltap_event *event)
{
    const long *a = call->arguments;
    uintptr_t start = call->old_end ? call->old_end : address;
    uintptr_t end = page_end(address, call->length);
    if (call->number == SYS_mmap) {
        event->cause = RELTAP_CAUSE_MMAP;
        event->protection = (int)a[2];
        event->map_flags = (int)a[3];
        event->descriptor = a[3] & MAP_ANONYMOUS ? -1 : (int)a[4];
        event->offset = a[5];
    } else if (call->number == SYS_mremap) {
        event->cause = RELTAP_CAUSE_MREMAP;
    } else if (call->number == SYS_brk) {
        event->cause = RELTAP_CAUSE_BRK;
        event->protection = PROT_READ | PROT_WRITE;
        event->map_flags = MAP_PRIVATE | MAP_ANONYMOUS;
        end = current_break();
    } else {
        event->cause = RELTAP_CAUSE_SHMAT;
        event->protection =
            PROT_READ | (a[2] & SHM_RDONLY ? 0 : PROT_WRITE) | (a[2] & SHM_EXEC ? PROT_EXEC : 0);
        event->map_flags = MAP_SHARED | MAP_ANONYMOUS;
    }
    event->address = (void *)start;
    event->length = end > start ? end - start : 0;
}

NOINLINE static void after_mapping(const struct call *call, uintptr_t address)
{
    if (!LOAD(audience.again, SEQ_CST) && !listeners_to(RELTAP_EVENT_MAP))
        return;
    reltap_event event = {.type = RELTAP_EVENT_MAP,
                          .source = call->source,
                          .flags = RELTAP_FLAG_IN_ALLOCATOR | allocation_map_flags(),
                          .caller = call->caller,
                          .descriptor = -1};
    describe_map(call, address, &event);
    if (!event.length)
        return;
    uintptr_t start = (uintptr_t)event.address;
    release_notice_mapping((struct span){start, start + event.length});
    dispatch(&event);
}

/* mremap takes only a whole mapping, and the kernel source may have split one for a moment. */
bool call_again(struct call *call, long result)
{
    if (result != -EFAULT || call->number != SYS_mremap || !kernel_is_running() ||
        ++call->tries > 3)
        return false;
    struct span old = {call->arguments[0], page_end(call->arguments[0], call->arguments[1])};
    call->suspended = span_union(call->suspended, old);
    kernel_unregister(old);
    return true;
}

/* Not over a hole, where another thread's mapping may be already. */
NOINLINE static void give_back_to_kernel(const struct call *call, long result)
{
    long number = call->number;
    if (!sys_failed(result) && number == SYS_mremap) {
        kernel_resume((struct span){result, page_end(result, call->length)});
        if (call->arguments[3] & MREMAP_DONTUNMAP)
            kernel_resume(
                (struct span){call->arguments[0], page_end(call->arguments[0], call->length)});
    } else if (sys_failed(result) ||
               (number != SYS_munmap && number != SYS_brk && number != SYS_shmdt)) {
        kernel_resume(call->suspended);
    }
}

void call_after(struct call *call, long result)
{
    if (call->number == SYS_shmat && !call->length && !sys_failed(result))
        call->length = attached_length((int)call->arguments[0], result);
    if (result == CALL_ABANDONED)
        mappings_abandoned(call->number, call->arguments);
    else
        mappings_after(&call->note, call->number, call->arguments, result, call->length);
    if (call->suspended.end)
        give_back_to_kernel(call, result);
    if (call->cuts_files)
        file_cuts_after(call);
    release_end(&call->release);
    long number = call->number;
    if (!sys_failed(result) &&
        (number == SYS_mmap || number == SYS_mremap || number == SYS_brk || number == SYS_shmat))
        after_mapping(call, result);
}
