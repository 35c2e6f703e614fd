/* Reading a loaded ELF object from memory. */
#ifndef PATCHER_IMAGE_H
#define PATCHER_IMAGE_H

#include "base/span.h"

#include <link.h>
#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

/* The program headers. */
struct segments {
    uintptr_t bias;
    const Elf64_Phdr *headers;
    size_t count;
};

/* The first header of a type, or NULL. */
const Elf64_Phdr *segments_find(const struct segments *segments, uint32_t type);

struct span segment_extent(const struct segments *segments, const Elf64_Phdr *header);

/* The PF_ flags of the loaded segment that holds an address, or 0. */
uint32_t segments_flags_at(const struct segments *segments, const void *address);

/* The contents of the first note that has an owner and a type, or any type for 0. The span starts
 * at 0 if there is none. */
struct span notes_find(struct span notes, size_t alignment, const char *owner, uint32_t type);
struct span segments_note(const struct segments *segments, const char *owner, uint32_t type);

static inline bool segments_have_note(const struct segments *segments, const char *owner)
{
    return segments_note(segments, owner, 0).start;
}

struct relocations {
    const Elf64_Rela *first, *end;
};

/* The dynamic section. */
struct image {
    uintptr_t bias;
    const Elf64_Sym *symbols;
    const char *strings;
    const uint32_t *gnu_hash, *hash;
    const Elf64_Half *versions;
    const Elf64_Verdef *defined;
    const Elf64_Verneed *needed;
    void *const *got;             /* element 2 is the lazy resolver */
    struct relocations plt, data; /* `data` leaves out the relative ones where it can */
    const char *soname;           /* "" if there is none */
    bool has_init;
};

/* The segments must include a PT_DYNAMIC. */
void image_read(struct image *image, const struct segments *segments);

/* How many dynamic symbols there are, up to the last that is defined. */
uint32_t image_symbol_count(const struct image *image);

uint32_t gnu_hash_of(const char *name);

/* The version that a symbol is defined with or asked for in, or NULL. */
const char *image_version(const struct image *image, size_t symbol);

struct query {
    const char *name;
    const char *version; /* may be NULL */
    bool newest;         /* with no version, choose as dlsym does, not as a relocation does */
    bool stand_in;       /* also find the PLT entry that is a non-PIE program's function address */
};

const Elf64_Sym *image_find(const struct image *image, const struct query *query);

/* The function that a symbol stands for, having asked its resolver if it is indirect. NULL for
 * data, and for a NULL symbol. */
void *image_function(const struct image *image, const Elf64_Sym *symbol);

/* The function that an object defines under a name, in its default version, or NULL. */
void *image_function_named(const struct image *image, const char *name);

#endif
