/* Getting the shim into the process's global scope. */
#ifndef PATCHER_SHIM_LOADER_H
#define PATCHER_SHIM_LOADER_H

/* Returns its handle, or NULL with the error message set. Call it with no lock held. */
void *shim_load(void);

#endif
