#include "audit/pid/process.h"

#include <dirent.h>
#include <elf.h>
#include <errno.h>
#include <fcntl.h>
#include <limits.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "audit/output/files.h"
#include "base/proc.h"

static char *read_in(const char *folder, const char *name, size_t *size)
{
    char path[128];
    snprintf(path, sizeof path, "%s/%s", folder, name);
    return read_whole_file(path, size);
}

static pid_list numbers_in(const char *folder)
{
    pid_list numbers = {0};
    DIR *listing = opendir(folder);
    for (const struct dirent *entry; listing && (entry = readdir(listing));) {
        long number = strtol(entry->d_name, NULL, 10);
        if (number > 0)
            *APPEND(numbers) = (pid_t)number;
    }
    if (listing)
        closedir(listing);
    return numbers;
}

pid_list process_list(void)
{
    return numbers_in("/proc");
}

pid_list process_threads(pid_t pid)
{
    char folder[64];
    snprintf(folder, sizeof folder, "/proc/%d/task", pid);
    return numbers_in(folder);
}

/* The last number on a line of /proc/PID/status, or 0. */
static long status_number(const char *status, const char *line)
{
    const char *at = status ? strstr(status, line) : NULL;
    long number = 0;
    for (char *end = at ? (char *)at + strlen(line) : NULL; end && *end == '\t';) {
        at = end;
        number = strtol(at, &end, 10);
        if (end == at)
            break;
    }
    return number;
}

static char *status_of(pid_t pid)
{
    char folder[64];
    snprintf(folder, sizeof folder, "/proc/%d", pid);
    return read_in(folder, "status", NULL);
}

/* The kernel writes a newline in a path as \012, and marks a file that has been deleted. */
static void restore_path(char *path)
{
    static const char mark[] = " (deleted)";
    for (char *at = path; (at = strstr(at, "\\012")); memmove(at, at + 3, strlen(at + 3) + 1))
        *at++ = '\n';
    size_t length = strlen(path);
    if (length > strlen(mark) && !strcmp(path + length - strlen(mark), mark))
        path[length - strlen(mark)] = '\0';
}

void process_set_maps(struct process *process, char *text)
{
    process->maps_text = text;
    uint64_t reached = 0;
    for (char *line; (line = strsep(&text, "\n"));) {
        struct mapping mapping = {0};
        /* The file is made as it is read, so a line may go over old ground. */
        if (!maps_parse_line(line, &mapping) || mapping.end <= mapping.start ||
            mapping.end <= reached)
            continue;
        restore_path(line + (mapping.path - line));
        if (mapping.start < reached) {
            mapping.offset += reached - mapping.start;
            mapping.start = reached;
        }
        reached = mapping.end;
        *APPEND(process->mappings) = mapping;
    }
}

static char *explain_denial(pid_t pid)
{
    char *status = status_of(pid),
         *setting = read_in("/proc/sys/kernel/yama", "ptrace_scope", NULL);
    long owner = status_number(status, "\nUid:"), scope = setting ? strtol(setting, NULL, 10) : 0;
    free(status);
    free(setting);
    if (scope >= 3)
        return copy_string(
            "permission denied: kernel.yama.ptrace_scope is 3, which forbids reading "
            "any process until a reboot");
    if (owner != (long)geteuid())
        return format_string("permission denied: it belongs to user %ld; run as that user, or with "
                             "CAP_SYS_PTRACE (sudo; in a container, --cap-add SYS_PTRACE)",
                             owner);
    if (scope)
        return format_string("permission denied: kernel.yama.ptrace_scope is %ld; run with "
                             "CAP_SYS_PTRACE (sudo), or 'sysctl kernel.yama.ptrace_scope=0'",
                             scope);
    return copy_string(
        "permission denied: it is not dumpable, or a security policy restricts "
        "ptrace; run with CAP_SYS_PTRACE (sudo; in a container, --cap-add SYS_PTRACE)");
}

