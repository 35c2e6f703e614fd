/* The parts of the debug block that several folders keep up to date.
 *
 * In the library's structs, a member named `abi` is the part whose layout is public: plugins are
 * handed it, or patch-audit reads it from outside the process. */
#ifndef BASE_DEBUG_H
#define BASE_DEBUG_H

#include "base/sys.h"

#include <reltap/debug.h>

/* The library's own name for reltap_debug, which a second copy of it cannot interpose. */
INTERNAL reltap_debug_block debug_block;

/* Changed with ADD and read with LOAD, both relaxed. */
INTERNAL reltap_statistics statistics;

#endif
