/* Versions, handles and the conventions that every reltap header follows.
 *
 * Errors   A function that can fail returns 0 or more on success and a negative errno on failure.
 *          reltap_error() then names the cause. A failed call changes nothing.
 * Structs  Each starts with `size`. Whoever allocates one zeroes it and sets `size` to its sizeof.
 *          Fields are only ever added at the end, and zero always means the default. An input that
 *          is longer than the library knows, and not zero there, fails with -E2BIG. An output is
 *          filled as far as both sides know it, and `size` is set to that length.
 *          Of one that the library allocates, check `size` before reading a field that is newer
 *          than the oldest library you run on.
 * Values   An enum or a set of bits that comes out may gain members: ignore those you do not know.
 *          Unknown bits that go in fail with -EINVAL.
 * Handles  Belong to the session that made them, if one did, and end with it, if not before. A call
 *          that ends a handle accepts NULL.
 * Strings  Are copied when passed in. Ones passed out belong to the library.
 * Threads  Any thread may make any call, unless it says otherwise. In an event, signature or
 *          `accept` callback, make only calls marked "callback-safe". Others may fail there with
 *          -EDEADLK.
 */
#ifndef RELTAP_BASE_H
#define RELTAP_BASE_H

#include <stddef.h>
#include <stdint.h>

/* Code built for major M and minor m runs on any library with major M and a minor of m or more. */
#define RELTAP_ABI_MAJOR 1
#define RELTAP_ABI_MINOR 2

#define RELTAP_API __attribute__((visibility("default")))

typedef struct reltap_session reltap_session;

/* Any function. Cast to and from the real type. */
typedef void (*reltap_function)(void);

enum reltap_log_level {
    RELTAP_LOG_ERROR = 1,
    RELTAP_LOG_WARNING = 2,
    RELTAP_LOG_INFO = 3,
    RELTAP_LOG_DEBUG = 4
};

#endif
