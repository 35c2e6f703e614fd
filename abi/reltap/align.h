/* Aligned allocation: large heap blocks start on a boundary that a network prefers. */
#ifndef RELTAP_ALIGN_H
#define RELTAP_ALIGN_H

#include "base.h"

#ifdef __cplusplus
extern "C" {
#endif

typedef struct reltap_alignment reltap_alignment;

/* Asks that malloc, calloc, realloc and new align blocks of `from` bytes or more to `bytes`, a
 * power of two. A block gets the strictest alignment among the live requests that apply to its
 * size. The user's RELTAP_ALIGN ("off", "on", or "bytes=64,from=12k") replaces them all.
 * An allocator that cannot be known to take such blocks back safely is left alone, with a warning
 * in the session's log. `request` may be NULL. It takes the loader's lock. */
RELTAP_API int reltap_request_alignment(reltap_session *session, uint64_t bytes, uint64_t from,
                                        reltap_alignment **request);

RELTAP_API int reltap_withdraw_alignment(reltap_alignment *request);

#ifdef __cplusplus
}
#endif
#endif
