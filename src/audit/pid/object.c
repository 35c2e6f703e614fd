#include "audit/pid/object.h"

#include <inttypes.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>

#include "audit/elf/symbols.h"

/* Headers in a process's memory may say anything. */
static const uint64_t largest_copy = 1ULL << 32;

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

/* Finds the load bias from the place in the file that `mapping` shows at `address`. */
static bool find_bias(const struct image *image, const struct mapping *mapping, uint64_t address,
                      uint64_t *bias)
{
    uint64_t offset = mapping->offset + (address - mapping->start);
    EACH (segment, image->segments) {
        if (segment->p_type == PT_LOAD && offset - segment->p_offset < segment->p_filesz) {
            *bias = address - (segment->p_vaddr + (offset - segment->p_offset));
            return true;
        }
    }
    return false;
}

/* Makes a file of the segments as they lie in memory, if the ELF header of the object that holds
 * `address` is at `start`. The tables that we need are read-only. */
static bool copy_from(struct object *object, struct process *process, uint64_t start,
                      uint64_t address)
{
    Elf64_Ehdr header;
    Elf64_Phdr segments[64];
    if (!process_read(process, start, &header, sizeof header) || header.e_phnum > COUNT(segments) ||
        !process_read(process, start + header.e_phoff, segments, header.e_phnum * sizeof *segments))
        return false;
    struct image outline = {.segments = {segments, header.e_phnum}};
    const Elf64_Phdr *first = image_segment(&outline, PT_LOAD);
    if (!first)
        return false;
    const struct mapping *mapping = process_mapping_at(process, address);
    uint64_t bias = start - (first->p_vaddr - first->p_offset), shown = 0, size = sizeof header;
    if (mapping->inode && (!find_bias(&outline, mapping, address, &shown) || shown != bias))
        return false;
    object->bias = bias;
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

/* Several segments of a small file may each map its first page, so each is tried, nearest first. */
static bool open_copy(struct object *object, struct process *process, uint64_t address)
{
    const struct mapping *mapping = process_mapping_at(process, address);
    for (const struct mapping *each = mapping + 1; each > process->mappings.items;) {
        if ((--each)->inode != mapping->inode || each->offset)
            continue;
        bool copied = copy_from(object, process, each->start, address);
        if (object->copy || !mapping->inode)
            return copied;
    }
    return false;
}

bool object_open(struct object *object, struct process *process, uint64_t address)
{
    const struct mapping *mapping = process_mapping_at(process, address);
    object->path = mapping ? mapping->path : "";
    if (!mapping)
        return false;
    object->inode = mapping->inode;
    bool opened = open_file(object, process, mapping)
                      ? find_bias(&object->image, mapping, address, &object->bias)
                      : open_copy(object, process, address);
    if (!opened)
        image_close(&object->image);
    return opened;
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

struct data_words object_read_data(const struct object *object, struct process *process,
                                   const Elf64_Phdr *segment)
{
    if (segment->p_type != PT_LOAD || !(segment->p_flags & PF_W) || !segment->p_filesz)
        return (struct data_words){0};
    struct data_words data = {(object->bias + segment->p_vaddr) & ~7ULL,
                              allocate(segment->p_filesz, 1), 0};
    data.count = process_read_some(process, data.address, data.items, segment->p_filesz) / 8;
    return data;
}

bool object_has_code_at(const struct object *object, uint64_t address)
{
    return image_is_code(&object->image, address - object->bias);
}
