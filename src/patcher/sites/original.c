#include "patcher/sites/original.h"

#include "patcher/arch/site.h"
#include "patcher/lock.h"

#include <fcntl.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/stat.h>

/* Returns a negative number unless the file is the one that was loaded. The headers and the build
 * id lie in a file's first kilobyte. */
static long open_file(const struct object *object, uint64_t *size)
{
    char head[1024];
    struct stat status = {0};
    const void *loaded = (const void *)object->extent.start;
    long file = sys_open(object->abi.path, O_RDONLY | O_NONBLOCK);
    if (file < 0)
        return file;
    bool same = !sys2(SYS_fstat, file, (long)&status) &&
                sys3(SYS_read, file, (long)head, sizeof head) == sizeof head &&
                sys_readable(loaded) && !memcmp(head, loaded, sizeof head);
    *size = (uint64_t)status.st_size;
    for (size_t i = 0; i < object->segments.count; i++) {
        const Elf64_Phdr *header = &object->segments.headers[i];
        same &= header->p_type != PT_LOAD || !header->p_filesz ||
                header->p_offset + header->p_filesz <= *size;
    }
    if (!same)
        sys2(SYS_close, file, 0);
    return same ? file : -1;
}

/* Closes the file. */
static void *map_file(long file, uint64_t offset, size_t length, int protection, int flags)
{
    long pages = sys6(SYS_mmap, 0, (long)length, protection, flags, file, (long)offset);
    sys2(SYS_close, file, 0);
    return sys_failed(pages) ? NULL : (void *)pages;
}

/* The first loaded segment with those flags that ends above an address, or NULL. */
static const Elf64_Phdr *segment_from(const struct segments *segments, uintptr_t address,
                                      uint32_t flags)
{
    for (const Elf64_Phdr *header = segments->headers; header < segments->headers + segments->count;
         header++)
        if (header->p_type == PT_LOAD && header->p_flags & flags &&
            address < segment_extent(segments, header).end)
            return header;
    return NULL;
}

void *original_copy(const struct object *object, uintptr_t address, size_t length)
{
    const Elf64_Phdr *header = segment_from(&object->segments, address, PF_X);
    uint64_t size = 0;
    long file = header ? open_file(object, &size) : -1;
    if (file < 0)
        return NULL;
    uint64_t offset =
        header->p_offset + (address - segment_extent(&object->segments, header).start);
    return map_file(file, offset, offset + length <= page_up(size) ? length : 0,
                    PROT_READ | PROT_WRITE, MAP_PRIVATE);
}

static struct frames frames_of(const struct segments *segments, intptr_t to_live)
{
    const Elf64_Phdr *index = segments_find(segments, PT_GNU_EH_FRAME);
    uintptr_t table = index ? segment_extent(segments, index).start : 0;
    const Elf64_Phdr *header = index ? segment_from(segments, table, PF_R) : NULL;
    struct span holder = header ? segment_extent(segments, header) : (struct span){0};
    if (!span_holds(&holder, (const void *)table))
        return (struct frames){0};
    return (struct frames){(const uint8_t *)holder.start, (const uint8_t *)table,
                           (const uint8_t *)holder.end, -(uintptr_t)to_live};
}

static bool is_code(const Elf64_Phdr *header)
{
    return header->p_type == PT_LOAD && header->p_flags & PF_X && header->p_filesz;
}

/* For a small object, opening and mapping the file is nearly all of the cost. Its running code
 * tells as much, unless another copy of reltap has redirected its calls. */
static bool plainly_has_no_call(const struct segments *segments)
{
    enum { SMALL = 64 << 10 };
    if (patcher_shim()->copies->next)
        return false;
    for (size_t i = 0; i < segments->count; i++) {
        const Elf64_Phdr *header = &segments->headers[i];
        struct span code = segment_extent(segments, header);
        if (!is_code(header))
            continue;
        if (header->p_filesz > SMALL)
            return false;
        for (uintptr_t page = page_down(code.start); page < code.end; page += page_size())
            if (!sys_readable((const void *)page))
                return false;
        if (arch_may_have_call((const uint8_t *)code.start, header->p_filesz))
            return false;
    }
    return true;
}

bool original_search(struct original *original)
{
    const struct segments *segments = &original->object->segments;
    if (plainly_has_no_call(segments))
        return true;
    uint64_t size = 0;
    long file = open_file(original->object, &size);
    /* The kernel puts a uprobe's breakpoint in every private mapping of the file. */
    uint8_t *view = file < 0 ? NULL : map_file(file, 0, size, PROT_READ, MAP_SHARED);
    bool readable = true;
    for (size_t i = 0; i < segments->count; i++) {
        const Elf64_Phdr *header = &segments->headers[i];
        if (!is_code(header))
            continue;
        if (!(header->p_flags & PF_R)) {
            readable = false;
            continue;
        }
        const uint8_t *live = (const uint8_t *)segment_extent(segments, header).start;
        const uint8_t *start = view ? view + header->p_offset : live;
        original->to_live = (intptr_t)live - (intptr_t)start;
        original->search.except = (const uint8_t *)((intptr_t)original->except - original->to_live);
        struct code segment = {start, start + header->p_filesz,
                               frames_of(segments, original->to_live)};
        code_each_section(&segment, view, size, search_code, &original->search);
    }
    if (view)
        sys_unmap(view, size);
    return readable;
}
