/* Peers that die at any moment, from the middle of connecting to the middle of a single copy. */
#include <sched.h>
#include <signal.h>
#include <stdio.h>
#include <sys/mman.h>
#include <sys/mount.h>
#include <sys/time.h>
#include <sys/wait.h>
#include <unistd.h>

#include "harness.h"

enum { DEATHS = 500, AT_ONCE = 10, LONGEST = 300 * KIB };

static const size_t lengths[] = {LONGEST, 8, 100 * KIB, 3000, 0};

struct victim {
    pid_t pid;
    reltap_peer *peer;
    unsigned echoes;
    double seen, unnoticed; /* when we last saw it dead, and for how long we have */
    reltap_transfer send, receive;
    char received[LONGEST];
};

static struct victim victims[AT_ONCE];
static char message[LONGEST];
static unsigned random_state = 1;
static unsigned lifetime_us, echoes, died_connecting;
static double slowest;

/* A victim's own timer ends it, so that it can stop at any instruction. */
static double *death_time;
static bool exits;

static void die(int signal)
{
    *death_time = seconds_now();
    if (exits)
        _exit(0);
    raise(SIGKILL);
}

static void start_dying(void)
{
    signal(SIGALRM, die);
    setitimer(ITIMER_REAL, &(struct itimerval){.it_value.tv_usec = lifetime_us}, NULL);
}

/* However slow the machine is, this one dies in mid-conversation. */
static void echo_before_dying(struct side *side)
{
    assert_ok(receive_now(side->peer, victims->received, LONGEST));
    assert_ok(send_now(side->peer, victims->received, LONGEST));
    start_dying();
    echo(side);
}

static bool start_round_trip(struct victim *victim)
{
    size_t length = lengths[victim->echoes % (sizeof lengths / sizeof *lengths)];
    victim->send = victim->receive = (reltap_transfer){.size = sizeof(reltap_transfer)};
    int error = reltap_send(victim->peer, message, length, &victim->send);
    if (!error)
        error = reltap_receive(victim->peer, victim->received, LONGEST, &victim->receive);
    assert_true(error == 0 || error == -ECONNRESET);
    return error == 0;
}

/* A loaded machine can hold up a death, or this process, for any time. Neither counts. */
static void limit_delay(struct victim *victim)
{
    siginfo_t death = {0};
    assert_int_equal(waitid(P_PID, victim->pid, &death, WEXITED | WNOHANG | WNOWAIT), 0);
    if (!death.si_pid)
        return;
    double now = seconds_now(), pass = victim->seen > 0 ? now - victim->seen : 0;
    victim->seen = now;
    victim->unnoticed += pass < 0.1 ? pass : 0.1;
    assert_true(victim->unnoticed < 1);
}

/* False once it is known to be gone. */
static bool keep_talking(struct victim *victim)
{
    limit_delay(victim);
    if (victim->send.status == RELTAP_PENDING || victim->receive.status == RELTAP_PENDING)
        return true;
    assert_true(victim->send.status == 0 || victim->send.status == -ECONNRESET);
    if (victim->receive.status) {
        assert_int_equal(victim->receive.status, -ECONNRESET);
        return false;
    }
    assert_int_equal(memcmp(victim->received, message, victim->receive.length), 0);
    memset(victim->received, 0, victim->receive.length);
    victim->echoes++;
    echoes++;
    return start_round_trip(victim);
}

/* Most die while talking, and some as they connect. */
static bool launch(struct victim *victim, unsigned slowness)
{
    char address[RELTAP_ADDRESS_MAX];
    exits = rand_r(&random_state) % 2;
    lifetime_us = 1 + rand_r(&random_state) % (rand_r(&random_state) % 4 ? 15000 : 150) * slowness;
    victim->echoes = 0;
    victim->seen = victim->unnoticed = 0;
    bool patient = rand_r(&random_state) % 8 == 0;
    before_child_connects = patient ? NULL : start_dying;
    victim->pid = spawn(&left, patient ? echo_before_dying : echo, address);
    int error = reltap_connect(left.endpoint, address, sizeof address, &victim->peer);
    assert_true(error == 0 || error == -ECONNRESET);
    died_connecting += error != 0;
    return error == 0 && start_round_trip(victim);
}

