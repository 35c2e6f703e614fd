#include "audit/pid/cache_probes.h"

#include <stdlib.h>
#include <string.h>

#include "audit/elf/dynamic.h"
#include "audit/elf/symbols.h"
#include "audit/pid/interposers.h"

enum { MOST_HANDLERS = 4096 };

bool open_mpi_has_cache(struct scan *scan, const struct object *libopen_pal)
{
    /* An opal_list_t ends with its length. */
    const Elf64_Sym *modules = symbol_named(&libopen_pal->image, "mca_rcache_base_modules");
    return modules &&
           process_word(&scan->process,
                        libopen_pal->bias + modules->st_value + modules->st_size - 8) &&
           exported_int(scan, libopen_pal, "opal_leave_pinned", 0) != 0;
}

bool has_release_hook_support(struct scan *scan, const struct object *libopen_pal)
{
    uint64_t getter = object_symbol(libopen_pal, "opal_mem_hooks_support_level"), level = 0;
    uint8_t code[IDIOM_MAX_LENGTH];
    if (getter && image_read(&libopen_pal->image, getter - libopen_pal->bias, code, sizeof code))
        level = libopen_pal->image.cpu->idioms->decode_getter(code, getter);
    /* Open MPI leaves memory pinned only once it has the promise. */
    return level ? (uint32_t)process_word(&scan->process, level) != 0
                 : exported_int(scan, libopen_pal, "opal_leave_pinned", 0) == 1;
}

/* Both libraries' lists are rings whose links are a pair of pointers to the neighbours. */
static bool is_link(struct scan *scan, uint64_t address, const uint64_t link[2])
{
    return link[0] && link[1] && process_word(&scan->process, link[0] + 8) == address &&
           process_word(&scan->process, link[1]) == address;
}

struct ucm_handler {
    uint64_t link[2];
    int32_t events, priority;
    uint64_t callback;
};

static bool ring_has_cache(struct scan *scan, uint64_t first)
{
    enum { VM_UNMAPPED = 1 << 17 };
    struct ucm_handler handler;
    uint64_t at = first;
    for (int i = 0; i < MOST_HANDLERS; i++, at = handler.link[1]) {
        if ((i && at == first) || !process_read(&scan->process, at, &handler, sizeof handler))
            break;
        const struct object *owner = loaded_object_at(&scan->loaded, handler.callback);
        if (handler.events & VM_UNMAPPED && owner && object_has_code_at(owner, handler.callback) &&
            dynamic_is_named(&owner->image, "libucs[.-]*"))
            return true;
    }
    return false;
}

/* libucm's own handler, which makes the real call, is static data and a member of the ring. */
bool ucx_has_cache(struct scan *scan, const struct object *libucm)
{
    bool found = false;
    EACH (segment, libucm->image.segments) {
        struct data_words data = object_read_data(libucm, &scan->process, segment);
        for (size_t i = 0; !found && i + 3 < data.count; i++)
            found = object_has_code_at(libucm, data.items[i + 3]) &&
                    is_link(scan, data.address + 8 * i, &data.items[i]) &&
                    ring_has_cache(scan, data.address + 8 * i);
        free(data.items);
    }
    return found;
}

/* The words of an ofi_mem_monitor: a ring of its caches, its kind of memory and its state, then
 * seven functions. Later releases add a name, and the import monitor ends with what it imported. */
enum { MONITOR_KIND = 2, MONITOR_FUNCTIONS = 3, MONITOR_TAIL = 10, MONITOR_WORDS = 13 };

static bool is_host_monitor(struct scan *scan, const struct object *libfabric, uint64_t address,
                            const uint64_t *words)
{
    for (size_t i = MONITOR_FUNCTIONS; i < MONITOR_FUNCTIONS + 4; i++)
        if (!object_has_code_at(libfabric, words[i]))
            return false;
    /* The ring is not made until the library is first used, and an import can come before that. */
    return (uint32_t)words[MONITOR_KIND] == 0 && (!words[0] || is_link(scan, address, words));
}

/* Whose fid_mem_monitor lies at an address, or NULL if none that libfabric has imported does. */
static const struct object *importer_at(struct scan *scan, const struct object *libfabric,
                                        uint64_t address)
{
    enum { EXPORT_OPS = 24, IMPORT_OPS = 32, SUBSCRIBE = 24, NOTIFY = 8 };
    struct process *process = &scan->process;
    uint64_t notify = process_word(process, process_word(process, address + IMPORT_OPS) + NOTIFY);
    uint64_t subscribe =
        process_word(process, process_word(process, address + EXPORT_OPS) + SUBSCRIBE);
    const struct object *owner = loaded_object_at(&scan->loaded, subscribe);
    return object_has_code_at(libfabric, notify) && owner != libfabric ? owner : NULL;
}

static const char *monitor_name(const struct object *libfabric, uint64_t address)
{
    static const char *const names[] = {"memhooks", "uffd", "kdreg2", "import"};
    for (size_t i = 0; i < COUNT(names); i++) {
        const uint8_t *text =
            image_bytes(&libfabric->image, address - libfabric->bias, strlen(names[i]) + 1);
        if (text && !memcmp(text, names[i], strlen(names[i]) + 1))
            return names[i];
    }
    return NULL;
}

static void note_monitor(struct scan *scan, const struct object *libfabric, uint64_t address,
                         const uint64_t *words, struct fabric_monitors *found)
{
    const struct object *importer = NULL;
    const char *name = NULL;
    for (size_t i = MONITOR_TAIL; i < MONITOR_WORDS && !importer; i++) {
        name = name ? name : monitor_name(libfabric, words[i]);
        importer = importer_at(scan, libfabric, words[i]);
    }
    bool has_cache = words[0] && words[0] != address;
    if (importer) {
        found->importer = importer;
        found->import_has_cache = has_cache;
    } else if (has_cache) {
        found->own_has_cache = true;
        found->own_name = name;
    }
}

struct fabric_monitors libfabric_monitors(struct scan *scan, const struct object *libfabric)
{
    struct fabric_monitors found = {0};
    EACH (segment, libfabric->image.segments) {
        struct data_words data = object_read_data(libfabric, &scan->process, segment);
        for (size_t i = 0; i + MONITOR_WORDS <= data.count; i++)
            if (is_host_monitor(scan, libfabric, data.address + 8 * i, &data.items[i]))
                note_monitor(scan, libfabric, data.address + 8 * i, &data.items[i], &found);
        free(data.items);
    }
    return found;
}
