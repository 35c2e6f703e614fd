#include "transfers.h"

#include "importing/discard.h"

#include <dlfcn.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>

static void send_and_cache(char *buffer)
{
    assert_int_equal(count_wrong_bytes(buffer), 0);
    assert_soon(register_once(buffer, BUFFER_SIZE) == register_once(buffer, BUFFER_SIZE));
}

size_t wrong_bytes_after_munmap(void)
{
    char *buffer = map_buffer(NULL, 'a');
    send_and_cache(buffer);
    replace_buffer(buffer, 'b');
    return count_wrong_bytes(buffer);
}

size_t wrong_bytes_after_free(void)
{
    char *buffer = allocate_buffer('a');
    uintptr_t address = (uintptr_t)buffer;
    send_and_cache(buffer);
    free(buffer);
    buffer = allocate_buffer('b');
    assert_int_equal((uintptr_t)buffer, address);
    return count_wrong_bytes(buffer);
}

void hits_while_the_buffer_lives(void **state)
{
    char *buffer = map_buffer(NULL, 'a'), *other = map_buffer(NULL, 'a');
    send_and_cache(buffer);
    uint64_t key = register_once(buffer, BUFFER_SIZE);
    assert_true(register_once(other, BUFFER_SIZE) != key);
    replace_buffer(other, 'b');
    memset(buffer, 'c', BUFFER_SIZE);
    assert_int_equal(count_wrong_bytes(buffer), 0);
    assert_int_equal(register_once(buffer, BUFFER_SIZE), key);
}

void sends_the_right_bytes_after_munmap(void **state)
{
    assert_int_equal(wrong_bytes_after_munmap(), 0);
}

void sends_the_right_bytes_after_free(void **state)
{
    assert_int_equal(wrong_bytes_after_free(), 0);
}

static size_t wrong_bytes_after(long (*discard)(void *, size_t))
{
    char *buffer = map_buffer(NULL, 'a');
    send_and_cache(buffer);
    assert_int_equal(discard(buffer, BUFFER_SIZE), 0);
    size_t wrong = count_wrong_bytes(memset(buffer, 'b', BUFFER_SIZE));
    munmap(buffer, BUFFER_SIZE);
    return wrong;
}

/* The control is a call from generated code, which nothing hears. */
void sends_the_right_bytes_after_an_inline_call(void **state)
{
    assert_int_equal(wrong_bytes_after(discard_by_instruction), 0);
    assert_int_equal(wrong_bytes_after(discard_from_generated_code), BUFFER_SIZE);
}

/* While armed, each malloc of this thread discards a registered buffer, as a trim would. */
enum { VICTIMS = 24 };
static char *victims[VICTIMS];
static void *callers[VICTIMS];
static _Thread_local size_t armed;

void *__libc_malloc(size_t size);

__attribute__((visibility("default"))) void *malloc(size_t size)
{
    if (armed) {
        size_t victim = --armed;
        callers[victim] = __builtin_return_address(0);
        madvise(victims[victim], BUFFER_SIZE, MADV_DONTNEED);
    }
    return __libc_malloc(size);
}

void survives_a_malloc_that_releases_under_the_cache_lock(void **state)
{
    for (size_t i = 0; i < VICTIMS; i++) {
        victims[i] = map_buffer(NULL, 'a');
        register_once(victims[i], BUFFER_SIZE);
    }
    char *buffer = map_buffer(NULL, 'a');
    armed = VICTIMS;
    register_once(buffer, BUFFER_SIZE);
    size_t spared = armed;
    armed = 0;

    /* libfabric's own malloc under its lock went in 2.6; the plugin's is under it in all. */
    bool under_the_lock = false;
    for (size_t i = spared; i < VICTIMS; i++) {
        Dl_info info;
        under_the_lock |= dladdr(callers[i], &info) && strstr(info.dli_fname, "reltap/libfabric");
        memset(victims[i], 'b', BUFFER_SIZE);
        assert_int_equal(count_wrong_bytes(victims[i]), 0);
    }
    assert_true(under_the_lock);
}
