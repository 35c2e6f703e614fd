#include "buffers.h"

#include <fcntl.h>
#include <malloc.h>
#include <stdio.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/uio.h>
#include <unistd.h>

char *map_buffer(void *address, char byte)
{
    int flags = MAP_PRIVATE | MAP_ANONYMOUS | (address ? MAP_FIXED_NOREPLACE : 0);
    char *buffer = mmap(address, BUFFER_SIZE, PROT_READ | PROT_WRITE, flags, -1, 0);
    assert_true(buffer != MAP_FAILED);
    return memset(buffer, byte, BUFFER_SIZE);
}

void replace_buffer(char *buffer, char byte)
{
    assert_int_equal(munmap(buffer, BUFFER_SIZE), 0);
    map_buffer(buffer, byte);
}

void discard_buffer(char *buffer, char byte)
{
    assert_int_equal(madvise(buffer, BUFFER_SIZE, MADV_DONTNEED), 0);
    memset(buffer, byte, BUFFER_SIZE);
}

/* Above the highest mmap threshold, and more than the heap can have free. */
char *allocate_buffer(char byte)
{
    char *buffer = malloc((size_t)64 << 20);
    assert_non_null(buffer);
    return memset(buffer, byte, BUFFER_SIZE);
}

struct pin pin_byte(void *address)
{
    int ends[2];
    assert_int_equal(pipe2(ends, O_CLOEXEC), 0);
    assert_int_equal(vmsplice(ends[1], &(struct iovec){address, 1}, 1, 0), 1);
    close(ends[1]);
    return (struct pin){ends[0]};
}

char read_pin(struct pin pin)
{
    int copy[2];
    char byte = 0;
    assert_int_equal(pipe2(copy, O_CLOEXEC), 0);
    assert_int_equal(tee(pin.pipe, copy[1], 1, 0), 1);
    assert_int_equal(read(copy[0], &byte, 1), 1);
    close(copy[0]);
    close(copy[1]);
    return byte;
}

void unpin(struct pin pin)
{
    close(pin.pipe);
}

void wait_a_little(int waits, const char *condition, const char *file, int line)
{
    if (waits == 20000) {
        fprintf(stderr, "never true: %s\n", condition);
        _fail(file, line);
    }
    usleep(1000);
}
