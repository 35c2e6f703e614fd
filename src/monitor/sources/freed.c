#include "monitor/sources/freed.h"

#include "monitor/alloc/allocator.h"
#include "monitor/events/dispatch.h"

/* Every page that the block touches, since the last block freed in a page lets it go. */
static void report(void *block, const reltap_link *link, uint16_t cause, const void *caller)
{
    const struct allocator *allocator = link->data;
    if (!block || !allocator || !allocator->usable_size)
        return;
    uintptr_t start = page_down((uintptr_t)block);
    uintptr_t end = page_end((uintptr_t)block, allocator->usable_size(block));
    dispatch_among(&(reltap_event){.type = RELTAP_EVENT_RELEASE,
                                   .cause = cause,
                                   .source = RELTAP_SOURCE_RELOC,
                                   .flags = RELTAP_FLAG_CONSERVATIVE | RELTAP_FLAG_IN_ALLOCATOR,
                                   .address = (void *)start,
                                   .length = end - start,
                                   .caller = caller},
                   LOAD(watchers, ACQUIRE));
}

static void *on_free(void *block, uintptr_t b, uintptr_t c, const reltap_link *link, void *caller)
{
    report(block, link, RELTAP_CAUSE_FREE, caller);
    return allocator_next(link, (uintptr_t)block, b, c);
}

static void *on_realloc(void *block, uintptr_t b, uintptr_t c, const reltap_link *link,
                        void *caller)
{
    report(block, link, RELTAP_CAUSE_REALLOC, caller);
    return allocator_next(link, (uintptr_t)block, b, c);
}

int freed_set(bool wanted)
{
    static struct allocator_hooks hooks = {
        .by_kind = {[KIND_FREE] = (reltap_function)on_free,
                    [KIND_FREE_SIZED] = (reltap_function)on_free,
                    [KIND_DELETE] = (reltap_function)on_free,
                    [KIND_DELETE_SIZED] = (reltap_function)on_free,
                    [KIND_REALLOC] = (reltap_function)on_realloc,
                    [KIND_REALLOCARRAY] = (reltap_function)on_realloc},
        .priority = PRIORITY_LAST - 1, /* before alignment, which may not pass a call on */
        .bound = true,
    };
    return allocator_hooks_set(&hooks, wanted);
}
