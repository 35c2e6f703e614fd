#include "audit/elf/dynamic.h"

#include <fnmatch.h>

#include "audit/elf/symbols.h"

/* Older headers lack these. */
enum { TAG_RELRSZ = 35, TAG_RELR = 36 };

static bool damaged(struct image *image, const char *cause)
{
    return image_fail(image, IMAGE_BROKEN, cause);
}

const Elf64_Dyn *dynamic_entry(const struct image *image, int64_t tag)
{
    EACH (entry, image->dynamic)
        if (entry->d_tag == tag)
            return entry;
    return NULL;
}

uint64_t dynamic_value(const struct image *image, int64_t tag)
{
    const Elf64_Dyn *entry = dynamic_entry(image, tag);
    return entry ? entry->d_un.d_val : 0;
}

const char *dynamic_string(const struct image *image, int64_t tag)
{
    const Elf64_Dyn *entry = dynamic_entry(image, tag);
    return entry ? string_at(&image->symbols, entry->d_un.d_val) : NULL;
}

bool dynamic_is_named(const struct image *image, const char *glob)
{
    const char *soname = dynamic_string(image, DT_SONAME);
    return soname && fnmatch(glob, soname, 0) == 0;
}

bool dynamic_is_libc(const struct image *image)
{
    return dynamic_is_named(image, "libc.so.6") || dynamic_is_named(image, "ld-linux-*");
}

bool dynamic_is_reltap(const struct image *image)
{
    return dynamic_is_named(image, "libreltap[.-]*");
}

/* glibc adds the load bias to the entries for these tables, if the dynamic section is writable. */
static bool is_relocated(const struct image *image, int64_t tag)
{
    static const int64_t tags[] = {DT_HASH,   DT_GNU_HASH, DT_STRTAB, DT_SYMTAB,
                                   DT_VERSYM, DT_RELA,     DT_JMPREL, TAG_RELR};
    for (size_t i = 0; i < COUNT(tags); i++)
        if (tag == tags[i])
            return image_segment(image, PT_DYNAMIC)->p_flags & PF_W;
    return false;
}

static uint64_t dynamic_address(const struct image *image, int64_t tag)
{
    uint64_t address = dynamic_value(image, tag);
    return address && is_relocated(image, tag) ? address - image->dynamic_bias : address;
}

static bool read_strings(struct image *image)
{
    uint64_t size = dynamic_value(image, DT_STRSZ);
    const uint8_t *strings = image_bytes(image, dynamic_address(image, DT_STRTAB), size);
    if (size && (!strings || strings[size - 1]))
        return damaged(image, "the string table is out of range");
    image->symbols.strings = (const char *)strings;
    image->symbols.strings_size = size;
    EACH (entry, image->dynamic) {
        if (entry->d_tag != DT_NEEDED && entry->d_tag != DT_FILTER && entry->d_tag != DT_AUXILIARY)
            continue;
        if (entry->d_un.d_val >= size)
            return damaged(image, "a needed library's name is out of range");
        *APPEND(image->needed) =
            (struct need){string_at(&image->symbols, entry->d_un.d_val), entry->d_tag};
    }
    return true;
}

static void add_relocation(struct image *image, const Elf64_Rela *relocation)
{
    enum slot_type type = 0;
    while (type < SLOT_TYPES &&
           image->cpu->relocations[type].number != ELF64_R_TYPE(relocation->r_info))
        type++;
    uint32_t symbol = type == SLOT_IFUNC ? 0 : ELF64_R_SYM(relocation->r_info);
    if (type == SLOT_TYPES || (type != SLOT_IFUNC && !symbol))
        return;
    uint64_t addend = (uint64_t)relocation->r_addend;
    bool ignored = image->cpu->got_ignores_addends && (type == SLOT_JUMP || type == SLOT_GLOBAL);
    *APPEND(image->slots) = (struct slot){relocation->r_offset, ignored ? 0 : addend,
                                          ignored && type == SLOT_JUMP ? addend : 0, symbol, type};
}

static bool has_text_relocations(const struct image *image)
{
    return dynamic_entry(image, DT_TEXTREL) || dynamic_value(image, DT_FLAGS) & DF_TEXTREL;
}

static void note_if_in_code(struct image *image, uint64_t address)
{
    if (image_is_code(image, address))
        *APPEND(image->text_relocations) = address;
}

/* In a packed table an even word is an address, and an odd one a bitmap of the next 63 words. */
static void read_packed_text_relocations(struct image *image)
{
    uint64_t table = dynamic_address(image, TAG_RELR), size = dynamic_value(image, TAG_RELRSZ);
    uint64_t word = 0, next = 0;
    for (uint64_t at = 0; at < size && image_read(image, table + at, &word, 8); at += 8) {
        if (!(word & 1))
            note_if_in_code(image, word);
        for (uint64_t bit = 1; word & 1 && bit < 64; bit++)
            if (word >> bit & 1)
                note_if_in_code(image, next + 8 * (bit - 1));
        next = word & 1 ? next + 8UL * 63 : word + 8;
    }
}

static bool read_relocation_table(struct image *image, uint64_t address, uint64_t size)
{
    if (!size)
        return true;
    const Elf64_Rela *table = image_table(image, address, size, ELF_T_RELA);
    if (!table)
        return damaged(image, "a relocation table is out of range");
    bool in_text = has_text_relocations(image);
    for (size_t i = 0; i < size / sizeof *table; i++) {
        add_relocation(image, &table[i]);
        if (in_text)
            note_if_in_code(image, table[i].r_offset);
    }
    return true;
}

