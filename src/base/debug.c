#include "base/debug.h"

#include "base/thread.h"

reltap_statistics statistics = {.size = sizeof statistics};

reltap_debug_block debug_block = {
    .size = sizeof debug_block,
    .version = RELTAP_DEBUG_VERSION,
    .statistics = &statistics,
    .subscription_count = MAX_SUBSCRIPTIONS,
};

extern reltap_debug_block reltap_debug __attribute__((alias("debug_block")));
