#include "host/services/generated_code.h"

#include "base/ranges.h"
#include "host/services/eh_frame.h"
#include "patcher/lock.h"

#include <reltap/hooks.h>

/* A range for each function, whose value is its entry. Changing any of these needs patcher_lock.
 * They are no session's, since a thread may be inside a hook after its session has ended. */
static struct ranges functions;
static struct range_pool pool;
static size_t followers;

static struct ranges *nowhere(const struct range *node)
{
    return NULL;
}

static void drop_all(void)
{
    STORE(functions.root, NULL, RELAXED);
    STORE(functions.version, (functions.version | 1) + 1, RELEASE);
    ranges_rebuild(&pool, nowhere);
}

static void lock(void)
{
    patcher_lock();
    if (functions.version & 1) /* a fork came in the middle of another thread's change */
        drop_all();
}

static void add(uintptr_t address, const struct frame_entry *entry)
{
    lock();
    uintptr_t end = entry->start + entry->length;
    struct range *node = followers ? ranges_add(&functions, &pool, entry->start, end) : NULL;
    if (node)
        STORE(node->value, (void *)address, RELEASE);
    patcher_unlock();
}

static void drop(uintptr_t address, const struct frame_entry *entry)
{
    lock();
    struct range *node = ranges_find(&functions, entry->start, entry->start + entry->length);
    if (node && node->value == (void *)address)
        ranges_remove(&functions, &pool, node);
    patcher_unlock();
}

/* Each hooked function takes the table first, and at most three more pointers. One may call
 * another, so a table can be seen twice. */
typedef void *table_fn(void *table, void *second, void *third, void *fourth);

static void *on_register(void *table, void *second, void *third, void *fourth,
                         const reltap_link *link)
{
    eh_frame_each((uintptr_t)table, add);
    return ((table_fn *)link->next)(table, second, third, fourth);
}

static void *on_deregister(void *table, void *second, void *third, void *fourth,
                           const reltap_link *link)
{
    eh_frame_each((uintptr_t)table, drop);
    return ((table_fn *)link->next)(table, second, third, fourth);
}

static void stop_following(struct owned *owned)
{
    patcher_lock();
    if (--followers == 0)
        drop_all();
    patcher_unlock();
}

int generated_code_follow(reltap_session *session, struct owned *owned)
{
    static const char *const NAMES[] = {
        "__deregister_frame", "__deregister_frame_info", "__deregister_frame_info_bases",
        "__register_frame",   "__register_frame_info",   "__register_frame_info_bases"};
    patcher_lock();
    followers++;
    patcher_unlock();
    session_own(session, owned, stop_following);
    int status = 0;
    for (size_t i = 0; i < COUNT(NAMES) && status == 0; i++) {
        reltap_hook_options options = {
            .size = sizeof options,
            .symbol = NAMES[i],
            .function = (reltap_function)(i < COUNT(NAMES) / 2 ? on_deregister : on_register),
            .words = 4,
            .flags = RELTAP_HOOK_OPTIONAL};
        status = reltap_add_hook(session, &options, NULL);
    }
    return status;
}

static void take_entry(struct range *node, void *entry)
{
    *(void **)entry = LOAD(node->value, ACQUIRE);
}

/* A change may never end, if this is a signal handler that interrupted it. What is found all the
 * same is safe to use, since an entry says which code it describes. */
uintptr_t generated_code_entry(uintptr_t address)
{
    enum { TRIES = 4 };
    void *entry = NULL;
    for (int i = 0; i < TRIES && !entry; i++)
        if (ranges_visit(&functions, address, address + 1, take_entry, &entry))
            break;
    return (uintptr_t)entry;
}
