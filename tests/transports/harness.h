/* What the transport tests share: endpoints in one configuration, and peers in other processes. */
#ifndef TESTS_TRANSPORTS_HARNESS_H
#define TESTS_TRANSPORTS_HARNESS_H

#include <errno.h>
#include <stdlib.h>
#include <string.h>
#include <sys/types.h>

#include <reltap/session.h>
#include <reltap/transport.h>

#include "holdings.h"
#include "support/support.h"

enum { KIB = 1 << 10, MIB = 1 << 20 };

#define assert_ok(call) check_ok(call, __FILE__, __LINE__)
void check_ok(int result, const char *file, int line);

#define assert_fails(call, error, cause)        \
    do {                                        \
        assert_int_equal(call, error);          \
        assert_contains(reltap_error(), cause); \
    } while (0)

/* What endpoints are opened with: "shm" at first, or "ring", "tcp" or "verbs". */
extern reltap_endpoint_options configuration;
void configure(const char *name);
bool configured(const char *name);

/* Skips the test unless endpoints can use XPMEM. */
void require_xpmem(void);

struct side {
    reltap_endpoint *endpoint;
    reltap_peer *peer;
    char address[RELTAP_ADDRESS_MAX];
};

void side_open(struct side *side);
void side_connect(struct side *side, const char *address);
void side_close(struct side *side);
reltap_endpoint_statistics side_statistics(const struct side *side);

/* A test starts with `left` alone, or with both connected. Whichever is open is closed after it. */
extern struct side left, right;
#define ALONE(test) cmocka_unit_test_setup_teardown(test, left_open, pair_close)
#define PAIRED(test) cmocka_unit_test_setup_teardown(test, pair_open, pair_close)
int left_open(void **state);
int pair_open(void **state);
int pair_close(void **state);

/* Progress on every side that this process has open. */
void progress_all(void);
void progress_for(double seconds);
double seconds_now(void);

void start_send(reltap_peer *peer, const void *buffer, uint64_t length, reltap_transfer *transfer);
void start_receive(reltap_peer *peer, void *buffer, uint64_t capacity, reltap_transfer *transfer);
int finish(const reltap_transfer *transfer);

/* Start, finish, and give the first error of either. */
int send_now(reltap_peer *peer, const void *buffer, uint64_t length);
int receive_now(reltap_peer *peer, void *buffer, uint64_t capacity);

/* Bytes that differ with their place and with `seed`. */
void fill(char *bytes, size_t length, unsigned seed);
char *new_message(size_t length, unsigned seed);
void assert_message(const char *bytes, size_t length, unsigned seed);

/* Sends the bytes, which fill wrote, between two sides in this process and checks what comes. */
void pass_bytes(struct side *from, struct side *to, const char *bytes, size_t length,
                unsigned seed);
void pass_message(struct side *from, struct side *to, size_t length, unsigned seed);

/* Runs `body` in a child, on a side of its own that is connected to `parent`, and stores the
 * child's address. The child dies with its parent. */
pid_t spawn(const struct side *parent, void (*body)(struct side *side), char *address);
/* The same, and connects the parent back. */
pid_t spawn_connected(struct side *parent, void (*body)(struct side *side));
/* Unless NULL, it is run by each child that spawn starts. */
extern void (*before_child_connects)(void);
/* Forks the next few children now. One that is forked after libibverbs has started cannot use it.
 */
void reserve_children(void);
/* The exit status, or 128 + the signal. */
int reap(pid_t child);

/* A body that sends back each message of up to ECHO_MAX bytes until the peer is gone. */
enum { ECHO_MAX = MIB };
void echo(struct side *side);
void assert_echoes(reltap_peer *peer, size_t length, unsigned seed);

#endif
