/* The versions and providers whose monitor reltap may replace. All others keep their own. */
#ifndef IMPORT_KNOWN_H
#define IMPORT_KNOWN_H

#include "import/accounts.h"

enum standing {
    NOT_KNOWN,
    REPLACEABLE,
    HAS_NO_CACHE /* a provider that never uses libfabric's monitor */
};

/* `provider` is as libfabric names it, such as "verbs;ofi_rxm", or NULL for the library itself. */
enum standing standing_of(enum cache cache, const char *provider, unsigned major, unsigned minor);

#endif
