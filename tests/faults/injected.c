/* Fails each allocation, mapping, descriptor and thread that reltap asks for, one at a time.
 *
 * Allocations fail in heap.c. System calls are sent by a seccomp filter to a thread of this
 * process, which fails them or lets them go on. The trials are children, and inherit the filter.
 *
 * To repeat some: test_faults_injected USE [cold|warm NUMBER] */
#include "heap.h"
#include "uses.h"

#include <fcntl.h>
#include <linux/filter.h>
#include <linux/seccomp.h>
#include <malloc.h>
#include <sched.h>
#include <semaphore.h>
#include <sys/ioctl.h>
#include <sys/prctl.h>
#include <sys/utsname.h>
#include <sys/wait.h>

/* From Linux 5.5, whose headers may be newer than ours. */
struct notice {
    uint64_t id;
    uint32_t pid, flags;
    struct seccomp_data data;
};
struct reply {
    uint64_t id;
    int64_t value;
    int32_t error;
    uint32_t flags;
};
enum { NEW_LISTENER = 1 << 3, RETURN_NOTICE = 0x7fc00000, GO_ON = 1, CLONE3 = 435 };
#define RECEIVE _IOWR('!', 0, struct notice)
#define SEND _IOWR('!', 1, struct reply)

static const struct {
    const char *name;
    int number, error;
} refusable[] = {
    {"mmap", SYS_mmap, ENOMEM},
    {"mremap", SYS_mremap, ENOMEM},
    {"mprotect", SYS_mprotect, ENOMEM},
    {"openat", SYS_openat, EMFILE},
    {"userfaultfd", SYS_userfaultfd, EMFILE},
    {"eventfd2", SYS_eventfd2, EMFILE},
    {"memfd_create", SYS_memfd_create, EMFILE},
    {"pipe2", SYS_pipe2, EMFILE},
    {"fcntl", SYS_fcntl, EMFILE},
    {"clone", SYS_clone, EAGAIN},
    {"clone3", CLONE3, EAGAIN},
};

/* Shared with the trials. */
static struct plan {
    atomic_bool armed;
    atomic_long until_fault; /* the request that takes it to 0 is refused */
    const char *_Atomic refused;
    atomic_bool spoils_mapping; /* the loader then leaves what it had mapped of a library */
} * plan;

static bool is_due(const char *request)
{
    if (!plan->armed || --plan->until_fault != 0)
        return false;
    plan->refused = request;
    return true;
}

static bool allocation_is_due(void)
{
    return is_due("an allocation");
}

static void arm(bool on)
{
    plan->armed = on;
}

static int notices;
static sem_t filtering;

static void *answer_notices(void *unused)
{
    sem_wait(&filtering);
    for (;;) {
        struct notice notice = {0};
        if (ioctl(notices, RECEIVE, &notice))
            continue;
        struct reply reply = {.id = notice.id, .flags = GO_ON};
        bool forks = notice.data.nr == SYS_clone && !(notice.data.args[0] & CLONE_VM);
        bool no_descriptor = notice.data.nr == SYS_fcntl && notice.data.args[1] != F_DUPFD_CLOEXEC;
        for (size_t i = 0; i < COUNT(refusable) && !forks && !no_descriptor; i++)
            if (refusable[i].number == notice.data.nr && is_due(refusable[i].name))
                reply = (struct reply){.id = notice.id, .error = -refusable[i].error};
        if (reply.error)
            plan->spoils_mapping =
                (notice.data.nr == SYS_mmap && notice.data.args[3] & MAP_FIXED) ||
                (notice.data.nr == SYS_mprotect && notice.data.args[2] == PROT_NONE);
        ioctl(notices, SEND, &reply);
    }
    return NULL;
}

static bool can_go_on_after_a_notice(void)
{
    struct utsname system;
    return !uname(&system) && strverscmp(system.release, "5.5") >= 0;
}

/* Returns 0 or an errno. The answering thread starts first, and so has no filter. */
static int start_filter(void)
{
    struct sock_filter filter[COUNT(refusable) + 3] = {
        BPF_STMT(BPF_LD | BPF_W | BPF_ABS, offsetof(struct seccomp_data, nr)),
        [COUNT(refusable) + 1] = BPF_STMT(BPF_RET | BPF_K, SECCOMP_RET_ALLOW),
        BPF_STMT(BPF_RET | BPF_K, RETURN_NOTICE),
    };
    for (size_t i = 0; i < COUNT(refusable); i++)
        filter[i + 1] = (struct sock_filter)BPF_JUMP(BPF_JMP | BPF_JEQ | BPF_K, refusable[i].number,
                                                     COUNT(refusable) - i, 0);
    if (!can_go_on_after_a_notice())
        return ENOSYS;
    sem_init(&filtering, 0, 0);
    spawn(answer_notices, NULL);
    if (prctl(PR_SET_NO_NEW_PRIVS, 1L, 0L, 0L, 0L) ||
        (notices = (int)syscall(SYS_seccomp, SECCOMP_SET_MODE_FILTER, NEW_LISTENER,
                                &(struct sock_fprog){COUNT(filter), filter})) < 0)
        return errno;
    sem_post(&filtering);
    return 0;
}

