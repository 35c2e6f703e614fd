/* Prints what UCX's cache gives for a buffer that was replaced: 'b' is right and 'a' is stale. */
#include "importing/rcache.h"

#include <stdio.h>

int main(void)
{
    if (!open_rcache()) {
        puts("no cache");
        return 0;
    }
    char *buffer = map_buffer(NULL, 'a');
    read_through_rcache(buffer);
    replace_buffer(buffer, 'b');
    printf("%c\n", read_through_rcache(buffer));
    close_rcache();
    return 0;
}
