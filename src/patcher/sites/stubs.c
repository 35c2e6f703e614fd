#include "patcher/sites/stubs.h"

#include <sys/mman.h>

/* Copies of reltap know each other's stubs by this, so neither it nor the layout may change. */
#define STUB_MAGIC 0x8d3c5e17a94b62f1ULL

/* Room for 64 stubs or more, where glibc needs about 20. */
#define STUB_AREA page_up(16384)

struct site_stub {
    uint8_t start[48]; /* a jump to `code` */
    uint64_t magic;
    struct site *site;
    uint8_t code[SITE_STUB_CODE];
};
enum { STUB_ALIGNMENT = offsetof(struct site_stub, code) };

static bool within_reach(uintptr_t page, const struct span *code)
{
    return page < code->start ? code->end - page < SITE_REACH
                              : page + STUB_AREA - code->start < SITE_REACH;
}

static void *map_at(uintptr_t hint, const struct span *code)
{
    long page = sys6(SYS_mmap, (long)hint, (long)STUB_AREA, PROT_READ | PROT_WRITE,
                     MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    if (sys_failed(page))
        return NULL;
    if (within_reach((uintptr_t)page, code))
        return (void *)page;
    sys_unmap((void *)page, STUB_AREA);
    return NULL;
}

/* Wherever the kernel likes will nearly always do. Failing that, try outwards from the object. */
static void *map_near(const struct span *code)
{
    const uintptr_t stride = page_up(SITE_REACH / 512);
    void *page = map_at(0, code);
    for (uintptr_t distance = 0; !page && distance < SITE_REACH; distance += stride) {
        if (code->start > distance + 2 * STUB_AREA)
            page = map_at(code->start - distance - STUB_AREA, code);
        if (!page)
            page = map_at(code->end + distance, code);
    }
    return page;
}

void *stub_page_add(struct stub_page *page, const struct object *object, struct site *site)
{
    if (page->count == STUB_AREA / sizeof *page->stubs)
        *page = (struct stub_page){.error = stub_page_seal(page)};
    if (!page->stubs && !(page->stubs = map_near(&object->extent)))
        return NULL;
    struct site_stub *stub = &page->stubs[page->count++];
    arch_encode_jump(stub->start, SITE_BYTES, stub->start, stub->code);
    arch_write_site_stub(stub->code, site);
    stub->magic = STUB_MAGIC;
    stub->site = site;
    return stub;
}

long stub_defer_call(const struct site *site, long *arguments)
{
    return arch_defer_call(((const struct site_stub *)site->abi.stub)->code, arguments);
}

int stub_page_seal(struct stub_page *page)
{
    if (!page->stubs)
        return page->error;
    __builtin___clear_cache((char *)page->stubs, (char *)(page->stubs + page->count));
    int result = (int)sys3(SYS_mprotect, (long)page->stubs, (long)STUB_AREA, PROT_READ | PROT_EXEC);
    if (result)
        sys_unmap(page->stubs, STUB_AREA);
    return result ? result : page->error;
}

struct site *stub_site(const void *target)
{
    const struct site_stub *stub = target;
    if (!stub || (uintptr_t)stub % STUB_ALIGNMENT || objects_at(stub))
        return NULL;
    /* Bytes that only look like a jump lead anywhere. */
    return sys_readable(stub) && stub->magic == STUB_MAGIC ? stub->site : NULL;
}

struct site *site_on_top(const uint8_t *address)
{
    struct site *site = stub_site(arch_decode_jump(address, SITE_BYTES));
    return site && site->abi.address == address ? site : NULL;
}
