#include "patcher/objects/loader.h"

#include "base/sys.h"

#include <dlfcn.h>
#include <gnu/libc-version.h>
#include <pthread.h>
#include <string.h>
#include <sys/auxv.h>

/* These are named here so that a library built on an older glibc uses them on a newer. */
enum { DLINFO_PHDR = 11 };
extern int find_object(void *address, void *result) __asm__("_dl_find_object")
    __attribute__((weak, visibility("default")));

struct namespace_debug {
    struct r_debug base;
    const struct namespace_debug *next; /* if r_version is 2 or more */
};

/* Before 2.36, the fields of a link map from l_phdr on. */
struct old_map {
    const Elf64_Phdr *headers;
    uintptr_t entry;
    uint16_t header_count;
    uintptr_t search_and_hash_tables[11];
    unsigned open_count;
    unsigned flags; /* the lowest that is set in the program's is l_relocated */
};

/* Before 2.36, what follows the array of namespaces that _rtld_global starts with. */
struct old_globals {
    size_t namespace_count;
    pthread_mutex_t load_lock, write_lock;
};

static bool is_old(void)
{
    static enum { UNKNOWN, OLD, NEW } age;
    if (!age)
        age = strverscmp(gnu_get_libc_version(), "2.36") < 0 ? OLD : NEW;
    return age == OLD;
}

/* _r_debug may be a stale copy in the program. DT_DEBUG points to the live one. */
static const struct namespace_debug *base_namespace(void)
{
    static const struct namespace_debug *known;
    const struct namespace_debug *base = LOAD(known, RELAXED);
    if (base)
        return base;
    base = (const void *)&_r_debug;
    for (const Elf64_Dyn *entry = _r_debug.r_map->l_ld; entry && entry->d_tag; entry++)
        if (entry->d_tag == DT_DEBUG && entry->d_un.d_ptr)
            base = (const void *)entry->d_un.d_ptr;
    STORE(known, base, RELAXED);
    return base;
}

static const struct old_map *old_map_of(const struct link_map *map)
{
    static size_t offset;
    for (size_t at = sizeof *map; !offset && at < LINK_MAP_BYTES; at += sizeof(void *)) {
        const struct old_map *program = (const void *)((const char *)_r_debug.r_map + at);
        if ((uintptr_t)program->headers == getauxval(AT_PHDR) &&
            program->header_count == getauxval(AT_PHNUM))
            offset = at;
    }
    return offset ? (const void *)((const char *)map + offset) : NULL;
}

static const char *old_namespaces;
static size_t old_namespace_bytes;

static const struct old_globals *old_globals_at(size_t namespace_bytes)
{
    return (const void *)((uintptr_t)old_namespaces + namespace_bytes * MAX_NAMESPACES);
}

static bool find_old_namespaces(void)
{
    if (old_namespace_bytes)
        return true;
    struct link_map *loader = _r_debug.r_map;
    while (loader && loader->l_addr != _r_debug.r_ldbase)
        loader = loader->l_next;
    struct segments segments;
    if (!loader || !loader_segments(loader, &segments))
        return false;
    struct image image;
    image_read(&image, &segments);
    const Elf64_Sym *symbol = image_find(&image, &(struct query){.name = "_rtld_global"});
    if (!symbol)
        return false;
    old_namespaces = (const char *)(image.bias + symbol->st_value);
    for (size_t bytes = sizeof(void *);
         bytes * MAX_NAMESPACES + sizeof(struct old_globals) <= symbol->st_size;
         bytes += sizeof(void *)) {
        const struct old_globals *after = old_globals_at(bytes);
        if (after->namespace_count - 1 < MAX_NAMESPACES &&
            after->load_lock.__data.__kind == PTHREAD_MUTEX_RECURSIVE &&
            after->write_lock.__data.__kind == PTHREAD_MUTEX_RECURSIVE)
            return (old_namespace_bytes = bytes);
    }
    return false;
}

bool loader_shows_namespaces(void)
{
    return !is_old() || find_old_namespaces();
}

struct link_map *loader_namespace(size_t index)
{
    if (!index)
        return _r_debug.r_map;
    if (is_old())
        return find_old_namespaces()
                   ? *(struct link_map *const *)(old_namespaces + index * old_namespace_bytes)
                   : NULL;
    const struct namespace_debug *space = base_namespace();
    while (space && index--)
        space = space->base.r_version >= 2 ? space->next : NULL;
    return space ? space->base.r_map : NULL;
}

/* Only the base namespace is sure to say when it is being changed. */
bool loader_may_list_unmapped(void)
{
    const struct r_debug *base = &base_namespace()->base;
    const struct old_globals *old = old_globals_at(old_namespace_bytes);
    return base->r_state == RT_DELETE || base->r_version > 1 ||
           (old_namespace_bytes && old->namespace_count > 1);
}

bool loader_segments(struct link_map *map, struct segments *segments)
{
    const struct old_map *old = is_old() ? old_map_of(map) : NULL;
    *segments = (struct segments){map->l_addr, old ? old->headers : NULL, 0};
    int count = old ? old->header_count : dlinfo(map, DLINFO_PHDR, &segments->headers);
    if (count <= 0 || (loader_may_list_unmapped() &&
                       !(sys_readable(segments->headers) && sys_readable(map->l_ld))))
        return false;
    segments->count = (size_t)count;
    const Elf64_Phdr *dynamic = segments_find(segments, PT_DYNAMIC);
    return dynamic && segment_extent(segments, dynamic).start == (uintptr_t)map->l_ld;
}

static const struct link_map *vouched_for;

void loader_vouch_for(const struct link_map *map)
{
    if (map)
        STORE(vouched_for, map, RELAXED);
}

bool loader_has_relocated(const struct link_map *map)
{
    uint64_t unread[32];
    if (!is_old())
        return !find_object(map->l_ld, unread) || map == LOAD(vouched_for, RELAXED);
    unsigned program = old_map_of(_r_debug.r_map)->flags;
    return old_map_of(map)->flags & program & -program;
}

/* dladdr waits for the loader's lock, so a thread that is alive has just finished its change. It
 * may have begun another at once, but not every time. */
RACY bool loader_is_stuck(void)
{
    const volatile struct r_debug *base = &base_namespace()->base;
    for (int looks = 0; looks < 1000; looks++) {
        if (base->r_state == RT_CONSISTENT)
            return false;
        Dl_info unread;
        dladdr(&unread, &unread);
    }
    return true;
}

void loader_keep_loaded(const void *address)
{
    Dl_info info;
    struct link_map *map = NULL;
    if (!dladdr1(address, &info, (void **)&map, RTLD_DL_LINKMAP) || !map->l_name[0] ||
        loader_is_stuck())
        return;
    void *handle = dlopen(map->l_name, RTLD_LAZY | RTLD_NOLOAD | RTLD_NODELETE);
    if (handle)
        dlclose(handle);
}
