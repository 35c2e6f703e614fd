#include "audit/file/needed.h"

#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>

#include "audit/elf/dynamic.h"
#include "audit/file/search.h"
#include "audit/output/report.h"

struct library {
    char *path;
    char *origin;
    struct stat status;
    struct image image;
    const struct library *loader; /* who first needed it */
};

struct walk {
    ARRAY(struct library *) libraries;
    ARRAY(const char *) known_names; /* the loader searches for a name only once */
    void (*visit)(const char *path, void *data);
    void *data;
};

/* For a program the loader asks the kernel, which has followed every link. */
static char *origin_of(const struct library *library)
{
    bool is_program =
        library->image.header && !library->loader && image_is_program(&library->image);
    char *path = is_program ? realpath(library->path, NULL) : NULL;
    if (!path)
        path = format_string("%s%s", strchr(library->path, '/') ? "" : "./", library->path);
    *strrchr(path, '/') = '\0';
    return path;
}

static void add_library(struct walk *walk, char *path, const struct library *loader)
{
    struct stat status = {0};
    stat(path, &status);
    EACH (other, walk->libraries) {
        if ((*other)->status.st_dev == status.st_dev && (*other)->status.st_ino == status.st_ino) {
            free(path);
            return;
        }
    }
    struct library *library = allocate(1, sizeof *library);
    *library = (struct library){.path = path, .status = status, .loader = loader};
    *APPEND(walk->libraries) = library;
    if (!image_open(&library->image, path))
        image_close(&library->image);
    library->origin = origin_of(library);
    const char *soname = dynamic_string(&library->image, DT_SONAME);
    if (soname)
        *APPEND(walk->known_names) = soname;
    if (loader)
        walk->visit(path, walk->data);
}

/* An RPATH serves the whole tree below its file, unless the file that asks has a RUNPATH. */
static char *search_rpaths(const struct library *user, const char *name)
{
    char *path = NULL;
    for (const struct library *each = user; each && !path; each = each->loader)
        if (!dynamic_entry(&each->image, DT_RUNPATH))
            path = search_folders(user->image.cpu, name, dynamic_string(&each->image, DT_RPATH),
                                  each->origin);
    return path;
}

static char *find_library(const struct walk *walk, const struct library *user, const char *name)
{
    const struct cpu *cpu = user->image.cpu;
    if (strchr(name, '/'))
        return search_path(cpu, name, user->origin);
    const char *runpath = dynamic_string(&user->image, DT_RUNPATH);
    char *path = runpath ? NULL : search_rpaths(user, name);
    if (!path)
        path =
            search_folders(cpu, name, getenv("LD_LIBRARY_PATH"), walk->libraries.items[0]->origin);
    if (!path)
        path = search_folders(cpu, name, runpath, user->origin);
    if (!path && !(dynamic_value(&user->image, DT_FLAGS_1) & DF_1_NODEFLIB))
        path = search_system(cpu, name);
    return path;
}

static void add_needed(struct walk *walk, const struct library *user, const char *name)
{
    EACH (known, walk->known_names)
        if (!strcmp(*known, name))
            return;
    char *path = find_library(walk, user, name);
    if (!path) {
        report_error(user->path, "needs %s, which was not found", name);
        return;
    }
    if (!strchr(name, '$'))
        *APPEND(walk->known_names) = name;
    add_library(walk, path, user);
}

void needed_walk(const char *path, void (*visit)(const char *path, void *data), void *data)
{
    struct walk walk = {.visit = visit, .data = data};
    add_library(&walk, copy_string(path), NULL);
    const struct library *root = walk.libraries.items[0];
    const char *interpreter = image_interpreter(&root->image);
    char *found = interpreter ? search_path(root->image.cpu, interpreter, root->origin) : NULL;
    if (found)
        add_library(&walk, found, root);
    for (size_t i = 0; i < walk.libraries.count; i++) {
        const struct library *user = walk.libraries.items[i];
        EACH (name, user->image.needed)
            add_needed(&walk, user, *name);
    }
    EACH (library, walk.libraries) {
        image_close(&(*library)->image);
        free((*library)->path);
        free((*library)->origin);
        free(*library);
    }
    free(walk.libraries.items);
    free(walk.known_names.items);
}
