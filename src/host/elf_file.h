/* A shared object's data, read from its file as the loader would lay it out at address 0.
 * The file is not trusted: every address is checked. */
#ifndef HOST_ELF_FILE_H
#define HOST_ELF_FILE_H

#include <elf.h>
#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

struct elf_file {
    char *bytes; /* the file, as far as its segments reach */
    Elf64_Phdr *segments;
    size_t segment_count;
    uint64_t dynamic; /* the address of the dynamic section */
};

/* The message of a failure does not name the file. Free `elf` either way. */
int elf_file_open(struct elf_file *elf, const char *path);
void elf_file_free(struct elf_file *elf);

/* Copies, since nothing says that the file's addresses are aligned. */
bool elf_file_read(const struct elf_file *elf, uint64_t address, void *copy, size_t length);

/* NULL unless the whole string is in the file. */
const char *elf_file_string(const struct elf_file *elf, uint64_t address);

/* The value of a dynamic entry, or 0. */
uint64_t elf_file_tag(const struct elf_file *elf, int64_t tag);

/* Finds a dynamic symbol, defined or not. */
bool elf_file_symbol(const struct elf_file *elf, const char *name, Elf64_Sym *symbol);

#endif
