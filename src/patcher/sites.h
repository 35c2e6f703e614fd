/* Redirecting the system calls that loaded objects make themselves, which pass no relocation.
 * Needs patcher_locked, except where it says otherwise. */
#ifndef PATCHER_SITES_H
#define PATCHER_SITES_H

#include "patcher/objects/objects.h"
#include "patcher/sites/site.h"

/* Runs in place of one of the memory_calls or of io_uring's, inside whatever made it, and returns
 * the kernel's result. It may be given any other number too. */
typedef long site_fn(const struct site *site, const long *arguments);

/* What it returns instead to have the call made afterwards, with nothing of ours on the stack. No
 * system call returns this. */
enum { SITE_DEFERRED = -4096 };

/* NULL means that no call is to be handled. The essential objects are each libc, the loader, and
 * any interposer that has diverted libc's functions. With `everywhere` all others are searched as
 * well, and io_uring's calls are handled too. */
void sites_set_handler(site_fn *handler, bool everywhere);

/* Told of the loader's mprotect and munmap before they are made. May be NULL. */
void sites_set_loader_listener(void (*listener)(long number, const long *arguments));

/* Whether either has changed since the last update. */
bool sites_are_stale(void);

/* Redirects the wanted sites and restores the others. Returns whether it redirected any. */
bool sites_update(void);

/* The same for one object that has just been loaded. */
void sites_take_in(struct object *object);

/* Looks at the code again, which others may have changed, and writes nothing. */
void sites_take_stock(void);

void sites_forget(const struct object *object);

/* Which memory call of an essential object is not redirected and why, or NULL if all are. */
const char *sites_problem(void);

/* Whether that is because this process may not write code. */
bool sites_are_denied(void);

/* The same for the other calls that are wanted everywhere. It lasts until the next call. */
const char *sites_missed_elsewhere(void);

/* Whether an object itself makes any of the wanted calls. */
bool sites_exist_in(const struct object *object, bool (*wants)(long number));

/* The site that a call of `function` reaches, or NULL. */
const struct site *site_serving(const void *function);

/* Where another interposer has made one of an object's functions lead, or NULL if none has. */
const void *sites_diversion(const struct object *object, const void *function);

bool sites_are_active_in(const struct object *object);

/* How many times another interposer has been found to have taken one of libc's functions. */
unsigned sites_count_diversions(void);

/* The rest need no lock, and are safe inside a release. */

/* Whether every unloading of an object reaches the listener. */
bool sites_hear_unloading(void);

/* The number of the call that entered a site. */
static inline long site_number(const long *arguments)
{
    return (int)arguments[6];
}

/* Makes the call that a site stands for. */
static inline long site_call(const struct site *site, const long *a)
{
    const struct site *below = LOAD(site->below, ACQUIRE);
    if (unlikely(below))
        return below->enter(below, a);
    return sys6(site_number(a), a[0], a[1], a[2], a[3], a[4], a[5]);
}

/* Whether a range touches the code of the first libc, which is the one that others hook. */
bool sites_lie_near(const void *address, size_t length);

#endif
