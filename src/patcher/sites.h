/* Redirecting the system calls that libc and the loader make themselves, which pass no
 * relocation. Needs patcher_locked, except where it says otherwise. */
#ifndef PATCHER_SITES_H
#define PATCHER_SITES_H

#include "patcher/arch/arch.h"
#include "patcher/objects/objects.h"

#include <reltap/debug.h>

/* Never freed: a hooker that saved our jump may put it back at any time, and then an inactive site
 * just makes its call.
 *
 * Another copy of reltap that finds our jump puts its own on top and calls down through `enter`.
 * So the fields up to `original` are shared between releases, and must not move. */
struct site {
    long (*enter)(const struct site *site, const long *arguments);
    struct site *below; /* another copy's, which our jump replaced */
    reltap_debug_site shown;
    uint8_t original[8];

    const uint8_t *function; /* that it lies in */
    uint64_t head;           /* the function's first bytes, as we left them */
    bool reached;            /* the function, with those bytes, leads to our jump */
    bool alone;              /* no other copy of reltap shares it */
    bool in_loader;
    bool loaded;
};

/* Runs in place of the system call, inside whatever made it, and returns the kernel's result. */
typedef long site_fn(const struct site *site, const long *arguments);

/* Which calls to redirect, and to what. A NULL handler means none. */
void sites_set_handler(site_fn *handler, bool (*wants)(long number));

/* Told of the loader's mprotect and munmap before they are made. May be NULL. */
void sites_set_loader_listener(void (*listener)(long number, const long *arguments));

/* Whether either has changed since the last update. */
bool sites_are_stale(void);

/* Redirects the wanted sites and restores the others: in each libc, in the loader, and in any
 * hooker that has diverted libc's functions. Returns whether it redirected any. */
bool sites_update(void);

/* Looks at the code again, which others may have changed, and writes nothing. */
void sites_take_stock(void);

void sites_forget(const struct object *object);

/* Why a wanted site is not redirected, or NULL if all are. */
const char *sites_problem(void);

/* Whether that is because this process may not write code. */
bool sites_are_denied(void);

/* Whether an object makes any of the wanted calls itself. */
bool sites_exist_in(const struct object *object, bool (*wants)(long number));

/* Whether `function` in `object` goes to another hooker that makes its system calls in a way that
 * we hear: through syscall(), or at a site of its own. */
bool sites_hear_rival(const struct object *object, const void *function);

/* How many times another hooker has been found to have taken one of libc's functions. */
unsigned sites_count_diversions(void);

/* The rest need no lock, and are safe inside a release. */

/* Whether every unloading of an object reaches the listener. */
bool sites_hear_unloading(void);

static inline long site_number(const struct site *site, const long *arguments)
{
    return site->shown.number == SITE_ANY ? (int)arguments[6] : (long)site->shown.number;
}

/* Makes the call that a site stands for. */
long site_call(const struct site *site, const long *arguments);

/* The site that a call of `function` is sure to reach, or NULL. */
const struct site *site_serving(const void *function);

/* Whether a range touches the code of the first libc, which is the one that others hook. */
bool sites_lie_near(const void *address, size_t length);

#endif
