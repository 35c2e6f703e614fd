/* Everything needed to embed reltap. Link with -lreltap. base.h has the conventions. */
#ifndef RELTAP_H
#define RELTAP_H

#include "align.h"
#include "backlog.h"
#include "cache.h"
#include "coverage.h"
#include "events.h"
#include "hooks.h"
#include "loader.h"
#include "session.h"

#endif
