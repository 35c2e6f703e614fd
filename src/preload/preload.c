/* For LD_PRELOAD: brings libreltap-startup.so into an unmodified program, to load its plugins.
 *
 * The variable follows a job into containers, whose glibc may be older than the one that reltap was
 * built for. The loader ends a program if a preloaded library needs what is not there, whereas
 * dlopen only fails. So this library is linked with no libc, and names no version of a symbol.
 *
 * A preloaded library's constructor runs after those of the libraries that the program links. But
 * before its constructors, nearly every object calls the shim, which calls here. So plugins open
 * inside the first object to start after libc. The loader then takes that object for constructed,
 * so a plugin that might use it waits for a better moment, at the latest our own constructor. */
#include "base/sys.h"
#include "preload/requests.h"
#include "preload/startup.h"

#include <dlfcn.h>
#include <errno.h>
#include <limits.h>
#include <reltap/loader.h>
#include <stdio.h>
#include <string.h>
#include <unistd.h>

/* Before glibc 2.34 these are in libdl, which the program may not have. */
#pragma weak dlopen
#pragma weak dlsym
#pragma weak dlerror

static __typeof__(reltap_load_requested) *load_requested;

/* Returns NULL, or why it cannot be loaded. */
static const char *load_startup_library(void)
{
    if (!dlopen || !dlsym || !dlerror)
        return "its glibc is older than the one that reltap was built for";
    const char *own = startup_find(&load_requested).path, *slash = own ? strrchr(own, '/') : NULL;
    char path[PATH_MAX];
    snprintf(path, sizeof path, "%.*s" STARTUP_LIBRARY, slash ? (int)(slash + 1 - own) : 0, own);
    void *library = dlopen(path, RTLD_NOW | RTLD_LOCAL);
    load_requested = library ? dlsym(library, "reltap_load_requested") : NULL;
    return load_requested ? NULL : dlerror();
}

/* Loading anything starts other objects, which leads back here. */
static void load_plugins(uint32_t met)
{
    static bool busy, begun;
    if (!CAS(busy, &(bool){false}, true))
        return;
    int saved_errno = errno;
    const char *obstacle = begun ? NULL : load_startup_library();
    begun = true;
    if (obstacle)
        dprintf(STDERR_FILENO, "reltap: %s runs without reltap: %s\n",
                program_invocation_short_name, obstacle);
    if (load_requested)
        load_requested(met);
    errno = saved_errno;
    STORE(busy, false, RELEASE);
}

/* The shim's call: returns whether the object that holds `inside` is one of the start-up objects.
 */
RELTAP_API int reltap_preload_starting(const void *inside);
int reltap_preload_starting(const void *inside)
{
    struct startup_object object = startup_find(inside);
    /* An object that does not link libc can start before libc has set its variables. */
    if (object.path && environ)
        load_plugins(object.has_constructors ? 0 : RELTAP_NEEDS_LIBRARIES);
    return object.path != NULL;
}

__attribute__((constructor)) static void start(void)
{
    load_plugins(UINT32_MAX);
}

/* AddressSanitizer stops a program unless it is the first library, lest an earlier one replace
 * malloc. This one replaces nothing. */
RELTAP_API const char *__asan_default_options(void);
const char *__asan_default_options(void)
{
    return "verify_asan_link_order=0";
}
