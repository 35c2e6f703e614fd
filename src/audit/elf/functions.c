#include "audit/elf/functions.h"

#include <stdlib.h>
#include <string.h>

#include "audit/output/memory.h"

static int compare_name(const void *name, const void *entry)
{
    return strcmp(name, *(const char *const *)entry);
}

bool is_allocation_operator(const char *name)
{
    static const char *const stems[] = {"_Znwm", "_Znam", "_ZdlPvm", "_ZdaPvm", "_ZdlPv", "_ZdaPv"};
    static const char aligned[] = "St11align_val_t";
    for (size_t i = 0; i < COUNT(stems); i++) {
        if (strncmp(name, stems[i], strlen(stems[i])) != 0)
            continue;
        name += strlen(stems[i]);
        if (!strncmp(name, aligned, strlen(aligned)))
            name += strlen(aligned);
        return !*name || !strcmp(name, "RKSt9nothrow_t");
    }
    return false;
}

bool is_memory_function(const char *name)
{
    static const char *const sorted[] = {"aligned_alloc",
                                         "brk",
                                         "calloc",
                                         "fallocate",
                                         "fallocate64",
                                         "free",
                                         "free_aligned_sized",
                                         "free_sized",
                                         "ftruncate",
                                         "ftruncate64",
                                         "madvise",
                                         "malloc",
                                         "memalign",
                                         "mmap",
                                         "mmap64",
                                         "mremap",
                                         "munmap",
                                         "posix_madvise",
                                         "posix_memalign",
                                         "process_madvise",
                                         "pvalloc",
                                         "realloc",
                                         "reallocarray",
                                         "remap_file_pages",
                                         "sbrk",
                                         "shmat",
                                         "shmdt",
                                         "syscall",
                                         "truncate",
                                         "truncate64",
                                         "valloc"};
    if (name[0] == '_')
        return name[1] == 'Z' && (name[2] == 'n' || name[2] == 'd') && is_allocation_operator(name);
    return bsearch(name, sorted, COUNT(sorted), sizeof *sorted, compare_name) != NULL;
}

const char *function_family(const char *name)
{
    static const char *const families[] = {"mmap", "truncate", "ftruncate", "fallocate"};
    for (size_t i = 0; i < COUNT(families); i++) {
        size_t length = strlen(families[i]);
        if (!strncmp(name, families[i], length) && !strcmp(name + length, "64"))
            return families[i];
    }
    return name;
}

const char *system_call_name(const struct cpu *cpu, uint32_t number)
{
    const struct system_call *call = cpu->system_calls;
    while (call->name && call->number != number)
        call++;
    return call->name;
}

system_call_list find_system_calls(const struct image *image)
{
    system_call_list calls = {0};
    EACH (segment, image->segments) {
        if (segment->p_type != PT_LOAD || !(segment->p_flags & PF_X) || !segment->p_filesz)
            continue;
        const uint8_t *code = image->bytes + segment->p_offset;
        uint32_t number = 0;
        for (size_t at = 0;
             image->cpu->idioms->next_system_call(code, segment->p_filesz, &at, &number); at++) {
            const char *name = system_call_name(image->cpu, number);
            if (name)
                *APPEND(calls) = (struct system_call_site){name, segment->p_vaddr + at};
        }
    }
    return calls;
}
