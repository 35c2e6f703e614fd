/* A file is read, not mapped, so that replacing it cannot raise SIGBUS. It is not trusted. */
#include "host/services/symbols.h"

#include "base/sys.h"
#include "host/services/memory.h"

#include <elf.h>
#include <fcntl.h>
#include <string.h>
#include <sys/stat.h>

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

struct source {
    reltap_pool *pool;
    long descriptor;
    uint64_t size;
};

/* A NUL follows the copy. */
static void *read_part(const struct source *source, uint64_t offset, uint64_t length)
{
    char *copy = length <= source->size ? memory_allocate(source->pool, length + 1) : NULL;
    for (uint64_t done = 0; copy && done < length;) {
        long got = sys6(SYS_pread64, source->descriptor, (long)(copy + done), (long)(length - done),
                        (long)(offset + done), 0, 0);
        if (got <= 0) {
            memory_free(source->pool, copy);
            return NULL;
        }
        done += (uint64_t)got;
    }
    return copy;
}

static void read_table(struct symbol_file *file, const struct source *source,
                       const Elf64_Shdr *table, const Elf64_Shdr *names)
{
    uint32_t count = (uint32_t)(table->sh_size / sizeof(Elf64_Sym));
    if (!(file->symbols = read_part(source, table->sh_offset, table->sh_size)) ||
        !(file->names = read_part(source, names->sh_offset, names->sh_size)) ||
        !(file->buckets = memory_allocate(source->pool, sizeof(uint32_t[2]) * count)))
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
static void read_symbols(struct symbol_file *file, const struct source *source)
{
    Elf64_Ehdr *header = read_part(source, 0, sizeof *header);
    Elf64_Shdr *sections = NULL, *table = NULL;
    if (header && memcmp(header->e_ident, ELFMAG, SELFMAG) == 0)
        sections = read_part(source, header->e_shoff, header->e_shnum * sizeof *sections);
    for (size_t i = 0; sections && i < header->e_shnum; i++)
        if (sections[i].sh_type == SHT_SYMTAB || (sections[i].sh_type == SHT_DYNSYM && !table))
            table = &sections[i];
    if (table && table->sh_link < header->e_shnum)
        read_table(file, source, table, &sections[table->sh_link]);
    memory_free(source->pool, sections);
    memory_free(source->pool, header);
}

static struct symbol_file *add_file(reltap_pool *pool, struct symbol_file **files, const char *path)
{
    struct symbol_file *file = memory_allocate(pool, sizeof *file + strlen(path) + 1);
    if (!file)
        return NULL;
    memcpy(file->path, path, strlen(path));
    struct stat about = {0};
    long descriptor = sys_keep_descriptor(
        sys3(SYS_openat, AT_FDCWD, (long)path, O_RDONLY | O_CLOEXEC | O_NONBLOCK | O_NOCTTY));
    if (descriptor >= 0) {
        sys2(SYS_fstat, descriptor, (long)&about);
        read_symbols(file, &(struct source){pool, descriptor, (uint64_t)about.st_size});
        sys2(SYS_close, descriptor, 0);
    }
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
