/* The mmap family. */
#include "ways.h"

#include <sys/shm.h>
#include <sys/uio.h>

enum { ADVICE_DONTNEED_LOCKED = 24, ADVICE_GUARD_INSTALL = 102, SYSCALL_PIDFD_OPEN = 434 };
enum { HUGE_2MIB = 21 << 26 };
#define HUGE_PAGE (2 * MIB)

static void unmap_all(void)
{
    NEED(CALL(munmap, watch_fresh(), SPAN) == 0);
}

static void unmap_the_middle(void)
{
    NEED(CALL(munmap, watch(map_bytes(3 * SPAN) + SPAN), SPAN) == 0);
}

static void unmap_with_a_ragged_length(void)
{
    NEED(CALL(munmap, watch_fresh(), SPAN - page + 1) == 0);
}

static void unmap_far_more_than_is_watched(void)
{
    char *area = map_bytes(256 * MIB);
    watch(area + 200 * MIB);
    NEED(CALL(munmap, area, 256 * MIB) == 0);
}

static void map_over(void)
{
    char *base = watch_fresh();
    NEED(CALL(mmap, base, SPAN, READ_WRITE, ANONYMOUS | MAP_FIXED, -1, 0L) == (long)base);
}

/* The kernel rounds the length up to a huge page. Unreserved, it needs none to be free. */
static void map_a_short_huge_page_over(int flags, int file)
{
    char *huge = (char *)(((uintptr_t)map_bytes(2 * HUGE_PAGE) + HUGE_PAGE - 1) & -HUGE_PAGE);
    watch(huge + HUGE_PAGE - SPAN);
    NEED(CALL(mmap, huge, page, PROT_NONE, flags | MAP_FIXED | MAP_NORESERVE, file, 0L) ==
         (long)huge);
}

static void map_an_anonymous_huge_page_over(void)
{
    map_a_short_huge_page_over(ANONYMOUS | MAP_HUGETLB | HUGE_2MIB, -1);
}

static void map_a_file_of_huge_pages_over(void)
{
    int file = memfd_create("huge", MFD_HUGETLB | HUGE_2MIB);
    NEED(file >= 0);
    map_a_short_huge_page_over(MAP_SHARED, file);
}

static void move_a_huge_page_by_a_short_length(void)
{
    char *huge = mmap(NULL, 2 * HUGE_PAGE, READ_WRITE, ANONYMOUS | MAP_HUGETLB | HUGE_2MIB, -1, 0);
    NEED(huge != MAP_FAILED);
    watch(huge + HUGE_PAGE - SPAN);
    NEED(CALL(mremap, huge, page, page, MREMAP_MAYMOVE | MREMAP_FIXED, huge + HUGE_PAGE) != -1);
}

static void remap_smaller(void)
{
    char *base = map_bytes(2 * SPAN);
    watch(base + SPAN);
    NEED(CALL(mremap, base, 2 * SPAN, SPAN, 0) == (long)base);
}

static void remap_larger_elsewhere(void)
{
    char *base = map_bytes(3 * SPAN); /* the last third is in the way */
    watch(base + SPAN);
    long moved = CALL(mremap, base, 2 * SPAN, 8 * SPAN, MREMAP_MAYMOVE);
    NEED(moved != -1 && moved != (long)base);
}

static void remap_to(char *from, char *to)
{
    NEED(CALL(mremap, from, SPAN, SPAN, MREMAP_MAYMOVE | MREMAP_FIXED, to) == (long)to);
}

static void remap_to_a_fixed_place(void)
{
    remap_to(watch_fresh(), map_bytes(SPAN));
}

static void remap_other_pages_over(void)
{
    remap_to(map_bytes(SPAN), watch_fresh());
}

static void remap_leaving_the_mapping(void)
{
    NEED(CALL(mremap, watch_fresh(), SPAN, SPAN, MREMAP_MAYMOVE | MREMAP_DONTUNMAP, NULL) != -1);
}

static void advise_dontneed(void)
{
    NEED(CALL(madvise, watch_fresh(), SPAN, MADV_DONTNEED) == 0);
}

static void advise_free(void)
{
    NEED(CALL(madvise, watch_fresh(), SPAN, MADV_FREE) == 0);
    count_as_released();
}

static void advise_dontneed_locked(void)
{
    char *base = watch_fresh();
    NEED(mlock(base, SPAN) == 0);
    NEED(CALL(madvise, base, SPAN, ADVICE_DONTNEED_LOCKED) == 0);
}

static void advise_guard_install(void)
{
    NEED(CALL(madvise, watch_fresh(), SPAN, ADVICE_GUARD_INSTALL) == 0);
}

static void advise_own_process(void)
{
#if __GLIBC_PREREQ(2, 36)
    struct iovec ranges[] = {{map_bytes(SPAN), SPAN}, {watch_fresh(), SPAN}};
    int self = (int)syscall(SYSCALL_PIDFD_OPEN, getpid(), 0);
    NEED(CALL(process_madvise, self, ranges, COUNT(ranges), MADV_DONTNEED, 0) == 2 * SPAN);
#else
    impossible("glibc has process_madvise");
#endif
}

/* Attaches a segment, which goes when the process does. */
static int attach(size_t length, char **address)
{
    int segment = shmget(IPC_PRIVATE, length, 0600);
    NEED(segment >= 0);
    *address = shmat(segment, NULL, 0);
    shmctl(segment, IPC_RMID, NULL);
    NEED(*address != MAP_FAILED);
    return segment;
}

static void detach(void)
{
    char *base;
    attach(SPAN, &base);
    NEED(CALL(shmdt, watch(base)) == 0);
}