static void cold(const struct use *use)
{
    run_use(use, arm);
    run_use(use, NULL);
}

struct holdings {
    long blocks;
    size_t descriptors, mapped_kib;
};

static struct holdings holdings(void)
{
    enum { ONE_THREAD = 3 }; /* with . and .. */
    /* A thread that has been joined may still be listed for a moment. */
    for (int tries = 0; count_entries("/proc/self/task") > ONE_THREAD; tries++) {
        assert_true(tries < 300);
        linger();
    }
    dlerror();
    dlerror(); /* the second frees the text of the first */
    return (struct holdings){heap_blocks, count_entries("/proc/self/fd"),
                             mapped_kib() - mallinfo2().arena / KIB};
}

static struct holdings before;

/* reltap keeps some records for good, and a fault may call for another. A leak goes on growing. */
static void warm(const struct use *use)
{
    enum { REPEATS = 6 };
    const long number = plan->until_fault;
    for (int repeat = 1;; repeat++) {
        plan->until_fault = number;
        run_use(use, arm);
        struct holdings after = holdings();
        assert_int_equal(after.descriptors, before.descriptors);
        if (after.blocks <= before.blocks &&
            (after.mapped_kib <= before.mapped_kib || plan->spoils_mapping))
            return;
        if (repeat == REPEATS)
            fail_msg("%ld blocks and %ld KiB of mappings leak each time",
                     after.blocks - before.blocks, (long)(after.mapped_kib - before.mapped_kib));
        before = after;
    }
}

static long only_trial;
static bool warmed;

static void try_each_fault(const struct use *use)
{
    enum { MOST_REPORTS = 5, RUNS_TO_SETTLE = 10 };
    int failures = 0;
    alarm(0);
    /* A fault can send one use down another's path. */
    for (size_t i = 0; warmed && i < USES; i++)
        run_use(&uses[i], NULL);
    for (int i = 0; warmed && i < RUNS_TO_SETTLE; i++)
        run_use(use, NULL);
    before = holdings();
    long number = only_trial;
    do {
        *plan = (struct plan){.until_fault = only_trial ? number : ++number};
        int status = run_trial(warmed ? warm : cold, use);
        plan->armed = false;
        if (status)
            print_error("\n'%s' %s %ld: status %#x when %s was refused\n", use->name,
                        warmed ? "warm" : "cold", number, status,
                        plan->refused ? plan->refused : "nothing");
        failures += status != 0;
    } while (plan->refused && !only_trial && failures < MOST_REPORTS);
    print_message("%ld faults, %s\n", number - 1, warmed ? "warm" : "cold");
    fflush(NULL);
    assert_true(number > 1 || only_trial);
    assert_int_equal(failures, 0);
}

static int filter_error;

static void survives_each_fault(void **state)
{
    if (filter_error)
        skip_because("seccomp filters are not available: %s", strerror(filter_error));
    warmed = false;
    int when_cold = run_trial(try_each_fault, *state);
    warmed = true;
    assert_int_equal(run_trial(try_each_fault, *state) | when_cold, 0);
}

int main(int argc, char **argv)
{
    struct CMUnitTest tests[USES];
    plan = mmap(NULL, sizeof *plan, READ_WRITE, MAP_SHARED | MAP_ANONYMOUS, -1, 0);
    heap_should_fail = allocation_is_due;
    mallopt(M_ARENA_MAX, 1);
    scratch_dir();
    /* Each notice passes from one thread to another and back, which is far quicker on one CPU. */
    cpu_set_t one;
    CPU_ZERO(&one);
    CPU_SET(sched_getcpu(), &one);
    sched_setaffinity(0, sizeof one, &one);
    filter_error = start_filter();
    for (size_t i = 0; i < USES; i++) {
        tests[i] =
            (struct CMUnitTest){uses[i].name, survives_each_fault, NULL, NULL, (void *)&uses[i]};
        if (argc == 4 && !strcmp(argv[1], uses[i].name)) {
            warmed = !strcmp(argv[2], "warm");
            only_trial = atol(argv[3]);
            return run_trial(try_each_fault, &uses[i]) != 0;
        }
    }
    if (argc > 1)
        cmocka_set_test_filter(argv[1]);
    return cmocka_run_group_tests(tests, NULL, NULL);
}
