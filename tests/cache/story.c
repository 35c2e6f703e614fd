/* What reltap-story tells, with io_uring and without. */
#include "harness/process.h"

#include <linux/filter.h>
#include <linux/seccomp.h>
#include <sys/prctl.h>
#include <sys/syscall.h>

#define REUSED "free, malloc (same address), send    "

/* Returns all that it printed, and in `ours` the part that is about reltap's cache. */
static const char *tell(const char *sources, const char **ours)
{
    struct outcome story =
        run_shell("RELTAP_SOURCES=%s " EMULATOR BUILD_DIR "/bin/reltap-story", sources);
    assert_int_equal(story.status, 0);
    if (strstr(story.out, "Nor can mlock"))
        give_up("no pages can be pinned");
    assert_contains(story.out, "time saved");
    *ours = strstr(story.out, "\nreltap's cache\n");
    assert_non_null(*ours);
    assert_null(strstr(*ours, "STALE"));
    return story.out;
}

static void an_address_keyed_cache_sends_stale_bytes_and_ours_does_not(void)
{
    const char *ours, *all = tell("auto", &ours);
    if (strstr(all, "io_uring is not available"))
        give_up("io_uring is denied");
    assert_contains(all, REUSED "cache hit, 262144 of 262144 bytes wrong: STALE\n");
    assert_contains(ours, "cache hit, 0 of 262144 bytes wrong\n");
    assert_contains(ours, REUSED "registers, 0 of 262144 bytes wrong\n");
}

static void without_coverage_ours_is_right_and_says_why_it_is_slow(void)
{
    const char *ours;
    tell("none", &ours);
    assert_null(strstr(ours, "cache hit"));
    assert_contains(ours, "It registers every time: ");
}

static void where_io_uring_is_denied_it_says_so_and_shows_the_rest(void)
{
    struct sock_filter filter[] = {
        BPF_STMT(BPF_LD | BPF_W | BPF_ABS, offsetof(struct seccomp_data, nr)),
        BPF_JUMP(BPF_JMP | BPF_JEQ | BPF_K, SYS_io_uring_setup, 0, 1),
        BPF_STMT(BPF_RET | BPF_K, SECCOMP_RET_ERRNO | EPERM),
        BPF_STMT(BPF_RET | BPF_K, SECCOMP_RET_ALLOW)};
    if (prctl(PR_SET_NO_NEW_PRIVS, 1, 0, 0, 0) ||
        prctl(PR_SET_SECCOMP, SECCOMP_MODE_FILTER, &(struct sock_fprog){COUNT(filter), filter}))
        give_up("seccomp is not available");
    const char *ours, *all = tell("auto", &ours);
    assert_contains(all, "io_uring is not available here (Operation not permitted)");
    assert_contains(all, REUSED "cache hit\n");
    assert_contains(ours, REUSED "registers\n");
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        isolated(an_address_keyed_cache_sends_stale_bytes_and_ours_does_not),
        isolated(without_coverage_ours_is_right_and_says_why_it_is_slow),
        isolated(where_io_uring_is_denied_it_says_so_and_shows_the_rest),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
