/* Making an intercepted call, with its reports before and after. Safe inside a release. */
#ifndef MONITOR_SOURCES_INTERCEPT_H
#define MONITOR_SOURCES_INTERCEPT_H

#include "monitor/sources/calls.h"
#include "patcher/chains/links.h"
#include "patcher/sites.h"

/* libc's munmap and madvise do nothing but make the system call. So where one is next and is as we
 * left it, the hook makes the call itself, and the site need not save every register. This gives
 * the sites of the two, either of which may be NULL. */
void bypass_sites(const struct site *munmap_site, const struct site *madvise_site);

/* For a hook whose function amounts to the system call `number` with the six words `as`: calls the
 * next function with the seven words `passed`. If that leads to a site with the same call, the site
 * does not report it again. `passed` is `as` itself unless the function's arguments differ. */
long intercept_at_hook(long number, const long *as, const long *passed, const reltap_link *link,
                       const void *caller);

/* For a site that is making one of the memory_calls. */
long intercept_at_site(const struct site *site, const long *arguments);

#endif
