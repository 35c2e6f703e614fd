#include "patcher/objects/image.h"

#include <string.h>

enum { VERSION_HIDDEN = 0x8000 };

const Elf64_Phdr *segments_find(const struct segments *segments, uint32_t type)
{
    for (size_t i = 0; i < segments->count; i++)
        if (segments->headers[i].p_type == type)
            return &segments->headers[i];
    return NULL;
}

struct span segment_extent(const struct segments *segments, const Elf64_Phdr *header)
{
    uintptr_t start = segments->bias + header->p_vaddr;
    return (struct span){start, start + header->p_memsz};
}

uint32_t segments_flags_at(const struct segments *segments, const void *address)
{
    for (size_t i = 0; i < segments->count; i++) {
        struct span extent = segment_extent(segments, &segments->headers[i]);
        if (segments->headers[i].p_type == PT_LOAD && span_holds(&extent, address))
            return segments->headers[i].p_flags;
    }
    return 0;
}

struct span notes_find(struct span notes, size_t alignment, const char *owner, uint32_t type)
{
    size_t mask = alignment == 8 ? 7 : 3, length = strlen(owner) + 1;
    for (uintptr_t at = notes.start; at + sizeof(Elf64_Nhdr) + length <= notes.end;) {
        const Elf64_Nhdr *note = (const Elf64_Nhdr *)at;
        at = (at + sizeof *note + note->n_namesz + mask) & ~mask;
        if (note->n_namesz >= length && !memcmp(note + 1, owner, length) &&
            (!type || note->n_type == type) && at + note->n_descsz <= notes.end)
            return (struct span){at, at + note->n_descsz};
        at = (at + note->n_descsz + mask) & ~mask;
    }
    return (struct span){0};
}

struct span segments_note(const struct segments *segments, const char *owner, uint32_t type)
{
    struct span found = {0};
    for (size_t i = 0; i < segments->count && !found.start; i++) {
        const Elf64_Phdr *header = &segments->headers[i];
        struct span notes = segment_extent(segments, header);
        if (header->p_type == PT_NOTE && segments_flags_at(segments, (void *)notes.start))
            found = notes_find(notes, header->p_align, owner, type);
    }
    return found;
}

static const void *pointer(uintptr_t value, uintptr_t bias)
{
    return (const void *)(value ? value + bias : 0);
}

static struct relocations table(const Elf64_Rela *first, size_t bytes, size_t skip)
{
    size_t count = bytes / sizeof *first;
    if (!first || skip > count)
        return (struct relocations){NULL, NULL};
    return (struct relocations){first + skip, first + count};
}

void image_read(struct image *image, const struct segments *segments)
{
    const Elf64_Phdr *dynamic = segments_find(segments, PT_DYNAMIC);
    uintptr_t tag[DT_NUM] = {0}, version_tag[DT_VERSIONTAGNUM] = {0}, gnu_hash = 0;
    for (const Elf64_Dyn *entry = (const void *)segment_extent(segments, dynamic).start;
         entry->d_tag != DT_NULL; entry++) {
        if ((uint64_t)entry->d_tag < DT_NUM)
            tag[entry->d_tag] = entry->d_un.d_val;
        else if ((uint64_t)DT_VERSIONTAGIDX(entry->d_tag) < DT_VERSIONTAGNUM)
            version_tag[DT_VERSIONTAGIDX(entry->d_tag)] = entry->d_un.d_val;
        else if (entry->d_tag == DT_GNU_HASH)
            gnu_hash = entry->d_un.d_val;
    }
    /* The loader adds the bias in place to all these entries but DT_VERDEF and DT_VERNEED, unless
     * the section is marked read-only. Before glibc 2.35 it heeds that mark only in the vDSO. */
    uintptr_t bias = segments->bias;
    bool added =
        dynamic->p_flags & PF_W || !segments_flags_at(segments, pointer(tag[DT_STRTAB], bias));
    uintptr_t missing = added ? 0 : bias;
    const char *strings = pointer(tag[DT_STRTAB], missing);
    *image = (struct image){
        .bias = bias,
        .symbols = pointer(tag[DT_SYMTAB], missing),
        .strings = strings,
        .gnu_hash = pointer(gnu_hash, missing),
        .hash = pointer(tag[DT_HASH], missing),
        .versions = pointer(version_tag[DT_VERSIONTAGIDX(DT_VERSYM)], missing),
        .defined = pointer(version_tag[DT_VERSIONTAGIDX(DT_VERDEF)], bias),
        .needed = pointer(version_tag[DT_VERSIONTAGIDX(DT_VERNEED)], bias),
        .got = pointer(tag[DT_PLTGOT], missing),
        .plt = table(pointer(tag[DT_JMPREL], missing), tag[DT_PLTRELSZ], 0),
        .data = table(pointer(tag[DT_RELA], missing), tag[DT_RELASZ],
                      version_tag[DT_VERSIONTAGIDX(DT_RELACOUNT)]),
        .soname = strings && tag[DT_SONAME] ? strings + tag[DT_SONAME] : "",
        .has_init = tag[DT_INIT] != 0,
    };
}

