/* The shm transport at the limits of a process and of a user, and among peers that do not last. */
#include <fcntl.h>
#include <pthread.h>
#include <sched.h>
#include <signal.h>
#include <stdio.h>
#include <sys/mman.h>
#include <sys/resource.h>
#include <sys/socket.h>
#include <unistd.h>

#include "harness.h"

enum { SKIPPED = 77, RANKS_MAX = 256, USUAL_FILES = 1024 };

static void set_limit(int resource, rlim_t value)
{
    struct rlimit limit;
    assert_int_equal(getrlimit(resource, &limit), 0);
    limit.rlim_cur = value;
    assert_int_equal(setrlimit(resource, &limit), 0);
}

/* The kernel does not count root's descriptors in flight. */
static void become_ordinary_user(void)
{
    uid_t nobody_else = 50000 + (uid_t)getpid() % 10000;
    if (geteuid() == 0 && setresuid(nobody_else, nobody_else, nobody_else) != 0) {
        say_skipped("root cannot become another user here");
        _exit(SKIPPED);
    }
    set_limit(RLIMIT_NOFILE, USUAL_FILES);
}

static struct job {
    pthread_barrier_t barrier;
    char addresses[RANKS_MAX][RELTAP_ADDRESS_MAX];
} * job;

/* No rank makes progress in a barrier, so nothing may need the receiver's help until the last. */
static void be_a_rank(int self, int count)
{
    static reltap_peer *peers[RANKS_MAX];
    alarm(200);
    side_open(&left);
    memcpy(job->addresses[self], left.address, sizeof left.address);
    pthread_barrier_wait(&job->barrier);
    for (int i = 0; i < count; i++)
        assert_ok(reltap_connect(left.endpoint, job->addresses[i], RELTAP_ADDRESS_MAX, &peers[i]));
    for (int i = 0; i < count; i++)
        assert_ok(send_now(peers[i], &self, sizeof self));
    pthread_barrier_wait(&job->barrier);
    for (int i = 0, sender = -1; i < count; i++) {
        assert_ok(receive_now(peers[i], &sender, sizeof sender));
        assert_int_equal(sender, i);
    }
}

static void run_ranks(void *argument)
{
    int count = *(int *)argument;
    pid_t ranks[RANKS_MAX];
    become_ordinary_user();
    job = mmap(NULL, sizeof *job, PROT_READ | PROT_WRITE, MAP_SHARED | MAP_ANONYMOUS, -1, 0);
    pthread_barrierattr_t shared;
    pthread_barrierattr_init(&shared);
    pthread_barrierattr_setpshared(&shared, PTHREAD_PROCESS_SHARED);
    pthread_barrier_init(&job->barrier, &shared, count);
    for (int i = 0; i < count; i++) {
        assert_true((ranks[i] = fork()) >= 0);
        if (ranks[i] == 0) {
            be_a_rank(i, count);
            _exit(0);
        }
    }
    for (int i = 0; i < count; i++)
        assert_int_equal(reap(ranks[i]), 0);
}

/* RANKS=256 takes a good part of a minute. */
static void many_ranks_of_an_ordinary_user_all_connect(void **state)
{
    const char *setting = getenv("RANKS");
    int count = setting ? (int)strtol(setting, NULL, 10) : 64;
    assert_true(count > 0 && count <= RANKS_MAX);
    in_child(run_ranks, &count, 240);
}

/* Puts descriptors in flight until the kernel takes no more. Closing the result lets them go. */
static int use_up_the_quota(void)
{
    int ends[2], file = open("/dev/null", O_RDONLY);
    assert_int_equal(socketpair(AF_UNIX, SOCK_SEQPACKET | SOCK_NONBLOCK, 0, ends), 0);
    enum { EACH = 100 };
    union {
        struct cmsghdr header;
        char bytes[CMSG_SPACE(EACH * sizeof(int))];
    } control = {.header = {CMSG_LEN(EACH * sizeof(int)), SOL_SOCKET, SCM_RIGHTS}};
    for (size_t i = 0; i < EACH; i++)
        memcpy(control.bytes + CMSG_LEN(i * sizeof file), &file, sizeof file);
    struct msghdr message = {.msg_iov = &(struct iovec){&file, 1},
                             .msg_iovlen = 1,
                             .msg_control = &control,
                             .msg_controllen = sizeof control};
    while (sendmsg(ends[0], &message, 0) > 0)
        continue;
    assert_int_equal(errno, ETOOMANYREFS);
    close(ends[0]);
    close(file);
    return ends[1];
}

static void pass_without_a_segment(void *unused)
{
    static char received[4 * MIB];
    become_ordinary_user();
    int quota = use_up_the_quota();
    pair_open(NULL);
    static const size_t lengths[] = {0, 1, 5000, 16 * KIB + 1, MIB};
    for (unsigned i = 0; i < sizeof lengths / sizeof *lengths; i++)
        pass_message(&left, &right, lengths[i], i);
    assert_int_equal(count_mappings("reltap-shm"), 0);

    /* The segment takes over in the middle of a message. */
    reltap_transfer send;
    char *bytes = new_message(sizeof received, 9);
    start_send(left.peer, bytes, sizeof received, &send);
    close(quota);
    progress_for(0.1);
    assert_ok(receive_now(right.peer, received, sizeof received));
    assert_message(received, sizeof received, 9);
    assert_ok(finish(&send));
    assert_int_equal(count_mappings("reltap-shm"), 2);
    pass_message(&left, &right, MIB, 10);

    /* What went by the socket outlives its sender too. */
    use_up_the_quota();
    assert_ok(send_now(right.peer, bytes, 5000));
    side_close(&right);
    assert_ok(receive_now(left.peer, received, 5000));
    assert_memory_equal(received, bytes, 5000);
    assert_fails(receive_now(left.peer, received, 1), -ECONNRESET, "the peer is gone");
    free(bytes);
}

