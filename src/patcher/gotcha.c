#include "patcher/gotcha.h"

#include "patcher/chains/hooks.h"

static bool present;
static void (*take_back)(bool after);

static bool holds_gotcha(const struct object *object)
{
    return object && image_function_named(&object->image, "gotcha_wrap");
}

void gotcha_notice(const struct object *object)
{
    present = present || holds_gotcha(object);
}

bool gotcha_is_present(void)
{
    return present;
}

bool gotcha_owns(const void *function)
{
    return present && holds_gotcha(objects_at(function));
}

static long on_call(long a, long b, long c, const reltap_link *link)
{
    LOAD(take_back, RELAXED)(false);
    long result = ((long (*)(long, long, long))link_next(link))(a, b, c);
    LOAD(take_back, RELAXED)(true);
    return result;
}

int gotcha_set_hooks(bool wanted, void (*function)(bool after))
{
    static struct hook on_wrap = {.symbol = "gotcha_wrap",
                                  .function = (reltap_function)on_call,
                                  .words = 3,
                                  .owner = "reltap"};
    /* The real dlopen must be called by the program itself, whose RUNPATH it uses. */
    static struct hook on_open = {
        .symbol = "dlopen", BUILT_IN_HOOK(on_call, 3), .suits = gotcha_owns};
    STORE(take_back, function, RELAXED);
    present &= wanted;
    int result = hook_set(&on_wrap, wanted);
    return result ? result : hook_set(&on_open, present);
}
