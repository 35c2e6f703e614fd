/* What is known of each registration cache in the process, and of who tells it of releases.
 *
 * The import plugins and the mpi plugin share one copy, whichever of them are loaded. A library's
 * own plugin writes its history and what it is fed; the mpi plugin writes what its hooks miss. All
 * that is declared here is callback-safe. A text that is read while it changes may be mixed. */
#ifndef IMPORT_ACCOUNTS_H
#define IMPORT_ACCOUNTS_H

#include <reltap/plugin.h>
#include <stdatomic.h>
#include <stdbool.h>

/* The places after the known libraries are for other interposers, by their files' names. */
enum cache { CACHE_OPEN_MPI, CACHE_LIBFABRIC, CACHE_UCX, KNOWN_CACHES, CACHES = KNOWN_CACHES + 5 };

/* An object that made releases which a library's hooks missed. */
struct releaser {
    const char *_Atomic path; /* NULL while the place is free */
    _Atomic uint64_t missed, missed_registered;
};
enum { RELEASERS = 12 }; /* the last stands for all further objects */

/* What is worth keeping of a plugin's states, which go back to WAITING as its library closes. */
struct history {
    reltap_plugin_status furthest; /* on the way from WAITING through READY to ACTIVE */
    reltap_plugin_status refusal;  /* the latest DECLINED, unless it has been ACTIVE since */
};

struct account {
    const char *_Atomic path; /* of an interposer that is none of the known libraries */
    struct history history;
    atomic_bool has_plugin;         /* one of its own is loaded */
    atomic_bool fed;                /* reltap has taken the place of its hooks */
    atomic_bool told;               /* the mpi plugin has found its hooks */
    atomic_bool through_open_mpi;   /* it takes its releases from Open MPI's hooks */
    atomic_bool sees_registrations; /* its plugin watches what it registers */
    /* An address in a copy of the library that takes its releases from others, and so has no need
     * of the hooks that it may have put in. */
    const void *_Atomic external;
    _Atomic uint64_t releases; /* that it was fed */
    _Atomic uint64_t uncached; /* registrations that were kept out of its cache */
    struct releaser releasers[RELEASERS];
};

struct accounts {
    struct account of[CACHES];
    _Atomic int first_user; /* the process in which a known library was first told or fed, or 0 */
    /* Set by the mpi plugin. A library's plugin calls it for each release of registered memory. */
    void (*_Atomic on_registered_release)(enum cache, const reltap_event *);
    /* Set by the mpi plugin if it keeps a record. */
    void (*_Atomic on_change)(void);
};
RELTAP_API extern struct accounts accounts __asm__("reltap_accounts_1_2");

/* Call it after a change to what cache_summary gives. */
void accounts_changed(void);

void history_add(struct history *history, const reltap_plugin_status *status);

/* The cache of the interposer in this file, or CACHES if no place is left. `path` is a
 * reltap_object's, as it is for the next function. */
enum cache cache_of_interposer(const char *path);

struct releaser *releaser_in(enum cache cache, const char *path);

/* The cache whose library's hooks this one depends on. */
enum cache cache_source(enum cache cache);

enum cache_state {
    CACHE_UNUSED,   /* the library has wanted no releases */
    CACHE_DECLINED, /* it is left to its own hooks or monitor */
    CACHE_TOLD,     /* it has its own hooks, and is told of what they miss */
    CACHE_FED,
    CACHE_STOPPED /* it is fed, but caches nothing since coverage is short */
};

struct cache_summary {
    const char *name; /* NULL for a place that is not in use */
    enum cache_state state;
    const char *detail;
    uint64_t releases, uncached;
    int64_t missed, missed_registered; /* -1 where they cannot be known */
    const struct releaser *releasers;  /* RELEASERS of them */
};
struct cache_summary cache_summary(enum cache cache);

/* "unused", "declined", "told", "fed" or "stopped". */
const char *cache_state_name(enum cache_state state);

#endif
