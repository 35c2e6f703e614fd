/* Overwrites libc's munmap as it loads, and passes nothing on to whoever had it before. */
#include "overwrite.h"

#include <sys/syscall.h>

static int on_munmap(void *address, size_t length)
{
    return (int)syscall(SYS_munmap, address, length);
}

__attribute__((constructor)) static void start(void)
{
    overwrite("munmap", (void *)on_munmap);
}
