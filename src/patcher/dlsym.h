/* Hooks on dlsym and dlvsym, so that the pointers they return are hooked as slots are. */
#ifndef PATCHER_DLSYM_H
#define PATCHER_DLSYM_H

#include <stdbool.h>

/* Needs patcher_locked. `before_answering` runs with the locks held, to take in new objects. */
int dlsym_set_hooks(bool wanted, void (*before_answering)(void));

#endif
