/* Short ways to call reltap, and a subscriber that writes down what it hears. */
#ifndef TESTS_LISTENER_H
#define TESTS_LISTENER_H

#include "memory.h"
#include "process.h"

#include <reltap/reltap.h>

#define assert_ok(call) check_result(call, 0, "", #call, __FILE__, __LINE__)

/* The call returns -error and leaves a message that contains `words`. */
#define assert_fails(call, error, words) \
    check_result(call, -(error), words, #call, __FILE__, __LINE__)

void check_result(int result, int expected, const char *words, const char *call, const char *file,
                  int line);

/* The test's own session, with the default sources. It is opened on first use. */
reltap_session *session(void);
void close_session(void);

reltap_subscription *subscribe(uint32_t events, uint32_t flags, reltap_event_fn callback,
                               void *data);
reltap_hook *add_hook(reltap_hook_options options);
reltap_hook *hook_typed(const char *symbol, void *function, uint32_t words);
reltap_hook *hook_signature(const char *signature, reltap_call_fn before, reltap_call_fn after);
reltap_coverage coverage_of(reltap_subscription *subscription);
reltap_statistics statistics(void);
size_t routes_ever_made(void);
reltap_object object_at(const void *address);

/* The file name, without its folder, of the object that holds the address. */
const char *file_at(const void *address);

/* ThreadSanitizer keeps the site source off, and intercepts the memory calls itself. */
#define UNDER_TSAN (dlsym(RTLD_DEFAULT, "__tsan_init") != NULL)

/* Skips the test unless that reltap_source serves the subscription. */
void need_source(reltap_subscription *subscription, uint32_t source);

enum { LISTENER_CAPACITY = 8192 };

struct listener {
    reltap_subscription *subscription;
    atomic_size_t count;
    reltap_event events[LISTENER_CAPACITY];
};

struct listener *listen_to(uint32_t events, uint32_t flags);

/* Listens to all releases, or to those of watched ranges. */
struct listener *listen_to_releases(void);
struct listener *listen_to_watched(void);

/* Maps pages and watches them. */
char *watched_pages(const struct listener *listener, size_t count);

/* How many events of that type held the address, or began there if they have no length. */
size_t heard(const struct listener *listener, uint32_t type, const void *address);
size_t releases_of(const struct listener *listener, const void *address);

/* Fails unless there is exactly one. */
reltap_event only_event(const struct listener *listener, uint32_t type, const void *address);

/* Frees a large block, and says whether the release of a watched page in it was heard. */
bool hears_large_free(struct listener *listener);

#endif
