/* The source of freed blocks: where the allocator's own releases cannot be seen, a block counts as
 * released when it is freed. */
#include "monitor/alloc/allocator.h"
#include "monitor/events/dispatch.h"
#include "monitor/events/release.h"
#include "monitor/sources/selftest.h"
#include "monitor/sources/source.h"
#include "patcher/lock.h"
#include "patcher/patcher.h"

#include <stdlib.h>

static bool running, failed;

/* Every page that the block touches, since the last block freed in a page lets it go. */
static void *report_around(void *block, uintptr_t b, uintptr_t c, const reltap_link *link,
                           uint16_t cause, const void *caller)
{
    const struct allocator *allocator = link_data(link);
    if (!block || !allocator || !allocator->usable_size)
        return allocator_next(link, (uintptr_t)block, b, c);
    uintptr_t start = untagged((uintptr_t)block);
    uintptr_t end = page_end(start, allocator->usable_size(block));
    struct pending pages = {
        {page_down(start), end}, LOAD(watchers, ACQUIRE), 0, cause, RELTAP_SOURCE_RELOC};
    struct release release;
    release_begin(&release, release_end);
    uint64_t hearers = release_publish(&release, &pages);
    if (hearers)
        dispatch_to(hearers,
                    RELEASE_OF(page_down(start), end, .cause = cause, .source = pages.source,
                               .flags = RELTAP_FLAG_CONSERVATIVE | RELTAP_FLAG_IN_ALLOCATOR,
                               .caller = caller));
    void *result = allocator_next(link, (uintptr_t)block, b, c);
    release_end(&release);
    return result;
}

static void *on_free(void *block, uintptr_t b, uintptr_t c, const reltap_link *link, void *caller)
{
    return report_around(block, b, c, link, RELTAP_CAUSE_FREE, caller);
}

static void *on_realloc(void *block, uintptr_t b, uintptr_t c, const reltap_link *link,
                        void *caller)
{
    return report_around(block, b, c, link, RELTAP_CAUSE_REALLOC, caller);
}

static int set(const struct demand *demand)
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
    running = demand->watchers && (!(demand->heard & RELTAP_WAY_LIBC) || allocator_is_opaque());
    failed &= running;
    return allocator_hooks_set(&hooks, running);
}

static unsigned hears(const char **why_not)
{
    *why_not = NULL;
    return running && !failed && !patcher_problem() && allocator_tells_sizes()
               ? RELTAP_WAY_ALLOCATOR
               : 0;
}

static void test(void)
{
    void *block = running && allocator_tells_sizes() ? malloc(1) : NULL;
    if (!block)
        return;
    /* Allocation subscribers did not hear our malloc, so they must not hear the free. */
    this_thread->deleting = block;
    selftest_expect(block);
    patcher_shim()->free(block);
    failed = !selftest_heard(RELTAP_SOURCE_RELOC);
    this_thread->deleting = NULL;
}

const struct source freed_source = {
    .name = "freed blocks", .fallback = true, .set = set, .hears = hears, .test = test};
