reltap_debug(3)

# NAME

reltap_debug - reltap's state, as read from outside the process

# SYNOPSIS

```
#include <reltap/debug.h>

extern reltap_debug_block reltap_debug;
```

# DESCRIPTION

Each copy of libreltap exports this block, for debuggers and *patch-audit*(1). It
leads to lists of the routes that hooked slots take, the redirected system calls,
the subscriptions, the threads and the plugins, and to the coverage and the
statistics. <reltap/debug.h> gives the layout.

Check _version_ first: the layout is kept only while that is. The block changes
while it is read, so bound every walk and expect a read to fail.

A program finds its own with *dlsym*(3) on the library's handle. Naming the symbol
would make the linker take a copy, which never changes.

# SEE ALSO

*patch-audit*(1), *reltap_get_coverage*(3)
