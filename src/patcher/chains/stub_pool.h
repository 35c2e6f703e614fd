/* The supply of stubs. The first STUB_COUNT are part of the library. When those are taken, more
 * are copied from them, if the process may make code. */
#ifndef PATCHER_CHAINS_STUB_POOL_H
#define PATCHER_CHAINS_STUB_POOL_H

#include <reltap/base.h>

struct link;

/* A stub that has never been used, or NULL with the error message set. Needs patcher_locked. */
reltap_function stub_take(const char *symbol);

/* Makes a stub enter a link, which must be complete. Needs patcher_locked. */
void stub_point(reltap_function stub, struct link *link);

/* The link that `function` enters, or NULL if it is no stub of ours. Needs no lock. */
struct link *stub_link(const void *function);

#endif
