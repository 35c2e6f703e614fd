/* Processes that are hardened, or short of something. */
#include "denial.h"
#include "harness/listener.h"

#include <sys/resource.h>
#include <sys/shm.h>

static struct listener *listener;

static void ignore(const reltap_event *event, void *data)
{
}

static char logged[256];

static void keep_warning(uint32_t level, const char *message, void *data)
{
    if (level == RELTAP_LOG_WARNING)
        snprintf(data, sizeof logged, "%s", message);
}

static void a_denial_is_logged(void)
{
    deny(DENY_CODE);
    reltap_session *logging;
    const reltap_session_options options = {
        .size = sizeof options, .log = keep_warning, .log_data = logged};
    const reltap_subscribe_options wanted = {sizeof wanted, RELTAP_EVENT_RELEASE, 0, 0, ignore,
                                             NULL};
    assert_ok(reltap_open(&options, &logging));
    assert_ok(reltap_subscribe(logging, &wanted, NULL));
    assert_contains(logged, "denied");
}

static void hardening_after_the_start_leaves_a_working_process(void)
{
    listener = listen_to_watched();
    deny(DENY_CODE | DENY_MEMBARRIER);
    assert_true(hears_large_free(listener));
    unload(load(FIXTURE("releaser"), RTLD_LAZY));
    close_session();
    listener->count = 0;
    free(malloc(LARGE_BLOCK));
    assert_int_equal(listener->count, 0);
    listener = listen_to_watched();
    assert_true(hears_large_free(listener));
}

static void answer_seven(reltap_call *call, void *data)
{
    call->result.i = 7;
}

static pid_t nobody(void)
{
    return -2;
}

static void hooks_and_allocation_events_work_where_no_code_may_be_written(void)
{
    deny(DENY_CODE | DENY_MEMBARRIER);
    listener = listen_to(RELTAP_EVENT_ALLOCATE, 0);
    assert_int_equal(heard(listener, RELTAP_EVENT_ALLOCATE, strdup("heard")), 1);
    hook_typed("getppid", nobody, 0);
    assert_int_equal(getppid(), -2);
    hook_signature("int getpagesize(void)", NULL, answer_seven);
    assert_int_equal(((int (*)(void))find(RTLD_DEFAULT, "getpagesize"))(), 7);
    close_session();
}

static void a_library_that_cannot_be_patched_shows_in_the_coverage(void)
{
    enum { SYSCALL_MSEAL = 462 };
    setenv("RELTAP_SOURCES", "reloc", 1);
    void *object = load(FIXTURE("releaser"), RTLD_NOW);
    listener = listen_to_watched();
    reltap_object extent = object_at(find(object, "unmap"));
    close_session();
    if (syscall(SYSCALL_MSEAL, extent.address, extent.length, 0) != 0)
        give_up("this kernel has no mseal");
    reltap_coverage coverage = coverage_of(listen_to_watched()->subscription);
    assert_false(coverage.ways & RELTAP_WAY_IMPORTED);
    assert_contains(coverage.reason, "releaser.so");
}

static void with_no_descriptor_to_spare_a_release_is_heard_too_wide(void)
{
    setenv("RELTAP_SOURCES", "reloc", 1); /* or no mapping would be looked up in /proc */
    listener = listen_to_watched();
    int file = memfd_create("mapped", 0), segment = shmget(IPC_PRIVATE, 2 * page, 0600);
    char *attached = shmat(segment, NULL, 0);
    shmctl(segment, IPC_RMID, NULL);
    assert_int_equal(ftruncate(file, (off_t)page), 0);
    char *mapped = mmap(NULL, page, READ_WRITE, MAP_SHARED, file, 0);
    assert_ok(reltap_watch(listener->subscription, mapped, page));
    assert_ok(reltap_watch(listener->subscription, attached + page, page));
    assert_int_equal(setrlimit(RLIMIT_NOFILE, &(struct rlimit){0, 0}), 0);
    assert_int_equal(ftruncate(file, 0), 0);
    assert_true(only_event(listener, RELTAP_EVENT_RELEASE, mapped).flags &
                RELTAP_FLAG_CONSERVATIVE);
    listener->count = 0;
    assert_int_equal(shmdt(attached), 0);
    assert_true(only_event(listener, RELTAP_EVENT_RELEASE, attached + page).flags &
                RELTAP_FLAG_CONSERVATIVE);
}

static atomic_int memory_is_out;

static void *release_when_memory_is_out(void *address)
{
    await(&memory_is_out, 1);
    munmap(address, page);
    return NULL;
}

static void with_no_memory_to_spare_a_watch_fails_and_a_release_is_heard(void)
{
    if (EMULATED)
        give_up("qemu-user ignores RLIMIT_AS");
    listener = listen_to_watched();
    char *address = watched_pages(listener, 1);
    pthread_t thread = spawn(release_when_memory_is_out, address);
    assert_int_equal(setrlimit(RLIMIT_AS, &(struct rlimit){0, 0}), 0);
    int result = 0;
    for (size_t i = 1; result == 0; i++)
        result = reltap_watch(listener->subscription, (char *)(i * page), page);
    assert_fails(result, ENOMEM, "memory");
    memory_is_out = 1;
    join(thread);
    assert_int_equal(releases_of(listener, address), 1);
}

/* It is never touched, so it needs no pool. */
static void *move_a_huge_page(void *main_thread)
{
    const size_t huge_page = 2 << 20;
    const int flags = ANONYMOUS | MAP_NORESERVE | MAP_HUGETLB | 21 << MAP_HUGE_SHIFT;
    join((pthread_t)main_thread);
    while (run_shell("grep -q . /proc/%d/maps", getpid()).status == 0)
        linger();
    char *huge = mmap(NULL, 2 * huge_page, READ_WRITE, flags, -1, 0), *to = huge + huge_page;
    listener->count = 0;
    if (huge == MAP_FAILED || mremap(huge, page, page, MREMAP_MAYMOVE | MREMAP_FIXED, to) != to)
        give_up("this kernel cannot map or move a huge page of 2 MiB");
    assert_int_equal(releases_of(listener, to - page), 1);
    _exit(0);
}

/* /proc/self then shows no memory. */
static void a_huge_page_is_heard_whole_after_the_main_thread_has_exited(void)
{
    if (EMULATED)
        give_up("the emulator has its own main thread and no huge pages");
    listener = listen_to_releases();
    spawn(move_a_huge_page, (void *)pthread_self());
    pthread_exit(NULL);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        isolated(a_denial_is_logged),
        isolated(hardening_after_the_start_leaves_a_working_process),
        isolated(hooks_and_allocation_events_work_where_no_code_may_be_written),
        isolated(a_library_that_cannot_be_patched_shows_in_the_coverage),
        isolated(with_no_descriptor_to_spare_a_release_is_heard_too_wide),
        isolated(with_no_memory_to_spare_a_watch_fails_and_a_release_is_heard),
        isolated(a_huge_page_is_heard_whole_after_the_main_thread_has_exited),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
