/* Writing to pages that may be read-only, and leaving them as they were found. */
#ifndef PATCHER_PROTECT_H
#define PATCHER_PROTECT_H

#include <stdbool.h>
#include <stdint.h>

/* At most one page that is open for writing. Zeroed, it is closed. */
struct window {
    uintptr_t page;
    int restore; /* the protection to put back, or 0 if the page was writable already */
};

/* Makes the page that holds `address` writable, closing the one before. `protection` is what the
 * page has if it is not writable. Returns 0, or the negative errno of a denial. */
int window_open(struct window *window, const void *address, int protection);
void window_close(struct window *window);

#endif
