/* An ELF file as the loader sees it: through its program headers, so that section headers are not
 * needed. Once it is open, every table here lies inside the file and every index fits its table. */
#ifndef AUDIT_IMAGE_H
#define AUDIT_IMAGE_H

#include <libelf.h>

#include "audit/elf/cpu.h"
#include "audit/output/memory.h"

/* A word that the loader fills with a symbol's address, or with an IFUNC's choice. */
struct slot {
    uint64_t offset;
    uint64_t addend;    /* as the loader applies it */
    uint64_t plt_entry; /* where -z mark-plt says that the jump through it lies, or 0 */
    uint32_t symbol;
    enum slot_type type;
};

/* A library that the loader loads with a file. */
struct need {
    const char *name;
    int64_t tag; /* DT_NEEDED, DT_FILTER, or DT_AUXILIARY, which may be missing */
};

struct symbol_table {
    const Elf64_Sym *items;
    size_t count;
    const char *strings; /* ends with a NUL */
    size_t strings_size;
};

enum image_problem {
    IMAGE_FINE,
    IMAGE_NOT_ELF,
    IMAGE_SCRIPT,     /* a linker script */
    IMAGE_UNSUITABLE, /* sound, but for another CPU, or not something that gets loaded */
    IMAGE_BROKEN      /* damaged, or unreadable */
};

struct image {
    enum image_problem problem;
    const char *cause; /* of the problem */

    Elf *elf;
    const uint8_t *bytes;
    size_t size;
    const Elf64_Ehdr *header;
    const struct cpu *cpu;
    ARRAY(const Elf64_Phdr) segments;

    ARRAY(const Elf64_Dyn) dynamic;
    uint64_t dynamic_bias; /* in a copy from memory, what the loader added to some entries */
    struct symbol_table symbols;
    const Elf64_Half *version_indexes; /* by symbol; may be NULL */
    ARRAY(const char *) version_names;
    ARRAY(struct slot) slots;
    ARRAY(uint64_t) text_relocations; /* words of code that the loader changes */
    ARRAY(struct need) needed;
    bool binds_now;
};

/* Both return whether the image is fine; close the image either way. `bytes` must outlive it. They
 * may be a copy of a loaded object, whose load bias is then given. */
bool image_open(struct image *image, const char *path);
bool image_open_memory(struct image *image, void *bytes, size_t size, uint64_t bias);
void image_close(struct image *image);

/* Whether a file got shorter while open, since the last call. What it lost has read as zeros. */
bool image_any_shrank(void);

/* Notes the problem and returns false. */
bool image_fail(struct image *image, enum image_problem problem, const char *cause);

/* The first segment of a type, or NULL. */
const Elf64_Phdr *image_segment(const struct image *image, uint32_t type);

/* The loaded segment that holds an address, or NULL. */
const Elf64_Phdr *image_segment_at(const struct image *image, uint64_t address);
bool image_is_code(const struct image *image, uint64_t address);
bool image_in_relro(const struct image *image, uint64_t address);

/* The file's bytes for a range of addresses, or NULL unless it has them all. */
const uint8_t *image_bytes(const struct image *image, uint64_t address, uint64_t size);
bool image_read(const struct image *image, uint64_t address, void *to, size_t size);

/* The bytes of image_bytes as an aligned array, or NULL. */
const void *image_table(const struct image *image, uint64_t address, uint64_t size, Elf_Type type);

/* The path of the loader that the file asks for, or NULL. */
const char *image_interpreter(const struct image *image);

bool image_is_program(const struct image *image);
bool image_is_static(const struct image *image);

#endif
