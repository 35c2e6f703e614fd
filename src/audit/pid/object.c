#include "audit/pid/object.h"

#include <inttypes.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>

#include "audit/elf/symbols.h"

/* Headers in a process's memory may say anything. */
static const uint64_t largest_copy = 1ULL << 32;

static const struct mapping *first_mapping(const struct process *process,
                                           const struct mapping *mapping, uint64_t floor)
{
    const struct mapping *first = mapping;
    for (const struct mapping *each = mapping; each > process->mappings.items;) {
        if ((--each)->start < floor)
            break;
        if (each->inode == mapping->inode && each->offset == 0)
            first = each;
    }
    return first;
}

/* Frees `path`. Another file may stand under the name by now, or in our mount namespace. */
static bool open_if_same(struct object *object, const struct mapping *mapping, char *path)
{
    struct stat status;
    bool opened = stat(path, &status) == 0 && status.st_ino == mapping->inode &&
                  image_open(&object->image, path);
    if (!opened)
        image_close(&object->image);
    free(path);
    return opened;
}

static bool open_file(struct object *object, const struct process *process,
                      const struct mapping *mapping)
{
    const char *folder = process->folder;
    /* map_files reaches any file, but only with privileges. */
    return mapping->inode &&
           (open_if_same(object, mapping, format_string("%s/root%s", folder, mapping->path)) ||
            open_if_same(object, mapping,
                         format_string("%s/map_files/%" PRIx64 "-%" PRIx64, folder, mapping->start,
                                       mapping->end)) ||
            open_if_same(object, mapping, copy_string(mapping->path)) ||
            open_if_same(object, mapping, format_string("%s/exe", folder)));
}

static uint64_t bias_of(const Elf64_Phdr *first_load, uint64_t start)
{
    return first_load ? start - (first_load->p_vaddr - first_load->p_offset) : 0;
}

/* Makes a file of the segments as they lie in memory. The tables that we need are read-only. */
static bool open_copy(struct object *object, struct process *process, uint64_t start)
{
    Elf64_Ehdr header;
    Elf64_Phdr segments[64];
    if (!process_read(process, start, &header, sizeof header) || header.e_phnum > COUNT(segments) ||
        !process_read(process, start + header.e_phoff, segments, header.e_phnum * sizeof *segments))
        return false;
    struct image outline = {.segments = {segments, header.e_phnum}};
    uint64_t bias = bias_of(image_segment(&outline, PT_LOAD), start), size = sizeof header;
    for (Elf64_Phdr *segment = segments; segment < segments + header.e_phnum; segment++) {
        segment->p_offset = bias + segment->p_vaddr - start;
        uint64_t end = segment->p_offset + segment->p_filesz;
        if (segment->p_type != PT_LOAD || !segment->p_filesz)
            continue;
        if (end < segment->p_offset || end > largest_copy ||
            !process_mapping_at(process, start + end - 1))
            return false;
        size = end > size ? end : size;
    }
    header.e_phoff = (size + 7) & ~7ULL;
    header.e_shoff = header.e_shnum = header.e_shstrndx = 0;
    uint8_t *copy = object->copy = allocate(header.e_phoff + sizeof segments, 1);
    EACH (segment, outline.segments)
        if (segment->p_type == PT_LOAD && segment->p_filesz)
            process_read_some(process, start + segment->p_offset, copy + segment->p_offset,
                              segment->p_filesz);
    memcpy(copy, &header, sizeof header);
    memcpy(copy + header.e_phoff, segments, header.e_phnum * sizeof *segments);
    return image_open_memory(&object->image, copy, header.e_phoff + sizeof segments, bias);
}

bool object_open(struct object *object, struct process *process, uint64_t address, uint64_t floor)
{
    const struct mapping *mapping = process_mapping_at(process, address);
    object->path = mapping ? mapping->path : "";
    if (!mapping)
        return false;
    uint64_t start = first_mapping(process, mapping, floor)->start;
    if (!open_file(object, process, mapping) && !open_copy(object, process, start)) {
        image_close(&object->image);
        return false;
    }
    object->bias = bias_of(image_segment(&object->image, PT_LOAD), start);
    return true;
}

void object_close(struct object *object)
{
    image_close(&object->image);
    free(object->copy);
    free(object->loaded_as);
    free(object->needs.items);
}

bool object_is_vdso(const struct object *object)
{
    return !strcmp(object->path, "[vdso]");
}

uint64_t object_symbol(const struct object *object, const char *name)
{
    const Elf64_Sym *symbol = symbol_named(&object->image, name);
    return symbol ? object->bias + symbol->st_value : 0;
}
