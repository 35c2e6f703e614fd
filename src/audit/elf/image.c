#include "audit/elf/image.h"

#include <errno.h>
#include <fcntl.h>
#include <signal.h>
#include <stdlib.h>
#include <string.h>
#include <sys/auxv.h>
#include <sys/mman.h>
#include <sys/stat.h>
#include <unistd.h>

#include "audit/elf/dynamic.h"

static volatile sig_atomic_t shrank;

/* Files are mapped, for speed, and one that is overwritten meanwhile must not end the scan. */
static void replace_lost_page(int number, siginfo_t *info, void *context)
{
    uintptr_t size = getauxval(AT_PAGESZ);
    void *page = (void *)((uintptr_t)info->si_addr & ~(size - 1));
    shrank = 1;
    if (info->si_code != BUS_ADRERR ||
        mmap(page, size, PROT_READ, MAP_PRIVATE | MAP_ANONYMOUS | MAP_FIXED, -1, 0) != page) {
        signal(number, SIG_DFL);
        raise(number);
    }
}

bool image_any_shrank(void)
{
    bool answer = shrank;
    shrank = 0;
    return answer;
}

bool image_fail(struct image *image, enum image_problem problem, const char *cause)
{
    image->problem = problem;
    image->cause = cause;
    return false;
}

static bool in_file(const struct image *image, uint64_t offset, uint64_t size)
{
    return offset <= image->size && size <= image->size - offset;
}

static const void *chunk(const struct image *image, uint64_t offset, uint64_t size, Elf_Type type)
{
    /* Some releases of libelf hand out misaligned tables. No linker writes one. */
    if (offset % (type == ELF_T_HALF ? sizeof(Elf64_Half) : sizeof(Elf64_Xword)))
        return NULL;
    const Elf_Data *data = elf_getdata_rawchunk(image->elf, (int64_t)offset, size, type);
    return data ? data->d_buf : NULL;
}

static bool is_linker_script(const uint8_t *bytes, size_t size)
{
    static const char *const commands[] = {"GROUP", "INPUT", "OUTPUT_FORMAT"};
    size = size < 4096 ? size : 4096;
    for (size_t i = 0; i < COUNT(commands) && !memchr(bytes, 0, size); i++)
        if (memmem(bytes, size, commands[i], strlen(commands[i])) && memchr(bytes, '(', size))
            return true;
    return false;
}

static bool check_identity(struct image *image, const uint8_t *bytes, size_t size)
{
    if (size < SELFMAG || memcmp(bytes, ELFMAG, SELFMAG) != 0)
        return is_linker_script(bytes, size)
                   ? image_fail(image, IMAGE_SCRIPT, "a linker script, not an ELF file")
                   : image_fail(image, IMAGE_NOT_ELF, "not an ELF file");
    if (size > EI_DATA && (bytes[EI_CLASS] != ELFCLASS64 || bytes[EI_DATA] != ELFDATA2LSB))
        return image_fail(image, IMAGE_UNSUITABLE, "not 64-bit little-endian ELF");
    if (size < sizeof(Elf64_Ehdr))
        return image_fail(image, IMAGE_BROKEN, "cut short inside the ELF header");
    return true;
}

static bool read_header(struct image *image)
{
    image->bytes = (const uint8_t *)elf_rawfile(image->elf, &image->size);
    const Elf64_Ehdr *header = image->header = elf64_getehdr(image->elf);
    if (!image->bytes || !header)
        return image_fail(image, IMAGE_BROKEN, "the ELF header is damaged");
    if (header->e_machine != cpu_x86_64.machine && header->e_machine != cpu_aarch64.machine)
        return image_fail(image, IMAGE_UNSUITABLE, "built for neither x86-64 nor aarch64");
    image->cpu = header->e_machine == cpu_x86_64.machine ? &cpu_x86_64 : &cpu_aarch64;
    if (header->e_type != ET_EXEC && header->e_type != ET_DYN)
        return image_fail(image, IMAGE_UNSUITABLE, "not a linked program or shared library");
    return true;
}

static bool read_segments(struct image *image)
{
    const Elf64_Ehdr *header = image->header;
    size_t size = header->e_phnum * sizeof(Elf64_Phdr);
    if (!in_file(image, header->e_phoff, size))
        return image_fail(image, IMAGE_BROKEN,
                          "cut short, or the program headers' offset is out of range");
    image->segments.items = chunk(image, header->e_phoff, size, ELF_T_PHDR);
    if (!size || !image->segments.items || header->e_phentsize != sizeof(Elf64_Phdr))
        return image_fail(image, IMAGE_BROKEN, "the program headers are damaged");
    image->segments.count = header->e_phnum;
    EACH (segment, image->segments) {
        if (segment->p_type != PT_LOAD || !segment->p_filesz)
            continue;
        if (!in_file(image, segment->p_offset, segment->p_filesz))
            return image_fail(image, IMAGE_BROKEN,
                              "cut short, or a segment's offset is out of range");
    }
    const Elf64_Phdr *dynamic = image_segment(image, PT_DYNAMIC);
    if (dynamic && !dynamic->p_filesz)
        return image_fail(image, IMAGE_UNSUITABLE, "holds only debugging information");
    return true;
}

