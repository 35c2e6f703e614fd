#include "base/maps.h"

#include "base/kernel.h"
#include "base/proc.h"
#include "base/sys.h"

#include <errno.h>
#include <fcntl.h>
#include <string.h>
#include <sys/ioctl.h>
#include <sys/sysmacros.h>

bool maps_parse_line(const char *line, struct mapping *mapping)
{
    const char *first = line;
    mapping->start = proc_number(&line, 16);
    if (line == first || line[-1] != '-')
        return false;
    mapping->end = proc_number(&line, 16);
    size_t letters = sizeof mapping->permissions - 1;
    if (strcspn(line, " ") != letters)
        return false;
    *(char *)mempcpy(mapping->permissions, line, letters) = '\0';
    line += letters;
    mapping->offset = proc_number(&line, 16);
    unsigned major = (unsigned)proc_number(&line, 16), minor = (unsigned)proc_number(&line, 16);
    mapping->device = makedev(major, minor);
    mapping->inode = proc_number(&line, 10);
    mapping->path = line + strspn(line, " ");
    return true;
}

struct visitor {
    bool (*visit)(const struct mapping *, void *);
    void *argument;
};

static bool visit_line(const char *line, void *argument)
{
    const struct visitor *visitor = argument;
    struct mapping mapping = {0};
    return !maps_parse_line(line, &mapping) || visitor->visit(&mapping, visitor->argument);
}

bool maps_each(bool (*visit)(const struct mapping *, void *), void *argument)
{
    /* The first is empty once the main thread has exited. */
    struct visitor visitor = {visit, argument};
    return proc_each_line("/proc/self/maps", visit_line, &visitor) ||
           proc_each_line("/proc/thread-self/maps", visit_line, &visitor);
}

/* PROCMAP_QUERY, which older headers lack. */
struct query {
    uint64_t size, flags, address;
    uint64_t start, end, permissions, page_size, offset, inode;
    uint32_t major, minor, name_size, build_id_size;
    uint64_t name, build_id;
};
_Static_assert(sizeof(struct query) == _IOC_SIZE(QUERY_MAPPING), "the kernel's size");
enum { QUERY_SHARED = 0x08, QUERY_OR_NEXT = 0x10, QUERY_FILES = 0x20 };

struct walk {
    uintptr_t from;
    uintptr_t (*visit)(const struct mapping *, void *);
    void *argument;
};

static bool step(const struct mapping *mapping, void *argument)
{
    struct walk *walk = argument;
    if (mapping->end > walk->from) {
        uintptr_t next = walk->visit(mapping, walk->argument);
        walk->from = next > mapping->end ? next : mapping->end;
    }
    return walk->from != MAPS_END;
}

/* The kernel passes over anonymous mappings a hundred times faster than we can, but cannot be told
 * where to stop. So it is asked to only once they have proved many. */
static bool walk_by_query(long file, void *argument)
{
    struct walk *walk = argument;
    enum { PATIENCE = 32 };
    char path[512] = "";
    uint32_t room = sizeof path;
    for (unsigned anonymous = 0;;) {
        struct query query = {.size = sizeof query,
                              .flags = QUERY_OR_NEXT | (anonymous < PATIENCE ? 0 : QUERY_FILES),
                              .address = walk->from,
                              .name_size = room,
                              .name = room ? (uintptr_t)path : 0};
        path[0] = '\0';
        long result = sys3(SYS_ioctl, file, (long)QUERY_MAPPING, (long)&query);
        room = result == -ENAMETOOLONG ? 0 : sizeof path;
        if (!room)
            continue;
        if (result)
            return result == -ENOENT;
        struct mapping mapping = {query.start,
                                  query.end,
                                  query.offset,
                                  query.inode,
                                  makedev(query.major, query.minor),
                                  path,
                                  query.page_size,
                                  "???p"};
        if (query.permissions & QUERY_SHARED)
            mapping.permissions[3] = 's';
        anonymous += !mapping.device;
        if (!step(&mapping, walk))
            return true;
    }
}

bool maps_walk(uintptr_t from, uintptr_t (*visit)(const struct mapping *, void *), void *argument)
{
    struct walk walk = {from, visit, argument};
    if (from == MAPS_END)
        return true;
    return proc_with_file("/proc/thread-self/maps", walk_by_query, &walk) || maps_each(step, &walk);
}

struct field {
    const char *name;
    uintptr_t address; /* if not 0, the field is that of the mapping that holds it */
    bool elsewhere;
    uintptr_t bytes;
};

static bool find_field(const char *line, void *argument)
{
    struct field *field = argument;
    struct mapping mapping;
    if (field->address && maps_parse_line(line, &mapping))
        field->elsewhere = field->address < mapping.start || field->address >= mapping.end;
    size_t length = strlen(field->name);
    if (field->elsewhere || strncmp(line, field->name, length) != 0)
        return true;
    line += length;
    field->bytes = proc_number(&line, 10) * 1024;
    return false;
}

static uintptr_t note_page_size(const struct mapping *mapping, void *argument)
{
    struct field *field = argument;
    bool may_be_huge = mapping->start <= field->address && mapping->device;
    field->bytes = may_be_huge ? mapping->page_size : page_size();
    return MAPS_END;
}

uintptr_t maps_page_size(uintptr_t address)
{
    struct field field = {.name = "KernelPageSize:", .address = address, .bytes = page_size()};
    if (!maps_walk(address, note_page_size, &field))
        return 0;
    if (!field.bytes) /* smaps walks every page table, so it is the last resort */
        proc_each_line("/proc/thread-self/smaps", find_field, &field);
    return field.bytes;
}

uintptr_t maps_huge_page_size(void)
{
    struct field field = {.name = "Hugepagesize:"};
    proc_each_line("/proc/meminfo", find_field, &field);
    return field.bytes;
}
