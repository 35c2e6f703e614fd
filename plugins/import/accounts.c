#include "import/accounts.h"

#include <string.h>
#include <unistd.h>

/* The loader binds every object to the first definition of a unique symbol, even those that were
 * loaded with RTLD_LOCAL. C has no words for one. */
__asm__(".pushsection .bss\n"
        ".balign 64\n"
        ".globl reltap_accounts_1_2\n"
        ".type reltap_accounts_1_2, %gnu_unique_object\n"
        ".size reltap_accounts_1_2, 12288\n"
        "reltap_accounts_1_2: .zero 12288\n"
        ".popsection");
_Static_assert(sizeof accounts <= 12288, "the accounts have outgrown their room");

void accounts_changed(void)
{
    for (enum cache cache = 0; cache < KNOWN_CACHES && !accounts.first_user; cache++)
        if (cache_summary(cache).state >= CACHE_TOLD)
            accounts.first_user = getpid();
    void (*on_change)(void) = accounts.on_change;
    if (on_change)
        on_change();
}

void history_add(struct history *history, const reltap_plugin_status *status)
{
    if (status->state == RELTAP_PLUGIN_DECLINED)
        history->refusal = *status;
    else if (status->state > history->furthest.state)
        history->furthest = *status;
    if (status->state == RELTAP_PLUGIN_ACTIVE)
        history->refusal.state = 0;
}

/* Whether the place is this path's, having taken it if it was free. */
static bool claim(const char *_Atomic *place, const char *path)
{
    const char *holder = NULL;
    return atomic_compare_exchange_strong(place, &holder, path) || holder == path;
}

enum cache cache_of_interposer(const char *path)
{
    const char *file = basename(path);
    if (strstr(file, "open-pal"))
        return CACHE_OPEN_MPI;
    if (strstr(file, "libfabric") || strstr(file, "-fi.so"))
        return CACHE_LIBFABRIC;
    if (strstr(file, "libucm"))
        return CACHE_UCX;
    enum cache cache = KNOWN_CACHES;
    while (cache < CACHES && !claim(&accounts.of[cache].path, path))
        cache++;
    return cache;
}

struct releaser *releaser_in(enum cache cache, const char *path)
{
    struct releaser *releaser = accounts.of[cache].releasers, *last = releaser + RELEASERS - 1;
    while (releaser < last && !claim(&releaser->path, path))
        releaser++;
    if (releaser == last)
        last->path = "other objects";
    return releaser;
}

enum cache cache_source(enum cache cache)
{
    return accounts.of[cache].through_open_mpi ? CACHE_OPEN_MPI : cache;
}

/* UCX puts its hooks in as it loads, and Open MPI passes releases on, whether or not a cache wants
 * them. There it takes the plugin's refusal to show that one does. */
static bool is_told(enum cache cache)
{
    const struct account *account = &accounts.of[cache];
    bool may_have_no_cache = cache == CACHE_UCX || account->through_open_mpi;
    return accounts.of[cache_source(cache)].told &&
           (!may_have_no_cache || !account->has_plugin || account->history.refusal.state);
}

static const char *name_of(enum cache cache)
{
    static const char *const KNOWN[KNOWN_CACHES] = {"Open MPI", "libfabric", "UCX"};
    const char *path = accounts.of[cache].path;
    return cache < KNOWN_CACHES ? KNOWN[cache] : path ? basename(path) : NULL;
}

struct cache_summary cache_summary(enum cache cache)
{
    const struct account *account = &accounts.of[cache];
    const struct history *history = &account->history;
    bool refused = history->refusal.state, told = is_told(cache);
    struct cache_summary summary = {
        .name = name_of(cache),
        .state = account->fed ? (refused ? CACHE_STOPPED : CACHE_FED)
                 : told       ? CACHE_TOLD
                 : refused    ? CACHE_DECLINED
                              : CACHE_UNUSED,
        .detail = refused ? history->refusal.detail : history->furthest.detail,
        .releases = account->releases,
        .uncached = account->uncached,
        .missed = told ? 0 : -1,
        .missed_registered = told && account->sees_registrations ? 0 : -1,
        .releasers = account->releasers,
    };
    for (size_t i = 0; told && i < RELEASERS; i++) {
        summary.missed += (int64_t)account->releasers[i].missed;
        summary.missed_registered += (int64_t)account->releasers[i].missed_registered;
    }
    if (summary.state == CACHE_TOLD) {
        summary.releases = (uint64_t)summary.missed;
        summary.detail = refused ? summary.detail : "it has hooks of its own";
    }
    return summary;
}

const char *cache_state_name(enum cache_state state)
{
    static const char *const NAMES[] = {"unused", "declined", "told", "fed", "stopped"};
    return NAMES[state];
}
