#include "base/maps.h"

#include "base/proc.h"
#include "base/sys.h"

#include <string.h>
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
    struct mapping mapping;
    return !maps_parse_line(line, &mapping) || visitor->visit(&mapping, visitor->argument);
}

bool maps_each(bool (*visit)(const struct mapping *, void *), void *argument)
{
    /* The first is empty once the main thread has exited. */
    struct visitor visitor = {visit, argument};
    return proc_each_line("/proc/self/maps", visit_line, &visitor) ||
           proc_each_line("/proc/thread-self/maps", visit_line, &visitor);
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

static bool find_file_backed(const struct mapping *mapping, void *argument)
{
    struct field *field = argument;
    field->elsewhere = field->address < mapping->start || !mapping->inode;
    return mapping->end <= field->address;
}

uintptr_t maps_page_size(uintptr_t address)
{
    /* smaps walks every page table, so ask it only about what could be hugetlb. */
    struct field field = {.name = "KernelPageSize:", .address = address};
    if (maps_each(find_file_backed, &field) && !field.elsewhere)
        proc_each_line("/proc/thread-self/smaps", find_field, &field);
    return field.bytes > page_size() ? field.bytes : page_size();
}

uintptr_t maps_huge_page_size(void)
{
    struct field field = {.name = "Hugepagesize:"};
    proc_each_line("/proc/meminfo", find_field, &field);
    return field.bytes;
}
