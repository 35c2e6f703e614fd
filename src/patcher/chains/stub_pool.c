#include "patcher/chains/stub_pool.h"

#include "base/error.h"
#include "patcher/arch/arch.h"

#include <errno.h>
#include <string.h>
#include <sys/mman.h>

/* Blocks are only ever pushed, with release order. */
struct block {
    const char *stubs;
    struct link **links;
    const struct block *older;
};

struct link *stub_links[STUB_COUNT];
static const struct block assembled = {arch_stubs, stub_links, NULL}, *newest = &assembled;
static size_t taken; /* of the newest block */

/* A stub finds its link by distance, so a copy keeps the library's layout from the stubs to their
 * table. The pages between are never touched. */
static int add_block(void)
{
    const size_t code_bytes = (size_t)(STUB_COUNT + 1) * STUB_BYTES; /* with any shared ending */
    uintptr_t start = page_down((uintptr_t)arch_stubs);
    size_t length = (uintptr_t)(stub_links + STUB_COUNT) + sizeof(struct block) - start;
    char *copy = sys_map(length);
    if (!copy)
        return -ENOMEM;
    char *stubs = copy + ((uintptr_t)arch_stubs - start);
    memcpy(stubs, arch_stubs, code_bytes);
    __builtin___clear_cache(stubs, stubs + code_bytes);
    long denial = sys3(SYS_mprotect, (long)copy, stubs + code_bytes - copy, PROT_READ | PROT_EXEC);
    if (denial) {
        sys_unmap(copy, length);
        return (int)denial;
    }
    struct link **links = (struct link **)(copy + ((uintptr_t)stub_links - start));
    struct block *block = (struct block *)(links + STUB_COUNT);
    *block = (struct block){stubs, links, newest};
    STORE(newest, block, RELEASE);
    taken = 0;
    return 0;
}

reltap_function stub_take(const char *symbol)
{
    int result = taken < STUB_COUNT ? 0 : add_block();
    if (!result)
        return (reltap_function)(newest->stubs + STUB_BYTES * taken++);
    fail(ENOMEM, "cannot hook %s: all stubs are taken, and no more can be made: %s", symbol,
         strerror(-result));
    return NULL;
}

static struct link **entry_of(const void *function)
{
    for (const struct block *block = LOAD(newest, ACQUIRE); block; block = block->older) {
        size_t index = ((uintptr_t)function - (uintptr_t)block->stubs) / STUB_BYTES;
        if (index < STUB_COUNT)
            return &block->links[index];
    }
    return NULL;
}

void stub_point(reltap_function stub, struct link *link)
{
    struct link **entry = entry_of((const void *)stub);
    STORE(*entry, link, RELEASE);
}

struct link *stub_link(const void *function)
{
    struct link **entry = entry_of(function);
    return entry ? LOAD(*entry, ACQUIRE) : NULL;
}
