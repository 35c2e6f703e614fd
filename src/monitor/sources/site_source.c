/* The `site` source: the memory system calls that loaded objects make themselves. */
#include "base/kernel.h"
#include "base/memory_calls.h"
#include "monitor/sources/intercept.h"
#include "monitor/sources/rings.h"
#include "monitor/sources/selftest.h"
#include "monitor/sources/source.h"
#include "patcher/slots.h"

#include <stdio.h>
#include <sys/mman.h>

static const char *why_stopped = source_not_asked_for;
static bool failed, everywhere;

static long on_call(const struct site *site, const long *arguments)
{
    long number = site_number(arguments);
    if (call_is_memory(number))
        return intercept_at_site(site, arguments);
    if (number == SYS_io_uring_enter)
        rings_before_enter(arguments);
    long result = site_call(site, arguments);
    if (number == SYS_io_uring_setup && result >= 0)
        rings_after_setup(arguments);
    return result;
}

static int set(const struct demand *demand)
{
    why_stopped = !(demand->sources & RELTAP_SOURCE_SITE) ? source_not_asked_for
                  : demand->valgrind                      ? "valgrind does not run rewritten code"
                  : thread_sanitizer_is_present()
                      ? "ThreadSanitizer cannot run callbacks in a thread that is ending"
                      : NULL;
    failed &= !why_stopped;
    everywhere = !why_stopped && demand->caches;
    sites_set_handler(why_stopped ? NULL : on_call, everywhere);
    return 0;
}

void site_trust_again(void)
{
    failed = false;
}

/* Calling the interposer to find out is not safe: it may be half-way through starting. */
static bool interposer_is_heard(const struct object *libc, const void *function)
{
    const struct object *interposer = objects_at(sites_diversion(libc, function));
    return interposer && interposer != libc &&
           (slots_have_patch(interposer, "syscall") || sites_are_active_in(interposer));
}

static const struct site *site_of(const struct object *libc, const char *name)
{
    return libc ? site_serving(image_function_named(&libc->image, name)) : NULL;
}

static const char *shortfall(void)
{
    static char message[96];
    sites_take_stock();
    bypass_sites(site_of(objects_libc(), "munmap"), site_of(objects_libc(), "madvise"));
    if (sites_problem())
        return sites_problem();
    if (!sites_hear_unloading())
        return "the loader's munmap was not found";
    for (const struct object *object = objects_first(); object; object = object->next) {
        for (size_t i = 0; object->is_libc && i < MEMORY_CALLS; i++) {
            const char *name = memory_calls[i].name;
            const void *function = image_function_named(&object->image, name);
            if (!(memory_calls[i].flags & CALL_IN_MALLOC) ||
                (function && (site_serving(function) || interposer_is_heard(object, function))))
                continue;
            snprintf(message, sizeof message, "libc's %s is another interposer's, or has no site",
                     name);
            return message;
        }
    }
    return failed ? "another interposer keeps libc's calls from it" : NULL;
}

static unsigned hears(const char **why_not)
{
    rings_follow(everywhere);
    *why_not = why_stopped ? why_stopped : shortfall();
    return *why_not ? 0 : RELTAP_WAY_LIBC;
}

/* libc reaches these as its malloc does, with no slot between. brk is left out, since moving the
 * break under another thread's sbrk corrupts the heap. */
static void test(void)
{
    const struct image *libc = why_stopped || shortfall() ? NULL : &objects_libc()->image;
    size_t page = page_size();
    char *pages = libc ? sys_map(2 * page) : NULL;
    if (!pages)
        return;
    int (*advise)(void *, size_t, int) = image_function_named(libc, "madvise");
    void *(*map)(void *, size_t, int, int, int, off_t) = image_function_named(libc, "mmap");
    void *(*remap)(void *, size_t, size_t, int, ...) = image_function_named(libc, "mremap");
    int (*unmap)(void *, size_t) = image_function_named(libc, "munmap");
    selftest_expect(pages);
    advise(pages, page, MADV_DONTNEED);
    bool all = selftest_heard(EARLY_SOURCES);
    selftest_expect(pages);
    map(pages, page, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS | MAP_FIXED, -1, 0);
    all &= selftest_heard(EARLY_SOURCES);
    selftest_expect(pages + page);
    size_t left = remap(pages, 2 * page, page, 0) == pages ? page : 2 * page;
    all &= selftest_heard(EARLY_SOURCES);
    selftest_expect(pages);
    if (unmap(pages, left))
        sys_unmap(pages, left);
    failed = !selftest_heard(EARLY_SOURCES) || !all;
}

const struct source site_source = {
    .name = "site", .bit = RELTAP_SOURCE_SITE, .set = set, .hears = hears, .test = test};
