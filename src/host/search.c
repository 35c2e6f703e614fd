#include "host/search.h"

#include "base/error.h"
#include "base/parse.h"

#include <dirent.h>
#include <dlfcn.h>
#include <errno.h>
#include <limits.h>
#include <reltap/session.h>
#include <stdbool.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

static const char SUFFIX[] = ".so";

/* The library's folder, with links followed. */
static bool library_folder(char folder[PATH_MAX])
{
    Dl_info info;
    void *map = NULL;
    char path[PATH_MAX];
    if (!dladdr1(SUFFIX, &info, &map, RTLD_DL_LINKMAP))
        return false;
    /* A relative name was relative to the working folder of that time, which the loader kept. */
    if (info.dli_fname[0] != '/' && dlinfo(map, RTLD_DI_ORIGIN, folder) == 0 &&
        snprintf(path, sizeof path, "%s/%s", folder, basename(info.dli_fname)) < PATH_MAX)
        info.dli_fname = path;
    if (!realpath(info.dli_fname, folder))
        return false;
    *strrchr(folder, '/') = '\0';
    return true;
}

/* Calls `visit` for each folder until it returns other than 0. */
static int each_folder(int (*visit)(const char *folder, void *data), void *data)
{
    char folder[PATH_MAX + sizeof "/reltap"];
    const char *list = secure_getenv("RELTAP_PLUGIN_PATH");
    while (list && *(list += strspn(list, ":"))) {
        size_t length = strcspn(list, ":");
        snprintf(folder, sizeof folder, "%.*s", (int)length, list);
        list += length;
        int status = visit(folder, data);
        if (status)
            return status;
    }
    if (!library_folder(folder))
        return 0;
    memcpy(folder + strlen(folder), "/reltap", sizeof "/reltap");
    return visit(folder, data);
}

/* The length of a file's name less ".so", or 0 if it does not end so. */
static size_t stem_length(const char *name)
{
    const char *dot = strrchr(name, '.');
    return dot && strcmp(dot, SUFFIX) == 0 ? (size_t)(dot - name) : 0;
}

static int add_name(struct names *names, const char *file)
{
    char *name = strndup(file, stem_length(file));
    char **items = name ? reallocarray(names->items, names->count + 1, sizeof *items) : NULL;
    if (!items) {
        free(name);
        return fail_with(ENOMEM, "out of memory");
    }
    names->items = items;
    size_t at = 0;
    while (at < names->count && strcmp(items[at], name) < 0)
        at++;
    if (at < names->count && strcmp(items[at], name) == 0) {
        free(name);
        return 0;
    }
    memmove(items + at + 1, items + at, (names->count++ - at) * sizeof *items);
    items[at] = name;
    return 0;
}

static int add_folder(const char *folder, void *names)
{
    DIR *entries = opendir(folder);
    if (!entries)
        return 0;
    int status = 0;
    for (const struct dirent *entry; status == 0 && (entry = readdir(entries));)
        if (stem_length(entry->d_name))
            status = add_name(names, entry->d_name);
    closedir(entries);
    return status;
}

int search_names(struct names *names)
{
    *names = (struct names){0};
    return each_folder(add_folder, names);
}

void names_free(struct names *names)
{
    for (size_t i = 0; i < names->count; i++)
        free(names->items[i]);
    free(names->items);
}

struct wanted {
    const char *name;
    char *path;
};

static int try_folder(const char *folder, void *data)
{
    struct wanted *wanted = data;
    char path[PATH_MAX];
    if (snprintf(path, sizeof path, "%s/%s%s", folder, wanted->name,
                 stem_length(wanted->name) ? "" : SUFFIX) < PATH_MAX)
        wanted->path = realpath(path, NULL);
    return wanted->path != NULL;
}

static char *find_by_name(const char *name)
{
    struct wanted wanted = {name, NULL};
    each_folder(try_folder, &wanted);
    return wanted.path;
}

static int mention_folder(const char *folder, void *separator)
{
    fail(ENOENT, "%s%s%s", reltap_error(), *(const char **)separator, folder);
    *(const char **)separator = ", ";
    return 0;
}

static int not_found(const char *name, const struct names *names)
{
    nearest_name best = {0};
    for (size_t i = 0; i < names->count; i++)
        parse_nearest(&best, name, names->items[i]);
    fail(ENOENT, "unknown plugin \"%s\"", name);
    if (*best.name)
        fail(ENOENT, "%s (did you mean %s?)", reltap_error(), best.name);
    fail(ENOENT, "%s; found%s", reltap_error(), names->count ? "" : " none");
    for (size_t i = 0; i < names->count; i++)
        fail(ENOENT, "%s%s %s", reltap_error(), i ? "," : "", names->items[i]);
    const char *separator = " in ";
    each_folder(mention_folder, &separator);
    return -ENOENT;
}

static int find_in_any_case(const char *name, char **path)
{
    struct names names;
    int status = search_names(&names);
    for (size_t i = 0; i < names.count && !*path; i++)
        if (strcasecmp(names.items[i], name) == 0)
            *path = find_by_name(names.items[i]);
    if (status == 0 && !*path)
        status = not_found(name, &names);
    names_free(&names);
    return status;
}

int search_plugin(const char *name, char **path)
{
    if (strchr(name, '/')) {
        *path = realpath(name, NULL);
        return *path ? 0 : fail(errno, "plugin %s: %s", name, strerror(errno));
    }
    *path = find_by_name(name);
    if (!*path && stem_length(name))
        *path = realpath(name, NULL);
    return *path ? 0 : find_in_any_case(name, path);
}
