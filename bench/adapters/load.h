/* Loading an adapter, for the benchmark and the tests. */
#ifndef BENCH_ADAPTER_LOAD_H
#define BENCH_ADAPTER_LOAD_H

#include "adapter.h"

#include <stdbool.h>

struct adapter {
    void *handle;
    int (*start)(release_fn on_release);
    int (*watch)(void *address, size_t length);
    void (*sync)(void);
    int (*stop)(void);
};

/* `name` is "reltap", "userfaultfd", "ompi", "ucx", or "ucx-got" for UCX in its GOT mode. Returns
 * false if that monitor is not installed, or cannot start on this machine even alone. */
bool adapter_load(struct adapter *adapter, const char *name);

#endif
