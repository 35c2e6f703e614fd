/* Making an intercepted call, with its reports before and after. Safe inside a release. */
#ifndef MONITOR_SOURCES_INTERCEPT_H
#define MONITOR_SOURCES_INTERCEPT_H

#include "monitor/sources/calls.h"
#include "patcher/chains/links.h"
#include "patcher/sites.h"

static inline struct call call_of(long number, const long *arguments, const void *caller)
{
    return (struct call){
        .number = number, .arguments = arguments, .caller = caller, .source = RELTAP_SOURCE_RELOC};
}

/* For a hook: calls the next function with the seven words `passed`. If that leads to a site with
 * the same call, the site does not report it again. */
long intercept_at_hook(struct call *call, const reltap_link *link, const long *passed);

/* For a site: a site_fn. */
long intercept_at_site(const struct site *site, const long *arguments);

#endif
