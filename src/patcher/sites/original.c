#include "patcher/sites/original.h"

#include "base/sys.h"

#include <fcntl.h>
#include <string.h>
#include <sys/mman.h>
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

/* .eh_frame_hdr in version 1, with the encodings that every linker uses. */
struct unwind_table {
    uint8_t format[4];
    int32_t frames;
    uint32_t count;
    struct {
        int32_t function, entry; /* offsets from the table */
    } rows[];
};

static const uint8_t *row_start(const struct original *code, const struct unwind_table *table,
                                size_t row)
{
    return row < table->count
               ? (const uint8_t *)((intptr_t)table + table->rows[row].function - code->to_live)
               : code->end;
}

bool original_function(const struct original *code, const uint8_t *address,
                       struct function *function)
{
    static const uint8_t known[] = {1, 0x1b, 0x03, 0x3b};
    const Elf64_Phdr *header = segments_find(&code->object->segments, PT_GNU_EH_FRAME);
    if (!header || header->p_memsz < sizeof(struct unwind_table))
        return false;
    const struct unwind_table *table =
        (const void *)segment_extent(&code->object->segments, header).start;
    if (memcmp(table->format, known, sizeof known) != 0 || !table->count)
        return false;
    size_t row = 0;
    for (size_t high = table->count; row + 1 < high;) {
        size_t middle = row + (high - row) / 2;
        *(row_start(code, table, middle) <= address ? &row : &high) = middle;
    }
    /* An entry has its length, its parent, the function's relative address and its length. */
    const int32_t *entry = (const int32_t *)((intptr_t)table + table->rows[row].entry);
    const uint8_t *start = row_start(code, table, row), *next = row_start(code, table, row + 1);
    *function = (struct function){start, start + entry[3], next < code->end ? next : code->end};
    return start >= code->start && function->end <= code->end &&
           (intptr_t)&entry[2] + entry[2] == (intptr_t)live_address(code, start);
}
