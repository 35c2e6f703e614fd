#include "memory.h"

#include "../../src/base/sys.h"
#include "process.h"

#include <link.h>

size_t page;

__attribute__((constructor)) static void find_page_size(void)
{
    page = (size_t)sysconf(_SC_PAGESIZE);
}

long inline_syscall(long number, long a, long b, long c, long d, long e, long f)
{
    return sys6(number, a, b, c, d, e, f);
}

char *map_bytes(size_t length)
{
    long address = inline_syscall(SYS_mmap, 0, (long)length, READ_WRITE, ANONYMOUS, -1, 0);
    assert_true(address > 0);
    return (char *)address;
}

char *map_pages(size_t count)
{
    return map_bytes(count * page);
}

char *page_above(const void *address)
{
    return (char *)(((uintptr_t)address + page - 1) / page * page);
}

int peek(const void *address)
{
    int ends[2] = {-1, -1};
    unsigned char byte = 0;
    if (inline_syscall(SYS_pipe2, (long)ends, 0, 0, 0, 0, 0) != 0)
        abort();
    bool readable = inline_syscall(SYS_write, ends[1], (long)address, 1, 0, 0, 0) == 1 &&
                    inline_syscall(SYS_read, ends[0], (long)&byte, 1, 0, 0, 0) == 1;
    inline_syscall(SYS_close, ends[0], 0, 0, 0, 0, 0);
    inline_syscall(SYS_close, ends[1], 0, 0, 0, 0, 0);
    return readable ? byte : -1;
}

bool holds(const void *start, uint64_t length, const void *address)
{
    return (uintptr_t)address >= (uintptr_t)start && (uintptr_t)address - (uintptr_t)start < length;
}

struct mapping {
    uintptr_t start, end;
    char mode[3]; /* as in "r-x" */
};

static void visit_mappings(void (*visit)(const struct mapping *, void *), void *data)
{
    FILE *maps = fopen("/proc/self/maps", "r");
    assert_non_null(maps);
    char line[8192], *at;
    while (fgets(line, sizeof line, maps)) {
        struct mapping mapping = {.start = strtoul(line, &at, 16)};
        mapping.end = strtoul(at + 1, &at, 16);
        memcpy(mapping.mode, at + 1, sizeof mapping.mode);
        visit(&mapping, data);
    }
    fclose(maps);
}

static void add_size(const struct mapping *mapping, void *total)
{
    *(size_t *)total += (mapping->end - mapping->start) / KIB;
}

size_t mapped_kib(void)
{
    size_t total = 0;
    visit_mappings(add_size, &total);
    return total;
}

size_t resident_kib(void)
{
    char text[128] = "";
    FILE *file = fopen("/proc/self/statm", "re");
    assert_true(file && fgets(text, sizeof text, file));
    fclose(file);
    return strtoul(strchr(text, ' '), NULL, 10) * page / KIB;
}

static void count_if_writable_code(const struct mapping *mapping, void *count)
{
    *(size_t *)count += mapping->mode[1] == 'w' && mapping->mode[2] == 'x';
}

size_t count_writable_code(void)
{
    size_t count = 0;
    visit_mappings(count_if_writable_code, &count);
    return count;
}

enum { MAX_SEGMENTS = 4, MAX_PAGES = 4096 };

struct protections {
    uintptr_t start, end;
    char modes[MAX_PAGES][3]; /* by page, since mappings may be split and merged freely */
};

struct snapshot {
    const char *name;
    unsigned flags, count;
    struct segment {
        char *address, *copy;
        size_t length;
    } segments[MAX_SEGMENTS];
    struct protections protections;
};

static void note_protection(const struct mapping *mapping, void *data)
{
    struct protections *protections = data;
    for (size_t i = 0; protections->start + i * page < protections->end; i++) {
        uintptr_t address = protections->start + i * page;
        if (address >= mapping->start && address < mapping->end)
            memcpy(protections->modes[i], mapping->mode, sizeof mapping->mode);
    }
}

/* A segment holds AddressSanitizer's red zones too. */
__attribute__((no_sanitize("address"))) static char byte_at(const volatile char *address)
{
    return *address;
}

static char *copy_of(const char *address, size_t length)
{
    char *copy = map_bytes(length);
    for (size_t i = 0; i < length; i++)
        copy[i] = byte_at(address + i);
    return copy;
}

static int copy_segments(struct dl_phdr_info *object, size_t size, void *data)
{
    struct snapshot *snapshot = data;
    if (!strstr(object->dlpi_name, snapshot->name))
        return 0;
    for (int i = 0; i < object->dlpi_phnum; i++) {
        const ElfW(Phdr) *header = &object->dlpi_phdr[i];
        if (header->p_type != PT_LOAD)
            continue;
        char *address = (char *)(object->dlpi_addr + header->p_vaddr);
        if (!snapshot->protections.end)
            snapshot->protections.start = (uintptr_t)address;
        snapshot->protections.end = (uintptr_t)address + header->p_memsz;
        size_t length = header->p_filesz;
        if ((header->p_flags & snapshot->flags) && length && snapshot->count < MAX_SEGMENTS)
            snapshot->segments[snapshot->count++] =
                (struct segment){address, copy_of(address, length), length};
    }
    return 1;
}

struct snapshot *take_snapshot(const char *name, unsigned segments)
{
    struct snapshot *snapshot = (struct snapshot *)map_bytes(sizeof *snapshot);
    snapshot->name = name;
    snapshot->flags = segments;
    dl_iterate_phdr(copy_segments, snapshot);
    assert_true(snapshot->count > 0);
    assert_true(snapshot->protections.end - snapshot->protections.start <= MAX_PAGES * page);
    visit_mappings(note_protection, &snapshot->protections);
    return snapshot;
}

size_t bytes_changed(const struct snapshot *snapshot)
{
    size_t changed = 0;
    for (unsigned n = 0; n < snapshot->count; n++)
        for (size_t i = 0; i < snapshot->segments[n].length; i++)
            changed += byte_at(snapshot->segments[n].address + i) != snapshot->segments[n].copy[i];
    return changed;
}

bool protections_changed(const struct snapshot *snapshot)
{
    struct protections now = {.start = snapshot->protections.start,
                              .end = snapshot->protections.end};
    visit_mappings(note_protection, &now);
    for (size_t i = 0; i < MAX_PAGES; i++) {
        const char *before = snapshot->protections.modes[i];
        /* A hole between segments is anyone's to fill. */
        if (*before && memcmp(now.modes[i], before, sizeof now.modes[i]) != 0)
            return true;
    }
    return false;
}

void restore_code(const struct snapshot *snapshot, int (*protect)(void *, size_t, int))
{
    for (unsigned n = 0; n < snapshot->count; n++) {
        const struct segment *code = &snapshot->segments[n];
        char *start = page_above(code->address + 1) - page;
        size_t length = (size_t)(code->address + code->length - start);
        assert_int_equal(protect(start, length, READ_WRITE | PROT_EXEC), 0);
        for (size_t i = 0; i < code->length; i++)
            if (code->address[i] != code->copy[i])
                code->address[i] = code->copy[i];
        __builtin___clear_cache(start, start + length);
        assert_int_equal(protect(start, length, PROT_READ | PROT_EXEC), 0);
    }
}
