/* What the kernel source does for watches. kernel.h has the rest of kernel_ranges.c. */
#ifndef MONITOR_SOURCES_KERNEL_RANGES_H
#define MONITOR_SOURCES_KERNEL_RANGES_H

#include "base/ranges.h"
#include "monitor/sources/kernel.h"

/* The `watch` and `unwatch` of struct source. */
bool kernel_watch(struct range *watch);
void kernel_unwatch(const struct range *watch);

/* Registers or unregisters every watch, and does the same for later ones. Takes the watch lock. */
void kernel_accept(bool accept);

#endif
