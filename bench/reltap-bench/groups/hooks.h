/* What the two halves of the hooks group share. */
#ifndef BENCH_HOOKS_H
#define BENCH_HOOKS_H

#include <stdbool.h>
#include <stddef.h>

/* Loads and starts the adapter of that name, or with NULL none. False if it is not installed. */
bool start_monitor(const void *name);

/* Fails the group unless the monitor, if there is one, reports a release made through `unmap`. */
void require_heard(int (*unmap)(void *, size_t));

void measure_loading(void);

#endif
