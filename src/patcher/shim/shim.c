#include "shim.h"

#include <stdlib.h>
#include <sys/mman.h>
#include <unistd.h>

#define EXPORT __attribute__((visibility("default")))

static int call_munmap(void *address, size_t length)
{
    return munmap(address, length);
}

static int call_ftruncate(int file, long length)
{
    return ftruncate(file, length);
}

static void call_free(void *block)
{
    free(block);
}

static struct shim shim = {sizeof shim, NULL, call_munmap, call_ftruncate, call_free};
EXPORT extern struct shim reltap_shim __attribute__((alias("shim")));

static struct shim_copy *first_copy(void)
{
    return __atomic_load_n(&shim.copies, __ATOMIC_ACQUIRE);
}

/* The preload library defines this, and links the shim so as to hear the objects with which the
 * program starts. It returns 1 for those, which no copy is to take for newly loaded. */
__attribute__((weak)) EXPORT int reltap_preload_starting(const void *inside);

/* Nearly every object's _init calls this profiling hook if anyone defines it. That is after
 * relocation and before constructors, and unlike a wrapper on dlopen it leaves the loader to
 * search on behalf of the real caller. */
EXPORT void object_starting(void) __asm__("__gmon_start__");
void object_starting(void)
{
    if (reltap_preload_starting && reltap_preload_starting(__builtin_return_address(0)))
        return;
    for (struct shim_copy *copy = first_copy(); copy; copy = copy->next)
        copy->starting(__builtin_return_address(0));
}

static void do_nothing(void)
{
}

/* dlsym runs an indirect function's resolver with the loader's lock held, and there is no other
 * way to hold it. */
__attribute__((used)) static void (*resolve_lock(void))(void)
{
    for (struct shim_copy *copy = first_copy(); copy; copy = copy->next)
        copy->locked();
    return do_nothing;
}
EXPORT void reltap_shim_lock(void) __attribute__((ifunc("resolve_lock")));
