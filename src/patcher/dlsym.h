/* Hooks on dlsym and dlvsym, so that the pointers they return are hooked as slots are. */
#ifndef PATCHER_DLSYM_H
#define PATCHER_DLSYM_H

#include <stdbool.h>

/* Needs patcher_locked. `look_around` runs with the locks held: before an answer, to take in new
 * objects, and after one that has escaped. */
int dlsym_set_hooks(bool wanted, void (*look_around)(void));

/* A hooked function whose bare address dlsym has given out for want of memory, or NULL. */
const char *dlsym_escaped(void);

#endif
