/* An image's symbols. */
#ifndef AUDIT_SYMBOLS_H
#define AUDIT_SYMBOLS_H

#include "audit/elf/image.h"

/* The parts of a version_indexes entry. */
enum { VERSION_INDEX = 0x7fff, VERSION_HIDDEN = 0x8000 };

/* "" if it is out of range. */
const char *string_at(const struct symbol_table *table, uint64_t offset);

/* Of a dynamic symbol. The version is NULL if it has none. */
const char *symbol_name(const struct image *image, uint32_t index);
const char *symbol_version(const struct image *image, uint32_t index);

bool symbol_defines_function(const Elf64_Sym *symbol);

/* The dynamic symbol that defines a name, or NULL. */
const Elf64_Sym *symbol_named(const struct image *image, const char *name);

/* The table that stripping removes; empty if it is gone. */
struct symbol_table symbols_unstripped(const struct image *image);

/* The best-known name of the function that holds an address, or NULL. `start` gets its address. */
const char *function_at(const struct image *image, uint64_t address, uint64_t *start);

#endif
