/* Reading the parts of an ELF file for this CPU. The file is not trusted. It is read and not
 * mapped, so that one that shrinks cannot raise SIGBUS.
 *
 * All of it is safe inside a release, and keeps errno. A call returns 0 or a negative errno:
 * -ENODATA if a part lies past the file's end, and -ENOEXEC with `problem` set if the file is of
 * the wrong kind. */
#ifndef HOST_ELF_READER_H
#define HOST_ELF_READER_H

#include <elf.h>
#include <stdbool.h>
#include <stdint.h>
#include <sys/stat.h>

#if defined(__x86_64__)
enum { ELF_MACHINE = EM_X86_64, ELF_RELATIVE = R_X86_64_RELATIVE, ELF_ABSOLUTE = R_X86_64_64 };
#elif defined(__aarch64__)
enum {
    ELF_MACHINE = EM_AARCH64,
    ELF_RELATIVE = R_AARCH64_RELATIVE,
    ELF_ABSOLUTE = R_AARCH64_ABS64
};
#else
#error "add this CPU's ELF numbers"
#endif

struct elf_reader {
    long descriptor;
    struct stat about;
    Elf64_Ehdr header;
    const char *problem;
};

/* Close `reader` either way. */
int elf_reader_open(struct elf_reader *reader, const char *path);
void elf_reader_close(struct elf_reader *reader);

bool elf_reader_holds(const struct elf_reader *reader, uint64_t offset, uint64_t length);
int elf_reader_read(const struct elf_reader *reader, uint64_t offset, void *copy, uint64_t length);

/* One header. An index that the file does not have gives -ENODATA. */
int elf_reader_segment(const struct elf_reader *reader, uint64_t index, Elf64_Phdr *segment);
int elf_reader_section(const struct elf_reader *reader, uint64_t index, Elf64_Shdr *section);

#endif
