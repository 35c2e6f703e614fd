#include "slot_writer.h"

#include <link.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <unistd.h>

void *overwrite_slot(void *handle, const char *name, void *value)
{
    const struct link_map *map = handle;
    uintptr_t tags[DT_NUM] = {0}, page = (uintptr_t)getpagesize();
    for (const Elf64_Dyn *entry = map->l_ld; entry->d_tag; entry++)
        if (entry->d_tag < DT_NUM)
            tags[entry->d_tag] = entry->d_un.d_ptr;
    const Elf64_Rela *relocations = (const void *)tags[DT_JMPREL];
    const Elf64_Sym *symbols = (const void *)tags[DT_SYMTAB];
    for (size_t i = 0; i < tags[DT_PLTRELSZ] / sizeof *relocations; i++) {
        size_t offset = symbols[ELF64_R_SYM(relocations[i].r_info)].st_name;
        void **slot = (void **)(map->l_addr + relocations[i].r_offset);
        if (!strcmp((const char *)tags[DT_STRTAB] + offset, name) &&
            !mprotect((void *)((uintptr_t)slot & -page), page, PROT_READ | PROT_WRITE))
            return __atomic_exchange_n(slot, value, __ATOMIC_RELAXED);
    }
    abort();
}
