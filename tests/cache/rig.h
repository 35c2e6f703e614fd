/* A cache whose registrar pins nothing, but keeps count and checks how it is called. */
#ifndef TESTS_CACHE_RIG_H
#define TESTS_CACHE_RIG_H

#include "harness/memory.h"
#include "harness/process.h"

#include <reltap/reltap.h>

enum { READ = 1, WRITE = 2 };

extern struct rig {
    reltap_session *session;
    reltap_cache *cache;
    char log[1024];
    atomic_ulong calls, registered, deregistered;
    uint64_t flags;                                  /* that the registrar gives each region */
    int (*on_register)(const reltap_region *region); /* may refuse */
    void (*on_deregister)(const reltap_region *region);
} rig;

/* Fills in the size, and the rig's registrar if there is none. */
reltap_cache_options rig_options(reltap_cache_options options);
void rig_open_anyway(reltap_cache_options options);

/* Skips the test where the process has too little coverage to cache. */
void need_caching(void);

/* Both of those. */
void rig_open(reltap_cache_options options);

/* Closes the session, and checks that each registration was ended. */
int rig_close(void **state);
#define rig_test(name) cmocka_unit_test_teardown(name, rig_close)

/* Registrations that have yet to be ended. */
unsigned long live(void);

void map_again(char *memory, size_t count);

const reltap_region *get(const void *address, size_t length, uint32_t access);
void put(const reltap_region *region);

/* Gets and puts, and returns the region's key: 1 for the rig's first registration, and so on. */
uint64_t use(const void *address, size_t length);

void assert_region(const reltap_region *region, const char *start, size_t pages, uint32_t access);

reltap_cache_statistics statistics(void);

/* Runs `body` in a child for which no fork handler runs, on either side. */
void in_bare_child(void (*body)(void *), void *argument);

/* Has another process take a page out of shared memory. */
void cut_from_another_process(void *address);

/* Subscribes beside the cache, whose priority is 0. */
reltap_subscription *listen_for(uint32_t events, int32_t priority, reltap_event_fn callback);

#endif