static void detach_a_segment_with_a_hole(void)
{
    char *base;
    attach(3 * SPAN, &base);
    NEED(munmap(base + SPAN, SPAN) == 0);
    watch(base + 2 * SPAN);
    NEED(CALL(shmdt, base) == 0);
}

static void attach_over(void)
{
    char *elsewhere;
    int segment = attach(SPAN, &elsewhere);
    char *base = watch_fresh();
    NEED(CALL(shmat, segment, base, SHM_REMAP) == (long)base);
}

static char *grow_and_watch_the_heap(void)
{
    char *old_break = sbrk(2 * SPAN);
    NEED(old_break != MAP_FAILED);
    watch(old_break);
    return old_break;
}

static void lower_the_break(void)
{
    NEED(CALL(brk, grow_and_watch_the_heap()) != -1);
}

static void lower_the_break_by_sbrk(void)
{
    grow_and_watch_the_heap();
    NEED(sbrk(-(intptr_t)(2 * SPAN)) != MAP_FAILED);
}

static void raise_and_lower_the_break_above(void)
{
    char *top = grow_and_watch_the_heap() + 2 * SPAN;
    NEED(CALL(brk, top + SPAN) != -1);
    NEED(CALL(brk, top) != -1);
}

static void unmap_both_neighbours(void)
{
    char *base = map_bytes(3 * SPAN);
    watch_also(base, 3 * SPAN);
    watch(base + SPAN);
    NEED(CALL(munmap, base, SPAN) == 0);
    NEED(CALL(munmap, base + 2 * SPAN, SPAN) == 0);
}

static void map_without_replacing(void)
{
    char *base = watch_fresh();
    NEED(CALL(mmap, base, SPAN, READ_WRITE, ANONYMOUS, -1, 0L) != (long)base);
    NEED(CALL(mmap, base, SPAN, READ_WRITE, ANONYMOUS | MAP_FIXED_NOREPLACE, -1, 0L) != (long)base);
}

static void remap_in_place(void)
{
    char *base = watch(map_bytes(3 * SPAN));
    NEED(CALL(mremap, base, 3 * SPAN, 2 * SPAN, MREMAP_MAYMOVE) == (long)base);
    NEED(CALL(mremap, base, 2 * SPAN, 3 * SPAN, 0) == (long)base);
}

static void advise_harmlessly(void)
{
    static const int advice[] = {MADV_NORMAL,   MADV_RANDOM, MADV_SEQUENTIAL, MADV_WILLNEED,
                                 MADV_DONTFORK, MADV_DOFORK, MADV_HUGEPAGE,   MADV_NOHUGEPAGE,
                                 MADV_DONTDUMP, MADV_DODUMP};
    char *base = watch_fresh();
    for (size_t i = 0; i < COUNT(advice); i++)
        NEED(CALL(madvise, base, SPAN, advice[i]) == 0 || errno == EINVAL);
}

static void protect(void)
{
    char *base = watch_fresh();
    NEED(CALL(mprotect, base, SPAN, PROT_NONE) == 0);
    NEED(CALL(mprotect, base, SPAN, READ_WRITE) == 0);
}

static void detach_another_attachment(void)
{
    char *first;
    int segment = attach(SPAN, &first);
    watch(first);
    char *second = shmat(segment, NULL, 0);
    NEED(second != MAP_FAILED);
    NEED(CALL(shmdt, second) == 0);
}

const struct way memory_ways[] = {
    WAY(unmap_all, RELTAP_WAY_IMPORTED),
    WAY(unmap_the_middle, RELTAP_WAY_IMPORTED),
    WAY(unmap_with_a_ragged_length, RELTAP_WAY_IMPORTED),
    WAY(unmap_far_more_than_is_watched, RELTAP_WAY_IMPORTED),
    WAY(map_over, RELTAP_WAY_IMPORTED),
    WAY(map_an_anonymous_huge_page_over, RELTAP_WAY_IMPORTED),
    WAY(map_a_file_of_huge_pages_over, RELTAP_WAY_IMPORTED),
    WAY(move_a_huge_page_by_a_short_length, RELTAP_WAY_IMPORTED),
    WAY(remap_smaller, RELTAP_WAY_IMPORTED),
    WAY(remap_larger_elsewhere, RELTAP_WAY_IMPORTED),
    WAY(remap_to_a_fixed_place, RELTAP_WAY_IMPORTED),
    WAY(remap_other_pages_over, RELTAP_WAY_IMPORTED),
    WAY(remap_leaving_the_mapping, RELTAP_WAY_IMPORTED),
    WAY(advise_dontneed, RELTAP_WAY_IMPORTED),
    WAY(advise_free, RELTAP_WAY_IMPORTED),
    WAY(advise_dontneed_locked, RELTAP_WAY_IMPORTED),
    WAY(advise_guard_install, RELTAP_WAY_IMPORTED),
    WAY(advise_own_process, RELTAP_WAY_IMPORTED),
    WAY(detach, RELTAP_WAY_IMPORTED),
    WAY(detach_a_segment_with_a_hole, RELTAP_WAY_IMPORTED),
    WAY(attach_over, RELTAP_WAY_IMPORTED),
    WAY(lower_the_break, RELTAP_WAY_IMPORTED),
    WAY(lower_the_break_by_sbrk, RELTAP_WAY_IMPORTED),
    WAY(raise_and_lower_the_break_above, QUIET),
    WAY(unmap_both_neighbours, QUIET),
    WAY(map_without_replacing, QUIET),
    WAY(remap_in_place, QUIET),
    WAY(advise_harmlessly, QUIET),
    WAY(protect, QUIET),
    WAY(detach_another_attachment, QUIET),
    {0},
};
