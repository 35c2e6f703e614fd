/* Passes munmap on to libc's, as a profiler does. */
#include <dlfcn.h>
#include <sys/mman.h>

static _Atomic int calls;

int munmap(void *address, size_t length)
{
    int result = ((__typeof__(munmap) *)dlsym(RTLD_NEXT, "munmap"))(address, length);
    calls++;
    return result;
}
