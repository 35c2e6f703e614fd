/* Releases whose extent must be looked up: what they find, and what looking costs. */
#include "denial.h"
#include "harness/listener.h"

#include <fcntl.h>
#include <limits.h>
#include <linux/seccomp.h>
#include <sched.h>
#include <signal.h>
#include <sys/ptrace.h>
#include <sys/shm.h>
#include <sys/uio.h>
#include <sys/wait.h>

enum { FILE_BYTES = 2 << 20, OPENAT2 = 437, RESOLVE_IN_ROOT_FLAG = 0x10 };

static struct listener *listener;
static char path[PATH_MAX];

static char *watched_mapping(int file, size_t length)
{
    char *pages = mmap(NULL, length, READ_WRITE, MAP_SHARED, file, 0);
    assert_ptr_not_equal(pages, MAP_FAILED);
    listener = listen_to_watched();
    assert_true(reltap_watch(listener->subscription, pages, page) >= 0);
    return pages;
}

/* One write, so that the page cache makes its folios as large as it likes. */
static int written_file(void)
{
    snprintf(path, sizeof path, "%s/file-%d", scratch_dir(), getpid());
    int file = open(path, O_RDWR | O_CREAT | O_EXCL, 0600);
    assert_int_equal(write(file, memset(map_bytes(FILE_BYTES), 'o', FILE_BYTES), FILE_BYTES),
                     FILE_BYTES);
    assert_int_equal(fsync(file), 0);
    return file;
}

/* Pins the first page, which the cut leaves in the file. */
static void assert_heard_if_it_moves(int (*cut)(int file))
{
    int file = written_file(), ends[2];
    char *pages = watched_mapping(file, FILE_BYTES), pinned = 0;
    assert_int_equal(pipe(ends), 0);
    assert_int_equal(vmsplice(ends[1], &(struct iovec){pages, 1}, 1, 0), 1);
    assert_int_equal(cut(file), 0);
    *pages = 'n';
    assert_int_equal(read(ends[0], &pinned, 1), 1);
    if (pinned != 'n' || releases_of(listener, pages))
        assert_true(only_event(listener, RELTAP_EVENT_RELEASE, pages).flags &
                    RELTAP_FLAG_CONSERVATIVE);
}

static int truncate_to_four_pages(int file)
{
    return ftruncate(file, 4 * (off_t)page);
}

static int punch_the_fifth_page(int file)
{
    return fallocate(file, FALLOC_FL_PUNCH_HOLE | FALLOC_FL_KEEP_SIZE, 4 * (off_t)page,
                     (off_t)page);
}

static void a_page_that_goes_with_its_folio_at_a_truncation_is_heard(void)
{
    assert_heard_if_it_moves(truncate_to_four_pages);
}

static void a_page_that_goes_with_its_folio_at_a_hole_is_heard(void)
{
    assert_heard_if_it_moves(punch_the_fifth_page);
}

static void a_path_that_openat2_confines_to_a_folder_is_followed(void)
{
    char *pages = watched_mapping(written_file(), page);
    const uint64_t how[] = {O_RDWR | O_TRUNC, 0, RESOLVE_IN_ROOT_FLAG};
    if (syscall(OPENAT2, open(scratch_dir(), O_PATH), strrchr(path, '/'), how, sizeof how) < 0)
        give_up("this kernel has no openat2");
    assert_int_equal(only_event(listener, RELTAP_EVENT_RELEASE, pages).flags,
                     RELTAP_FLAG_IN_ALLOCATOR);
}

/* Opens the file through syscall(), in each way that this CPU has. Returns how many those are. */
static size_t open_by_number(int flags)
{
    size_t ways = syscall(SYS_openat, AT_FDCWD, path, flags) >= 0;
#ifdef SYS_open
    ways += truncate(path, FILE_BYTES) == 0 && syscall(SYS_open, path, flags) >= 0;
    ways += flags & O_TRUNC && truncate(path, FILE_BYTES) == 0 && syscall(SYS_creat, path, 0) >= 0;
#endif
    return ways;
}

static void opening_a_file_by_its_system_calls_number_is_heard_if_it_truncates(void)
{
    char *pages = watched_mapping(written_file(), page);
    assert_true(open_by_number(O_RDWR) > 0);
    assert_int_equal(releases_of(listener, pages), 0);
    size_t truncations = open_by_number(O_RDWR | O_TRUNC);
    assert_true(truncations > 0);
    assert_int_equal(releases_of(listener, pages), truncations);
}

static void reopening_a_streams_own_file_to_write_it_is_heard(void)
{
    char *pages = watched_mapping(written_file(), page);
    assert_non_null(freopen(NULL, "w", fopen(path, "r")));
    assert_int_equal(releases_of(listener, pages), 1);
}

static void the_segment_with_id_0_is_a_file_like_any_other(void)
{
    if (EMULATED)
        give_up("qemu-user names no segment in its maps");
    if (unshare(CLONE_NEWIPC) && unshare(CLONE_NEWUSER | CLONE_NEWIPC))
        give_up("user namespaces are not available");
    int id = shmget(IPC_PRIVATE, page, 0600);
    assert_int_equal(id, 0);
    char *pages = shmat(id, NULL, 0), *alias = shmat(id, NULL, 0);
    listener = listen_to_watched();
    assert_ok(reltap_watch(listener->subscription, pages, page));
    assert_int_equal(madvise(alias, page, MADV_REMOVE), 0);
    assert_int_equal(releases_of(listener, pages), 1);
}

