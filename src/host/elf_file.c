#include "host/elf_file.h"

#include "base/error.h"
#include "host/elf_reader.h"

#include <errno.h>
#include <stdlib.h>
#include <string.h>

/* The bytes at an address, and how many follow. They run on into the next segment if it adjoins in
 * memory and in the file, as after patchelf. */
static char *locate(const struct elf_file *elf, uint64_t address, uint64_t *room)
{
    char *bytes = NULL;
    *room = 0;
    for (size_t i = 0; i < elf->segment_count; i++) {
        const Elf64_Phdr *segment = &elf->segments[i];
        uint64_t offset = address + *room - segment->p_vaddr;
        if (segment->p_type != PT_LOAD || offset >= segment->p_filesz)
            continue;
        char *here = elf->bytes + segment->p_offset + offset;
        if (bytes && here != bytes + *room)
            break;
        bytes = here - *room;
        *room += segment->p_filesz - offset;
    }
    return bytes;
}

static char *span(const struct elf_file *elf, uint64_t address, size_t length)
{
    uint64_t room = 0;
    char *bytes = locate(elf, address, &room);
    return room >= length ? bytes : NULL;
}

bool elf_file_read(const struct elf_file *elf, uint64_t address, void *copy, size_t length)
{
    const char *bytes = span(elf, address, length);
    if (bytes)
        memcpy(copy, bytes, length);
    return bytes != NULL;
}

const char *elf_file_string(const struct elf_file *elf, uint64_t address)
{
    uint64_t room = 0;
    const char *bytes = locate(elf, address, &room);
    return bytes && memchr(bytes, '\0', room) ? bytes : NULL;
}

uint64_t elf_file_tag(const struct elf_file *elf, int64_t tag)
{
    Elf64_Dyn entry;
    for (uint64_t at = elf->dynamic;
         elf_file_read(elf, at, &entry, sizeof entry) && entry.d_tag != DT_NULL; at += sizeof entry)
        if (entry.d_tag == tag)
            return entry.d_un.d_val;
    return 0;
}

static uint32_t word_at(const struct elf_file *elf, uint64_t table, uint64_t index, uint32_t absent)
{
    uint32_t word;
    return elf_file_read(elf, table + index * sizeof word, &word, sizeof word) ? word : absent;
}

/* Only the hash tables say how many symbols there are. GNU's says it by where its last chain ends.
 */
static uint64_t count_symbols(const struct elf_file *elf)
{
    uint64_t table = elf_file_tag(elf, DT_HASH);
    if (table)
        return word_at(elf, table, 1, 0);
    struct {
        uint32_t buckets, first, filter_words, shift;
    } header;
    table = elf_file_tag(elf, DT_GNU_HASH);
    if (!table || !elf_file_read(elf, table, &header, sizeof header))
        return 0;
    uint64_t buckets = table + sizeof header + header.filter_words * sizeof(uint64_t);
    if (!span(elf, buckets, header.buckets * sizeof(uint32_t)))
        return 0;
    uint64_t last = 0;
    for (uint32_t i = 0; i < header.buckets; i++) {
        uint32_t start = word_at(elf, buckets, i, 0);
        last = start > last ? start : last;
    }
    if (last < header.first)
        return header.first;
    while (!(word_at(elf, buckets, header.buckets + last - header.first, 1) & 1))
        last++;
    return last + 1;
}

bool elf_file_symbol(const struct elf_file *elf, const char *name, Elf64_Sym *symbol)
{
    uint64_t symbols = elf_file_tag(elf, DT_SYMTAB), names = elf_file_tag(elf, DT_STRTAB);
    uint64_t count = count_symbols(elf);
    size_t length = strlen(name) + 1;
    for (uint64_t i = 1;
         i < count && elf_file_read(elf, symbols + i * sizeof *symbol, symbol, sizeof *symbol);
         i++) {
        const char *found = span(elf, names + symbol->st_name, length);
        if (found && memcmp(found, name, length) == 0)
            return true;
    }
    return false;
}

