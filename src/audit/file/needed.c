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
    const struct library *parent; /* who first needed it */
    bool followed;                /* what it needs has been added */
};

struct walk {
    ARRAY(struct library *) libraries;
    json_t *known_names; /* a set: the loader does not search for a name that it has loaded */
    struct loader loader;
    void (*visit)(const char *path, void *data);
    void *data;
};

/* For a program the loader asks the kernel, which has followed every link. */
static char *origin_of(const struct library *library)
{
    bool is_program =
        library->image.header && !library->parent && image_is_program(&library->image);
    char *path = is_program ? realpath(library->path, NULL) : NULL;
    if (!path)
        path = format_string("%s%s", strchr(library->path, '/') ? "" : "./", library->path);
    *strrchr(path, '/') = '\0';
    return path;
}

/* Takes over `path`. Returns the library, which may be one that was added under another name. */
static struct library *add_library(struct walk *walk, char *path, const struct library *parent)
{
    struct stat status = {0};
    stat(path, &status);
    EACH (other, walk->libraries) {
        if ((*other)->status.st_dev == status.st_dev && (*other)->status.st_ino == status.st_ino) {
            free(path);
            return *other;
        }
    }
    struct library *library = allocate(1, sizeof *library);
    *library = (struct library){.path = path, .status = status, .parent = parent};
    *APPEND(walk->libraries) = library;
    if (!image_open(&library->image, path))
        image_close(&library->image);
    library->origin = origin_of(library);
    const char *soname = dynamic_string(&library->image, DT_SONAME);
    if (soname)
        json_object_set_new_nocheck(walk->known_names, soname, json_true());
    if (parent)
        walk->visit(path, walk->data);
    return library;
}

/* An RPATH serves the whole tree below its file, unless the file that asks has a RUNPATH. */
static char *search_rpaths(const struct loader *loader, const struct library *user,
                           const char *name)
{
    char *path = NULL;
    for (const struct library *each = user; each && !path; each = each->parent)
        if (!dynamic_entry(&each->image, DT_RUNPATH))
            path = search_folders(loader, name, dynamic_string(&each->image, DT_RPATH), ":",
                                  each->origin);
    return path;
}

static char *find_library(const struct walk *walk, const struct library *user, const char *name)
{
    const struct loader *loader = &walk->loader;
    if (strchr(name, '/'))
        return search_path(loader, name);
    const char *runpath = dynamic_string(&user->image, DT_RUNPATH);
    char *path = runpath ? NULL : search_rpaths(loader, user, name);
    if (!path)
        path = search_folders(loader, name, getenv("LD_LIBRARY_PATH"), ":;",
                              walk->libraries.items[0]->origin);
    if (!path)
        path = search_folders(loader, name, runpath, ":", user->origin);
    if (!path)
        path = search_system(loader, name, dynamic_value(&user->image, DT_FLAGS_1) & DF_1_NODEFLIB);
    return path;
}

/* Returns whether the name is loaded now. `added` gets its library, unless the name was known. */
static bool load(struct walk *walk, const struct library *user, const char *written,
                 struct library **added)
{
    char *name = search_expand(&walk->loader, written, user->origin);
    bool known = json_object_get(walk->known_names, name) != NULL;
    char *path = known ? NULL : find_library(walk, user, name);
    *added = path ? add_library(walk, path, user) : NULL;
    if (*added)
        json_object_set_new_nocheck(walk->known_names, name, json_true());
    free(name);
    return known || *added;
}

/* What a filter's library needs is loaded before the turn of any other library comes. */
static void follow(struct walk *walk, struct library *user)
{
    if (user->followed)
        return;
    user->followed = true;
    ARRAY(struct library *) filtees = {0};
    EACH (need, user->image.needed) {
        struct library *added = NULL;
        if (!load(walk, user, need->name, &added) && need->tag != DT_AUXILIARY)
            report_error(user->path, "needs %s, which was not found", need->name);
        if (added && need->tag != DT_NEEDED)
            *APPEND(filtees) = added;
    }
    EACH (filtee, filtees)
        follow(walk, *filtee);
    free(filtees.items);
}

/* `list` may be NULL. The loader only warns of a library that it cannot preload. */
static void preload(struct walk *walk, const struct library *root, const char *list)
{
    char *copy = copy_string(list ? list : ""), *rest = copy;
    struct library *added = NULL;
    for (char *line; (line = strsep(&rest, "\n"));)
        for (const char *name; (name = strsep(&line, " \t:")) && *name != '#';)
            if (*name && !load(walk, root, name, &added))
                report_warning(name, "is to be preloaded, but was not found");
    free(copy);
}

static void load_all(struct walk *walk, const struct library *root)
{
    loader_open(&walk->loader, &root->image);
    bool native = root->image.cpu == cpu_native;
    const char *interpreter = image_interpreter(&root->image);
    char *found = interpreter ? search_path(&walk->loader, interpreter) : NULL;
    if (found)
        add_library(walk, found, root);
    else if (interpreter && native)
        report_error(root->path, "needs the loader %s, which was not found", interpreter);
    if (native && !image_is_static(&root->image)) {
        preload(walk, root, getenv("LD_PRELOAD"));
        preload(walk, root, walk->loader.preloads);
    }
    for (size_t i = 0; i < walk->libraries.count; i++)
        follow(walk, walk->libraries.items[i]);
    loader_close(&walk->loader);
}

void needed_walk(const char *path, void (*visit)(const char *path, void *data), void *data)
{
    struct walk walk = {.known_names = json_object(), .visit = visit, .data = data};
    const struct library *root = add_library(&walk, copy_string(path), NULL);
    if (root->image.cpu)
        load_all(&walk, root);
    EACH (library, walk.libraries) {
        image_close(&(*library)->image);
        free((*library)->path);
        free((*library)->origin);
        free(*library);
    }
    free(walk.libraries.items);
    json_decref(walk.known_names);
}
