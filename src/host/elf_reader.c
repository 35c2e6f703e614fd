#include "host/elf_reader.h"

#include "base/sys.h"

#include <errno.h>
#include <fcntl.h>
#include <string.h>

bool elf_reader_holds(const struct elf_reader *reader, uint64_t offset, uint64_t length)
{
    uint64_t size = (uint64_t)reader->about.st_size;
    return offset <= size && length <= size - offset;
}

int elf_reader_read(const struct elf_reader *reader, uint64_t offset, void *copy, uint64_t length)
{
    if (!elf_reader_holds(reader, offset, length))
        return -ENODATA;
    for (uint64_t done = 0; done < length;) {
        long got = sys6(SYS_pread64, reader->descriptor, (long)copy + (long)done,
                        (long)(length - done), (long)(offset + done), 0, 0);
        if (got <= 0 && got != -EINTR)
            return got ? (int)got : -ENODATA;
        done += got > 0 ? (uint64_t)got : 0;
    }
    return 0;
}

int elf_reader_segment(const struct elf_reader *reader, uint64_t index, Elf64_Phdr *segment)
{
    uint64_t offset = reader->header.e_phoff + index * sizeof *segment;
    return index < reader->header.e_phnum
               ? elf_reader_read(reader, offset, segment, sizeof *segment)
               : -ENODATA;
}

int elf_reader_section(const struct elf_reader *reader, uint64_t index, Elf64_Shdr *section)
{
    uint64_t offset = reader->header.e_shoff + index * sizeof *section;
    return index < reader->header.e_shnum
               ? elf_reader_read(reader, offset, section, sizeof *section)
               : -ENODATA;
}

static int refuse(struct elf_reader *reader, const char *problem)
{
    reader->problem = problem;
    return -ENOEXEC;
}

static int read_header(struct elf_reader *reader)
{
    Elf64_Ehdr *header = &reader->header;
    int status = elf_reader_read(reader, 0, header, SELFMAG);
    if (status == -ENODATA || (status == 0 && memcmp(header->e_ident, ELFMAG, SELFMAG) != 0))
        return refuse(reader, "not an ELF file");
    if (status < 0 || (status = elf_reader_read(reader, 0, header, sizeof *header)) < 0)
        return status;
    if (header->e_ident[EI_CLASS] != ELFCLASS64 || header->e_ident[EI_DATA] != ELFDATA2LSB ||
        header->e_machine != ELF_MACHINE)
        return refuse(reader, "it was built for another kind of processor");
    /* The section headers come last, so they show any cut. */
    uint64_t bytes = (uint64_t)header->e_shnum * header->e_shentsize;
    return elf_reader_holds(reader, header->e_shoff, bytes) ? 0 : -ENODATA;
}

int elf_reader_open(struct elf_reader *reader, const char *path)
{
    /* O_NONBLOCK: opening a FIFO would wait for a writer. */
    *reader = (struct elf_reader){sys_keep_descriptor(
        sys3(SYS_openat, AT_FDCWD, (long)path, O_RDONLY | O_CLOEXEC | O_NONBLOCK | O_NOCTTY))};
    if (reader->descriptor < 0)
        return (int)reader->descriptor;
    sys2(SYS_fstat, reader->descriptor, (long)&reader->about);
    return S_ISREG(reader->about.st_mode) ? read_header(reader)
                                          : refuse(reader, "not a regular file");
}

void elf_reader_close(struct elf_reader *reader)
{
    if (reader->descriptor >= 0)
        sys2(SYS_close, reader->descriptor, 0);
}
