/* Relays reltap's releases to the library that a plugin serves, and says whether none is missed.
 *
 * The served library has one cache interface for the process, while any number of sessions may
 * load the plugin, and the library's objects may outlive them all. So the oldest load holds the
 * subscriptions, everything else is static, and the plugin's code is never unloaded.
 *
 * The plugin watches what its library registers, whether it feeds that library or not. Where the
 * library keeps its own hooks, the watches show which missed releases were of registered memory. */
#ifndef IMPORT_RELAY_H
#define IMPORT_RELAY_H

#include "base/span.h"
#include "import/accounts.h"

/* The end of a release of everything. No address is higher, and sums with it cannot wrap. */
#define ADDRESS_LIMIT ((uintptr_t)1 << 57)

/* Another load may change the chain while a hook runs. */
static inline reltap_function next_in_chain(const reltap_link *link)
{
    return __atomic_load_n(&link->next, __ATOMIC_ACQUIRE);
}

/* Adds hooks up to a zeroed entry. Most processes have few of the names, so that is no warning. */
int add_optional_hooks(const reltap_host *host, const reltap_hook_options *hooks);

struct served_library {
    enum cache cache;
    const char *waiting;   /* the detail of the plugin's first state */
    bool asks_at_each_hit; /* so it can wait for the releases that are heard late */
    /* Feeds the library and returns true, unless it is on its own hooks. Bound by a RELEASE
     * callback's rules. `flags` are reltap_event_flag bits. A loss of trust is a conservative
     * release of everything. */
    bool (*on_release)(uintptr_t start, uintptr_t end, uint32_t flags);
    /* For FORK and UNLOAD events. May be NULL. */
    void (*on_other_event)(const reltap_event *event);
    /* Runs after each load has closed, to give the library its own hooks back if none is left.
     * Returns NULL, or an error to log. May be NULL. */
    const char *(*hand_back)(void);
    const reltap_hook_options *hooks; /* ends with a zeroed entry */
};

/* What a plugin's `open`, `close` and `last_call` call. `load` is the plugin's state. */
int relay_open(const reltap_host *host, const struct served_library *library, void **load);
void relay_close(void *load);
void relay_last_call(void *load, uint32_t occasion);

/* Whether any session has the plugin loaded. */
bool relay_is_open(void);

/* Whether the user has asked that nothing be replaced. */
bool relay_keeps_hooks(void);

/* Whether every release is being heard. Takes no lock. */
bool relay_is_trusted(void);

/* Call it when the library wants releases. It subscribes and asks for coverage, which takes the
 * loader's lock. Returns whether we hear at least what the library's own hooks would. */
bool relay_start(void);

/* Asks for coverage, under the loader's lock, if it has been lost since the last answer. */
void relay_recover(void);

/* Whether to pass on the releases of memory that is not watched too, for a listener of the
 * library's whose registrations we cannot see. It takes the loader's lock. */
void relay_pass_everything(bool wanted);

/* As relay_recover. In a forked child, the first call also releases everything. */
void relay_before_lookup(void);

/* Sets the state that every load shows, except while coverage is short. DECLINED is a warning. */
__attribute__((format(printf, 2, 3))) void relay_show(uint32_t state, const char *format, ...);

/* Shows DECLINED with no warning, for what is neither a fault nor a setting in the way. */
__attribute__((format(printf, 1, 2))) void relay_leave_alone(const char *format, ...);
#define HOOKS_ARE_KEPT "its own hooks were to be kept"

/* Counts a registration that was kept out of the cache. */
void relay_count_uncached(void);

/* Device memory is always taken, since the library has monitors of its own for it. */
enum watch_kind {
    WATCH_ANY,     /* whatever is mapped there */
    WATCH_PRIVATE, /* only memory that no other process can cut */
    WATCH_CHECKED  /* shared memory too, of which relay_was_cut must be asked at each hit */
};

struct watch {
    struct span pages;
    uint64_t load;       /* the serial number of the load whose watch it is, or 0 if it has ended */
    reltap_check *check; /* NULL for memory that needs none */
};

struct span pages_of(uintptr_t start, uintptr_t end);

/* Call it before every pin. Returns false if the pages must not be cached. */
bool relay_watch(struct watch *watch, struct span pages, enum watch_kind kind);
void relay_unwatch(struct watch *watch);
bool relay_was_cut(const struct watch *watch, struct span range);

/* Returns true once on_release has heard every release made before the call. */
bool relay_sync(void);

#endif
