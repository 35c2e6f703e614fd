#include "audit/preloadable.h"

#include <fcntl.h>
#include <gelf.h>
#include <stdbool.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>
#include <sys/xattr.h>
#include <unistd.h>

#include "audit/output/memory.h"

#if defined(__x86_64__)
enum { OUR_MACHINE = EM_X86_64 };
#else
enum { OUR_MACHINE = EM_AARCH64 };
#endif

/* The kernel's limits on "#!" lines. */
enum { MAX_INTERPRETERS = 5, MAX_FIRST_LINE = 256 };

char *find_command(const char *name)
{
    if (strchr(name, '/'))
        return copy_string(name);
    const char *folders = getenv("PATH");
    for (folders = folders ? folders : "/bin:/usr/bin";; folders++) {
        int length = (int)strcspn(folders, ":");
        char *path = format_string("%.*s/%s", length ? length : 1, length ? folders : ".", name);
        struct stat about;
        if (stat(path, &about) == 0 && S_ISREG(about.st_mode) && access(path, X_OK) == 0)
            return path;
        free(path);
        folders += length;
        if (!*folders)
            return NULL;
    }
}

static const char *privilege_obstacle(const char *path, const struct stat *about)
{
    if (about->st_mode & S_ISUID)
        return "is setuid, so the loader would ignore LD_PRELOAD";
    if ((about->st_mode & S_ISGID) && (about->st_mode & S_IXGRP))
        return "is setgid, so the loader would ignore LD_PRELOAD";
    if (getuid() != 0 && getxattr(path, "security.capability", NULL, 0) > 0)
        return "has file capabilities, so the loader would ignore LD_PRELOAD";
    return NULL;
}

static Elf_Data *contents(Elf *elf, const GElf_Phdr *segment, Elf_Type type)
{
    return elf_getdata_rawchunk(elf, (int64_t)segment->p_offset, segment->p_filesz, type);
}

/* ld.so, run as a command, has no interpreter either. Unlike a static PIE it has a soname. */
static bool has_soname(Elf_Data *dynamic)
{
    GElf_Dyn entry;
    for (int i = 0; gelf_getdyn(dynamic, i, &entry) && entry.d_tag != DT_NULL; i++)
        if (entry.d_tag == DT_SONAME)
            return true;
    return false;
}

static const char *elf_obstacle(Elf *elf)
{
    GElf_Ehdr header;
    if (!gelf_getehdr(elf, &header))
        return NULL;
    if (gelf_getclass(elf) != ELFCLASS64 || header.e_machine != OUR_MACHINE)
        return "was built for another kind of processor than reltap";
    bool dynamic = false;
    for (int i = 0; i < header.e_phnum; i++) {
        GElf_Phdr segment;
        if (!gelf_getphdr(elf, i, &segment))
            return "is damaged or cut short";
        if (segment.p_type == PT_DYNAMIC)
            dynamic |= has_soname(contents(elf, &segment, ELF_T_DYN));
        if (segment.p_type != PT_INTERP)
            continue;
        const Elf_Data *name = contents(elf, &segment, ELF_T_BYTE);
        if (name && memmem(name->d_buf, name->d_size, "ld-musl", strlen("ld-musl")))
            return "uses musl, and reltap needs glibc";
        dynamic = true;
    }
    return dynamic ? NULL : "is statically linked, so nothing can be loaded into it";
}

/* For a script it leaves the interpreter's path in `line`, which is otherwise empty. */
static const char *file_obstacle(const char *path, char line[MAX_FIRST_LINE])
{
    struct stat about;
    line[0] = '\0';
    if (stat(path, &about) != 0 || !S_ISREG(about.st_mode))
        return NULL; /* exec will say what is wrong */
    char start[MAX_FIRST_LINE] = {0};
    int file = open(path, O_RDONLY | O_CLOEXEC);
    const char *obstacle = NULL;
    if (file >= 0 && read(file, start, sizeof start - 1) > 2 && strncmp(start, "#!", 2) == 0) {
        const char *name = start + 2 + strspn(start + 2, " \t");
        *(char *)mempcpy(line, name, strcspn(name, " \t\n")) = '\0';
    } else if (!(obstacle = privilege_obstacle(path, &about))) {
        elf_version(EV_CURRENT);
        Elf *elf = elf_begin(file, ELF_C_READ, NULL);
        obstacle = elf_obstacle(elf);
        elf_end(elf);
    }
    if (file >= 0)
        close(file);
    return obstacle;
}

char *preload_obstacle(const char *path)
{
    char lines[MAX_INTERPRETERS + 1][MAX_FIRST_LINE];
    for (int depth = 0; depth <= MAX_INTERPRETERS && *path; path = lines[depth++]) {
        const char *obstacle = file_obstacle(path, lines[depth]);
        if (obstacle && depth)
            return format_string("its interpreter %s %s", path, obstacle);
        if (obstacle)
            return format_string("it %s", obstacle);
    }
    return NULL;
}
