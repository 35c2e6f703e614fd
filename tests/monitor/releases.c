/* What a RELEASE or MAP event says, and that the call itself is unchanged. */
#include "harness/listener.h"

#include <fcntl.h>
#include <sys/shm.h>

#define SELF "test_monitor_releases"

static struct listener *listener;

static void start(void)
{
    listener = listen_to(RELTAP_EVENT_RELEASE | RELTAP_EVENT_MAP, 0);
}

static reltap_event assert_once(uint32_t type, uint32_t cause, const char *address, size_t pages)
{
    reltap_event event = only_event(listener, type, address);
    assert_int_equal(event.cause, cause);
    assert_ptr_equal(event.address, address);
    assert_int_equal(event.length, pages * page);
    assert_false(event.flags & RELTAP_FLAG_LATE);
    return event;
}

/* Heard once, exactly, as called from this program. */
static void assert_released(uint32_t cause, const char *address, size_t pages)
{
    reltap_event event = assert_once(RELTAP_EVENT_RELEASE, cause, address, pages);
    assert_false(event.flags & RELTAP_FLAG_CONSERVATIVE);
    assert_int_equal(event.source, RELTAP_SOURCE_RELOC);
    assert_string_equal(file_at(event.caller), SELF);
}

static void assert_mapped(uint32_t cause, const char *address, size_t pages)
{
    assert_once(RELTAP_EVENT_MAP, cause, address, pages);
}

static void mmap_and_munmap_are_rounded_to_pages(void)
{
    start();
    char *address = mmap(NULL, 2 * page + 1, READ_WRITE, ANONYMOUS, -1, 0);
    assert_mapped(RELTAP_CAUSE_MMAP, address, 3);
    assert_int_equal(releases_of(listener, address), 0);
    assert_int_equal(munmap(address + page, page + 1), 0);
    assert_released(RELTAP_CAUSE_MUNMAP, address + page, 2);
}

static void a_fixed_mmap_releases_and_then_maps(void)
{
    start();
    char *address = map_pages(2);
    listener->count = 0;
    assert_ptr_equal(mmap64(address, 2 * page, PROT_READ, ANONYMOUS | MAP_FIXED, -1, 0), address);
    assert_released(RELTAP_CAUSE_MMAP, address, 2);
    assert_mapped(RELTAP_CAUSE_MMAP, address, 2);
    assert_int_equal(listener->events[0].type, RELTAP_EVENT_RELEASE);
}

static void mremap_keeps_its_fifth_argument(void)
{
    start();
    char *from = map_pages(2), *to = map_pages(3);
    *from = 'x';
    assert_ptr_equal(mremap(from, 2 * page, 3 * page, MREMAP_MAYMOVE | MREMAP_FIXED, to), to);
    assert_int_equal(*to, 'x');
    assert_released(RELTAP_CAUSE_MREMAP, from, 2);
    assert_released(RELTAP_CAUSE_MREMAP, to, 3);
    assert_mapped(RELTAP_CAUSE_MREMAP, to, 3);
}

static void a_shrinking_mremap_releases_only_the_tail(void)
{
    start();
    char *address = map_pages(5);
    assert_ptr_equal(mremap(address, 5 * page, page + 1, 0), address);
    assert_released(RELTAP_CAUSE_MREMAP, address + 2 * page, 3);
}

static void an_mremap_that_might_have_moved_is_conservative(void)
{
    if (EMULATED)
        give_up("qemu-user's mremap moves whenever it may");
    start();
    char *address = map_pages(4);
    assert_int_equal(munmap(address + page, 3 * page), 0);
    assert_ptr_equal(mremap(address, page, 2 * page, MREMAP_MAYMOVE), address);
    if (releases_of(listener, address))
        assert_true(only_event(listener, RELTAP_EVENT_RELEASE, address).flags &
                    RELTAP_FLAG_CONSERVATIVE);
    assert_int_equal(heard(listener, RELTAP_EVENT_MAP, address + page), 1);
}

static void madvise_is_heard_once(void)
{
    start();
    char *address = map_pages(2);
    assert_int_equal(madvise(address, 2 * page, MADV_DONTNEED), 0);
    assert_released(RELTAP_CAUSE_MADVISE, address, 2);
}

static void unknown_advice_counts_as_destructive(void)
{
    start();
    char *address = map_pages(1);
    madvise(address, page, 77);
    assert_once(RELTAP_EVENT_RELEASE, RELTAP_CAUSE_MADVISE, address, 1);
}

static void syscall_is_heard_once(void)
{
    start();
    char *address = (char *)syscall(SYS_mmap, NULL, page, READ_WRITE, ANONYMOUS, -1, 0L);
    assert_mapped(RELTAP_CAUSE_MMAP, address, 1);
    assert_int_equal(syscall(SYS_munmap, address, page), 0);
    assert_released(RELTAP_CAUSE_MUNMAP, address, 1);
}

