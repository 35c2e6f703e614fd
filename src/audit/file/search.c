#include "audit/file/search.h"

#include <ctype.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "audit/output/files.h"

/* Frees `path` unless it returns it. The loader passes over what it cannot open and what is for
 * another CPU, and stops at anything else, even if that is damaged. */
static char *if_suitable(const struct cpu *cpu, char *path)
{
    if (access(path, R_OK) == 0) {
        struct image image;
        image_open(&image, path);
        bool foreign = image.cpu ? image.cpu != cpu : image.problem == IMAGE_UNSUITABLE;
        image_close(&image);
        if (!foreign)
            return path;
    }
    free(path);
    return NULL;
}

/* The length of "$NAME" or "${NAME}" at `text`, or 0. */
static size_t token_length(const char *text, const char *name)
{
    size_t length = strlen(name), braced = text[0] == '$' && text[1] == '{';
    if (text[0] != '$' || strncmp(text + 1 + braced, name, length) != 0)
        return 0;
    unsigned char next = (unsigned char)text[1 + braced + length];
    if (braced)
        return next == '}' ? length + 3 : 0;
    return isalnum(next) || next == '_' ? 0 : length + 1;
}

char *search_expand(const struct loader *loader, const char *text, const char *origin)
{
    const char *tokens[][2] = {
        {"ORIGIN", origin}, {"LIB", loader->lib}, {"PLATFORM", loader->platform}};
    ARRAY(char) expanded = {0};
    while (*text) {
        size_t token = 0;
        while (token < COUNT(tokens) && !token_length(text, tokens[token][0]))
            token++;
        if (token == COUNT(tokens)) {
            *APPEND(expanded) = *text++;
            continue;
        }
        for (const char *value = tokens[token][1]; *value; value++)
            *APPEND(expanded) = *value;
        text += token_length(text, tokens[token][0]);
    }
    (void)APPEND(expanded);
    return expanded.items;
}

char *search_path(const struct loader *loader, const char *path)
{
    return if_suitable(loader->cpu, copy_string(path));
}

static char *search_folder(const struct loader *loader, const char *name, const char *folder)
{
    const char *slash = *folder && !*file_name(folder) ? "" : "/";
    char *path = NULL;
    EACH (subfolder, loader->subfolders)
        if (!path)
            path = if_suitable(loader->cpu,
                               format_string("%s%s%s%s", folder, slash, *subfolder, name));
    return path;
}

char *search_folders(const struct loader *loader, const char *name, const char *folders,
                     const char *separators, const char *origin)
{
    if (!folders || !*folders)
        return NULL;
    char *copy = copy_string(folders), *rest = copy, *path = NULL;
    for (const char *each; !path && (each = strsep(&rest, separators));) {
        char *folder = search_expand(loader, *each ? each : ".", origin);
        path = search_folder(loader, name, folder);
        free(folder);
    }
    free(copy);
    return path;
}

static const char *cache_string(const char *cache, size_t size, uint32_t offset)
{
    return offset < size && memchr(cache + offset, 0, size - offset) ? cache + offset : "";
}

/* A cached path's place among the loader's subfolders, or their count if this CPU cannot use it. */
static size_t rank_of(const struct loader *loader, const char *path, uint64_t capabilities)
{
    size_t length = (size_t)(file_name(path) - path), plain = loader->subfolders.count - 1;
    for (size_t rank = 0; capabilities && rank < plain; rank++) {
        const char *subfolder = loader->subfolders.items[rank];
        size_t tail = strlen(subfolder);
        if (tail < length && path[length - tail - 1] == '/' &&
            !strncmp(path + length - tail, subfolder, tail))
            return rank;
    }
    return plain + (capabilities != 0);
}

const char *search_cache(const struct loader *loader, const char *name)
{
    static const char magic[] = "glibc-ld.so.cache1.1";
    enum { HEADER_SIZE = 48 };
    struct {
        uint32_t flags, name, path, unused;
        uint64_t capabilities;
    } entry;
    /* A table in an older format may come first. */
    const char *header =
        loader->cache ? memmem(loader->cache, loader->cache_size, magic, strlen(magic)) : NULL;
    size_t size = header ? loader->cache_size - (size_t)(header - loader->cache) : 0;
    if (size < HEADER_SIZE)
        return NULL;
    uint32_t count;
    memcpy(&count, header + strlen(magic), sizeof count);
    const char *best = NULL;
    size_t best_rank = loader->subfolders.count;
    for (size_t i = 0; i < count && i < (size - HEADER_SIZE) / sizeof entry; i++) {
        memcpy(&entry, header + HEADER_SIZE + i * sizeof entry, sizeof entry);
        if (entry.flags != loader->cpu->cache_flags ||
            strcmp(cache_string(header, size, entry.name), name) != 0)
            continue;
        const char *path = cache_string(header, size, entry.path);
        size_t rank = rank_of(loader, path, entry.capabilities);
        if (*path && rank < best_rank) {
            best = path;
            best_rank = rank;
        }
    }
    return best;
}

char *search_system(const struct loader *loader, const char *name, bool no_defaults)
{
    const char *cached = search_cache(loader, name);
    EACH (folder, loader->system_folders)
        if (no_defaults && cached && !strncmp(cached, *folder, strlen(*folder)))
            cached = NULL;
    char *path = cached ? search_path(loader, cached) : NULL;
    EACH (folder, loader->system_folders)
        if (!path && !no_defaults)
            path = search_folder(loader, name, *folder);
    return path;
}
