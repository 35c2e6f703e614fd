/* Relays reltap's releases to the library that a plugin serves, and says whether none is missed.
 *
 * The served library has one cache interface for the process, while any number of sessions may
 * load the plugin, and the library's objects may outlive them all. So the oldest load holds the one
 * subscription, everything else is static, and the plugin's code is never unloaded. */
#ifndef IMPORT_RELAY_H
#define IMPORT_RELAY_H

#include <reltap/plugin.h>
#include <stdbool.h>

/* The end of a release of everything. No address is higher, and sums with it cannot wrap. */
#define ADDRESS_LIMIT ((uintptr_t)1 << 57)

/* Another load may change the chain while a hook runs. */
static inline reltap_function next_in_chain(const reltap_link *link)
{
    return __atomic_load_n(&link->next, __ATOMIC_ACQUIRE);
}

struct served_library {
    const char *name;    /* as people write it, for messages */
    const char *waiting; /* the detail of the plugin's first state */
    /* Its reltap_subscribe_flag bits. A WATCHED subscription costs little, and is made at once. Any
     * other waits for the first relay_start, so that a process without the library pays nothing. */
    uint32_t flags;
    bool fork_releases;
    /* Bound by a RELEASE callback's rules. `flags` are reltap_event_flag bits. A loss of trust is a
     * conservative release of everything. */
    void (*on_release)(uintptr_t start, uintptr_t end, uint32_t flags);
    /* An object has been unloaded. Bound by an UNLOAD callback's rules. May be NULL. */
    void (*on_unload)(uintptr_t start, uintptr_t end);
    /* Runs after each load has closed, to give the library its own hooks back if none is left.
     * Returns NULL, or an error to log. May be NULL. */
    const char *(*hand_back)(void);
    const reltap_hook_options *hooks; /* ends with a zeroed entry */
};

/* What a plugin's `open`, `close` and `at_exit` call. `load` is the plugin's state. */
int relay_open(const reltap_host *host, const struct served_library *library, void **load);
void relay_close(void *load);
void relay_at_exit(void *load);

/* Whether any session has the plugin loaded. */
bool relay_is_open(void);

/* Whether every release is being heard. Takes no lock. */
bool relay_is_trusted(void);

/* Call it when the library wants releases. Unless they are all being heard already, it subscribes
 * and asks for coverage, which takes the loader's lock. Returns whether they are. */
bool relay_start(void);

/* Asks for coverage, under the loader's lock, if it has been lost since the last answer. */
void relay_recover(void);

/* Sets the state that every load shows, except while coverage is short. */
__attribute__((format(printf, 2, 3))) void relay_show(uint32_t state, const char *format, ...);

/* Returns the subscription's serial number for relay_unwatch, or 0 if the range must not be
 * cached. */
uint64_t relay_watch(uintptr_t start, uintptr_t end);
void relay_unwatch(uint64_t serial, uintptr_t start, uintptr_t end);

/* Returns true once on_release has heard every release made before the call. */
bool relay_sync(void);

#endif
