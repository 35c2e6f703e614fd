#include "audit/file/search.h"

#include <ctype.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/auxv.h>
#include <unistd.h>

#include "audit/output/files.h"

/* The loader prefers a copy in glibc-hwcaps/LEVEL for the best level that the CPU has. */
static const char *const levels[] = {"x86-64-v4", "x86-64-v3", "x86-64-v2"};

static size_t best_level(const struct cpu *cpu)
{
#ifdef __x86_64__
    if (cpu == &cpu_x86_64 && __builtin_cpu_supports("sse4.2") &&
        __builtin_cpu_supports("popcnt")) {
        if (!__builtin_cpu_supports("avx2") || !__builtin_cpu_supports("bmi2"))
            return 2;
        return __builtin_cpu_supports("avx512bw") && __builtin_cpu_supports("avx512vl") ? 0 : 1;
    }
#endif
    return COUNT(levels);
}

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

static char *expand(const struct cpu *cpu, const char *text, const char *origin)
{
    char *multiarch = format_string("/usr/lib/%s", cpu->triplet);
    const char *platform = (const char *)getauxval(AT_PLATFORM);
    const char *tokens[][2] = {
        {"ORIGIN", origin},
        {"LIB", access(multiarch, F_OK) == 0 ? multiarch + strlen("/usr/") : "lib64"},
        {"PLATFORM", platform ? platform : ""},
    };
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
    free(multiarch);
    return expanded.items;
}

char *search_path(const struct cpu *cpu, const char *name, const char *origin)
{
    return if_suitable(cpu, expand(cpu, name, origin));
}

static char *search_folder(const struct cpu *cpu, const char *name, const char *folder)
{
    char *path = NULL;
    for (size_t level = best_level(cpu); !path && level < COUNT(levels); level++)
        path =
            if_suitable(cpu, format_string("%s/glibc-hwcaps/%s/%s", folder, levels[level], name));
    return path ? path : if_suitable(cpu, format_string("%s/%s", folder, name));
}

char *search_folders(const struct cpu *cpu, const char *name, const char *folders,
                     const char *origin)
{
    if (!folders || !*folders)
        return NULL;
    char *copy = copy_string(folders), *rest = copy, *path = NULL;
    for (const char *each; !path && (each = strsep(&rest, ":"));) {
        char *folder = expand(cpu, *each ? each : ".", origin);
        path = search_folder(cpu, name, folder);
        free(folder);
    }
    free(copy);
    return path;
}

static const char *cache_string(const char *cache, size_t size, uint32_t offset)
{
    return offset < size && memchr(cache + offset, 0, size - offset) ? cache + offset : "";
}

/* The level that a path is for, COUNT(levels) if it is for any CPU, and more if it is for none. */
static size_t level_of(const struct cpu *cpu, const char *path, uint64_t capabilities)
{
    for (size_t level = best_level(cpu); capabilities && level < COUNT(levels); level++)
        if (strstr(path, levels[level]))
            return level;
    return COUNT(levels) + (capabilities != 0);
}

const char *search_cache(const struct cpu *cpu, const char *name, const char *cache, size_t size)
{
    static const char magic[] = "glibc-ld.so.cache1.1";
    enum { HEADER_SIZE = 48 };
    struct {
        uint32_t flags, name, path, unused;
        uint64_t capabilities;
    } entry;
    /* A table in an older format may come first. */
    const char *header = memmem(cache, size, magic, strlen(magic));
    size = header ? size - (size_t)(header - cache) : 0;
    if (size < HEADER_SIZE)
        return NULL;
    uint32_t count;
    memcpy(&count, header + strlen(magic), sizeof count);
    const char *best = NULL;
    size_t best_so_far = COUNT(levels) + 1;
    for (size_t i = 0; i < count && i < (size - HEADER_SIZE) / sizeof entry; i++) {
        memcpy(&entry, header + HEADER_SIZE + i * sizeof entry, sizeof entry);
        if (entry.flags != cpu->cache_flags ||
            strcmp(cache_string(header, size, entry.name), name) != 0)
            continue;
        const char *path = cache_string(header, size, entry.path);
        if (*path && level_of(cpu, path, entry.capabilities) < best_so_far) {
            best = path;
            best_so_far = level_of(cpu, path, entry.capabilities);
        }
    }
    return best;
}

char *search_system(const struct cpu *cpu, const char *name)
{
    size_t size = 0;
    char *cache = read_whole_file("/etc/ld.so.cache", &size);
    const char *cached = cache ? search_cache(cpu, name, cache, size) : NULL;
    char *path = cached ? if_suitable(cpu, copy_string(cached)) : NULL;
    free(cache);
    /* The last is where a cross toolchain keeps the other CPU's libraries. */
    char *defaults =
        format_string("/lib/%s:/usr/lib/%s:/lib64:/usr/lib64:/lib:/usr/lib:/usr/%s/lib",
                      cpu->triplet, cpu->triplet, cpu->triplet);
    if (!path)
        path = search_folders(cpu, name, defaults, "");
    free(defaults);
    return path;
}
