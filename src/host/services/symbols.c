#include "host/services/symbols.h"

#include "host/services/memory.h"

#include <string.h>

/* Functions are hashed by the granule in which they start. */
enum { GRANULE_BITS = 10, MAX_FUNCTION_BYTES = 1 << 26 };

void *section_copy(reltap_pool *pool, const struct elf_reader *reader, const Elf64_Shdr *section)
{
    if (!elf_reader_holds(reader, section->sh_offset, section->sh_size))
        return NULL;
    char *copy = memory_allocate(pool, section->sh_size + 1);
    if (copy && elf_reader_read(reader, section->sh_offset, copy, section->sh_size) == 0)
        return copy;
    memory_free(pool, copy);
    return NULL;
}

static bool make_index(struct symbols *symbols, reltap_pool *pool, uint32_t count,
                       uint64_t name_bytes)
{
    if (!symbols->entries || !symbols->names ||
        !(symbols->buckets = memory_allocate(pool, sizeof(uint32_t[2]) * count)))
        return false;
    symbols->following = symbols->buckets + count;
    symbols->count = count;
    for (uint32_t i = 1; i < count; i++) {
        const Elf64_Sym *entry = &symbols->entries[i];
        if (ELF64_ST_TYPE(entry->st_info) != STT_FUNC || entry->st_shndx == SHN_UNDEF ||
            entry->st_name >= name_bytes || entry->st_size > MAX_FUNCTION_BYTES)
            continue;
        uint32_t *bucket = &symbols->buckets[(entry->st_value >> GRANULE_BITS) % count];
        symbols->following[i] = *bucket;
        *bucket = i;
        symbols->longest = entry->st_size > symbols->longest ? entry->st_size : symbols->longest;
    }
    char *end = symbols->names + name_bytes;
    for (char *version = symbols->names; (version = memchr(version, '@', (size_t)(end - version)));)
        *version = '\0';
    return true;
}

bool symbols_read(struct symbols *symbols, reltap_pool *pool, const struct elf_reader *reader,
                  uint32_t type)
{
    Elf64_Shdr table = {0}, names;
    for (size_t i = 0; table.sh_type != type; i++)
        if (elf_reader_section(reader, i, &table) < 0)
            return false;
    if (elf_reader_section(reader, table.sh_link, &names) < 0)
        return false;
    symbols->entries = section_copy(pool, reader, &table);
    symbols->names = section_copy(pool, reader, &names);
    return make_index(symbols, pool, (uint32_t)(table.sh_size / sizeof(Elf64_Sym)), names.sh_size);
}

void symbols_copy(struct symbols *symbols, reltap_pool *pool, const struct image *image)
{
    uint32_t count = image_symbol_count(image);
    size_t last_name = 0;
    if (!count)
        return;
    for (const Elf64_Sym *entry = image->symbols; entry < image->symbols + count; entry++)
        last_name = entry->st_name > last_name ? entry->st_name : last_name;
    size_t name_bytes = last_name + strlen(image->strings + last_name) + 1;
    if ((symbols->entries = memory_allocate(pool, count * sizeof(Elf64_Sym))))
        memcpy(symbols->entries, image->symbols, count * sizeof(Elf64_Sym));
    if ((symbols->names = memory_allocate(pool, name_bytes)))
        memcpy(symbols->names, image->strings, name_bytes);
    make_index(symbols, pool, count, name_bytes);
}

/* Of several names for one function, the plainest: strdup and not __strdup. */
static const char *plainer(const char *one, const char *other)
{
    return one && strspn(one, "_") <= strspn(other, "_") ? one : other;
}

const char *symbols_find(const struct symbols *symbols, uint64_t address)
{
    const char *name = NULL;
    uint64_t granule = address >> GRANULE_BITS, reach = (symbols->longest >> GRANULE_BITS) + 1;
    for (uint64_t back = 0; symbols->count && !name && back <= reach; back++)
        for (uint32_t i = symbols->buckets[(granule - back) % symbols->count]; i;
             i = symbols->following[i])
            if (address - symbols->entries[i].st_value < symbols->entries[i].st_size)
                name = plainer(name, symbols->names + symbols->entries[i].st_name);
    return name;
}
