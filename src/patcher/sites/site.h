/* The record of one system call instruction that is or was redirected. */
#ifndef PATCHER_SITES_SITE_H
#define PATCHER_SITES_SITE_H

#include "decoder/search.h"
#include "patcher/arch/site.h"

#include <reltap/debug.h>

/* The number of a site that no constant is known to reach, as in syscall(). */
#define SITE_ANY 0xffffffffL

/* Never freed: an interposer that saved our bytes may put them back at any time, and then an
 * inactive site just makes its call.
 *
 * Another copy of reltap that finds our jump puts its own on top and calls down through `enter`.
 * So the fields up to `bypassable` are shared between releases, and must not move. ABI 1.0 has
 * them up to `original`, and makes no site with a hop. */
struct site {
    long (*enter)(const struct site *site, const long *arguments);
    struct site *below;    /* another copy's, which our jump replaced */
    reltap_debug_site abi; /* the jump to the stub */
    uint8_t original[8];   /* the bytes that the jump replaces */

    /* While this is `function`, and that starts with `head`, calling it would only lead here. So
     * a hook may do the site's work and make the system call itself. */
    const void *bypassable;
    uint64_t head;

    struct site *next;
    const uint8_t *function; /* that the call lies in */
    uint8_t *call;
    reltap_debug_site hop; /* its `length` is 0 if there is none */
    uint8_t original_call[CALL_BYTES];
    uint8_t run[LONGEST_RUN]; /* without a hop, the bytes from the jump up to the call */
    bool varies;              /* it may run with other numbers than its own */
    bool is_tight;            /* its jump covers more than one instruction */
    bool reached;             /* the function leads to our jump */
    bool loaded;              /* the object that it was found in is known to be there still */
    bool in_loader;
};

static inline size_t site_run_length(const struct site *site)
{
    return site->hop.length ? 0 : (size_t)(site->call - (uint8_t *)site->abi.address);
}

#endif
