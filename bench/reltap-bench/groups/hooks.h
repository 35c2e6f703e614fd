/* What the parts of the hooks group share. */
#ifndef BENCH_HOOKS_H
#define BENCH_HOOKS_H

#include <stdbool.h>
#include <stddef.h>

/* Loads and starts the adapter of that name, or with NULL none. False if it is not installed. */
bool start_monitor(const void *name);

/* Fails the group unless the monitor, if there is one, reports a release made through `unmap`. */
void require_heard(int (*unmap)(void *, size_t));

extern size_t page;
extern void *volatile last_reported; /* by the monitor that start_monitor started */

char *reserve(size_t length);
char *watch(char *address, size_t length);

void measure_instructions(void);
void measure_loading(void);

#endif
