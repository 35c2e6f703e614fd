/* The generated code that a site jumps to. Needs patcher_locked. */
#ifndef PATCHER_STUBS_H
#define PATCHER_STUBS_H

#include "patcher/sites.h"

/* A page that is being filled with stubs. Zeroed, there is none. */
struct stub_page {
    struct site_stub *stubs;
    size_t count;
};

/* Writes a stub within reach of `address` in `object`, and returns it. NULL if there is no room. */
void *stub_page_add(struct stub_page *page, const struct object *object, const uint8_t *address,
                    struct site *site);

/* Makes the page executable, or frees it and returns the negative errno of the denial. */
int stub_page_seal(struct stub_page *page);

/* The site, ours or another copy's, whose stub `target` is. NULL if it is something else. */
struct site *stub_site(const void *target);

#endif