static void the_break_maps_and_releases(void)
{
    start();
    char *base = page_above(sbrk(0));
    assert_int_equal(brk(base), 0);
    assert_ptr_equal(sbrk((intptr_t)(3 * page)), base);
    assert_mapped(RELTAP_CAUSE_BRK, base, 3);
    assert_int_equal(brk(base + page + 1), 0); /* the page that holds the break stays */
    assert_ptr_equal(sbrk(0), base + page + 1);
    assert_once(RELTAP_EVENT_RELEASE, RELTAP_CAUSE_BRK, base + 2 * page, 1);
    assert_int_equal(releases_of(listener, base + page), 0);
}

static void a_segment_maps_and_releases_its_whole_length(void)
{
    start();
    int segment = shmget(IPC_PRIVATE, 3 * page, 0600);
    char *address = shmat(segment, NULL, 0);
    shmctl(segment, IPC_RMID, NULL);
    assert_mapped(RELTAP_CAUSE_SHMAT, address, 3);
    assert_int_equal(shmdt(address), 0);
    assert_once(RELTAP_EVENT_RELEASE, RELTAP_CAUSE_SHMDT, address, 3);
}

static void a_release_inside_free_is_flagged_so(void)
{
    start();
    need_source(listener->subscription, RELTAP_SOURCE_SITE);
    char *block = malloc(LARGE_BLOCK), *inside = page_above(block + MIB);
    assert_true(only_event(listener, RELTAP_EVENT_MAP, inside).flags & RELTAP_FLAG_IN_ALLOCATOR);
    free(block);
    reltap_event event = only_event(listener, RELTAP_EVENT_RELEASE, inside);
    assert_int_equal(event.source, RELTAP_SOURCE_SITE);
    assert_int_equal(event.cause, RELTAP_CAUSE_MUNMAP);
    assert_int_equal(event.flags, RELTAP_FLAG_IN_ALLOCATOR);
}

static void a_pointer_saved_earlier_is_heard_once(void)
{
    int (*volatile saved)(void *, size_t) = munmap;
    start();
    need_source(listener->subscription, RELTAP_SOURCE_SITE);
    char *address = map_pages(1);
    assert_int_equal(saved(address, page), 0);
    assert_int_equal(assert_once(RELTAP_EVENT_RELEASE, RELTAP_CAUSE_MUNMAP, address, 1).source,
                     RELTAP_SOURCE_SITE);
}

static void the_caller_is_the_library_that_called(void)
{
    start();
    int (*unmap)(void *, size_t) = find(load(FIXTURE("releaser"), RTLD_LAZY), "unmap");
    char *address = map_pages(1);
    listener->count = 0;
    unmap(address, page);
    assert_string_equal(file_at(only_event(listener, RELTAP_EVENT_RELEASE, address).caller),
                        "releaser.so");
}

static void without_sites_a_freed_block_is_conservative_and_for_watchers_only(void)
{
    setenv("RELTAP_SOURCES", "reloc", 1);
    start();
    struct listener *watcher = listen_to_watched();
    listener->count = 0;
    assert_true(hears_large_free(watcher));
    assert_true(watcher->events[0].flags & RELTAP_FLAG_CONSERVATIVE);
    assert_int_equal(listener->count, 0);
    assert_false(coverage_of(listener->subscription).ways & RELTAP_WAY_ALLOCATOR);
}

static void a_reported_release_reaches_every_subscriber_that_it_concerns(void)
{
    start();
    struct listener *watcher = listen_to_watched(), *bystander = listen_to_watched();
    char *address = watched_pages(watcher, 2);
    assert_ok(reltap_report_release(session(), address + 1, page, RELTAP_FLAG_CONSERVATIVE));
    reltap_event event = assert_once(RELTAP_EVENT_RELEASE, RELTAP_CAUSE_REPORTED, address, 2);
    assert_int_equal(event.flags, RELTAP_FLAG_CONSERVATIVE);
    assert_int_equal(event.source, 0);
    assert_int_equal(releases_of(watcher, address), 1);
    assert_int_equal(bystander->count, 0);
}

static void a_range_that_would_wrap_is_never_delivered_so(void)
{
    start();
    char *address = map_pages(1);
    assert_int_equal(munmap(address, SIZE_MAX - page), -1);
    assert_int_equal(munmap(address, SIZE_MAX), -1);
    reltap_report_release(session(), address, UINT64_MAX, 0);
    for (size_t i = 0; i < listener->count; i++)
        assert_true(listener->events[i].length <=
                    UINTPTR_MAX - (uintptr_t)listener->events[i].address);
}

static void spoil_errno(const reltap_event *event, void *data)
{
    errno = ENOTTY;
}

enum { CALLS = 32 };
struct answers {
    struct {
        long result, error;
    } of[CALLS];
    size_t count;
};

static void note(struct answers *answers, long result)
{
    answers->of[answers->count].result = result;
    answers->of[answers->count++].error = errno;
    errno = EXDEV;
}

