/* Under each resource limit, at 0 or all but used up, reltap's calls fail with a cause or its
 * coverage shrinks, and the program runs on. The limit strikes at each call of a use in turn. */
#include "uses.h"

#include <fcntl.h>
#include <linux/capability.h>
#include <sys/resource.h>
#include <sys/stat.h>

/* Each gives the limit that leaves `room` of its resource. */
static rlim_t address_space(rlim_t room)
{
    return mapped_kib() * KIB + room;
}

static rlim_t descriptors(rlim_t room)
{
    int lowest_free = open("/", O_PATH);
    close(lowest_free);
    return (rlim_t)lowest_free + room;
}

static const struct limit {
    const char *name;
    int resource;
    rlim_t room;
    rlim_t (*leaving)(rlim_t room); /* NULL if the limit is the room itself */
} limits[] =
    {
        {"no address space", RLIMIT_AS, 0, NULL},
        {"256 KiB of address space", RLIMIT_AS, 256 * KIB, address_space},
        {"no descriptors", RLIMIT_NOFILE, 0, NULL},
        {"one descriptor", RLIMIT_NOFILE, 1, descriptors},
        {"no processes", RLIMIT_NPROC, 0, NULL},
        {"no file size", RLIMIT_FSIZE, 0, NULL},
        {"no more stack", RLIMIT_STACK, 0, NULL},
        {"no locked memory", RLIMIT_MEMLOCK, 0, NULL},
},
  *limit;

static struct rlimit usual;
static int calls_to_spare;
static bool *has_struck; /* shared with the trial */

static void impose(bool on)
{
    if (on && calls_to_spare-- > 0)
        return;
    *has_struck |= on;
    /* The limit on locked memory refuses mappings once they must all be locked. */
    if (limit->resource == RLIMIT_MEMLOCK)
        (void)(on ? mlockall(MCL_FUTURE) : munlockall());
    struct rlimit now = usual;
    if (on)
        now.rlim_cur = limit->leaving ? limit->leaving(limit->room) : limit->room;
    assert_int_equal(setrlimit(limit->resource, &now), 0);
}

/* Root is exempt from two of the limits. The effective user stays, and so can read our files. */
static void give_up_privileges(void)
{
    enum { NOBODY = 65534 };
    struct __user_cap_header_struct header = {_LINUX_CAPABILITY_VERSION_3, 0};
    struct __user_cap_data_struct none[2] = {{0}};
    if (getuid() == 0)
        assert_int_equal(setresuid(NOBODY, 0, 0), 0);
    assert_int_equal(syscall(SYS_capset, &header, none), 0);
}

/* With the stack's limit at 0 this is all that reltap has. */
__attribute__((noinline)) static void grow_stack(void)
{
    volatile char room[64 * KIB];
    for (size_t i = sizeof room; i > 0; i -= KIB)
        room[i - 1] = 0;
}

static void trial(const struct use *use)
{
    give_up_privileges();
    grow_stack();
    assert_int_equal(getrlimit(limit->resource, &usual), 0);
    run_use(use, impose);
    run_use(use, NULL);
}

static void the_program_runs_on(void **state)
{
    int failures = 0;
    limit = *state;
    for (const struct use *use = uses; use < uses + USES; use++) {
        int status = 0, spared = 0;
        for (*has_struck = true; *has_struck && !status; spared++) {
            *has_struck = false;
            calls_to_spare = spared;
            status = run_trial(trial, use);
        }
        if (status)
            print_error("\n'%s': status %#x with %s from call %d on\n", use->name, status,
                        limit->name, spared);
        failures += status != 0;
    }
    assert_int_equal(failures, 0);
}

int main(void)
{
    struct CMUnitTest tests[COUNT(limits)];
    has_struck = mmap(NULL, page, READ_WRITE, MAP_SHARED | MAP_ANONYMOUS, -1, 0);
    umask(0); /* a trial's real user is not the one that owns its files */
    if (chmod(scratch_dir(), 0777))
        return 1;
    for (size_t i = 0; i < COUNT(limits); i++)
        tests[i] = (struct CMUnitTest){limits[i].name, the_program_runs_on, NULL, NULL,
                                       (void *)&limits[i]};
    return cmocka_run_group_tests(tests, NULL, NULL);
}
