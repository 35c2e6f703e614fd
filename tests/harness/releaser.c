/* Releases memory on request, and when loaded unmaps the range that RELEASER_UNMAPS gives. */
#include <stdlib.h>
#include <sys/mman.h>

char zeroed[256 << 10];
int constructed;

__attribute__((constructor)) static void construct(void)
{
    char *range = getenv("RELEASER_UNMAPS");
    if (range) {
        void *address = (void *)strtoul(range, &range, 0);
        munmap(address, strtoul(range, NULL, 0));
    }
    constructed = 1;
}

int unmap(void *address, size_t length)
{
    volatile int result = munmap(address, length); /* no tail call, so that this is the caller */
    return result;
}

void *allocate(size_t size)
{
    void *volatile block = malloc(size);
    return block;
}

void deallocate(void *block)
{
    free(block);
    __asm__ volatile("");
}