static void make_calls(struct answers *answers)
{
    char *pages = map_pages(4), *odd = pages + 1;
    void *volatile nowhere = (void *)8;
    errno = EXDEV;
    note(answers, munmap(odd, page));
    note(answers, munmap(pages, 0));
    note(answers, munmap(pages + 3 * page, page));
    note(answers, (long)mmap(NULL, 0, PROT_READ, ANONYMOUS, -1, 0));
    note(answers, (long)mmap(NULL, page, PROT_READ, MAP_PRIVATE, -1, 0));
    note(answers, (long)mmap(pages, page, PROT_READ, ANONYMOUS | MAP_FIXED, -1, 1));
    note(answers, (long)mmap(pages, page, PROT_READ, MAP_PRIVATE | MAP_FIXED, -1, 0));
    note(answers, (long)mremap(odd, page, page, 0));
    note(answers, (long)mremap(pages, page, 2 * page, 0));
    note(answers, (long)mremap(pages, page, page, 1 << 20));
    note(answers, madvise(odd, page, MADV_DONTNEED));
    note(answers, madvise(pages, page, MADV_REMOVE));
    note(answers, madvise(pages, page, MADV_DONTNEED));
    note(answers, shmdt(pages));
    note(answers, (long)shmat(-1, pages, SHM_REMAP));
    note(answers, (long)sbrk(INTPTR_MAX / 2));
    note(answers, remap_file_pages(pages, page, 0, 0, 0));
    note(answers, ftruncate(-1, 0));
    note(answers, truncate("/no/such/file", 0));
    note(answers, truncate(nowhere, 0));
    note(answers, open(nowhere, O_WRONLY | O_TRUNC));
    note(answers, fallocate(-1, FALLOC_FL_PUNCH_HOLE, 0, 1));
    note(answers, syscall(SYS_munmap, odd, page));
    note(answers, syscall(SYS_process_madvise, -1, nowhere, 1L, MADV_DONTNEED, 0));
    note(answers, syscall(SYS_getpid));
    note(answers, syscall(-1));
}

static void results_and_errno_are_as_unhooked(void)
{
    struct answers unhooked = {0}, hooked = {0};
    make_calls(&unhooked);
    subscribe(RELTAP_EVENT_RELEASE | RELTAP_EVENT_MAP, 0, spoil_errno, NULL);
    watched_pages(listen_to_watched(), 1);
    make_calls(&hooked);
    for (size_t i = 0; i < unhooked.count; i++)
        if (memcmp(&hooked.of[i], &unhooked.of[i], sizeof hooked.of[i]) != 0)
            fail_msg("call %zu gave %ld with errno %ld, not %ld with %ld", i, hooked.of[i].result,
                     hooked.of[i].error, unhooked.of[i].result, unhooked.of[i].error);
}

static void a_failed_mmap_maps_nothing(void)
{
    start();
    listener->count = 0;
    assert_ptr_equal(mmap(NULL, page, PROT_READ, MAP_PRIVATE, -1, 0), MAP_FAILED);
    assert_int_equal(listener->count, 0);
}

static void a_pointer_to_syscall_that_was_saved_earlier_is_heard(void)
{
    long (*volatile saved)(long, ...) = find(RTLD_DEFAULT, "syscall");
    listener = listen_to_releases();
    need_source(listener->subscription, RELTAP_SOURCE_SITE);
    char *pages = map_pages(1);
    assert_int_equal(saved(SYS_getpid), getpid());
    assert_int_equal(saved(SYS_mmap, pages, page, READ_WRITE, ANONYMOUS | MAP_FIXED, -1, 0), pages);
    assert_int_equal(only_event(listener, RELTAP_EVENT_RELEASE, pages).cause, RELTAP_CAUSE_MMAP);
    assert_int_equal(saved(SYS_munmap, pages + 1, page), -1);
    assert_int_equal(errno, EINVAL);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        isolated(a_pointer_to_syscall_that_was_saved_earlier_is_heard),
        isolated(mmap_and_munmap_are_rounded_to_pages),
        isolated(a_fixed_mmap_releases_and_then_maps),
        isolated(mremap_keeps_its_fifth_argument),
        isolated(a_shrinking_mremap_releases_only_the_tail),
        isolated(an_mremap_that_might_have_moved_is_conservative),
        isolated(madvise_is_heard_once),
        isolated(unknown_advice_counts_as_destructive),
        isolated(syscall_is_heard_once),
        isolated(the_break_maps_and_releases),
        isolated(a_segment_maps_and_releases_its_whole_length),
        isolated(a_release_inside_free_is_flagged_so),
        isolated(a_pointer_saved_earlier_is_heard_once),
        isolated(the_caller_is_the_library_that_called),
        isolated(without_sites_a_freed_block_is_conservative_and_for_watchers_only),
        isolated(a_reported_release_reaches_every_subscriber_that_it_concerns),
        isolated(a_range_that_would_wrap_is_never_delivered_so),
        isolated(results_and_errno_are_as_unhooked),
        isolated(a_failed_mmap_maps_nothing),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
