#include "harness.h"

#include <dlfcn.h>
#include <signal.h>
#include <stdio.h>
#include <sys/prctl.h>
#include <sys/socket.h>
#include <sys/wait.h>
#include <time.h>
#include <unistd.h>

enum { SIDES_MAX = 8, PATIENCE_SECONDS = 90 };

reltap_endpoint_options configuration = {.size = sizeof configuration};
struct side left, right;
void (*before_child_connects)(void);

static const char *configuration_name = "shm";
static reltap_endpoint *open_endpoints[SIDES_MAX];

void check_ok(int result, const char *file, int line)
{
    if (result >= 0)
        return;
    fprintf(stderr, "failed with %d: %s\n", result, reltap_error());
    _fail(file, line);
}

void configure(const char *name)
{
    configuration_name = name;
    configuration = (reltap_endpoint_options){.size = sizeof configuration};
    if (configured("ring")) {
        configuration.flags = RELTAP_ENDPOINT_NO_XPMEM | RELTAP_ENDPOINT_NO_VM_READ;
    } else if (!configured("shm")) {
        configuration.transport = "ofi";
        configuration.provider = name;
        /* verbs is run only in the VM, whose one device leads nowhere. */
        configuration.node = configured("verbs") ? NULL : "127.0.0.1";
    }
}

bool configured(const char *name)
{
    return strcmp(configuration_name, name) == 0;
}

void require_xpmem(void)
{
    if (access("/dev/xpmem", R_OK | W_OK) != 0)
        skip_because("XPMEM needs /dev/xpmem");
    if (!dlopen("libxpmem.so.0", RTLD_NOW))
        skip_because("XPMEM needs libxpmem.so.0");
}

static void replace_endpoint(const reltap_endpoint *old, reltap_endpoint *new)
{
    size_t i = 0;
    while (open_endpoints[i] != old)
        assert_true(++i < SIDES_MAX);
    open_endpoints[i] = new;
}

void side_open(struct side *side)
{
    assert_ok(reltap_endpoint_open(&configuration, &side->endpoint));
    assert_ok(reltap_endpoint_address(side->endpoint, side->address, sizeof side->address));
    replace_endpoint(NULL, side->endpoint);
}

void side_connect(struct side *side, const char *address)
{
    assert_ok(reltap_connect(side->endpoint, address, RELTAP_ADDRESS_MAX, &side->peer));
}

void side_close(struct side *side)
{
    replace_endpoint(side->endpoint, NULL);
    assert_ok(reltap_endpoint_close(side->endpoint));
    side->endpoint = NULL;
}

reltap_endpoint_statistics side_statistics(const struct side *side)
{
    reltap_endpoint_statistics statistics = {.size = sizeof statistics};
    assert_ok(reltap_endpoint_get_statistics(side->endpoint, &statistics));
    return statistics;
}

int left_open(void **state)
{
    side_open(&left);
    return 0;
}

int pair_open(void **state)
{
    side_open(&left);
    side_open(&right);
    side_connect(&left, right.address);
    side_connect(&right, left.address);
    return 0;
}

int pair_close(void **state)
{
    side_close(&left);
    side_close(&right);
    return 0;
}

void progress_all(void)
{
    for (size_t i = 0; i < SIDES_MAX; i++)
        if (open_endpoints[i])
            assert_ok(reltap_progress(open_endpoints[i]));
}

double seconds_now(void)
{
    struct timespec now;
    clock_gettime(CLOCK_MONOTONIC, &now);
    return (double)now.tv_sec + (double)now.tv_nsec / 1e9;
}

void progress_for(double seconds)
{
    /* Rounds are counted too, or a busy machine could leave time for none. */
    double end = seconds_now() + seconds;
    for (int round = 0; seconds_now() < end || round < seconds * 500; round++, usleep(200))
        progress_all();
}

void start_send(reltap_peer *peer, const void *buffer, uint64_t length, reltap_transfer *transfer)
{
    transfer->size = sizeof *transfer;
    assert_ok(reltap_send(peer, buffer, length, transfer));
}

void start_receive(reltap_peer *peer, void *buffer, uint64_t capacity, reltap_transfer *transfer)
{
    transfer->size = sizeof *transfer;
    assert_ok(reltap_receive(peer, buffer, capacity, transfer));
}

int finish(const reltap_transfer *transfer)
{
    double end = seconds_now() + PATIENCE_SECONDS;
    for (unsigned polls = 1; transfer->status == RELTAP_PENDING; polls++) {
        progress_all();
        if (polls % 256 == 0)
            usleep(20); /* the peer may need this CPU */
        if (seconds_now() > end)
            fail_msg("a transfer hung");
    }
    return transfer->status;
}

int send_now(reltap_peer *peer, const void *buffer, uint64_t length)
{
    reltap_transfer transfer = {.size = sizeof transfer};
    int error = reltap_send(peer, buffer, length, &transfer);
    return error ? error : finish(&transfer);
}

