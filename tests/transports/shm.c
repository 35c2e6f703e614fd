/* The shm transport: its ways of copying, what it leaves behind, and who can reach it. */
#include <fcntl.h>
#include <linux/filter.h>
#include <linux/seccomp.h>
#include <sched.h>
#include <signal.h>
#include <stdio.h>
#include <sys/mman.h>
#include <sys/prctl.h>
#include <sys/resource.h>
#include <sys/stat.h>
#include <sys/syscall.h>
#include <sys/uio.h>
#include <unistd.h>

#include "harness.h"

enum { LARGE = MIB, SKIPPED = 77, OTHER_USER = 65534 };

static _Noreturn void skip_child(const char *reason)
{
    say_skipped("%s", reason);
    _exit(SKIPPED);
}

static void require_vm_read(void)
{
    char from = 0, to;
    if (process_vm_readv(getpid(), &(struct iovec){&to, 1}, 1, &(struct iovec){&from, 1}, 1, 0) < 0)
        skip_because("process_vm_readv is not available");
}

static void large_messages_are_copied_once_and_small_ones_through_the_segment(void **state)
{
    require_vm_read();
    pass_message(&left, &right, 1000, 1);
    pass_message(&left, &right, LARGE, 2);
    assert_int_equal(side_statistics(&right).copied_bytes, 1000);
    assert_int_equal(side_statistics(&right).vm_read_bytes, LARGE);
}

/* Gives one system call one fate, and all others another. */
static void filter(long number, uint32_t fate, uint32_t others)
{
    struct sock_filter rules[] = {
        BPF_STMT(BPF_LD | BPF_W | BPF_ABS, offsetof(struct seccomp_data, nr)),
        BPF_JUMP(BPF_JMP | BPF_JEQ | BPF_K, number, 0, 1),
        BPF_STMT(BPF_RET | BPF_K, fate),
        BPF_STMT(BPF_RET | BPF_K, others),
    };
    struct sock_fprog program = {sizeof rules / sizeof *rules, rules};
    if (prctl(PR_SET_NO_NEW_PRIVS, 1, 0, 0, 0) ||
        prctl(PR_SET_SECCOMP, SECCOMP_MODE_FILTER, &program))
        skip_child("seccomp filters are not available");
}

static void pass_while_denied(void *unused)
{
    pair_open(NULL);
    filter(SYS_process_vm_readv, SECCOMP_RET_ERRNO | EPERM, SECCOMP_RET_ALLOW);
    pass_message(&left, &right, LARGE, 1);
    filter(SYS_process_vm_readv, SECCOMP_RET_KILL_PROCESS, SECCOMP_RET_ALLOW);
    pass_message(&left, &right, LARGE, 2);
    assert_int_equal(side_statistics(&right).copied_bytes, 2 * LARGE);
}

static void a_denied_single_copy_falls_back_to_the_ring_and_is_not_tried_again(void **state)
{
    in_child(pass_while_denied, NULL, 60);
}

