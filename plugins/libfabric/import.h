/* Whether to import the monitor, into which libfabric, and for how long.
 *
 * The import lasts while someone holds it and the plugin is loaded, and beyond that while a cache
 * uses it, since libfabric crashes if it is closed sooner. We keep libfabric loaded for as long. */
#ifndef LIBFABRIC_IMPORT_H
#define LIBFABRIC_IMPORT_H

#include <reltap/base.h>
#include <stdbool.h>

/* Imports the monitor if need be, or shows why not. `member` is as for library_find. If it returns
 * true, call import_drop once. */
bool import_hold(reltap_function member);
void import_drop(void);

/* Holds the import until the plugin's last load closes, for fabrics that we cannot follow. It does
 * nothing if libfabric is not loaded, or is not initialised and `initialise` is false. */
void import_hold_while_loaded(bool initialise);

/* To be called when a load of the plugin has closed. */
void import_review(void);

#endif