static bool read_relocations(struct image *image)
{
    uint64_t data = dynamic_address(image, DT_RELA), data_size = dynamic_value(image, DT_RELASZ);
    uint64_t plt = dynamic_address(image, DT_JMPREL), plt_size = dynamic_value(image, DT_PLTRELSZ);
    /* Some linkers count the second table as the end of the first. */
    if (plt_size <= data_size && data + data_size == plt + plt_size)
        data_size -= plt_size;
    if (has_text_relocations(image))
        read_packed_text_relocations(image);
    return read_relocation_table(image, data, data_size) &&
           read_relocation_table(image, plt, plt_size);
}

/* Nothing states the number of symbols: the last one ends the last chain. */
static bool count_by_gnu_hash(const struct image *image, uint64_t address, uint64_t *count)
{
    struct {
        uint32_t buckets, first, bloom_words, shift;
    } header;
    if (!image_read(image, address, &header, sizeof header))
        return false;
    uint64_t buckets = address + sizeof header + 8ULL * header.bloom_words;
    uint64_t chains = buckets + 4ULL * header.buckets;
    uint32_t word = 0;
    /* Empty buckets hold 0 and the others rise. */
    for (uint64_t at = chains; !word && at != buckets; at -= sizeof word)
        if (!image_read(image, at - sizeof word, &word, sizeof word))
            return false;
    *count = word ? word : header.first;
    for (uint32_t hash = !word; !(hash & 1); ++*count)
        if (!image_read(image, chains + 4 * (*count - header.first), &hash, sizeof hash))
            return false;
    return true;
}

static bool count_symbols(const struct image *image, uint64_t *count)
{
    uint64_t old = dynamic_address(image, DT_HASH), gnu = dynamic_address(image, DT_GNU_HASH);
    uint32_t chains = 0;
    if (old && !image_read(image, old + 4, &chains, sizeof chains))
        return false;
    *count = chains;
    if (!old && gnu && !count_by_gnu_hash(image, gnu, count))
        return false;
    EACH (slot, image->slots)
        if (slot->symbol && slot->symbol >= *count)
            *count = slot->symbol + 1ULL;
    return true;
}

static bool read_symbols(struct image *image)
{
    uint64_t count = 0, versions = dynamic_address(image, DT_VERSYM);
    if (!count_symbols(image, &count))
        return damaged(image, "the hash table is out of range");
    if (!count)
        return true;
    image->symbols.items =
        image_table(image, dynamic_address(image, DT_SYMTAB), count * sizeof(Elf64_Sym), ELF_T_SYM);
    if (!image->symbols.items)
        return damaged(image, "the symbol table, or an index into it, is out of range");
    image->symbols.count = count;
    EACH (slot, image->slots)
        if (slot->symbol &&
            image->symbols.items[slot->symbol].st_name >= image->symbols.strings_size)
            return damaged(image, "a symbol's name is out of range");
    if (versions)
        image->version_indexes =
            image_table(image, versions, count * sizeof(Elf64_Half), ELF_T_HALF);
    return !versions || image->version_indexes ||
           damaged(image, "the symbols' versions are out of range");
}

static void name_version(struct image *image, Elf64_Half index, Elf64_Word name)
{
    index &= VERSION_INDEX;
    while (image->version_names.count <= index)
        (void)APPEND(image->version_names);
    image->version_names.items[index] = string_at(&image->symbols, name);
}

static bool read_needed_versions(struct image *image)
{
    Elf64_Verneed file = {.vn_next = 1};
    size_t budget = VERSION_INDEX;
    for (uint64_t at = dynamic_address(image, DT_VERNEED); at && file.vn_next; at += file.vn_next) {
        if (!image_read(image, at, &file, sizeof file))
            return false;
        Elf64_Vernaux version = {.vna_next = 1};
        for (uint64_t next = at + file.vn_aux; version.vna_next; next += version.vna_next) {
            if (!budget-- || !image_read(image, next, &version, sizeof version))
                return false;
            name_version(image, version.vna_other, version.vna_name);
        }
    }
    return true;
}

static bool read_defined_versions(struct image *image)
{
    Elf64_Verdef version = {.vd_next = 1};
    Elf64_Verdaux name;
    for (uint64_t at = dynamic_address(image, DT_VERDEF); at && version.vd_next;
         at += version.vd_next) {
        if (!image_read(image, at, &version, sizeof version) ||
            !image_read(image, at + version.vd_aux, &name, sizeof name))
            return false;
        if (!(version.vd_flags & VER_FLG_BASE))
            name_version(image, version.vd_ndx, name.vda_name);
    }
    return true;
}

bool dynamic_read(struct image *image)
{
    const Elf64_Phdr *segment = image_segment(image, PT_DYNAMIC);
    if (!segment)
        return true;
    const Elf64_Dyn *entries = image_table(image, segment->p_vaddr, segment->p_filesz, ELF_T_DYN);
    if (!entries)
        return damaged(image, "the dynamic section is out of range");
    size_t count = 0;
    while (count < segment->p_filesz / sizeof *entries && entries[count].d_tag != DT_NULL)
        count++;
    image->dynamic.items = entries;
    image->dynamic.count = count;
    /* A loader other than glibc's, such as musl's, relocates no entry. */
    if (!image_segment_at(image, dynamic_address(image, DT_STRTAB)))
        image->dynamic_bias = 0;
    image->binds_now = dynamic_entry(image, DT_BIND_NOW) ||
                       dynamic_value(image, DT_FLAGS) & DF_BIND_NOW ||
                       dynamic_value(image, DT_FLAGS_1) & DF_1_NOW;
    if (!read_strings(image) || !read_relocations(image) || !read_symbols(image))
        return false;
    return (read_needed_versions(image) && read_defined_versions(image)) ||
           damaged(image, "a version table is out of range");
}
