#include "patcher/sites/original.h"

#include "base/sys.h"
#include "patcher/objects/unwind_table.h"

#include <fcntl.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/param.h>
#include <sys/stat.h>

/* The headers and the build id lie in a file's first kilobyte. */
static bool is_file_of(const struct object *object, long file, uint64_t needed_size)
{
    char head[1024];
    struct stat status = {0};
    const void *loaded = (const void *)object->extent.start;
    return !sys2(SYS_fstat, file, (long)&status) && (uint64_t)status.st_size > needed_size &&
           sys3(SYS_read, file, (long)head, sizeof head) == sizeof head && sys_readable(loaded) &&
           !memcmp(head, loaded, sizeof head);
}

void *original_map(const struct object *object, uintptr_t address, size_t length, int protection,
                   int flags)
{
    const Elf64_Phdr *header = object->segments.headers, *end = header + object->segments.count;
    for (; header < end; header++)
        if (header->p_type == PT_LOAD && header->p_flags & PF_X &&
            address < segment_extent(&object->segments, header).end)
            break;
    long file = header < end ? sys_open(object->abi.path, O_RDONLY | O_NONBLOCK) : -1;
    if (file < 0)
        return NULL;
    uint64_t offset =
        header->p_offset + (address - segment_extent(&object->segments, header).start);
    long pages = is_file_of(object, file, page_down(offset + length - 1))
                     ? sys6(SYS_mmap, 0, (long)length, protection, flags, file, (long)offset)
                     : -1;
    sys2(SYS_close, file, 0);
    return sys_failed(pages) ? NULL : (void *)pages;
}

void original_open(struct original *code, const struct object *object, const Elf64_Phdr *segment)
{
    struct span live = segment_extent(&object->segments, segment);
    uintptr_t first = page_down(live.start);
    /* The kernel puts a uprobe's breakpoint in every private mapping of the file. */
    void *view = original_map(object, first, live.end - first, PROT_READ, MAP_SHARED);
    intptr_t to_live = view ? (intptr_t)first - (intptr_t)view : 0;
    *code = (struct original){object, (const uint8_t *)(live.start - to_live),
                              (const uint8_t *)(live.end - to_live), to_live};
}

void original_close(const struct original *code)
{
    uintptr_t first = page_down((uintptr_t)code->start);
    if (code->to_live)
        sys_unmap((void *)first, (uintptr_t)code->end - first);
}

bool original_function(const struct original *code, const uint8_t *address,
                       struct function *function)
{
    struct unwind_row row;
    if (!unwind_table_find(code->object->unwind_table, (uintptr_t)live_address(code, address),
                           &row))
        return false;
    /* An entry has its length, its parent, the function's relative address and its length. */
    const int32_t *entry = (const int32_t *)row.entry;
    const uint8_t *start = (const uint8_t *)(row.function - (uintptr_t)code->to_live);
    uintptr_t next = MIN(row.next_function, (uintptr_t)live_address(code, code->end));
    *function = (struct function){start, start + entry[3], start + (next - row.function)};
    return start >= code->start && function->end <= code->end &&
           (uintptr_t)&entry[2] + (uintptr_t)entry[2] == row.function;
}
