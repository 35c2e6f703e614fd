/* Passing on a hooked call, and seeing that it is reported. Safe inside a release. */
#ifndef MONITOR_SOURCES_FORWARD_H
#define MONITOR_SOURCES_FORWARD_H

#include "monitor/sources/calls.h"
#include "patcher/sites.h"

#include <reltap/hooks.h>

static inline struct call call_of(long number, const long *arguments, const void *caller)
{
    return (struct call){
        .number = number, .arguments = arguments, .caller = caller, .source = RELTAP_SOURCE_RELOC};
}

/* Calls the next function with the seven words `passed`. If that is sure to reach `site`, the site
 * reports the call, so that it is heard once. With `site` NULL it is reported here: there may yet
 * be a site behind another hooker, but twice is better than never. */
long forward(struct call *call, const struct site *site, const reltap_link *link,
             const long *passed);

#endif