/* Fills in the pointers that lead into the object itself. Those that DT_RELR lists hold their
 * value already. */
static int relocate(struct elf_file *elf)
{
    uint64_t table = elf_file_tag(elf, DT_RELA), size = elf_file_tag(elf, DT_RELASZ);
    uint64_t symbols = elf_file_tag(elf, DT_SYMTAB);
    Elf64_Rela entry;
    for (uint64_t at = 0; at < size; at += sizeof entry) {
        if (!elf_file_read(elf, table + at, &entry, sizeof entry))
            return fail(ENOEXEC, "it is damaged: its relocations lie outside it");
        uint64_t type = ELF64_R_TYPE(entry.r_info);
        Elf64_Sym symbol = {0};
        if (type == ELF_ABSOLUTE)
            elf_file_read(elf, symbols + ELF64_R_SYM(entry.r_info) * sizeof symbol, &symbol,
                          sizeof symbol);
        uint64_t value = symbol.st_value + (uint64_t)entry.r_addend;
        char *place = span(elf, entry.r_offset, sizeof value);
        if (place && (type == ELF_RELATIVE || type == ELF_ABSOLUTE))
            memcpy(place, &value, sizeof value);
    }
    return 0;
}

/* Puts a failure of the reader's into words. */
static int explain(const struct elf_reader *reader, int status)
{
    if (status == -ENODATA)
        return fail(ENOEXEC, "it is cut short at %lld bytes", (long long)reader->about.st_size);
    if (reader->problem)
        return fail(ENOEXEC, "it is not a plugin: %s", reader->problem);
    return fail(-status, "%s", strerror(-status));
}

static int read_contents(struct elf_file *elf, const struct elf_reader *reader)
{
    uint64_t end = 0;
    for (size_t i = 0; i < elf->segment_count; i++) {
        Elf64_Phdr *segment = &elf->segments[i];
        int status = elf_reader_segment(reader, i, segment);
        if (status < 0)
            return explain(reader, status);
        if (segment->p_type == PT_DYNAMIC)
            elf->dynamic = segment->p_vaddr;
        if (segment->p_type != PT_LOAD)
            continue;
        if (!elf_reader_holds(reader, segment->p_offset, segment->p_filesz))
            return explain(reader, -ENODATA);
        if (segment->p_offset + segment->p_filesz > end)
            end = segment->p_offset + segment->p_filesz;
    }
    if (!end || !elf->dynamic)
        return fail(ENOEXEC, "it is not a plugin: it has no dynamic section");
    elf->bytes = malloc(end);
    if (!elf->bytes)
        return fail_with(ENOMEM, "out of memory");
    int status = elf_reader_read(reader, 0, elf->bytes, end);
    return status < 0 ? explain(reader, status) : relocate(elf);
}

static int read_file(struct elf_file *elf, const struct elf_reader *reader)
{
    const Elf64_Ehdr *header = &reader->header;
    if (header->e_type != ET_DYN || !header->e_phnum || header->e_phentsize != sizeof(Elf64_Phdr))
        return fail(ENOEXEC, "it is not a plugin: not a shared object");
    elf->segments = calloc(header->e_phnum, sizeof(Elf64_Phdr));
    if (!elf->segments)
        return fail_with(ENOMEM, "out of memory");
    elf->segment_count = header->e_phnum;
    return read_contents(elf, reader);
}

int elf_file_open(struct elf_file *elf, const char *path)
{
    struct elf_reader reader;
    *elf = (struct elf_file){0};
    int status = elf_reader_open(&reader, path);
    status = status < 0 ? explain(&reader, status) : read_file(elf, &reader);
    elf_reader_close(&reader);
    return status;
}

void elf_file_free(struct elf_file *elf)
{
    free(elf->bytes);
    free(elf->segments);
    *elf = (struct elf_file){0};
}
