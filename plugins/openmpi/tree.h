/* Getting a release to every entry of Open MPI's cache while other threads change it.
 *
 * The release hook walks a tree with no lock, and a thread that adds or removes an entry rotates
 * nodes in place, so a walk can pass over a whole subtree. A lock of ours could deadlock with
 * malloc's. So the changes are counted, and a walk that met one is made again. */
#ifndef OPENMPI_TREE_H
#define OPENMPI_TREE_H

#include <reltap/hooks.h>
#include <stdbool.h>

/* The hook on opal_interval_tree_insert and opal_interval_tree_delete. */
int on_tree_change(long a, long b, long c, long d, const reltap_link *link);

/* Call the first before each walk, and the second after it with what the first gave. That says
 * whether to walk again, having waited a short while for the changes to end. Callback-safe. */
unsigned tree_walk_begin(void);
bool tree_walk_was_disturbed(unsigned mark);

#endif
