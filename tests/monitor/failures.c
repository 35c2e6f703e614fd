/* A call that is bound to fail is not reported, and one that has failed has changed nothing. */
#include "harness/listener.h"

#include <fcntl.h>
#include <limits.h>
#include <linux/seccomp.h>
#include <sys/prctl.h>

static struct listener *listener;
static char *pages, path[PATH_MAX];

static void watch_file(int file)
{
    assert_int_equal(ftruncate(file, (off_t)page), 0);
    pages = mmap(NULL, page, PROT_READ, MAP_PRIVATE, file, 0);
    listener = listen_to_watched();
    assert_ok(reltap_watch(listener->subscription, pages, page));
}

static void watch_named_file(void)
{
    snprintf(path, sizeof path, "%s/mapped", scratch_dir());
    watch_file(open(path, O_RDWR | O_CREAT, 0600));
}

#define assert_fails_unheard(call)               \
    do {                                         \
        assert_true((long)(call) <= 0 && errno); \
        assert_int_equal(listener->count, 0);    \
        errno = 0;                               \
    } while (0)

static void opening_that_cannot_empty_the_file(void)
{
    char link[PATH_MAX];
    watch_named_file();
    snprintf(link, sizeof link, "%s/link", scratch_dir());
    assert_int_equal(symlink(path, link), 0);
    assert_fails_unheard(fopen(path, "wx"));
    assert_fails_unheard(fopen(path, "wb+x"));
    assert_fails_unheard(freopen(path, "wx", fopen(path, "r")));
    assert_fails_unheard(freopen(NULL, "wx", fopen(path, "r")));
    assert_fails_unheard(open(path, O_WRONLY | O_TRUNC | O_CREAT | O_EXCL, 0600));
    assert_fails_unheard(open(path, O_WRONLY | O_TRUNC | O_DIRECTORY));
    assert_fails_unheard(open(link, O_WRONLY | O_TRUNC | O_NOFOLLOW));
    assert_non_null(freopen(NULL, "w", fopen(path, "r")));
    assert_true(releases_of(listener, pages) > 0);
}

static void cutting_through_a_descriptor_for_reading(void)
{
    watch_named_file();
    int file = open(path, O_RDONLY);
    assert_fails_unheard(ftruncate(file, 0));
    assert_fails_unheard(
        fallocate(file, FALLOC_FL_PUNCH_HOLE | FALLOC_FL_KEEP_SIZE, 0, (off_t)page));
}

static void cutting_a_sealed_file(void)
{
    int file = memfd_create("sealed", MFD_ALLOW_SEALING);
    watch_file(file);
    assert_int_equal(fcntl(file, F_ADD_SEALS, F_SEAL_SHRINK), 0);
    assert_fails_unheard(ftruncate(file, 0));
    assert_int_equal(fallocate(file, FALLOC_FL_PUNCH_HOLE | FALLOC_FL_KEEP_SIZE, 0, (off_t)page),
                     0);
    assert_true(releases_of(listener, pages) > 0);
}

static void memory_calls_with_bad_arguments(void)
{
    listener = listen_to_watched();
    pages = watched_pages(listener, 1);
    char *other = map_pages(1);
    if (EMULATED) /* which checks other things, in another order */
        return;
    assert_fails_unheard(mmap(pages, page, PROT_READ, MAP_PRIVATE | MAP_FIXED, 999, 0));
    assert_fails_unheard(mmap(pages, page, PROT_READ, MAP_ANONYMOUS | MAP_FIXED, -1, 0));
    assert_fails_unheard(mremap(pages, page, page, MREMAP_FIXED, other));
    assert_fails_unheard(mremap(pages, page, page, MREMAP_FIXED | MREMAP_MAYMOVE, other + 1));
    assert_fails_unheard(mremap(other + 1, page, page, MREMAP_FIXED | MREMAP_MAYMOVE, pages));
}

/* In a sandbox, every truncation would count as a release of everything. */
static void a_filter_that_was_refused_makes_no_sandbox(void)
{
    static const long nonsense[2];
    watch_named_file();
    assert_fails_unheard(prctl(PR_SET_SECCOMP, SECCOMP_MODE_FILTER, nonsense, 0, 0));
    assert_fails_unheard(syscall(SYS_seccomp, SECCOMP_SET_MODE_FILTER, 0, nonsense));
    assert_int_equal(ftruncate(memfd_create("other", 0), 0), 0);
    assert_int_equal(listener->count, 0);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        isolated(opening_that_cannot_empty_the_file),
        isolated(cutting_through_a_descriptor_for_reading),
        isolated(cutting_a_sealed_file),
        isolated(memory_calls_with_bad_arguments),
        isolated(a_filter_that_was_refused_makes_no_sandbox),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
