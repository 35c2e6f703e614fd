#include "marking.h"

static int add_mark(int x, const reltap_link *link)
{
    return ((int_fn)link->next)(x) + MARK;
}

reltap_hook *mark(const char *symbol)
{
    return hook_typed(symbol, add_mark, 1);
}

int result_of(void *object, const char *name)
{
    int_fn function = find(object, name);
    int first = function(0);
    assert_int_equal(function(0), first);
    return first;
}

int constructor_result(void *object)
{
    return *(int *)find(object, "constructor_got");
}
