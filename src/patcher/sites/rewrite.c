#include "patcher/sites/rewrite.h"

#include "patcher/arch/site.h"
#include "patcher/sites/original.h"

#include <errno.h>
#include <string.h>
#include <sys/mman.h>

__attribute__((no_sanitize("thread", "alignment"))) static void
store(uint64_t *word, const uint8_t *address, const uint8_t *bytes, size_t count)
{
    uint64_t before = *word, after;
    do {
        after = before;
        memcpy((uint8_t *)&after + (address - (uint8_t *)word), bytes, count);
    } while (!CAS(*word, &before, after));
}

/* No store is atomic across a cache line, so this edits a copy of the pages and moves it over them.
 * The copy maps the object's file where it can, for profilers and uprobes to know it by. */
static int swap_pages(const struct object *object, int protection, uint8_t *address,
                      const uint8_t *bytes, size_t count)
{
    uint8_t *live = (uint8_t *)page_down((uintptr_t)address);
    size_t at = (size_t)(address - live), length = page_up(at + count);
    uint8_t *copy = original_copy(object, (uintptr_t)live, length);
    if (!copy && !(copy = sys_map(length)))
        return -ENOMEM;
    memcpy(copy, live, length);
    memcpy(copy + at, bytes, count);
    __builtin___clear_cache((char *)copy, (char *)copy + length);
    long result = sys3(SYS_mprotect, (long)copy, (long)length, protection);
    /* What a debugger or another interposer has written meanwhile must not be lost. */
    if (!result && (memcmp(copy, live, at) != 0 ||
                    memcmp(copy + at + count, address + count, length - at - count) != 0))
        result = -EAGAIN;
    if (!result)
        result = sys6(SYS_mremap, (long)copy, (long)length, (long)length,
                      MREMAP_MAYMOVE | MREMAP_FIXED, (long)live, 0);
    if (!sys_failed(result))
        return 0;
    sys_unmap(copy, length);
    return (int)result;
}

int rewrite_code(const struct object *object, struct window *window, uint8_t *address,
                 const uint8_t *bytes, size_t count)
{
    int protection = PROT_READ | PROT_EXEC | arch_code_protection(&object->segments);
    int result = window_open(window, address, protection);
    if (result)
        return result;
    uint64_t *word = arch_atomic_word(address, count);
    if (word) {
        store(word, address, bytes, count);
        __builtin___clear_cache((char *)address, (char *)address + count);
        return 0;
    }
    protection |= window->restore ? 0 : PROT_WRITE;
    window_close(window);
    result = -EAGAIN;
    for (int tries = 0; result == -EAGAIN && tries < 8; tries++)
        result = swap_pages(object, protection, address, bytes, count);
    return result;
}