static void truncate_in_a_sandbox(unsigned number, unsigned action)
{
    int file = memfd_create("sandboxed", 0);
    assert_int_equal(ftruncate(file, (off_t)page), 0);
    char *pages = watched_mapping(file, page);
    filter_system_call(number, action);
    assert_int_equal(ftruncate(file, 0), 0);
    assert_true(only_event(listener, RELTAP_EVENT_RELEASE, pages).flags & RELTAP_FLAG_CONSERVATIVE);
}

static void a_truncation_is_heard_after_the_program_has_denied_itself_stat(void)
{
    truncate_in_a_sandbox(SYS_newfstatat, SECCOMP_RET_ERRNO | EPERM);
}

static void a_sandbox_that_kills_for_opening_a_file_kills_no_truncation(void)
{
    truncate_in_a_sandbox(SYS_openat, SECCOMP_RET_KILL);
}

static void what_faces_a_hole_in_moved_mappings_is_not_called_gone(void)
{
    char *pages = map_pages(8);
    assert_int_equal(munmap(pages + page, page), 0);
    listener = listen_to_releases();
    mremap(pages, 3 * page, 3 * page, MREMAP_MAYMOVE | MREMAP_FIXED, pages + 4 * page);
    assert_true(only_event(listener, RELTAP_EVENT_RELEASE, pages + 5 * page).flags &
                RELTAP_FLAG_CONSERVATIVE);
}

static void a_map_event_says_what_was_mapped(void)
{
    int file = written_file();
    listener = listen_to(RELTAP_EVENT_MAP, 0);
    char *pages = mmap(NULL, page, PROT_READ, MAP_SHARED, file, 2 * (off_t)page);
    reltap_event event = only_event(listener, RELTAP_EVENT_MAP, pages);
    assert_int_equal(event.protection, PROT_READ);
    assert_int_equal(event.map_flags, MAP_SHARED);
    assert_int_equal(event.descriptor, file);
    assert_int_equal(event.offset, 2 * page);
    listener->count = 0;
    event = only_event(listener, RELTAP_EVENT_MAP, malloc(LARGE_BLOCK));
    assert_int_equal(event.protection, READ_WRITE);
    assert_int_equal(event.map_flags, ANONYMOUS);
    assert_int_equal(event.descriptor, -1);
}

/* Costs. A traced system call raises SIGSYS and is not made, so these only count. */

static atomic_int trapped;

static void count_trap(int signal)
{
    trapped++;
}

static void make_calls_that_need_looking_up(int file)
{
    char *shared = mmap(NULL, page, READ_WRITE, MAP_SHARED | MAP_ANONYMOUS, -1, 0);
    char *aligned = map_bytes(8 * MIB);
    int id = shmget(IPC_PRIVATE, page, 0600);
    char *attached = shmat(id, NULL, 0);
    shmctl(id, IPC_RMID, NULL);
    assert_int_equal(shmdt(attached), 0);
    assert_int_equal(madvise(shared, page, MADV_REMOVE), 0);
    aligned += -(uintptr_t)aligned % (2 * MIB);
    assert_ptr_equal(mmap(aligned, 4 * MIB, PROT_READ, MAP_SHARED | MAP_FIXED, file, 0), aligned);
    assert_ptr_equal(mremap(aligned, 4 * MIB, 2 * MIB, 0), aligned);
    assert_int_equal(ftruncate(file, (off_t)page), 0);
    assert_int_equal(fclose(fopen(path, "w")), 0);
}

static void with_nothing_watched_no_mapping_is_looked_up(void)
{
    int file = written_file();
    signal(SIGSYS, count_trap);
    filter_system_call(SYS_ioctl, SECCOMP_RET_TRAP);
    listen_to_watched();
    trapped = 0;
    make_calls_that_need_looking_up(file);
    assert_int_equal(trapped, 0);
}

static long bytes_read(void)
{
    char text[64] = "";
    int file = open("/proc/self/io", O_RDONLY);
    if (file < 0 || read(file, text, sizeof text - 1) < 0)
        give_up("this kernel does not count what is read");
    close(file);
    return strtol(strchr(text, ' '), NULL, 10);
}

static void need_mapping_queries(void)
{
    uint64_t query[13] = {sizeof query, 0x10};
    if (syscall(SYS_ioctl, open("/proc/self/maps", O_RDONLY), 0xc0686611, query))
        give_up("this kernel has no PROCMAP_QUERY");
}

static void where_the_kernel_can_be_asked_the_list_of_mappings_is_not_read(void)
{
    need_mapping_queries();
    int file = written_file();
    setenv("RELTAP_SOURCES", "reloc", 1);
    listen_to_releases();
    long before = bytes_read();
    make_calls_that_need_looking_up(file);
    assert_in_range(bytes_read() - before, 0, 100);
}

