#include "monitor/alloc/protect.h"

#include "monitor/events/dispatch.h"
#include "patcher/chains/hooks.h"

static int on_mprotect(void *address, size_t length, int protection, const reltap_link *link,
                       void *caller)
{
    int result = ((int (*)(void *, size_t, int))link_next(link))(address, length, protection);
    if (result == 0 && length)
        dispatch(&(reltap_event){.type = RELTAP_EVENT_PROTECT,
                                 .cause = RELTAP_CAUSE_MPROTECT,
                                 .source = RELTAP_SOURCE_RELOC,
                                 .flags = RELTAP_FLAG_IN_ALLOCATOR,
                                 .address = address,
                                 .length = page_up(length),
                                 .caller = caller,
                                 .protection = protection});
    return result;
}

int protect_events_set(void)
{
    static struct hook hook = {.symbol = "mprotect",
                               .function = (reltap_function)on_mprotect,
                               .words = 3,
                               .priority = PRIORITY_FIRST,
                               .owner = "reltap"};
    return hook_set(&hook, listeners_to(RELTAP_EVENT_PROTECT));
}
