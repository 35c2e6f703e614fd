#include "tree.h"

#include "base/sys.h"
#include "import/relay.h"

#include <stdatomic.h>

/* Sequentially consistent. A change may be waiting for the releasing thread, or a fork may have
 * left it behind, so `waited_out` is the value of `begun` at which a wait last ran out. */
static atomic_uint begun, ended, waited_out;

int on_tree_change(long a, long b, long c, long d, const reltap_link *link)
{
    begun++;
    int result = ((int (*)(long, long, long, long))next_in_chain(link))(a, b, c, d);
    ended++;
    return result;
}

unsigned tree_walk_begin(void)
{
    return ended;
}

bool tree_walk_was_disturbed(unsigned mark)
{
    enum { MOST_STEPS = 600 }; /* about an eighth of a second */
    unsigned changes = begun;
    for (unsigned steps = 0; (int)(ended - changes) < 0 && changes != waited_out; sys_pause(&steps))
        if (steps == MOST_STEPS)
            waited_out = changes;
    return changes != mark;
}
