/* A typed hook in an object of its own. */
#include <reltap/hooks.h>

int doubled(int x, const reltap_link *link)
{
    return 2 * ((int (*)(int))link->next)(x);
}
