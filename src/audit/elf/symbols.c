#include "audit/elf/symbols.h"

#include <string.h>

#include "audit/elf/functions.h"

const char *string_at(const struct symbol_table *table, uint64_t offset)
{
    return offset < table->strings_size ? table->strings + offset : "";
}

const char *symbol_name(const struct image *image, uint32_t index)
{
    return index ? string_at(&image->symbols, image->symbols.items[index].st_name) : "";
}

const char *symbol_version(const struct image *image, uint32_t index)
{
    if (!index || !image->version_indexes)
        return NULL;
    size_t version = image->version_indexes[index] & VERSION_INDEX;
    return version < image->version_names.count ? image->version_names.items[version] : NULL;
}

bool symbol_defines_function(const Elf64_Sym *symbol)
{
    unsigned type = ELF64_ST_TYPE(symbol->st_info);
    return symbol->st_shndx != SHN_UNDEF && (type == STT_FUNC || type == STT_GNU_IFUNC);
}

const Elf64_Sym *symbol_named(const struct image *image, const char *name)
{
    EACH (symbol, image->symbols)
        if (symbol->st_shndx != SHN_UNDEF &&
            !strcmp(string_at(&image->symbols, symbol->st_name), name))
            return symbol;
    return NULL;
}

static const Elf_Data *section_data(const struct image *image, size_t index, Elf_Type type)
{
    const Elf_Data *data = elf_getdata(elf_getscn(image->elf, index), NULL);
    return data && data->d_buf && data->d_size && data->d_type == type ? data : NULL;
}

struct symbol_table symbols_unstripped(const struct image *image)
{
    if (image->header->e_shoff % sizeof(Elf64_Xword))
        return (struct symbol_table){0};
    for (Elf_Scn *section = NULL; (section = elf_nextscn(image->elf, section));) {
        const Elf64_Shdr *header = elf64_getshdr(section);
        if (!header || header->sh_type != SHT_SYMTAB || header->sh_offset % sizeof(Elf64_Xword))
            continue;
        const Elf_Data *symbols = section_data(image, elf_ndxscn(section), ELF_T_SYM);
        const Elf_Data *strings = section_data(image, header->sh_link, ELF_T_BYTE);
        if (symbols && strings && !((const char *)strings->d_buf)[strings->d_size - 1])
            return (struct symbol_table){symbols->d_buf, symbols->d_size / sizeof(Elf64_Sym),
                                         strings->d_buf, strings->d_size};
    }
    return (struct symbol_table){0};
}

/* Lower is better: munmap before __munmap, and mmap before mmap64. */
static size_t obscurity(const char *name)
{
    return (is_memory_function(name) ? 0 : 1000) + 100 * strspn(name, "_") + strlen(name);
}

static const char *function_in(struct symbol_table table, uint64_t address, uint64_t *start)
{
    const char *best = NULL;
    EACH (symbol, table) {
        if (address != symbol->st_value && address - symbol->st_value >= symbol->st_size)
            continue;
        const char *name = string_at(&table, symbol->st_name);
        if (symbol_defines_function(symbol) && (!best || obscurity(name) < obscurity(best))) {
            best = name;
            *start = symbol->st_value;
        }
    }
    return best;
}

const char *function_at(const struct image *image, uint64_t address, uint64_t *start)
{
    const char *name = function_in(image->symbols, address, start);
    return name ? name : function_in(symbols_unstripped(image), address, start);
}
