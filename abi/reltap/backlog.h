/* A backlog: releases that a callback notes, for a thread that may lock and allocate to act on.
 *
 * It belongs to no session and subscribes to nothing, so any callback may feed it. The child of a
 * fork has a copy of what was pending. */
#ifndef RELTAP_BACKLOG_H
#define RELTAP_BACKLOG_H

#include "base.h"

#ifdef __cplusplus
extern "C" {
#endif

typedef struct reltap_backlog reltap_backlog;

RELTAP_API int reltap_backlog_open(reltap_backlog **backlog);

/* No other call on the backlog may be running or follow, so unsubscribe first. NULL is accepted. */
RELTAP_API int reltap_backlog_close(reltap_backlog *backlog);

/* Notes the range, widened to multiples of 4 KiB whatever the page size. A range that repeats,
 * overlaps or adjoins a pending one shares its place. When all places, 512 or more, are taken,
 * everything counts as released, as it does for a length of UINT64_MAX. It never waits, and keeps
 * errno. Callback-safe. */
RELTAP_API void reltap_backlog_add(reltap_backlog *backlog, const void *address, uint64_t length);

/* 1 if any part of the range is pending, else 0. A range is pending from when it is added until a
 * drain's function has returned for it. It takes no lock and writes nothing. Callback-safe. */
RELTAP_API int reltap_backlog_overlaps(const reltap_backlog *backlog, const void *address,
                                       uint64_t length);

/* Acts on released pages. address + length never wraps, and "everything" starts at 0. It may do
 * anything, releases included, except drain or close this backlog. */
typedef void (*reltap_backlog_fn)(void *address, uint64_t length, void *data);

/* What reltap_backlog_drain returns if the places ran out since the last drain. */
enum { RELTAP_BACKLOG_OVERFLOWED = 1 };

/* Calls `act` for all that was added before this call, in no particular order. Only one thread at a
 * time may drain a backlog. The call itself neither locks nor allocates. */
RELTAP_API int reltap_backlog_drain(reltap_backlog *backlog, reltap_backlog_fn act, void *data);

/* Returns a descriptor that polls as readable while there is something to drain, and now and then
 * when there is not. Do not read or close it: a drain resets it. The first call makes it,
 * close-on-exec and never 0, 1 or 2. The child of a fork must ask again, and gets its own. */
RELTAP_API int reltap_backlog_descriptor(reltap_backlog *backlog);

#ifdef __cplusplus
}
#endif
#endif
