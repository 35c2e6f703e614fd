/* Whether to import the monitor, into which libfabric, and for how long.
 *
 * The import lasts while someone holds it, and beyond that while a cache uses it, since libfabric
 * crashes if it is closed sooner. We keep libfabric loaded for as long.
 *
 * libfabric never goes back to its own monitor, and efa, opx and lpp open no domain without one. So
 * once a libfabric has had our monitor, it gets it again for each later fabric, whatever the
 * coverage. If it outlives the plugin it keeps the monitor until exit, vouching for nothing. */
#ifndef LIBFABRIC_IMPORT_H
#define LIBFABRIC_IMPORT_H

#include <stdbool.h>
#include <stdint.h>

/* Imports the monitor if need be, or shows why not. `member` is as for library_find, and `provider`
 * is that of the fabric that is about to open. If it returns true, call import_drop once. */
bool import_hold(const void *member, const char *provider);
void import_drop(void);

/* Holds the import until the plugin's last load closes, for fabrics that we cannot follow. It does
 * nothing if libfabric is not loaded, or is not initialised and `initialise` is false. */
void import_hold_while_loaded(bool initialise);

/* As import_hold, but only for a libfabric that has had our monitor before. */
bool import_hold_again(void);

/* An object at these addresses has been unloaded. Takes no lock. */
void import_forget(uintptr_t start, uintptr_t end);

#endif
