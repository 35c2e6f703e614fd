#include "host/services/symbols.h"

#include "base/sys.h"
#include "host/elf_reader.h"
#include "host/services/memory.h"

#include <string.h>

/* Functions are hashed by the granule in which they start. */
enum { GRANULE_BITS = 10, MAX_FUNCTION_BYTES = 1 << 26 };

/* It is complete before it is pushed onto the list, and never changes afterwards. */
struct symbol_file {
    struct symbol_file *next;
    const Elf64_Sym *symbols;
    const char *names;
    uint32_t count;      /* of symbols and of buckets; 0 if the file could not be read */
    uint32_t *buckets;   /* a symbol's index, or 0 */
    uint32_t *following; /* for each symbol, the next in its bucket */
    uint64_t longest;    /* the size of the largest function */
    char path[];
};

/* A NUL follows the copy. */
static void *read_section(reltap_pool *pool, const struct elf_reader *reader,
                          const Elf64_Shdr *section)
{
    if (!elf_reader_holds(reader, section->sh_offset, section->sh_size))
        return NULL;
    char *copy = memory_allocate(pool, section->sh_size + 1);
    if (copy && elf_reader_read(reader, section->sh_offset, copy, section->sh_size) == 0)
        return copy;
    memory_free(pool, copy);
    return NULL;
}

static void read_table(struct symbol_file *file, reltap_pool *pool, const struct elf_reader *reader,
                       const Elf64_Shdr *table, const Elf64_Shdr *names)
{
    uint32_t count = (uint32_t)(table->sh_size / sizeof(Elf64_Sym));
    if (!(file->symbols = read_section(pool, reader, table)) ||
        !(file->names = read_section(pool, reader, names)) ||
        !(file->buckets = memory_allocate(pool, sizeof(uint32_t[2]) * count)))
        return;
    file->following = file->buckets + count;
    file->count = count;
    for (uint32_t i = 1; i < count; i++) {
        const Elf64_Sym *symbol = &file->symbols[i];
        if (ELF64_ST_TYPE(symbol->st_info) != STT_FUNC || symbol->st_shndx == SHN_UNDEF ||
            symbol->st_name >= names->sh_size || symbol->st_size > MAX_FUNCTION_BYTES)
            continue;
        uint32_t *bucket = &file->buckets[(symbol->st_value >> GRANULE_BITS) % count];
        file->following[i] = *bucket;
        *bucket = i;
        file->longest = symbol->st_size > file->longest ? symbol->st_size : file->longest;
    }
}

/* The full table, or in a stripped file the dynamic one. */
static void read_symbols(struct symbol_file *file, reltap_pool *pool,
                         const struct elf_reader *reader)
{
    Elf64_Shdr section, table = {0}, names;
    for (size_t i = 0; elf_reader_section(reader, i, &section) == 0; i++)
        if (section.sh_type == SHT_SYMTAB || (section.sh_type == SHT_DYNSYM && !table.sh_type))
            table = section;
    if (table.sh_type && elf_reader_section(reader, table.sh_link, &names) == 0)
        read_table(file, pool, reader, &table, &names);
}

static struct symbol_file *add_file(reltap_pool *pool, struct symbol_file **files, const char *path)
{
    struct symbol_file *file = memory_allocate(pool, sizeof *file + strlen(path) + 1);
    if (!file)
        return NULL;
    memcpy(file->path, path, strlen(path));
    struct elf_reader reader;
    if (elf_reader_open(&reader, path) == 0)
        read_symbols(file, pool, &reader);
    elf_reader_close(&reader);
    while (!CAS(*files, &file->next, file))
        ;
    return file;
}

/* Of several names for one function, the plainest: strdup and not __strdup. */
static const char *plainer(const char *one, const char *other)
{
    return one && strspn(one, "_") <= strspn(other, "_") ? one : other;
}

const char *symbols_find(reltap_pool *pool, struct symbol_file **files, const char *path,
                         uint64_t address)
{
    const struct symbol_file *file = LOAD(*files, ACQUIRE);
    while (file && strcmp(file->path, path) != 0)
        file = file->next;
    if ((!file && !(file = add_file(pool, files, path))) || !file->count)
        return NULL;
    const char *name = NULL;
    uint64_t granule = address >> GRANULE_BITS;
    for (uint64_t back = 0; !name && back <= (file->longest >> GRANULE_BITS) + 1; back++)
        for (uint32_t i = file->buckets[(granule - back) % file->count]; i; i = file->following[i])
            if (address - file->symbols[i].st_value < file->symbols[i].st_size)
                name = plainer(name, file->names + file->symbols[i].st_name);
    return name;
}
