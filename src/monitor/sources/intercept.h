/* Making an intercepted call, with its reports before and after. Safe inside a release. */
#ifndef MONITOR_SOURCES_INTERCEPT_H
#define MONITOR_SOURCES_INTERCEPT_H

#include "monitor/sources/calls.h"
#include "patcher/chains/links.h"
#include "patcher/sites.h"

/* For a hook whose function amounts to the system call `number` with the six words `as`: calls the
 * next function with the seven words `passed`. If that leads to a site with the same call, the site
 * does not report it again. */
long intercept_at_hook(long number, const long *as, const long *passed, const reltap_link *link,
                       const void *caller);

/* For a site: a site_fn. */
long intercept_at_site(const struct site *site, const long *arguments);

#endif
