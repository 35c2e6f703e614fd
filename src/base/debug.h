/* The parts of the debug block that several folders keep up to date. */
#ifndef BASE_DEBUG_H
#define BASE_DEBUG_H

#include "base/sys.h"

#include <reltap/debug.h>

/* The library's own name for reltap_debug, which a second copy of it cannot interpose. */
INTERNAL reltap_debug_block debug_block;

/* Changed with ADD and read with LOAD, both relaxed. */
INTERNAL reltap_statistics statistics;

#endif
