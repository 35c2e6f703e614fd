#include "audit/file/loader.h"

#include <stdlib.h>
#include <string.h>
#include <sys/auxv.h>

#include "audit/output/files.h"

static bool mentions(const struct image *ldso, const char *text)
{
    return ldso->bytes && memmem(ldso->bytes, ldso->size, text, strlen(text));
}

/* The next string after `previous`, which may be NULL, that is a full path ending in `tail`. */
static const char *next_path(const struct image *ldso, const char *previous, const char *tail)
{
    const char *first = (const char *)ldso->bytes;
    const char *at = previous ? strchr(previous, '\0') : first;
    while (at && (at = memmem(at, ldso->size - (size_t)(at - first), tail, strlen(tail) + 1))) {
        const char *start = at;
        while (start > first && start[-1] > ' ' && start[-1] <= '~')
            start--;
        if (*start == '/' && start > first && start[-1] != ' ')
            return start;
        at++;
    }
    return NULL;
}

static char *read_configuration(const struct image *ldso, const char *name, size_t *size)
{
    const char *built_in = next_path(ldso, NULL, name);
    char *path = built_in ? copy_string(built_in) : format_string("/etc%s", name);
    char *bytes = read_whole_file(path, size);
    free(path);
    return bytes;
}

/* glibc keeps them as one run of strings. */
static void find_system_folders(struct loader *loader, const struct image *ldso)
{
    const char *folder = next_path(ldso, NULL, "/");
    while (folder && !strstr(folder, "/lib"))
        folder = next_path(ldso, folder, "/");
    for (const char *expected = folder; folder && folder == expected;) {
        *APPEND(loader->system_folders) = copy_string(folder);
        expected = strchr(folder, '\0') + 1;
        folder = next_path(ldso, folder, "/");
    }
    if (loader->system_folders.count)
        return;
    /* With no loader to read, the usual ones. The last is where a cross toolchain keeps its own. */
    static const char *const usual[][2] = {{"/lib/", "/"},    {"/usr/lib/", "/"}, {"/lib64/"},
                                           {"/usr/lib64/"},   {"/lib/"},          {"/usr/lib/"},
                                           {"/usr/", "/lib/"}};
    for (size_t i = 0; i < COUNT(usual); i++)
        *APPEND(loader->system_folders) =
            usual[i][1] ? format_string("%s%s%s", usual[i][0], loader->cpu->triplet, usual[i][1])
                        : copy_string(usual[i][0]);
}

/* "lib64" of "/lib64/", and "lib/x86_64-linux-gnu" of "/usr/lib/x86_64-linux-gnu/". */
static char *lib_part(const char *folder)
{
    for (const char *next; (next = strstr(folder + 1, "/lib"));)
        folder = next;
    return format_string("%.*s", (int)strlen(folder) - 2, folder + 1);
}

/* How glibc describes the CPU that we run on. */
struct features {
    int level;             /* of x86-64, from 1; else 0 */
    const char *platform;  /* for $PLATFORM */
    const char *legacy[2]; /* the capabilities that old releases have folders for; may be NULL */
};

#if defined(__x86_64__)
static struct features native_features(const struct image *ldso)
{
    bool v2 = __builtin_cpu_supports("sse4.2") && __builtin_cpu_supports("popcnt");
    bool v3 = v2 && __builtin_cpu_supports("avx2") && __builtin_cpu_supports("bmi2");
    bool v4 = v3 && __builtin_cpu_supports("avx512bw") && __builtin_cpu_supports("avx512vl");
    bool intel = __builtin_cpu_is("intel");
    return (struct features){1 + v2 + v3 + v4,
                             intel && v3 && mentions(ldso, "haswell") ? "haswell" : "x86_64",
                             {intel && v4 ? "avx512_1" : NULL, "x86_64"}};
}
#elif defined(__aarch64__)
static struct features native_features(const struct image *ldso)
{
    return (struct features){
        0, "aarch64", {getauxval(AT_HWCAP) & HWCAP_ATOMICS ? "atomics" : NULL}};
}
#endif

/* Before 2.37 glibc tries every selection of these names, as folders inside one another. */
static void add_legacy_subfolders(struct loader *loader, const struct features *features)
{
    const char *names[] = {"tls", features->platform, features->legacy[0], features->legacy[1]};
    for (unsigned chosen = (1U << COUNT(names)) - 1; chosen; chosen--) {
        char path[64] = "", *end = path;
        for (size_t i = 0; end && i < COUNT(names); i++)
            if (chosen >> (COUNT(names) - 1 - i) & 1)
                end = names[i] ? stpcpy(stpcpy(end, names[i]), "/") : NULL;
        if (end)
            *APPEND(loader->subfolders) = copy_string(path);
    }
}

static void find_subfolders(struct loader *loader, const struct image *ldso)
{
    loader->platform = loader->cpu == &cpu_x86_64 ? "x86_64" : "aarch64";
    if (loader->cpu == cpu_native) {
        struct features features = native_features(ldso);
        bool has_levels = mentions(ldso, "glibc-hwcaps");
        loader->platform = features.platform;
        for (int level = features.level; has_levels && level >= 2; level--)
            *APPEND(loader->subfolders) = format_string("glibc-hwcaps/x86-64-v%d/", level);
        if (!has_levels || mentions(ldso, "Legacy HWCAP"))
            add_legacy_subfolders(loader, &features);
    }
    *APPEND(loader->subfolders) = copy_string("");
}

void loader_open(struct loader *loader, const struct image *file)
{
    *loader = (struct loader){.cpu = file->cpu};
    struct image self = {0}, ldso = {0};
    const char *path = image_interpreter(file);
    if (!path && image_open(&self, "/proc/self/exe"))
        path = image_interpreter(&self);
    if (path && (!image_open(&ldso, path) || ldso.cpu != file->cpu))
        image_close(&ldso);
    find_system_folders(loader, &ldso);
    find_subfolders(loader, &ldso);
    loader->lib = lib_part(loader->system_folders.items[0]);
    loader->cache = read_configuration(&ldso, "/ld.so.cache", &loader->cache_size);
    loader->preloads = read_configuration(&ldso, "/ld.so.preload", NULL);
    image_close(&ldso);
    image_close(&self);
}

static void free_strings(string_list *strings)
{
    EACH (string, *strings)
        free(*string);
    free(strings->items);
}

void loader_close(struct loader *loader)
{
    free_strings(&loader->system_folders);
    free_strings(&loader->subfolders);
    free(loader->lib);
    free(loader->cache);
    free(loader->preloads);
}
