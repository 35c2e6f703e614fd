#include "monitor/sources/site.h"

#include "base/thread.h"
#include "monitor/sources/calls.h"
#include "patcher/sites.h"
#include "patcher/slots.h"

#include <stdio.h>

static long on_site(const struct site *site, const long *arguments)
{
    /* A hook that leaves its report to us leaves its caller too. A signal handler's release may
     * borrow the name, but is reported all the same. */
    const struct thread *self = this_thread;
    const void *caller = self ? self->caller : NULL;
    struct call call = {.number = site_number(arguments),
                        .arguments = arguments,
                        .caller = caller ? caller : site->shown.address,
                        .source = caller ? RELTAP_SOURCE_RELOC : RELTAP_SOURCE_SITE};
    if (caller)
        this_thread->caller = NULL;
    call_before(&call);
    long result;
    do
        result = site_call(site, arguments);
    while (call_again(&call, result));
    call_after(&call, result);
    return result;
}

void site_set(bool wanted)
{
    sites_set_handler(wanted ? on_site : NULL, true);
}

/* Calling the rival to find out is not safe: it may be half-way through starting. */
static bool rival_is_heard(const struct object *libc, const void *function)
{
    const struct object *rival = objects_at(sites_diversion(libc, function));
    return rival && rival != libc &&
           (slots_have_patch(rival, "syscall") || sites_are_active_in(rival));
}

const char *site_shortfall(void)
{
    static const char *const used_by_libc[] = {"munmap", "mmap", "mremap", "madvise", "brk"};
    static char message[96];
    sites_take_stock();
    if (sites_problem())
        return sites_problem();
    if (!sites_hear_unloading())
        return "the loader's munmap was not found";
    for (const struct object *object = objects_first(); object; object = object->next) {
        for (size_t i = 0; object->is_libc && i < COUNT(used_by_libc); i++) {
            const void *function = image_function_named(&object->image, used_by_libc[i]);
            if (function && (site_serving(function) || rival_is_heard(object, function)))
                continue;
            snprintf(message, sizeof message, "libc's %s is another hooker's, or has no site",
                     used_by_libc[i]);
            return message;
        }
    }
    return NULL;
}
