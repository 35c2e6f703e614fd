#include "monitor/hooks/loader_bypass.h"

#include "patcher/objects/objects.h"

#include <string.h>

static struct span loader; /* set once, before any bypass is added */

bool loader_allocates_with(const char *name)
{
    return !strcmp(name, "malloc") || !strcmp(name, "calloc") || !strcmp(name, "realloc") ||
           !strcmp(name, "free");
}

bool loader_calls_through_slot(const char *name)
{
    const struct object *object = objects_first();
    while (object && !object_is_loader(object))
        object = object->next;
    if (!object)
        return false;
    /* Only its code: other libraries may lie between its segments. */
    for (size_t i = 0; i < object->segments.count && !loader.end; i++) {
        const Elf64_Phdr *header = &object->segments.headers[i];
        if (header->p_type == PT_LOAD && header->p_flags & PF_X)
            loader = segment_extent(&object->segments, header);
    }
    const struct query query = {.name = name, .newest = true, .stand_in = true};
    const Elf64_Sym *in_program = image_find(&objects_first()->image, &query);
    return image_find(&object->image, &query) || (in_program && in_program->st_shndx == SHN_UNDEF);
}

static bool on_call(long arguments[7], const reltap_link *link, void *caller)
{
    if (!span_holds(&loader, caller))
        return false;
    arguments[0] = ((long (*)(long, long))link_data(link))(arguments[0], arguments[1]);
    return true;
}

static void *bind_original(const struct hook *hook, void *original)
{
    return original;
}

struct hook loader_bypass(const char *name)
{
    return (struct hook){.symbol = name,
                         .function = (reltap_function)on_call,
                         .words = HOOK_GATE,
                         .priority = PRIORITY_FIRST + 1, /* allocation events still hear them */
                         .owner = "reltap",
                         .bind = bind_original};
}
