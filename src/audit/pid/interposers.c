#include "audit/pid/interposers.h"

#include <stdlib.h>
#include <string.h>

#include "audit/elf/dynamic.h"
#include "audit/output/files.h"
#include "audit/output/text.h"

int32_t exported_int(struct scan *scan, const struct object *object, const char *symbol,
                     size_t offset)
{
    uint64_t address = object_symbol(object, symbol);
    return address ? (int32_t)process_word(&scan->process, address + offset) : 0;
}

const json_t *plugin_named(const struct scan *scan, const char *name)
{
    const json_t *found = NULL;
    for (size_t i = 0; i < json_array_size(scan->reltaps); i++)
        EACH_IN (plugin, json_array_get(scan->reltaps, i), "plugins")
            if (!strcmp(text_of(plugin, "name"), name) &&
                strcmp(text_of(found, "state"), "active") != 0)
                found = plugin;
    return found;
}

static bool is_listed(const char *names, const char *file)
{
    char *list = format_string("%s,", names), *name = format_string(" %s,", file ? file : "");
    bool listed = strstr(list, name);
    free(list);
    free(name);
    return listed;
}

/* The plugin's state has the files as they were loaded: "tells libucm.so.0, libfabric.so.1". */
bool is_told(const struct scan *scan, const struct object *object)
{
    const char *detail = text_of(plugin_named(scan, "mpi"), "detail");
    return !strncmp(detail, "tells ", strlen("tells ")) &&
           (is_listed(detail, file_name(object->path)) ||
            is_listed(detail, dynamic_string(&object->image, DT_SONAME)));
}

bool is_part_of_open_mpi(const struct object *object)
{
    return dynamic_is_named(&object->image, "libopen-pal*") ||
           dynamic_is_named(&object->image, "libmca_common_*");
}

/* UCX and libfabric each keep a static table of {name, replacement, ...}. Returns the address of a
 * function's row, or 0. */
static uint64_t find_row(struct scan *scan, const struct object *object, const char *function)
{
    uint64_t row = 0;
    EACH (segment, object->image.segments) {
        struct data_words data = object_read_data(object, &scan->process, segment);
        const uint64_t *words = data.items;
        for (size_t i = 0; !row && i + 1 < data.count; i++) {
            const uint8_t *name =
                image_bytes(&object->image, words[i] - object->bias, strlen(function) + 1);
            if (name && !memcmp(name, function, strlen(function) + 1) &&
                object_has_code_at(object, words[i + 1]))
                row = data.address + 8 * i;
        }
        free(data.items);
    }
    return row;
}

static bool is_patched_by_all(const char *function)
{
    static const char *const patched[] = {"mmap",  "munmap", "mremap", "madvise",
                                          "shmat", "shmdt",  "brk"};
    for (size_t i = 0; i < COUNT(patched); i++)
        if (!strcmp(function, patched[i]))
            return true;
    return false;
}

static bool libfabric_believes(struct scan *scan, const struct object *object, const char *function)
{
    enum { ROW_ORIGINAL = 16 };
    uint64_t row = find_row(scan, object, function);
    return row && process_word(&scan->process, row + ROW_ORIGINAL);
}

static bool libc_is_overwritten_at(struct scan *scan, const char *function)
{
    EACH (object, scan->loaded.objects) {
        uint64_t address = dynamic_is_libc(&object->image) ? object_symbol(object, function) : 0;
        uint64_t original;
        if (address &&
            image_read(&object->image, address - object->bias, &original, sizeof original) &&
            process_word(&scan->process, address) != original)
            return true;
    }
    return false;
}

static bool ucx_believes(struct scan *scan, const struct object *object, const char *function)
{
    enum { ENABLE_EVENTS = 4, HOOK_MODE = 8, MODE_BISTRO = 2, ROW_LIST = 24 };
    uint64_t row = find_row(scan, object, function);
    if (!row || !exported_int(scan, object, "ucm_global_opts", ENABLE_EVENTS))
        return false;
    /* UCX keeps no record of patching code, and reltap's plugin sets that mode without a patch
     * following. But UCX patches sbrk with the rest, and no other known interposer writes over
     * that. */
    if (is_patched_by_all(function) &&
        exported_int(scan, object, "ucm_global_opts", HOOK_MODE) == MODE_BISTRO)
        return libc_is_overwritten_at(scan, "sbrk");
    /* It lists a row when it patches slots. */
    return process_word(&scan->process, row + ROW_LIST) != 0;
}

bool open_mpi_feeds_ucx(struct scan *scan)
{
    enum { REGISTERED = 12, USES_OPAL_HOOKS = 16 };
    EACH (object, scan->loaded.objects)
        if (is_part_of_open_mpi(object) &&
            exported_int(scan, object, "opal_common_ucx", REGISTERED) &&
            (uint8_t)exported_int(scan, object, "opal_common_ucx", USES_OPAL_HOOKS))
            return true;
    return false;
}

static bool ucx_is_fed(struct scan *scan)
{
    return open_mpi_feeds_ucx(scan) ||
           !strcmp(text_of(plugin_named(scan, "ucx"), "state"), "active");
}

bool open_mpi_chose(struct scan *scan, const struct object *object, const char *name)
{
    enum { FRAMEWORK_USERS = 52 };
    /* The chosen component begins with its versions and names. */
    char component[160];
    uint64_t chosen = object_symbol(object, "opal_memory");
    return chosen &&
           exported_int(scan, object, "opal_memory_base_framework", FRAMEWORK_USERS) > 0 &&
           process_read(&scan->process, process_word(&scan->process, chosen), component,
                        sizeof component) &&
           memmem(component, sizeof component, name, strlen(name) + 1);
}

static bool open_mpi_believes(struct scan *scan, const struct object *object, const char *function)
{
    return is_patched_by_all(function) && open_mpi_chose(scan, object, "patcher");
}

const struct interposer *interposer_of(const struct object *object)
{
    /* The order is that of the loss that each takes by its setting, the least first. */
    static const struct interposer known[] = {
        {"libfabric", "libfabric.so*", libfabric_believes, NULL, "FI_MR_CACHE_MONITOR=userfaultfd"},
        {"libfabric", "lib*-fi.so*", libfabric_believes, NULL, "FI_MR_CACHE_MONITOR=userfaultfd"},
        {"Open MPI", "libopen-pal*", open_mpi_believes, NULL, "OMPI_MCA_memory=^patcher"},
        {"UCX", "libucm.so*", ucx_believes, ucx_is_fed, "UCX_MEM_EVENTS=no"},
    };
    for (size_t i = 0; i < COUNT(known); i++)
        if (dynamic_is_named(&object->image, known[i].soname))
            return &known[i];
    return NULL;
}

const char *interposer_name(const struct object *object)
{
    const struct interposer *known = interposer_of(object);
    return known ? known->name : file_name(object->path);
}
