/* Keeping the loader's own allocations out of users' hooks.
 *
 * The loader allocates a library's thread-local variables on first use. If its malloc led to a
 * hook that uses one, the two would call each other for ever. Mostly the loader calls the allocator
 * directly. But before glibc 2.32 it has slots, and in a non-PIE program that takes the address of
 * malloc it calls through the program's. */
#ifndef MONITOR_HOOKS_LOADER_BYPASS_H
#define MONITOR_HOOKS_LOADER_BYPASS_H

#include "patcher/chains/hooks.h"

/* Whether the loader calls a function of this name to allocate or free. */
bool loader_allocates_with(const char *name);

/* Whether those calls pass a slot. Needs patcher_run, with the patcher started. */
bool loader_calls_through_slot(const char *name);

/* A hook that sends the loader's calls of `name` past all users' hooks. */
struct hook loader_bypass(const char *name);

#endif