static void messages_go_by_the_socket_while_no_descriptor_can(void **state)
{
    in_child(pass_without_a_segment, NULL, 60);
}

static void connect_to_a_short_queue(void *unused)
{
    enum { CLIENTS = 5 };
    int setting = unshare(CLONE_NEWNET) == 0 || unshare(CLONE_NEWUSER | CLONE_NEWNET) == 0
                      ? open("/proc/sys/net/core/somaxconn", O_WRONLY)
                      : -1;
    if (setting < 0 || write(setting, "1", 1) != 1) {
        say_skipped("network namespaces are not available");
        _exit(SKIPPED);
    }
    struct side clients[CLIENTS];
    side_open(&left);
    for (int i = 0; i < CLIENTS; i++) {
        side_open(&clients[i]);
        side_connect(&clients[i], left.address);
    }
    for (int i = CLIENTS - 1; i >= 0; i--) {
        side_connect(&left, clients[i].address);
        pass_message(&clients[i], &left, 100, i);
    }
}

/* Before Linux 5.4 a listener's queue holds 128. */
static void a_full_queue_at_the_listener_only_delays_a_connection(void **state)
{
    in_child(connect_to_a_short_queue, NULL, 60);
}

static void await_no_holdings(unsigned descriptors)
{
    for (double end = seconds_now() + 30;
         count_descriptors() != descriptors || count_mappings("reltap-shm"); progress_for(0.03))
        assert_true(seconds_now() < end);
}

static void peers_that_come_and_go_leave_nothing(void **state)
{
    unsigned descriptors = count_descriptors();
    for (int i = 0; i < 50; i++) {
        side_open(&right);
        side_connect(&right, left.address);
        if (i % 10 == 0) { /* these are accepted while they live */
            for (double end = seconds_now() + 30; count_mappings("reltap-shm") < 2;
                 progress_for(0.03))
                assert_true(seconds_now() < end);
        }
        side_close(&right);
    }
    await_no_holdings(descriptors);
}

static void only_the_messages_of_a_peer_that_went_are_kept(void **state)
{
    static const size_t lengths[] = {0, 10, 5000, 15000};
    static char received[15000];
    unsigned descriptors = count_descriptors();
    side_open(&right);
    side_connect(&right, left.address);
    for (unsigned i = 0; i < 4; i++) {
        char *bytes = new_message(lengths[i], i);
        assert_ok(send_now(right.peer, bytes, lengths[i]));
        free(bytes);
    }
    progress_for(0.1);
    side_close(&right);
    await_no_holdings(descriptors);
    side_connect(&left, right.address);
    for (unsigned i = 0; i < 4; i++) {
        assert_ok(receive_now(left.peer, received, lengths[i]));
        assert_message(received, lengths[i], i);
    }
    assert_fails(receive_now(left.peer, received, 1), -ECONNRESET, "the peer is gone");
}

static void open_without_standard_descriptors(void *unused)
{
    int kept = fcntl(STDERR_FILENO, F_DUPFD, 100), taken = 0;
    for (int fd = 0; fd <= STDERR_FILENO; fd++)
        close(fd);
    pair_open(NULL);
    pass_message(&left, &right, 100, 1);
    pass_message(&right, &left, 100, 2);
    for (int fd = 0; fd <= STDERR_FILENO; fd++)
        taken += fcntl(fd, F_GETFD) >= 0;
    dup2(kept, STDERR_FILENO);
    assert_int_equal(taken, 0);
}

static void no_descriptor_is_0_1_or_2(void **state)
{
    in_child(open_without_standard_descriptors, NULL, 60);
}

static void connect_under_limit(void *argument)
{
    int resource = *(int *)argument;
    struct rlimit usual;
    side_open(&left);
    side_open(&right);
    assert_int_equal(getrlimit(resource, &usual), 0);
    set_limit(resource, 0);
    int error = reltap_connect(left.endpoint, right.address, sizeof right.address, &left.peer);
    set_limit(resource, usual.rlim_cur);
    if (resource == RLIMIT_FSIZE)
        assert_fails(error, -EFBIG, "File too large");
    else if (resource == RLIMIT_NOFILE)
        assert_fails(error, -EMFILE, "Too many open files");
    else if (resource == RLIMIT_AS && !EMULATED) /* qemu-user ignores this limit */
        assert_fails(error, -ENOMEM, "Cannot allocate memory");
    else
        assert_ok(error);
    if (error)
        side_connect(&left, right.address);
    side_connect(&right, left.address);
    pass_message(&left, &right, MIB, 1);
}

static void a_limit_of_0_gives_an_error_at_most(void **state)
{
    int resources[] = {RLIMIT_FSIZE,   RLIMIT_NOFILE, RLIMIT_AS,
                       RLIMIT_MEMLOCK, RLIMIT_NPROC,  RLIMIT_STACK};
    for (size_t i = 0; i < sizeof resources / sizeof *resources; i++)
        in_child(connect_under_limit, &resources[i], 60);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(many_ranks_of_an_ordinary_user_all_connect),
        cmocka_unit_test(messages_go_by_the_socket_while_no_descriptor_can),
        cmocka_unit_test(a_full_queue_at_the_listener_only_delays_a_connection),
        ALONE(peers_that_come_and_go_leave_nothing),
        ALONE(only_the_messages_of_a_peer_that_went_are_kept),
        cmocka_unit_test(no_descriptor_is_0_1_or_2),
        cmocka_unit_test(a_limit_of_0_gives_an_error_at_most),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
