/* libreltap-transport as a file: what it exports, and that it can be unloaded again and again. */
#include <dlfcn.h>
#include <malloc.h>
#include <pthread.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include <reltap/transport.h>

#include "holdings.h"
#include "support/support.h"

static void only_the_abi_is_exported(void **state)
{
    char *declared = strdup(run_shell("sed -n 's/^RELTAP_API [^(]* \\(reltap_[a-z_]*\\)(.*/\\1@@"
                                      "RELTAP_1.0/p' %s/abi/reltap/transport.h | sort",
                                      SOURCE_DIR)
                                .out);
    assert_contains(declared, "reltap_send@@");
    assert_string_equal(
        run_shell("nm -D --defined-only %s | awk '$2 != \"A\" { print $3 }' | sort", LIBRARY).out,
        declared);
    free(declared);
}

enum { ROUNDS = 100, WARM_UP = 10, LARGE = 100 << 10 };

static void *library;
#define CALL(function, ...) ((__typeof__(function) *)dlsym(library, #function))(__VA_ARGS__)

/* Two threads that outlive every round, and the main one, meet at `all`. */
static pthread_barrier_t all, both;
static const reltap_endpoint_options *options;
static unsigned round_number;

static struct worker {
    pthread_t thread;
    char address[RELTAP_ADDRESS_MAX];
    char sent[LARGE], received[LARGE];
    _Atomic unsigned finished;
} workers[2];

static void swap_messages(reltap_endpoint *endpoint, reltap_peer *peer, struct worker *self,
                          size_t length)
{
    reltap_transfer send = {.size = sizeof send}, receive = {.size = sizeof receive};
    memset(self->sent, (int)(round_number + length), length);
    assert_int_equal(CALL(reltap_send, peer, self->sent, length, &send), 0);
    assert_int_equal(CALL(reltap_receive, peer, self->received, length, &receive), 0);
    for (; send.status == RELTAP_PENDING || receive.status == RELTAP_PENDING; usleep(20))
        assert_true(CALL(reltap_progress, endpoint) >= 0);
    assert_int_equal(send.status | receive.status, 0);
    assert_int_equal(memcmp(self->received, self->sent, length), 0);
}

static void use_once(struct worker *self, const struct worker *other)
{
    reltap_endpoint *endpoint;
    reltap_peer *peer;
    assert_int_equal(CALL(reltap_endpoint_open, options, &endpoint), 0);
    assert_true(CALL(reltap_endpoint_address, endpoint, self->address, sizeof self->address) > 0);
    pthread_barrier_wait(&both);
    assert_int_equal(CALL(reltap_connect, endpoint, other->address, sizeof other->address, &peer),
                     0);
    swap_messages(endpoint, peer, self, 8);
    swap_messages(endpoint, peer, self, LARGE);
    reltap_endpoint_statistics counted = {.size = sizeof counted};
    assert_int_equal(CALL(reltap_endpoint_get_statistics, endpoint, &counted), 0);
    assert_int_equal(counted.copied_bytes + counted.xpmem_bytes + counted.vm_read_bytes +
                         counted.direct_bytes,
                     8 + LARGE);
    for (self->finished++; other->finished != self->finished; usleep(20))
        CALL(reltap_progress, endpoint);
    assert_int_equal(CALL(reltap_endpoint_close, endpoint), 0);
}

static void *work(void *self)
{
    for (int round = 0; round < ROUNDS; round++) {
        pthread_barrier_wait(&all);
        use_once(self, &workers[self == &workers[0]]);
        pthread_barrier_wait(&all);
    }
    return NULL;
}

static void run_round(void)
{
    library = dlopen(LIBRARY, RTLD_NOW | RTLD_LOCAL);
    assert_non_null(library);
    pthread_barrier_wait(&all);
    pthread_barrier_wait(&all);
    assert_int_equal(dlclose(library), 0);
    assert_int_equal(count_mappings("libreltap-transport") + count_mappings("reltap-shm"), 0);
}

static void do_nothing(void *unused)
{
}

static void run_rounds(void *given)
{
    options = given;
    pthread_barrier_init(&all, NULL, 3);
    pthread_barrier_init(&both, NULL, 2);
    for (int i = 0; i < 2; i++)
        assert_int_equal(pthread_create(&workers[i].thread, NULL, work, &workers[i]), 0);
    unsigned descriptors = 0;
    size_t heap = 0;
    for (round_number = 0; round_number < ROUNDS; round_number++) {
        /* It goes too in the first rounds, but some builds of it sleep for 0.2 s as they load. */
        if (round_number == 3)
            dlopen("libfabric.so.1", RTLD_NOW | RTLD_LOCAL);
        run_round();
        if (round_number == WARM_UP) {
            descriptors = count_descriptors();
            heap = mallinfo2().uordblks;
        }
    }
    assert_int_equal(count_descriptors(), descriptors);
    assert_in_range(mallinfo2().uordblks, 0, heap + (ROUNDS - WARM_UP) * 1024);
    /* Neither a thread's end nor a fork may call into what was unloaded. */
    for (int i = 0; i < 2; i++)
        pthread_join(workers[i].thread, NULL);
    in_child(do_nothing, NULL, 60);
}

static void shm_survives_100_rounds_of_dlopen_and_dlclose(void **state)
{
    in_child(run_rounds, NULL, 120);
}

static void ofi_survives_100_rounds_of_dlopen_and_dlclose(void **state)
{
    if (!HAVE_OFI)
        skip_because("the ofi transport was built without libfabric");
    reltap_endpoint_options tcp = {
        .size = sizeof tcp, .transport = "ofi", .provider = "tcp", .node = "127.0.0.1"};
    in_child(run_rounds, &tcp, 170);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(only_the_abi_is_exported),
        cmocka_unit_test(shm_survives_100_rounds_of_dlopen_and_dlclose),
        cmocka_unit_test(ofi_survives_100_rounds_of_dlopen_and_dlclose),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