static bool read_image(struct image *image)
{
    return read_header(image) && read_segments(image) && dynamic_read(image);
}

static bool open_descriptor(struct image *image, int fd)
{
    uint8_t start[1024];
    ssize_t length = pread(fd, start, sizeof start, 0);
    if (length < 0)
        return image_fail(image, IMAGE_BROKEN, strerror(errno));
    if (!check_identity(image, start, (size_t)length))
        return false;
    sigaction(SIGBUS,
              &(struct sigaction){.sa_sigaction = replace_lost_page, .sa_flags = SA_SIGINFO}, NULL);
    elf_version(EV_CURRENT);
    image->elf = elf_begin(fd, ELF_C_READ_MMAP, NULL);
    /* A process may have more objects than we may have descriptors. */
    elf_cntl(image->elf, ELF_C_FDREAD);
    return read_image(image);
}

bool image_open(struct image *image, const char *path)
{
    *image = (struct image){0};
    /* Opening a device can do things, and opening a pipe can block. */
    struct stat status;
    if (stat(path, &status) == 0 && !S_ISREG(status.st_mode))
        return image_fail(image, IMAGE_NOT_ELF, "not a regular file");
    int fd = open(path, O_RDONLY | O_CLOEXEC | O_NONBLOCK | O_NOCTTY);
    if (fd < 0)
        return image_fail(image, IMAGE_BROKEN, strerror(errno));
    bool fine = open_descriptor(image, fd);
    close(fd);
    return fine;
}

bool image_open_memory(struct image *image, void *bytes, size_t size, uint64_t bias)
{
    *image = (struct image){.dynamic_bias = bias};
    if (!check_identity(image, bytes, size))
        return false;
    elf_version(EV_CURRENT);
    image->elf = elf_memory(bytes, size);
    return read_image(image);
}

void image_close(struct image *image)
{
    elf_end(image->elf);
    free(image->version_names.items);
    free(image->slots.items);
    free(image->text_relocations.items);
    free(image->needed.items);
    *image = (struct image){.problem = image->problem, .cause = image->cause};
}

const Elf64_Phdr *image_segment(const struct image *image, uint32_t type)
{
    EACH (segment, image->segments)
        if (segment->p_type == type)
            return segment;
    return NULL;
}

const Elf64_Phdr *image_segment_at(const struct image *image, uint64_t address)
{
    EACH (segment, image->segments)
        if (segment->p_type == PT_LOAD && address - segment->p_vaddr < segment->p_memsz)
            return segment;
    return NULL;
}

bool image_is_code(const struct image *image, uint64_t address)
{
    const Elf64_Phdr *segment = image_segment_at(image, address);
    return segment && segment->p_flags & PF_X;
}

bool image_in_relro(const struct image *image, uint64_t address)
{
    const Elf64_Phdr *relro = image_segment(image, PT_GNU_RELRO);
    return relro && address - relro->p_vaddr < relro->p_memsz;
}

const uint8_t *image_bytes(const struct image *image, uint64_t address, uint64_t size)
{
    const Elf64_Phdr *first = image_segment_at(image, address);
    if (!first || address - first->p_vaddr >= first->p_filesz)
        return NULL;
    uint64_t offset = first->p_offset + (address - first->p_vaddr), held = 0;
    /* patchelf may leave a table across segments that adjoin both in the file and in memory. */
    EACH (segment, image->segments) {
        uint64_t skipped = address + held - segment->p_vaddr;
        if (segment->p_type == PT_LOAD && skipped < segment->p_filesz &&
            segment->p_offset + skipped == offset + held)
            held += segment->p_filesz - skipped;
        if (held >= size)
            return image->bytes + offset;
    }
    return NULL;
}

bool image_read(const struct image *image, uint64_t address, void *to, size_t size)
{
    const uint8_t *from = image_bytes(image, address, size);
    if (from)
        memcpy(to, from, size);
    return from != NULL;
}

const void *image_table(const struct image *image, uint64_t address, uint64_t size, Elf_Type type)
{
    const uint8_t *bytes = image_bytes(image, address, size);
    return bytes ? chunk(image, (uint64_t)(bytes - image->bytes), size, type) : NULL;
}

const char *image_interpreter(const struct image *image)
{
    const Elf64_Phdr *segment = image_segment(image, PT_INTERP);
    if (!segment || !in_file(image, segment->p_offset, segment->p_filesz))
        return NULL;
    const char *path = (const char *)image->bytes + segment->p_offset;
    return memchr(path, 0, segment->p_filesz) ? path : NULL;
}

bool image_is_program(const struct image *image)
{
    /* Older linkers did not flag a PIE. libc has an interpreter too, but also a name. */
    return image->header->e_type == ET_EXEC || dynamic_value(image, DT_FLAGS_1) & DF_1_PIE ||
           (image_interpreter(image) && !dynamic_string(image, DT_SONAME));
}

bool image_is_static(const struct image *image)
{
    return image_is_program(image) && !image_interpreter(image);
}