static void bury(struct victim *victim, double died)
{
    double delay = seconds_now() - died;
    assert_contains(reltap_error(), "the peer is gone");
    assert_true(died > 0);
    slowest = delay > slowest ? delay : slowest;
    int status = reap(victim->pid);
    assert_true(status == 0 || status == 128 + SIGKILL);
    victim->pid = 0;
}

static void run_deaths(unsigned at_once, unsigned slowness)
{
    double *times = mmap(NULL, AT_ONCE * sizeof *times, PROT_READ | PROT_WRITE,
                         MAP_SHARED | MAP_ANONYMOUS, -1, 0);
    for (unsigned launched = 0, buried = 0; buried < DEATHS; usleep(50)) {
        for (unsigned i = 0; i < at_once; i++) {
            bool talking = true;
            if (victims[i].pid) {
                talking = keep_talking(&victims[i]);
            } else if (launched < DEATHS) {
                launched++;
                death_time = &times[i];
                *death_time = 0;
                talking = launch(&victims[i], slowness);
            }
            if (!talking) {
                bury(&victims[i], times[i]);
                buried++;
            }
            progress_all();
        }
    }
    munmap(times, AT_ONCE * sizeof *times);
}

/* In the machine's, other programs' files come and go. */
static bool own_dev_shm;

static bool mount_own_dev_shm(void)
{
    return unshare(CLONE_NEWNS) == 0 && mount(NULL, "/", NULL, MS_REC | MS_PRIVATE, NULL) == 0 &&
           mount("shm", "/dev/shm", "tmpfs", 0, NULL) == 0;
}

static reltap_endpoint_statistics survive(uint32_t flags, unsigned at_once, unsigned slowness)
{
    echoes = died_connecting = 0;
    slowest = 0;
    configuration.flags = flags;
    side_open(&left);
    unsigned descriptors = count_descriptors();
    run_deaths(at_once, slowness);
    progress_all();
    reltap_endpoint_statistics statistics = side_statistics(&left);
    printf("%d deaths (%u before we could connect), %u echoes, slowest notice %.0f ms\n", DEATHS,
           died_connecting, echoes, slowest * 1000);
    assert_true(echoes > 0);
    assert_int_equal(statistics.peers, 0);
    assert_int_equal(count_descriptors(), descriptors);
    assert_int_equal(count_mappings("reltap-shm") + count_mappings("/dev/xpmem"), 0);
    if (own_dev_shm)
        assert_string_equal(run_shell("ls -A /dev/shm").out, "");
    return statistics;
}

static void each_of_500_deaths_is_noticed_within_a_second(void **state)
{
    survive(RELTAP_ENDPOINT_NO_XPMEM, AT_ONCE, 1);
}

static void each_of_500_deaths_is_survived_through_xpmem(void **state)
{
    require_xpmem();
    /* Attaching is slow, so these live longer. */
    reltap_endpoint_statistics statistics = survive(RELTAP_ENDPOINT_NO_VM_READ, 2, 10);
    printf("%ju bytes came through XPMEM\n", (uintmax_t)statistics.xpmem_bytes);
    assert_true(statistics.xpmem_bytes > 0);
}

int main(void)
{
    fill(message, sizeof message, 1);
    own_dev_shm = mount_own_dev_shm();
    if (!own_dev_shm)
        say_skipped("checking that /dev/shm stays empty needs a mount namespace");
    const struct CMUnitTest tests[] = {
        cmocka_unit_test_teardown(each_of_500_deaths_is_noticed_within_a_second, pair_close),
        cmocka_unit_test_teardown(each_of_500_deaths_is_survived_through_xpmem, pair_close),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
