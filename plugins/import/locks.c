#include "import/locks.h"

#include "base/fork.h"

static struct fork_lock locks[LOCK_COUNT];

bool lock(enum lock which)
{
    return fork_lock_take(&locks[which]);
}

void unlock(enum lock which)
{
    fork_lock_give(&locks[which]);
}
