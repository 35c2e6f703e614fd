/* A small library with one slot to patch. */
#include <sys/mman.h>

__attribute__((visibility("default"))) int filler_unmap(void *address, size_t length);

int filler_unmap(void *address, size_t length)
{
    return munmap(address, length);
}
