/* Function names by address, from a file's symbol table or a loaded object's. Safe inside a
 * release. */
#ifndef HOST_SERVICES_SYMBOLS_H
#define HOST_SERVICES_SYMBOLS_H

#include "host/elf_reader.h"
#include "patcher/objects/image.h"

#include <reltap/memory.h>

/* Zeroed, it has none. */
struct symbols {
    Elf64_Sym *entries;
    char *names;
    uint32_t count;      /* of entries and of buckets */
    uint32_t *buckets;   /* an entry's index, or 0 */
    uint32_t *following; /* for each entry, the next in its bucket */
    uint64_t longest;    /* the size of the largest function */
};

/* A copy of a section with a NUL after it, or NULL. */
void *section_copy(reltap_pool *pool, const struct elf_reader *reader, const Elf64_Shdr *section);

/* `type` is SHT_SYMTAB or SHT_DYNSYM. False if the file has no such table. */
bool symbols_read(struct symbols *symbols, reltap_pool *pool, const struct elf_reader *reader,
                  uint32_t type);

/* The functions that a loaded object exports. */
void symbols_copy(struct symbols *symbols, reltap_pool *pool, const struct image *image);

/* The function that holds an address of the file, or NULL. */
const char *symbols_find(const struct symbols *symbols, uint64_t address);

#endif