int receive_now(reltap_peer *peer, void *buffer, uint64_t capacity)
{
    reltap_transfer transfer = {.size = sizeof transfer};
    int error = reltap_receive(peer, buffer, capacity, &transfer);
    return error ? error : finish(&transfer);
}

static char byte_at(size_t place, unsigned seed)
{
    return (char)((uint32_t)(place + seed * 40503U + 1) * 2654435761U >> 24);
}

void fill(char *bytes, size_t length, unsigned seed)
{
    for (size_t i = 0; i < length; i++)
        bytes[i] = byte_at(i, seed);
}

char *new_message(size_t length, unsigned seed)
{
    char *bytes = malloc(length + 1);
    assert_non_null(bytes);
    fill(bytes, length, seed);
    return bytes;
}

void assert_message(const char *bytes, size_t length, unsigned seed)
{
    for (size_t i = 0; i < length; i++)
        if (bytes[i] != byte_at(i, seed))
            fail_msg("byte %zu of %zu is wrong", i, length);
}

static void send_and_receive(reltap_peer *out, reltap_peer *in, const char *bytes, size_t length,
                             unsigned seed)
{
    char *received = new_message(length, ~seed);
    reltap_transfer send, receive;
    start_send(out, bytes, length, &send);
    start_receive(in, received, length, &receive);
    assert_ok(finish(&receive));
    assert_ok(finish(&send));
    assert_int_equal(receive.length, length);
    assert_int_equal(send.length, length);
    assert_message(received, length, seed);
    free(received);
}

void pass_bytes(struct side *from, struct side *to, const char *bytes, size_t length, unsigned seed)
{
    send_and_receive(from->peer, to->peer, bytes, length, seed);
}

void pass_message(struct side *from, struct side *to, size_t length, unsigned seed)
{
    char *bytes = new_message(length, seed);
    pass_bytes(from, to, bytes, length, seed);
    free(bytes);
}

void assert_echoes(reltap_peer *peer, size_t length, unsigned seed)
{
    char *bytes = new_message(length, seed);
    send_and_receive(peer, peer, bytes, length, seed);
    free(bytes);
}

void echo(struct side *side)
{
    static char bytes[ECHO_MAX];
    reltap_transfer receive = {.size = sizeof receive};
    while (reltap_receive(side->peer, bytes, sizeof bytes, &receive) == 0 && finish(&receive) == 0)
        if (send_now(side->peer, bytes, receive.length) != 0)
            break;
}

struct order {
    void (*body)(struct side *side);
    char address[RELTAP_ADDRESS_MAX];
};

static _Noreturn void obey(int socket)
{
    static struct side side;
    struct order order;
    setenv("CMOCKA_TEST_ABORT", "1", 1);
    signal(SIGBUS, SIG_DFL);
    signal(SIGSEGV, SIG_DFL);
    prctl(PR_SET_PDEATHSIG, SIGKILL);
    memset(open_endpoints, 0, sizeof open_endpoints);
    if (read(socket, &order, sizeof order) != sizeof order)
        _exit(1);
    side_open(&side);
    assert_int_equal(write(socket, side.address, sizeof side.address), sizeof side.address);
    if (before_child_connects)
        before_child_connects();
    side_connect(&side, order.address);
    order.body(&side);
    _exit(0);
}

static struct child {
    pid_t pid;
    int socket;
} reserve[SIDES_MAX];
static unsigned reserved;

static struct child fork_child(void)
{
    int ends[2];
    assert_int_equal(socketpair(AF_UNIX, SOCK_SEQPACKET, 0, ends), 0);
    fflush(NULL);
    struct child child = {fork(), ends[0]};
    assert_true(child.pid >= 0);
    close(ends[child.pid != 0]);
    if (child.pid == 0)
        obey(ends[1]);
    return child;
}

void reserve_children(void)
{
    while (reserved < SIDES_MAX)
        reserve[reserved++] = fork_child();
}

pid_t spawn(const struct side *parent, void (*body)(struct side *side), char *address)
{
    struct child child = reserved ? reserve[--reserved] : fork_child();
    struct order order = {.body = body};
    memcpy(order.address, parent->address, sizeof order.address);
    assert_int_equal(write(child.socket, &order, sizeof order), sizeof order);
    assert_int_equal(read(child.socket, address, RELTAP_ADDRESS_MAX), RELTAP_ADDRESS_MAX);
    close(child.socket);
    return child.pid;
}

pid_t spawn_connected(struct side *parent, void (*body)(struct side *side))
{
    char address[RELTAP_ADDRESS_MAX];
    pid_t child = spawn(parent, body, address);
    side_connect(parent, address);
    return child;
}

int reap(pid_t child)
{
    int status;
    assert_int_equal(waitpid(child, &status, 0), child);
    return WIFEXITED(status) ? WEXITSTATUS(status) : 128 + WTERMSIG(status);
}
