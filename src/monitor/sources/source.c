#include "monitor/sources/source.h"

#include "monitor/events/watch.h"

const struct source *const sources[] = {&reloc_source, &site_source, &kernel_source, &freed_source};

const char source_not_asked_for[] = "it is not among the sources asked for";

bool source_hears_unmap(int (*unmap)(void *, size_t))
{
    void *page = unmap ? sys_map(page_size()) : NULL;
    if (!page)
        return false;
    audience_expect(page, -1);
    if (unmap(page, page_size()))
        sys_unmap(page, page_size());
    return audience_heard();
}
