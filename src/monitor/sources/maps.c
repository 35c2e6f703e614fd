#include "monitor/sources/maps.h"

#include "base/sys.h"

#include <dirent.h>
#include <errno.h>
#include <fcntl.h>
#include <string.h>
#include <sys/sysmacros.h>

/* Calls `visit` for each line, cut to the buffer's size, until it returns false. Returns whether
 * there were lines and none was lost. The buffer is small because a signal stack may be. */
static bool each_line(const char *path, bool (*visit)(const char *, void *), void *argument)
{
    long file = sys3(SYS_openat, AT_FDCWD, (long)path, O_RDONLY | O_CLOEXEC), got = 0;
    if (file < 0)
        return false;
    char buffer[1024] = "";
    size_t held = 0;
    bool any = false, more = true, skipping = false;
    while (more) {
        got = sys3(SYS_read, file, (long)(buffer + held), (long)(sizeof buffer - 1 - held));
        if (got == -EINTR)
            continue;
        if (got <= 0)
            break;
        any = true;
        held += (size_t)got;
        char *line = buffer, *end;
        for (; more && (end = memchr(line, '\n', held - (size_t)(line - buffer))); line = end + 1) {
            *end = '\0';
            more = skipping || visit(line, argument);
            skipping = false;
        }
        held -= (size_t)(line - buffer);
        memmove(buffer, line, held);
        if (more && held == sizeof buffer - 1) {
            more = skipping || visit(buffer, argument);
            skipping = true;
            held = 0;
        }
    }
    sys2(SYS_close, file, 0);
    return any && got >= 0;
}

/* Reads a number after any spaces, and moves past the character that ends it. */
static uint64_t read_number(const char **at, unsigned base)
{
    uint64_t value = 0;
    *at += strspn(*at, " ");
    for (;; ++*at) {
        unsigned digit = **at >= 'a' ? (unsigned)(**at - 'a') + 10 : (unsigned)(**at - '0');
        if (digit >= base || (**at > '9' && **at < 'a'))
            break;
        value = value * base + digit;
    }
    *at += **at != '\0';
    return value;
}

static bool read_mapping(const char *line, struct mapping *mapping)
{
    const char *first = line;
    mapping->start = read_number(&line, 16);
    if (line == first || line[-1] != '-')
        return false;
    mapping->end = read_number(&line, 16);
    line += strcspn(line, " "); /* the permissions */
    mapping->offset = read_number(&line, 16);
    unsigned major = (unsigned)read_number(&line, 16), minor = (unsigned)read_number(&line, 16);
    mapping->device = makedev(major, minor);
    mapping->inode = read_number(&line, 10);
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
    return !read_mapping(line, &mapping) || visitor->visit(&mapping, visitor->argument);
}

bool maps_each(bool (*visit)(const struct mapping *, void *), void *argument)
{
    /* The first is empty once the main thread has exited. */
    struct visitor visitor = {visit, argument};
    return each_line("/proc/self/maps", visit_line, &visitor) ||
           each_line("/proc/thread-self/maps", visit_line, &visitor);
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
    if (field->address && read_mapping(line, &mapping))
        field->elsewhere = field->address < mapping.start || field->address >= mapping.end;
    size_t length = strlen(field->name);
    if (field->elsewhere || strncmp(line, field->name, length) != 0)
        return true;
    line += length;
    field->bytes = read_number(&line, 10) * 1024;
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
        each_line("/proc/thread-self/smaps", find_field, &field);
    return field.bytes > page_size() ? field.bytes : page_size();
}

uintptr_t maps_huge_page_size(void)
{
    struct field field = {.name = "Hugepagesize:"};
    each_line("/proc/meminfo", find_field, &field);
    return field.bytes;
}

struct stat_field {
    int number;
    long value;
};

static bool find_stat_field(const char *line, void *argument)
{
    enum { AFTER_NAME = 3 };
    struct stat_field *field = argument;
    line = strrchr(line, ')');
    for (int number = AFTER_NAME; line && number <= field->number; number++)
        line = strchr(line + 1, ' ');
    if (line)
        field->value = (long)read_number(&line, 10);
    return true;
}

long maps_stat_field(int number)
{
    struct stat_field field = {number, -1};
    each_line("/proc/self/stat", find_stat_field, &field);
    return field.value;
}

#define TASKS "/proc/self/task/"

/* io_uring's workers do not keep a process alive either. */
static bool count_helper(const char *name, void *count)
{
    *(long *)count += !strncmp(name, "reltap/", 7) || !strncmp(name, "iou-", 4);
    return false;
}

/* Returns how many threads are helpers, or -1 on finding more than one that is not. */
static long count_helpers(long folder)
{
    _Alignas(struct dirent64) char entries[512] = "";
    long helpers = 0, threads = 0, got;
    while ((got = sys3(SYS_getdents64, folder, (long)entries, sizeof entries)) > 0) {
        const struct dirent64 *entry;
        for (long at = 0; at < got; at += entry->d_reclen) {
            entry = (const struct dirent64 *)(entries + at);
            if (entry->d_name[0] == '.')
                continue;
            char path[64] = TASKS; /* a name there is a thread id */
            char *end = mempcpy(path + strlen(TASKS), entry->d_name, strnlen(entry->d_name, 20));
            memcpy(end, "/comm", sizeof "/comm");
            each_line(path, count_helper, &helpers);
            if (++threads > helpers + 1)
                return -1;
        }
    }
    return helpers;
}

/* The main thread is listed and counted even after it has exited, but then has no memory. A listing
 * can skip threads while others come and go, so the count has the last word. */
int maps_program_has_ended(void)
{
    if (maps_stat_field(STAT_MAPPED_BYTES) != 0)
        return false;
    long folder = sys3(SYS_openat, AT_FDCWD, (long)TASKS, O_RDONLY | O_CLOEXEC);
    if (folder < 0)
        return false;
    long helpers = count_helpers(folder);
    sys2(SYS_close, folder, 0);
    return helpers + 1 == maps_stat_field(STAT_THREADS);
}