static void while_every_mmap_is_heard_it_is_not_read_on_any_kernel(void)
{
    int file = written_file();
    filter_system_call(SYS_ioctl, SECCOMP_RET_ERRNO | ENOTTY);
    need_source(listen_to_releases()->subscription, RELTAP_SOURCE_SITE);
    listener = listen_to_watched();
    long before = bytes_read();
    assert_ok(reltap_watch_checked(listener->subscription, map_pages(1), page, NULL));
    assert_ptr_not_equal(mmap(NULL, page, PROT_READ, MAP_SHARED, file, 0), MAP_FAILED);
    make_calls_that_need_looking_up(file);
    assert_in_range(bytes_read() - before, 0, 100);
}

static int system_calls_of_a_self_test(void)
{
    pid_t child = fork();
    assert_true(child >= 0);
    if (!child) {
        reltap_coverage coverage = {.size = sizeof coverage};
        bool traced = !ptrace(PTRACE_TRACEME, 0, NULL, NULL) && !raise(SIGSTOP);
        _exit(!traced || reltap_get_coverage(listener->subscription, &coverage) ||
              !(coverage.ways & RELTAP_WAY_FILE));
    }
    int status = -1, stops = 0;
    for (; waitpid(child, &status, 0) == child && WIFSTOPPED(status); stops++)
        ptrace(PTRACE_SYSCALL, child, NULL, NULL);
    assert_int_equal(status, 0);
    return stops / 2;
}

static void the_self_test_costs_no_more_among_many_mapped_files(void)
{
    need_mapping_queries();
    int file = written_file();
    listener = listen_to_releases();
    coverage_of(listener->subscription); /* the first also searches the objects */
    int few = system_calls_of_a_self_test();
    for (int i = 0; i < 1000; i++)
        assert_ptr_not_equal(mmap(NULL, page, PROT_READ, MAP_SHARED, file, 0), MAP_FAILED);
    assert_in_range(system_calls_of_a_self_test(), 1, few + 10);
}

static int other_file;

static int truncate_another_too(int file, off_t size, const reltap_link *link)
{
    if (file != other_file)
        syscall(SYS_ftruncate, other_file, 0);
    return ((int (*)(int, off_t))link->next)(file, size);
}

static void a_truncation_that_a_hook_makes_inside_the_self_test_is_heard(void)
{
    char *pages = watched_mapping(other_file = written_file(), page);
    const reltap_hook_options options = {.size = sizeof options,
                                         .symbol = "ftruncate",
                                         .function = (reltap_function)truncate_another_too,
                                         .words = 2};
    reltap_coverage coverage = {.size = sizeof coverage};
    assert_ok(reltap_add_hook(session(), &options, NULL));
    assert_ok(reltap_get_coverage(listener->subscription, &coverage));
    assert_int_equal(lseek(other_file, 0, SEEK_END), 0);
    assert_int_equal(releases_of(listener, pages), 1);
}

static atomic_int started, finished;

static void *release_and_stay(void *unused)
{
    munmap(map_pages(1), page);
    started++;
    while (!finished)
        usleep(20000);
    return NULL;
}

static void a_new_thread_asks_after_only_a_few_others(void)
{
    enum { THREADS = 200 };
    pthread_t threads[THREADS];
    signal(SIGSYS, count_trap);
    filter_system_call(SYS_tgkill, SECCOMP_RET_TRAP);
    listen_to_releases();
    for (int i = 0; i < THREADS; i++) {
        trapped = 0;
        threads[i] = spawn(release_and_stay, NULL);
        await(&started, i + 1);
        assert_in_range(trapped, i > 0, 8);
    }
    finished = 1;
    for (int i = 0; i < THREADS; i++)
        join(threads[i]);
}

int main(void)
{
    scratch_dir();
    const struct CMUnitTest tests[] = {
        isolated(a_page_that_goes_with_its_folio_at_a_truncation_is_heard),
        isolated(a_page_that_goes_with_its_folio_at_a_hole_is_heard),
        isolated(a_path_that_openat2_confines_to_a_folder_is_followed),
        isolated(opening_a_file_by_its_system_calls_number_is_heard_if_it_truncates),
        isolated(reopening_a_streams_own_file_to_write_it_is_heard),
        isolated(the_segment_with_id_0_is_a_file_like_any_other),
        isolated(a_truncation_is_heard_after_the_program_has_denied_itself_stat),
        isolated(a_sandbox_that_kills_for_opening_a_file_kills_no_truncation),
        isolated(what_faces_a_hole_in_moved_mappings_is_not_called_gone),
        isolated(a_map_event_says_what_was_mapped),
        isolated(with_nothing_watched_no_mapping_is_looked_up),
        isolated(where_the_kernel_can_be_asked_the_list_of_mappings_is_not_read),
        isolated(while_every_mmap_is_heard_it_is_not_read_on_any_kernel),
        isolated(the_self_test_costs_no_more_among_many_mapped_files),
        isolated(a_truncation_that_a_hook_makes_inside_the_self_test_is_heard),
        isolated(a_new_thread_asks_after_only_a_few_others),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
