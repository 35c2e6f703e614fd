#include "host/elf_file.h"

#include "base/error.h"

#include <errno.h>
#include <fcntl.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

#if defined(__x86_64__)
enum { MACHINE = EM_X86_64, RELATIVE = R_X86_64_RELATIVE, ABSOLUTE = R_X86_64_64 };
#elif defined(__aarch64__)
enum { MACHINE = EM_AARCH64, RELATIVE = R_AARCH64_RELATIVE, ABSOLUTE = R_AARCH64_ABS64 };
#else
#error "add this CPU's ELF numbers"
#endif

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
        if (type == ABSOLUTE)
            elf_file_read(elf, symbols + ELF64_R_SYM(entry.r_info) * sizeof symbol, &symbol,
                          sizeof symbol);
        uint64_t value = symbol.st_value + (uint64_t)entry.r_addend;
        char *place = span(elf, entry.r_offset, sizeof value);
        if (place && (type == RELATIVE || type == ABSOLUTE))
            memcpy(place, &value, sizeof value);
    }
    return 0;
}

struct source {
    int descriptor;
    uint64_t size;
};

static int check_extent(const struct source *source, uint64_t offset, uint64_t length)
{
    if (offset <= source->size && length <= source->size - offset)
        return 0;
    return fail(ENOEXEC, "it is cut short at %llu bytes", (unsigned long long)source->size);
}

/* Not mmap: a file that shrank meanwhile would kill the process. */
static int read_part(const struct source *source, uint64_t offset, void *copy, size_t length)
{
    for (size_t done = 0; done < length;) {
        ssize_t got =
            pread(source->descriptor, (char *)copy + done, length - done, (off_t)(offset + done));
        if (got == 0)
            return check_extent(source, UINT64_MAX, 0);
        if (got < 0 && errno != EINTR)
            return fail(errno, "%s", strerror(errno));
        done += got > 0 ? (size_t)got : 0;
    }
    return 0;
}

static int read_header(const struct source *source, Elf64_Ehdr *header)
{
    int status =
        read_part(source, 0, header, source->size < sizeof *header ? source->size : sizeof *header);
    if (status < 0)
        return status;
    if (memcmp(header->e_ident, ELFMAG, SELFMAG) != 0)
        return fail(ENOEXEC, "it is not a plugin: not an ELF file");
    if (source->size < sizeof *header)
        return check_extent(source, 0, sizeof *header);
    if (header->e_ident[EI_CLASS] != ELFCLASS64 || header->e_ident[EI_DATA] != ELFDATA2LSB ||
        header->e_machine != MACHINE)
        return fail(ENOEXEC, "it was built for another kind of processor");
    if (header->e_type != ET_DYN || !header->e_phnum || header->e_phentsize != sizeof(Elf64_Phdr))
        return fail(ENOEXEC, "it is not a plugin: not a shared object");
    /* Section headers are not needed, but they come last, so they show any cut. */
    status = check_extent(source, header->e_shoff, (uint64_t)header->e_shnum * header->e_shentsize);
    return status < 0 ? status
                      : check_extent(source, header->e_phoff, header->e_phnum * sizeof(Elf64_Phdr));
}

static int read_contents(struct elf_file *elf, const struct source *source)
{
    uint64_t end = 0;
    for (size_t i = 0; i < elf->segment_count; i++) {
        const Elf64_Phdr *segment = &elf->segments[i];
        if (segment->p_type == PT_DYNAMIC)
            elf->dynamic = segment->p_vaddr;
        if (segment->p_type != PT_LOAD)
            continue;
        if (check_extent(source, segment->p_offset, segment->p_filesz) < 0)
            return -ENOEXEC;
        if (segment->p_offset + segment->p_filesz > end)
            end = segment->p_offset + segment->p_filesz;
    }
    if (!end || !elf->dynamic)
        return fail(ENOEXEC, "it is not a plugin: it has no dynamic section");
    elf->bytes = malloc(end);
    if (!elf->bytes)
        return fail_with(ENOMEM, "out of memory");
    int status = read_part(source, 0, elf->bytes, end);
    return status < 0 ? status : relocate(elf);
}

static int read_file(struct elf_file *elf, int descriptor)
{
    struct stat about;
    if (fstat(descriptor, &about) != 0 || !S_ISREG(about.st_mode))
        return fail(ENOEXEC, "it is not a plugin: not a regular file");
    struct source source = {descriptor, (uint64_t)about.st_size};
    Elf64_Ehdr header = {0};
    int status = read_header(&source, &header);
    if (status < 0)
        return status;
    elf->segments = calloc(header.e_phnum, sizeof(Elf64_Phdr));
    if (!elf->segments)
        return fail_with(ENOMEM, "out of memory");
    elf->segment_count = header.e_phnum;
    status = read_part(&source, header.e_phoff, elf->segments, header.e_phnum * sizeof(Elf64_Phdr));
    return status < 0 ? status : read_contents(elf, &source);
}

int elf_file_open(struct elf_file *elf, const char *path)
{
    *elf = (struct elf_file){0};
    /* O_NONBLOCK: opening a FIFO would wait for a writer. */
    int descriptor = open(path, O_RDONLY | O_CLOEXEC | O_NONBLOCK | O_NOCTTY);
    if (descriptor < 0)
        return fail(errno, "%s", strerror(errno));
    int status = read_file(elf, descriptor);
    close(descriptor);
    return status;
}

void elf_file_free(struct elf_file *elf)
{
    free(elf->bytes);
    free(elf->segments);
    *elf = (struct elf_file){0};
}
