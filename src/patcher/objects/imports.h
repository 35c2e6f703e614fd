/* The relocations by which an object reaches functions, and an index of them by name. */
#ifndef PATCHER_OBJECTS_IMPORTS_H
#define PATCHER_OBJECTS_IMPORTS_H

#include "cpu.h"
#include "patcher/objects/image.h"

/* The name of the function whose address a relocation stores, or NULL if it is of another kind. */
static inline const char *import_name(const struct image *image, const Elf64_Rela *relocation)
{
    uint32_t type = ELF64_R_TYPE(relocation->r_info);
    /* A PLT slot's addend is not added: `-z mark-plt` keeps the PLT entry's address there. */
    if (type != RELOC_JUMP_SLOT &&
        ((type != RELOC_GLOB_DAT && type != RELOC_ABSOLUTE) || relocation->r_addend))
        return NULL;
    const Elf64_Sym *symbol = &image->symbols[ELF64_R_SYM(relocation->r_info)];
    if (relocation->r_offset % sizeof(void *) || ELF64_ST_TYPE(symbol->st_info) == STT_OBJECT)
        return NULL;
    return image->strings + symbol->st_name;
}

struct import {
    const Elf64_Rela *relocation;
    const struct import *next; /* in its bucket */
};

/* Returns the index in one block, for free, or NULL if memory has run out. */
struct imports *imports_index(const struct image *image);

/* A list that has every import of that name, and perhaps others. */
const struct import *imports_bucket(const struct imports *imports, const char *name);

#endif
