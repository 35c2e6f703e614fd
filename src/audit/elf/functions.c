#include "audit/elf/functions.h"

#include <stdlib.h>
#include <string.h>

#include "audit/elf/dynamic.h"
#include "audit/elf/symbols.h"
#include "audit/output/memory.h"
#include "decoder/search.h"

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

struct finder {
    struct search search;
    const struct image *image;
    uint64_t to_address; /* from an offset in the file, for this segment */
    system_call_list calls;
};

static uint64_t address_of(const struct finder *finder, const uint8_t *code)
{
    return code ? (uint64_t)(code - finder->image->bytes) + finder->to_address : 0;
}

static void add_call(struct search *search, const struct code *code, const struct found_call *found)
{
    struct finder *finder = (struct finder *)search;
    const struct image *image = finder->image;
    const char *trouble = NULL;
    if (symbol_named(image, "_cgo_topofstack"))
        trouble = "it is Go's";
    else if (!found->function)
        trouble = "the code around it cannot be decoded";
    else if (!found->run && !search_padding(search->cpu, code, found->call, code->start))
        trouble = "there is no room for a jump near it";
    *APPEND(finder->calls) = (struct system_call_site){
        found->number < 0 ? "syscall" : system_call_name(image->cpu, (uint32_t)found->number),
        address_of(finder, found->call),
        address_of(finder, found->run ? found->run : found->tight_run), trouble};
}

static struct frames frames_of(const struct image *image, uint64_t to_address)
{
    const Elf64_Phdr *index = image_segment(image, PT_GNU_EH_FRAME);
    const Elf64_Phdr *holder = index ? image_segment_at(image, index->p_vaddr) : NULL;
    const uint8_t *table = holder ? image_bytes(image, index->p_vaddr, 1) : NULL;
    const uint8_t *start = table ? image_bytes(image, holder->p_vaddr, holder->p_filesz) : NULL;
    if (!start || table < start || table >= start + holder->p_filesz)
        return (struct frames){0};
    return (struct frames){start, table, start + holder->p_filesz,
                           holder->p_vaddr - holder->p_offset - to_address};
}

struct code code_of_segment(const struct image *image, const Elf64_Phdr *segment)
{
    const uint8_t *start = image->bytes + segment->p_offset;
    return (struct code){start, start + segment->p_filesz,
                         frames_of(image, segment->p_vaddr - segment->p_offset)};
}

system_call_list find_system_calls(const struct image *image)
{
    struct numbers wanted = {0};
    for (const struct system_call *call = image->cpu->system_calls; call->name; call++)
        numbers_add(&wanted, call->number);
    struct finder finder = {
        {image->cpu->instructions, &wanted, .found = add_call,
         .only_constants = dynamic_is_libc(image) || dynamic_is_named(image, "libpthread.so.0")},
        image};
    EACH (segment, image->segments) {
        if (segment->p_type != PT_LOAD || !(segment->p_flags & PF_X) || !segment->p_filesz)
            continue;
        finder.to_address = segment->p_vaddr - segment->p_offset;
        struct code code = code_of_segment(image, segment);
        code_each_section(&code, image->bytes, image->size, search_code, &finder.search);
    }
    return finder.calls;
}

bool releases_only_its_own(const struct image *image)
{
    return dynamic_is_named(image, "liburing*") || dynamic_is_reltap(image);
}
