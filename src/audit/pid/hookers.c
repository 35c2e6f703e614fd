#include "audit/pid/hookers.h"

#include <stdlib.h>
#include <string.h>

#include "audit/elf/dynamic.h"
#include "audit/output/files.h"
#include "audit/output/text.h"

/* A field of an exported struct, or 0. */
static int32_t exported_int(struct scan *scan, const struct object *object, const char *symbol,
                            size_t offset)
{
    uint64_t address = object_symbol(object, symbol);
    return address ? (int32_t)process_word(&scan->process, address + offset) : 0;
}

/* UCX and libfabric each keep a static table of {name, replacement, ...}. Returns the address of a
 * function's row, or 0. */
static uint64_t find_row(struct scan *scan, const struct object *object, const char *function)
{
    uint64_t row = 0;
    EACH (segment, object->image.segments) {
        if (segment->p_type != PT_LOAD || !(segment->p_flags & PF_W))
            continue;
        uint64_t start = (object->bias + segment->p_vaddr) & ~7ULL;
        uint64_t *words = allocate(segment->p_filesz, 1);
        size_t count = process_read_some(&scan->process, start, words, segment->p_filesz) / 8;
        for (size_t i = 0; !row && i + 1 < count; i++) {
            const uint8_t *name =
                image_bytes(&object->image, words[i] - object->bias, strlen(function) + 1);
            if (name && !memcmp(name, function, strlen(function) + 1) &&
                image_is_code(&object->image, words[i + 1] - object->bias))
                row = start + 8 * i;
        }
        free(words);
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

static bool ucx_believes(struct scan *scan, const struct object *object, const char *function)
{
    enum { ENABLE_EVENTS = 4, HOOK_MODE = 8, MODE_BISTRO = 2, ROW_LIST = 24 };
    uint64_t row = find_row(scan, object, function);
    if (!row || !exported_int(scan, object, "ucm_global_opts", ENABLE_EVENTS))
        return false;
    /* It patches code as it is loaded, and slots when first asked, listing the row then. */
    if (is_patched_by_all(function) &&
        exported_int(scan, object, "ucm_global_opts", HOOK_MODE) == MODE_BISTRO)
        return true;
    return process_word(&scan->process, row + ROW_LIST) != 0;
}

static bool ucx_is_fed(struct scan *scan)
{
    enum { REGISTERED = 12, USES_OPAL_HOOKS = 16 };
    EACH (object, scan->loaded.objects)
        if ((dynamic_is_named(&object->image, "libmca_common_ucx*") ||
             dynamic_is_named(&object->image, "libopen-pal*")) &&
            exported_int(scan, object, "opal_common_ucx", REGISTERED) &&
            (uint8_t)exported_int(scan, object, "opal_common_ucx", USES_OPAL_HOOKS))
            return true;
    for (size_t i = 0; i < json_array_size(scan->copies); i++)
        EACH_IN (plugin, json_array_get(scan->copies, i), "plugins")
            if (!strcmp(text_of(plugin, "name"), "ucx") &&
                !strcmp(text_of(plugin, "state"), "active"))
                return true;
    return false;
}

static bool open_mpi_believes(struct scan *scan, const struct object *object, const char *function)
{
    enum { FRAMEWORK_USERS = 52 };
    /* The chosen component begins with its versions and names. */
    char component[160];
    uint64_t chosen = object_symbol(object, "opal_memory");
    return is_patched_by_all(function) && chosen &&
           exported_int(scan, object, "opal_memory_base_framework", FRAMEWORK_USERS) > 0 &&
           process_read(&scan->process, process_word(&scan->process, chosen), component,
                        sizeof component) &&
           memmem(component, sizeof component, "patcher", sizeof "patcher");
}

const struct hooker *hooker_of(const struct object *object)
{
    /* The order is that of the loss that each takes by its setting, the least first. */
    static const struct hooker known[] = {
        {"libfabric", "libfabric.so*", libfabric_believes, NULL, "FI_MR_CACHE_MONITOR=userfaultfd"},
        {"Open MPI", "libopen-pal*", open_mpi_believes, NULL, "OMPI_MCA_memory=^patcher"},
        {"UCX", "libucm.so*", ucx_believes, ucx_is_fed, "UCX_MEM_EVENTS=no"},
    };
    for (size_t i = 0; i < COUNT(known); i++)
        if (dynamic_is_named(&object->image, known[i].soname))
            return &known[i];
    return NULL;
}

const char *hooker_name(const struct object *object)
{
    const struct hooker *known = hooker_of(object);
    return known ? known->name : file_name(object->path);
}