/* Version records are chained by offsets, and 0 ends a chain. */
static const void *follow(const void *record, Elf64_Word offset)
{
    return offset ? (const char *)record + offset : NULL;
}

const char *image_version(const struct image *image, size_t symbol)
{
    unsigned index = image->versions ? image->versions[symbol] & ~VERSION_HIDDEN : 0;
    if (index <= VER_NDX_GLOBAL)
        return NULL;
    for (const Elf64_Verneed *file = image->needed; file; file = follow(file, file->vn_next))
        for (const Elf64_Vernaux *v = follow(file, file->vn_aux); v; v = follow(v, v->vna_next))
            if ((v->vna_other & ~VERSION_HIDDEN) == index)
                return image->strings + v->vna_name;
    for (const Elf64_Verdef *v = image->defined; v; v = follow(v, v->vd_next)) {
        const Elf64_Verdaux *name = follow(v, v->vd_aux);
        if ((v->vd_ndx & ~VERSION_HIDDEN) == index && name)
            return image->strings + name->vda_name;
    }
    return NULL;
}

/* Whether a symbol answers the query. One that only answers for want of a better, because it is
 * the default version of a name asked for without one, goes in *fallback. */
static bool answers(const struct image *image, const struct query *query, size_t index,
                    const Elf64_Sym **fallback)
{
    const Elf64_Sym *symbol = &image->symbols[index];
    if (!symbol->st_value || (symbol->st_shndx == SHN_UNDEF && !query->stand_in) ||
        ELF64_ST_BIND(symbol->st_info) == STB_LOCAL ||
        strcmp(image->strings + symbol->st_name, query->name) != 0)
        return false;
    if (!image->versions)
        return true;
    bool hidden = image->versions[index] & VERSION_HIDDEN;
    if (query->version) {
        const char *version = image_version(image, index);
        return version ? !strcmp(version, query->version) : !hidden && !query->newest;
    }
    /* Index 2 is an object's oldest version, which is what an unversioned relocation gets. */
    if ((image->versions[index] & ~VERSION_HIDDEN) < (query->newest ? 2 : 3))
        return true;
    if (!hidden)
        *fallback = symbol;
    return false;
}

uint32_t gnu_hash_of(const char *name)
{
    uint32_t hash = 5381;
    while (*name)
        hash = hash * 33 + (unsigned char)*name++;
    return hash;
}

static const uint32_t *gnu_buckets(const struct image *image)
{
    return image->gnu_hash + 4 + 2 * (size_t)image->gnu_hash[2];
}

uint32_t image_symbol_count(const struct image *image)
{
    if (!image->gnu_hash)
        return image->hash ? image->hash[1] : 0;
    uint32_t bucket_count = image->gnu_hash[0], first = image->gnu_hash[1], last = 0;
    const uint32_t *buckets = gnu_buckets(image), *chain = buckets + bucket_count;
    for (uint32_t i = 0; i < bucket_count; i++)
        last = buckets[i] > last ? buckets[i] : last;
    while (last && !(chain[last - first] & 1))
        last++;
    return last ? last + 1 : 0;
}

static const Elf64_Sym *find_by_gnu_hash(const struct image *image, const struct query *query)
{
    uint32_t hash = gnu_hash_of(query->name);
    uint32_t bucket_count = image->gnu_hash[0], first = image->gnu_hash[1];
    const uint32_t *buckets = gnu_buckets(image), *chain = buckets + bucket_count;
    const Elf64_Sym *fallback = NULL;
    for (uint32_t index = bucket_count ? buckets[hash % bucket_count] : 0; index; index++) {
        uint32_t entry = chain[index - first];
        if ((entry | 1) == (hash | 1) && answers(image, query, index, &fallback))
            return &image->symbols[index];
        if (entry & 1)
            break;
    }
    return fallback;
}

static const Elf64_Sym *find_by_elf_hash(const struct image *image, const struct query *query)
{
    uint32_t hash = 0, bucket_count = image->hash[0];
    for (const char *c = query->name; *c; c++) {
        hash = (hash << 4) + (unsigned char)*c;
        hash = (hash ^ (hash >> 24 & 0xf0)) & 0x0fffffff;
    }
    const uint32_t *buckets = image->hash + 2, *chain = buckets + bucket_count;
    const Elf64_Sym *fallback = NULL;
    for (uint32_t i = bucket_count ? buckets[hash % bucket_count] : 0; i; i = chain[i])
        if (answers(image, query, i, &fallback))
            return &image->symbols[i];
    return fallback;
}

const Elf64_Sym *image_find(const struct image *image, const struct query *query)
{
    if (image->gnu_hash)
        return find_by_gnu_hash(image, query);
    return image->hash ? find_by_elf_hash(image, query) : NULL;
}
