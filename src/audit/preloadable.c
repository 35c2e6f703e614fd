#include "audit/preloadable.h"

#include <fcntl.h>
#include <stdbool.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>
#include <sys/xattr.h>
#include <unistd.h>

#include "audit/elf/image.h"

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

static const char *elf_obstacle(const char *path)
{
    struct image image;
    const char *obstacle = NULL;
    bool fine = image_open(&image, path);
    const char *interpreter = image_interpreter(&image);
    if (image.cpu ? image.cpu != cpu_native : image.problem == IMAGE_UNSUITABLE)
        obstacle = "was built for another kind of processor than reltap";
    else if (image.problem == IMAGE_BROKEN && access(path, R_OK) == 0)
        obstacle = "is damaged or cut short";
    else if (fine && interpreter && strstr(interpreter, "ld-musl"))
        obstacle = "uses musl, and reltap needs glibc";
    else if (fine && image_is_static(&image))
        obstacle = "is statically linked, so nothing can be loaded into it";
    image_close(&image);
    return obstacle;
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
        obstacle = elf_obstacle(path);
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