static void read_auxiliary_vector(struct process *process)
{
    size_t size = 0;
    Elf64_auxv_t *vector = (void *)read_in(process->folder, "auxv", &size);
    for (size_t i = 0; vector && i < size / sizeof *vector; i++) {
        if (vector[i].a_type == AT_PHDR)
            process->program_headers = vector[i].a_un.a_val;
        if (vector[i].a_type == AT_BASE)
            process->loader_base = vector[i].a_un.a_val;
    }
    free(vector);
}

/* Returns 0 or an errno. */
static int open_thread(struct process *process, pid_t thread)
{
    char path[128];
    snprintf(process->folder, sizeof process->folder, "/proc/%d", thread);
    snprintf(path, sizeof path, "%s/mem", process->folder);
    char *maps = read_in(process->folder, "maps", NULL);
    if (!maps)
        return errno;
    process->memory = *maps ? open(path, O_RDONLY | O_CLOEXEC) : -1;
    if (process->memory < 0) {
        int error = *maps ? errno : ESRCH;
        free(maps);
        return error;
    }
    snprintf(path, sizeof path, "%s/pagemap", process->folder);
    process->pagemap = open(path, O_RDONLY | O_CLOEXEC);
    process_set_maps(process, maps);
    read_auxiliary_vector(process);
    return 0;
}

char *process_open(struct process *process, pid_t pid)
{
    *process = (struct process){.pid = pid, .memory = -1, .pagemap = -1};
    int error = open_thread(process, pid);
    /* A process outlives its first thread, whose entry then shows no memory. */
    pid_list threads = error == ESRCH ? process_threads(pid) : (pid_list){0};
    EACH (thread, threads)
        if (error && open_thread(process, *thread) == 0)
            error = 0;
    free(threads.items);
    if (error == EACCES || error == EPERM)
        return explain_denial(pid);
    if (error == ESRCH)
        return copy_string("has no memory: it has exited, or is a kernel thread");
    return error ? copy_string(error == ENOENT ? "no such process" : strerror(error)) : NULL;
}

void process_close(struct process *process)
{
    if (process->memory >= 0)
        close(process->memory);
    if (process->pagemap >= 0)
        close(process->pagemap);
    free(process->maps_text);
    free(process->mappings.items);
}

static int compare_address(const void *key, const void *item)
{
    uint64_t address = *(const uint64_t *)key;
    const struct mapping *mapping = item;
    return address < mapping->start ? -1 : address >= mapping->end;
}

const struct mapping *process_mapping_at(const struct process *process, uint64_t address)
{
    if (!process->mappings.count)
        return NULL;
    return bsearch(&address, process->mappings.items, process->mappings.count,
                   sizeof *process->mappings.items, compare_address);
}

static bool is_device(const char *path)
{
    static const char *const memory[] = {"/dev/shm/", "/dev/hugepages", "/dev/zero"};
    for (size_t i = 0; i < COUNT(memory); i++)
        if (!strncmp(path, memory[i], strlen(memory[i])))
            return false;
    return !strncmp(path, "/dev/", strlen("/dev/"));
}

size_t process_read_some(struct process *process, uint64_t address, void *to, size_t size)
{
    /* Reading a device's registers can do things. */
    const struct mapping *mapping = process_mapping_at(process, address);
    if (!size || (mapping && is_device(mapping->path)))
        return 0;
    ssize_t got = pread(process->memory, to, size, (off_t)address);
    /* A bad address gives an error; only a lost address space gives nothing. */
    process->gone |= got == 0;
    return got < 0 ? 0 : (size_t)got;
}

bool process_read(struct process *process, uint64_t address, void *to, size_t size)
{
    return process_read_some(process, address, to, size) == size;
}

uint64_t process_word(struct process *process, uint64_t address)
{
    uint64_t word = 0;
    return process_read(process, address, &word, sizeof word) ? word : 0;
}

