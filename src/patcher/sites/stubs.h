/* The generated code that a site jumps to. Needs patcher_locked. */
#ifndef PATCHER_SITES_STUBS_H
#define PATCHER_SITES_STUBS_H

#include "patcher/objects/objects.h"
#include "patcher/sites/site.h"

/* A page that is being filled with stubs. Zeroed, there is none. */
struct stub_page {
    struct site_stub *stubs;
    size_t count;
    int error; /* of an earlier page, which was full */
};

/* Writes a stub within reach of the site's object, and returns it. NULL if there is no room. */
void *stub_page_add(struct stub_page *page, const struct object *object, struct site *site);

/* arch_defer_call for a site of ours. It needs no lock. */
long stub_defer_call(const struct site *site, long *arguments);

/* Makes the stubs executable, or returns the negative errno of the denial. */
int stub_page_seal(struct stub_page *page);

/* The site, ours or another copy's, whose stub `target` is. NULL if it is something else. */
struct site *stub_site(const void *target);

/* The site, ours or another copy's, that the code at `address` jumps to now, or NULL. */
struct site *site_on_top(const uint8_t *address);

#endif