static void one_unreadable_buffer_does_not_end_single_copies(void **state)
{
    require_vm_read();
    /* The kernel reads no mapping without PROT_READ for others, though the CPU does. */
    char *pages = mmap(NULL, LARGE, PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    fill(pages, LARGE, 1);
    pass_bytes(&left, &right, pages, LARGE, 1);
    munmap(pages, LARGE);
    pass_message(&left, &right, LARGE, 2);
    assert_int_equal(side_statistics(&right).copied_bytes, LARGE);
    assert_int_equal(side_statistics(&right).vm_read_bytes, LARGE);
}

/* Each receive is polled for in vain first. Time passes too, so the peer is checked on. */
static void poll_without_the_kernel(void *unused)
{
    static char sent[4 * KIB], received[4 * KIB];
    reltap_transfer send, receive;
    pair_open(NULL);
    pass_message(&left, &right, 1, 1);
    pass_message(&right, &left, 1, 1);
    pass_message(&left, &right, 1, 1);
    filter(SYS_exit_group, SECCOMP_RET_ALLOW, SECCOMP_RET_KILL_PROCESS);
    for (int i = 0; i < 1000000; i++) {
        start_receive(right.peer, received, sizeof received, &receive);
        assert_int_equal(reltap_progress(right.endpoint), 0);
        start_send(left.peer, sent, i % 16 ? 8 : sizeof sent, &send);
        /* Not by progress, which after a stall between the two would find the peer silent. */
        start_send(left.peer, NULL, 0, &send);
        start_receive(right.peer, NULL, 0, &send);
        assert_int_equal(receive.status, 0);
    }
    _exit(0);
}

static void small_messages_flow_without_system_calls(void **state)
{
    in_child(poll_without_the_kernel, NULL, 60);
}

static void send_large_until_gone(struct side *side)
{
    char *bytes = new_message(LARGE, 1);
    reltap_transfer send = {.size = sizeof send};
    while (reltap_send(side->peer, bytes, LARGE, &send) == 0)
        while (send.status == RELTAP_PENDING)
            reltap_progress(side->endpoint);
    free(bytes);
}

static void a_sender_that_is_polling_shares_the_work_through_the_ring(void **state)
{
    static char received[LARGE];
    cpu_set_t cpus;
    if (sched_getaffinity(0, sizeof cpus, &cpus) == 0 && CPU_COUNT(&cpus) < 2)
        skip_because("sharing a copy needs two CPUs");
    require_vm_read();
    pid_t child = spawn_connected(&left, send_large_until_gone);
    for (double end = seconds_now() + 60; !side_statistics(&left).copied_bytes;) {
        assert_true(seconds_now() < end);
        memset(received, 0, LARGE);
        assert_ok(receive_now(left.peer, received, LARGE));
        assert_message(received, LARGE, 1);
    }
    side_close(&left);
    assert_int_equal(reap(child), 0);
}

static void send_last_words(struct side *side)
{
    char *bytes = new_message(5000, 1);
    assert_ok(send_now(side->peer, bytes, 5000));
    free(bytes);
}

static void messages_outlive_a_sender_that_died_before_we_connected(void **state)
{
    char address[RELTAP_ADDRESS_MAX], bytes[5000];
    assert_int_equal(reap(spawn(&left, send_last_words, address)), 0);
    side_connect(&left, address);
    assert_ok(receive_now(left.peer, bytes, sizeof bytes));
    assert_message(bytes, sizeof bytes, 1);
    assert_fails(receive_now(left.peer, bytes, 1), -ECONNRESET, "the peer is gone");
}

static void connecting_to_a_closed_endpoint_fails(void **state)
{
    side_open(&right);
    side_close(&right);
    assert_fails(reltap_connect(left.endpoint, right.address, sizeof right.address, &left.peer),
                 -ECONNRESET, "the peer is gone");
    assert_int_equal(side_statistics(&left).peers, 0);
    assert_int_equal(count_mappings("reltap-shm"), 0);
}

static void a_peer_that_goes_without_connecting_back_is_gone(void **state)
{
    char byte;
    side_open(&right);
    side_connect(&left, right.address);
    side_close(&right);
    assert_fails(receive_now(left.peer, &byte, 1), -ECONNRESET, "the peer is gone");
}

static int orphan_lifeline[2];

static void leave_an_orphan(struct side *side)
{
    char byte;
    assert_ok(receive_now(side->peer, &byte, 1));
    close(orphan_lifeline[1]);
    if (fork() == 0)
        assert_int_equal(read(orphan_lifeline[0], &byte, 1), 0);
}

static void become_another_program(struct side *side)
{
    char byte;
    assert_ok(receive_now(side->peer, &byte, 1));
    execlp("sleep", "sleep", "600", (char *)NULL);
}

static void neither_an_orphan_nor_exec_keeps_a_peer_alive(void **state)
{
    void (*const bodies[])(struct side *) = {leave_an_orphan, become_another_program};
    assert_int_equal(pipe2(orphan_lifeline, O_CLOEXEC), 0);
    for (size_t i = 0; i < 2; i++) {
        char byte = 0;
        pid_t child = spawn_connected(&left, bodies[i]);
        assert_ok(send_now(left.peer, &byte, 1));
        assert_fails(receive_now(left.peer, &byte, 1), -ECONNRESET, "the peer is gone");
        kill(child, SIGKILL);
        reap(child);
    }
    close(orphan_lifeline[0]);
    close(orphan_lifeline[1]);
}

static char offered[LARGE];

static void offer_and_die(struct side *side)
{
    char byte;
    reltap_transfer send;
    assert_ok(receive_now(side->peer, &byte, 1));
    assert_ok(send_now(side->peer, &byte, 1));
    assert_ok(receive_now(side->peer, &byte, 1));
    start_send(side->peer, offered, sizeof offered, &send);
}

/* Its mappings fall where the dead peer's were, as in any two runs of one program. */
static void be_a_lookalike(struct side *side)
{
    assert_ok(send_now(side->peer, "", 1));
    pause();
}

static void outlive_a_pid(void)
{
    static char received[LARGE];
    char address[RELTAP_ADDRESS_MAX];
    side_open(&left);
    pid_t dead = spawn_connected(&left, offer_and_die);
    assert_echoes(left.peer, 1, 1);
    assert_ok(send_now(left.peer, "", 1));
    assert_int_equal(reap(dead), 0);
    int last_pid = open("/proc/sys/kernel/ns_last_pid", O_WRONLY);
    if (last_pid < 0 || dprintf(last_pid, "%d", dead - 1) < 0)
        skip_child("the next pid cannot be chosen");
    assert_int_equal(spawn(&left, be_a_lookalike, address), dead);
    usleep(50000);
    assert_fails(receive_now(left.peer, received, LARGE), -ECONNRESET, "the peer is gone");
}

static void enter_pid_namespace(void *unused)
{
    if (unshare(CLONE_NEWPID) != 0 && unshare(CLONE_NEWUSER | CLONE_NEWPID) != 0)
        skip_child("pid namespaces are not available");
    pid_t first = fork();
    if (first == 0) {
        outlive_a_pid();
        _exit(0);
    }
    _exit(reap(first));
}

static void a_stranger_with_a_dead_peers_pid_is_not_taken_for_it(void **state)
{
    in_child(enter_pid_namespace, NULL, 60);
}

static void connect_as_another_user(void *unused)
{
    if (setresuid(OTHER_USER, OTHER_USER, OTHER_USER) != 0)
        skip_child("becoming another user needs root");
    reltap_endpoint *endpoint;
    reltap_peer *peer;
    assert_ok(reltap_endpoint_open(NULL, &endpoint));
    assert_fails(reltap_connect(endpoint, left.address, sizeof left.address, &peer), -EACCES,
                 "another user");
    if (!EMULATED) /* qemu-user ignores MADV_DONTFORK */
        assert_int_equal(count_mappings("reltap-shm"), 0);
}

static void another_user_can_neither_connect_nor_open_a_segment(void **state)
{
    in_child(connect_as_another_user, NULL, 60);
    struct outcome modes =
        run_shell("cd /proc/%d/map_files && for f in *; do case $(readlink $f) in "
                  "*reltap-shm*) stat -Lc '%%a %%h' $f;; esac; done | uniq",
                  getpid());
    assert_string_equal(modes.out, "600 0\n"); /* and no name anywhere */
    pass_message(&left, &right, 10, 1);
}

static void connect_until_refused(void *unused)
{
    side_open(&left);
    side_open(&right);
    struct rlimit limit;
    assert_int_equal(getrlimit(RLIMIT_NOFILE, &limit), 0);
    rlim_t usual = limit.rlim_cur;
    limit.rlim_cur = 0;
    int error;
    do {
        limit.rlim_cur++;
        assert_int_equal(setrlimit(RLIMIT_NOFILE, &limit), 0);
        error = reltap_connect(left.endpoint, right.address, sizeof right.address, &left.peer);
        if (error)
            assert_fails(error, -EMFILE, "Too many open files");
    } while (error);
    limit.rlim_cur = usual;
    assert_int_equal(setrlimit(RLIMIT_NOFILE, &limit), 0);
    side_connect(&right, left.address);
    pass_message(&left, &right, 10, 1);
    assert_int_equal(count_mappings("reltap-shm"), 3);
}

static void a_connect_that_lacks_descriptors_can_be_repeated(void **state)
{
    in_child(connect_until_refused, NULL, 60);
}

int main(void)
{
    configuration.flags = RELTAP_ENDPOINT_NO_XPMEM;
    const struct CMUnitTest tests[] = {
        PAIRED(large_messages_are_copied_once_and_small_ones_through_the_segment),
        cmocka_unit_test(a_denied_single_copy_falls_back_to_the_ring_and_is_not_tried_again),
        PAIRED(one_unreadable_buffer_does_not_end_single_copies),
        cmocka_unit_test(small_messages_flow_without_system_calls),
        ALONE(a_sender_that_is_polling_shares_the_work_through_the_ring),
        ALONE(messages_outlive_a_sender_that_died_before_we_connected),
        ALONE(connecting_to_a_closed_endpoint_fails),
        ALONE(a_peer_that_goes_without_connecting_back_is_gone),
        ALONE(neither_an_orphan_nor_exec_keeps_a_peer_alive),
        cmocka_unit_test(a_stranger_with_a_dead_peers_pid_is_not_taken_for_it),
        PAIRED(another_user_can_neither_connect_nor_open_a_segment),
        cmocka_unit_test(a_connect_that_lacks_descriptors_can_be_repeated),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
