/* The stream of releases that an import plugin passes on, and whether it can be trusted.
 *
 * The served library has one cache interface for the process, while any number of sessions may
 * load the plugin, and its objects may outlive them all. So each load is a feed, the oldest feed
 * speaks for all, and everything else is static. The typed hooks keep the plugin loaded. */
#ifndef IMPORT_FEED_H
#define IMPORT_FEED_H

#include <reltap/plugin.h>
#include <stdbool.h>

struct feed;

/* The end of a release of everything. No address is higher, and sums with it cannot wrap. */
#define ADDRESS_LIMIT ((uintptr_t)1 << 57)

struct feed_user {
    uint32_t flags; /* reltap_subscribe_flag */
    bool fork_releases;
    /* Bound by a RELEASE callback's rules. A loss of trust is a release of everything. */
    void (*on_release)(uintptr_t start, uintptr_t end);
    const reltap_hook_options *hooks; /* ends with a zeroed entry */
    const char *waiting;              /* the detail of the first state */
};

int feed_open(const reltap_host *host, const struct feed_user *user, struct feed **feed);
void feed_close(struct feed *feed);
bool feed_exists(void);

/* The host's program_has_ended, which can be asked even after the last feed has closed. */
bool feed_program_has_ended(void);

/* Whether every release is being heard. Takes no lock. */
bool feed_trusted(void);

/* These ask for coverage, so they take the loader's lock. The second does so once after a loss. */
void feed_check(void);
void feed_check_after_loss(void);

/* Sets the state that every load shows while the feed is trusted. */
__attribute__((format(printf, 2, 3))) void feed_show(uint32_t state, const char *format, ...);

/* Returns the feed's serial number for feed_unwatch, or 0 if the range must not be cached. */
uint64_t feed_watch(uintptr_t start, uintptr_t end);
void feed_unwatch(uint64_t serial, uintptr_t start, uintptr_t end);

/* Returns true once on_release has heard every release made before the call. */
bool feed_sync(void);

#endif
