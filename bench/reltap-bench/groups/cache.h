/* What the cache group's files share. */
#ifndef BENCH_CACHE_H
#define BENCH_CACHE_H

#include "bench.h"

#include <reltap/cache.h>
#include <stddef.h>

enum { THREADS = 2 };

/* What both caches' registrars do besides counting. Nothing, unless `pin` is set. */
extern struct pinning {
    reltap_register_fn pin;
    reltap_deregister_fn unpin;
    void *data;
} pinning;

/* A registration cache. */
struct contender {
    bool (*open)(unsigned long max_regions); /* false means "not installed" */
    /* Gets and puts each of `count` buffers in turn. */
    void (*use_all)(unsigned thread, char *const *buffers, unsigned count, size_t length);
};

/* `unshared` gives each thread a cache of its own: it shows what the machine itself adds for a
 * second thread. */
extern const struct contender ours, unshared, theirs;

/* Only one thread at a time registers. */
extern unsigned long registrations, deregistrations;

/* Address space that is never touched. */
char *reserve(size_t length);

void measure_misses(void);
void measure_real_pins(void);

#endif
