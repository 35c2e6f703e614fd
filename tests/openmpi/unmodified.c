/* A rank that knows nothing of reltap. It reads through Open MPI's cache ten times after each
 * release, and prints the last byte ('b' is right and 'a' is stale) and the number of misses. With
 * an argument it also releases by syscall(), which Open MPI's own patcher does not hear. */
#include "grdma.h"

#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/syscall.h>
#include <unistd.h>

static void show(const char *way, char *buffer)
{
    char byte = 0;
    registrations = 0;
    for (int i = 0; i < 10; i++)
        byte = read_through_rcache(buffer);
    printf("%s %c %d, ", way, byte, registrations);
}

int main(int argc, char **argv)
{
    open_rcache();
    char *buffer = map_buffer(NULL, 'a');
    show("new", buffer);
    replace_buffer(buffer, 'b');
    show("munmap", buffer);

    /* Registrations start at a page, and so must the byte that is compared. */
    buffer = allocate_buffer('a');
    size_t to_page = -(uintptr_t)buffer % (uintptr_t)getpagesize();
    read_through_rcache(buffer + to_page);
    free(buffer);
    show("free", allocate_buffer('b') + to_page);

    if (argc > 1) {
        buffer = map_buffer(NULL, 'a');
        read_through_rcache(buffer);
        syscall(SYS_munmap, buffer, BUFFER_SIZE);
        show("syscall", map_buffer(buffer, 'b'));
    }
    close_rcache();
    return 0;
}