char *process_string(struct process *process, uint64_t address)
{
    enum { STEP = 256 };
    char text[PATH_MAX + 1];
    size_t length = 0, got = STEP;
    for (; got == STEP && length < PATH_MAX && !memchr(text, 0, length); length += got)
        got = process_read_some(process, address + length, text + length, STEP);
    text[length] = '\0';
    return copy_string(text);
}

void process_copied_pages(struct process *process, uint64_t address, size_t count, bool *copied)
{
    static const uint64_t present = 1ULL << 63, swapped = 1ULL << 62, of_file = 1ULL << 61;
    uint64_t *pages = allocate(count, sizeof *pages), first = address / (uint64_t)getpagesize();
    ssize_t got =
        pread(process->pagemap, pages, count * sizeof *pages, (off_t)(first * sizeof *pages));
    for (size_t i = 0; i < count; i++)
        copied[i] = got < (ssize_t)((i + 1) * sizeof *pages) ||
                    (pages[i] & (present | swapped) && !(pages[i] & of_file));
    free(pages);
}

struct accounting {
    uint64_t address;
    bool inside, accounted;
};

/* The kernel counts a private mapping against the process's commit limit from when it is first made
 * writable, and smaps shows that as "ac". */
static bool find_accounting(const char *line, void *argument)
{
    struct accounting *search = argument;
    if (search->inside && !strncmp(line, "VmFlags:", strlen("VmFlags:"))) {
        search->accounted = strstr(line, " ac") != NULL;
        return false;
    }
    struct mapping mapping;
    if (maps_parse_line(line, &mapping))
        search->inside = mapping.start <= search->address && search->address < mapping.end;
    return true;
}

bool process_was_writable(const struct process *process, uint64_t address)
{
    struct accounting search = {address, .accounted = true};
    char path[128];
    snprintf(path, sizeof path, "%s/smaps", process->folder);
    proc_each_line(path, find_accounting, &search);
    return search.accounted;
}

bool process_is_traced(const struct process *process)
{
    char *status = read_in(process->folder, "status", NULL);
    bool traced = status_number(status, "\nTracerPid:") != 0;
    free(status);
    return traced;
}

char *process_variable(const struct process *process, const char *name)
{
    size_t size = 0, length = strlen(name);
    char *all = read_in(process->folder, "environ", &size), *value = NULL;
    for (size_t at = 0; at < size && !value; at += strlen(all + at) + 1)
        if (!strncmp(all + at, name, length) && all[at + length] == '=')
            value = copy_string(all + at + length + 1);
    free(all);
    return value;
}

pid_t process_thread(const struct process *process, pid_t inner)
{
    pid_t found = 0;
    pid_list threads = process_threads(process->pid);
    EACH (thread, threads) {
        char *status = found ? NULL : status_of(*thread);
        long known_as = status_number(status, "\nNSpid:");
        if (status && (known_as ? known_as : *thread) == inner)
            found = *thread;
        free(status);
    }
    free(threads.items);
    return found;
}

void process_descendants(pid_t ancestor, pid_list *found)
{
    pid_list all = process_list();
    long *parents = allocate(all.count, sizeof *parents);
    for (size_t i = 0; i < all.count; i++) {
        char *status = status_of(all.items[i]);
        bool is_zombie =
            status && strstr(status, "\nState:\tZ") && status_number(status, "\nThreads:") <= 1;
        if (!is_zombie && all.items[i] != getpid())
            parents[i] = status_number(status, "\nPPid:");
        free(status);
    }
    size_t next = found->count;
    for (pid_t parent = ancestor; parent; parent = next < found->count ? found->items[next++] : 0) {
        for (size_t i = 0; i < all.count; i++) {
            if (parents[i] == parent) {
                *APPEND(*found) = all.items[i];
                parents[i] = 0;
            }
        }
    }
    free(parents);
    free(all.items);
}
