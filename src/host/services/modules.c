#include "host/services/modules.h"

#include "base/hash.h"
#include "base/maps.h"
#include "base/sys.h"
#include "base/text.h"
#include "host/services/debug_file.h"
#include "host/services/memory.h"
#include "host/services/symbols.h"
#include "patcher/objects/objects.h"

#include <fcntl.h>
#include <string.h>
#include <sys/param.h>

/* Modules form a trie, by two bits of their key at each level. One is complete before it is swapped
 * into an empty place, and then only its `children` change. */
struct module {
    reltap_module abi; /* first */
    uint64_t key;
    struct module *children[4];
    struct build_id build_id;
    struct symbols symbols;
};

/* It does not matter how the bytes are cut into calls, so long as that is at whole words. A
 * sanitizer may have put guards among an object's constants. */
__attribute__((no_sanitize("address"))) static uint64_t hash_bytes(uint64_t hash, const void *bytes,
                                                                   size_t length)
{
    typedef uint64_t any_word __attribute__((aligned(1), may_alias));
    const uint8_t *at = bytes;
    for (; length >= sizeof hash; at += sizeof hash, length -= sizeof hash)
        hash = hash_word(hash, *(const any_word *)at);
    while (length--)
        hash = hash_word(hash, *at++);
    return hash;
}

static struct module **place_of(struct module **place, uint64_t key)
{
    struct module *module;
    for (uint64_t rest = key; (module = LOAD(*place, ACQUIRE)) && module->key != key; rest >>= 2)
        place = &module->children[rest % 4];
    return place;
}

static struct module *find(struct module **known, uint64_t key)
{
    struct module *module;
    while ((module = LOAD(*place_of(known, key), ACQUIRE)) && module->key != key)
        continue;
    return module;
}

static const reltap_module *publish(struct module **known, struct module *module)
{
    struct module *found;
    while (!(found = find(known, module->key)))
        CAS(*place_of(known, module->key), &(struct module *){NULL}, module);
    return &found->abi;
}

static const char *copy_of(reltap_pool *pool, const char *text)
{
    char *copy = memory_allocate(pool, strlen(text) + 1);
    return copy ? memcpy(copy, text, strlen(text) + 1) : "";
}

/* The fullest table there is. False if the file has none. */
static bool read_names(struct module *module, reltap_pool *pool, const struct elf_reader *reader)
{
    if (symbols_read(&module->symbols, pool, reader, SHT_SYMTAB))
        return true;
    struct debug_facts facts = debug_facts_read(pool, reader);
    struct elf_reader debug;
    bool found = debug_file_open(&debug, pool, module->abi.path, &facts);
    if (found) {
        found = symbols_read(&module->symbols, pool, &debug, SHT_SYMTAB);
        elf_reader_close(&debug);
    }
    return found || symbols_read(&module->symbols, pool, reader, SHT_DYNSYM);
}

/* Finding the file that an object was loaded from. */
struct search {
    const struct object *object;
    struct build_id build_id;
    uint64_t contents; /* with no build id, a hash of the constant segments */
    char path[PATH_MAX];
    char bytes[8 * 1024];
};

static bool is_constant(const Elf64_Phdr *segment)
{
    return segment->p_type == PT_LOAD && (segment->p_flags & (PF_R | PF_W)) == PF_R;
}

static uint64_t hash_loaded(const struct segments *segments)
{
    uint64_t hash = 0;
    for (const Elf64_Phdr *at = segments->headers; at < segments->headers + segments->count; at++)
        if (is_constant(at))
            hash = hash_bytes(hash, (const void *)(segments->bias + at->p_vaddr), at->p_filesz);
    return hash;
}

static uint64_t hash_file(const struct elf_reader *reader, struct search *search)
{
    uint64_t hash = 0;
    Elf64_Phdr segment;
    for (size_t i = 0; elf_reader_segment(reader, i, &segment) == 0; i++)
        for (uint64_t at = 0, length; is_constant(&segment) && at < segment.p_filesz;
             at += length) {
            length = MIN(segment.p_filesz - at, sizeof search->bytes);
            if (elf_reader_read(reader, segment.p_offset + at, search->bytes, length) < 0)
                return 0;
            hash = hash_bytes(hash, search->bytes, length);
        }
    return hash;
}

/* With no links in it, since the debug file lies beside the real one. */
static void note_path(struct module *module, reltap_pool *pool, const struct elf_reader *reader,
                      struct search *search)
{
    char link[48];
    struct text text = text_in(link, sizeof link);
    text_add(&text, "/proc/thread-self/fd/");
    text_number(&text, (uint64_t)reader->descriptor, 10, 1);
    long length =
        sys6(SYS_readlinkat, AT_FDCWD, (long)link, (long)search->path, PATH_MAX - 1, 0, 0);
    if (length <= 0 || !reader->about.st_nlink)
        return;
    search->path[length] = '\0';
    module->abi.path = copy_of(pool, search->path);
}

static bool try_file(struct module *module, reltap_pool *pool, const char *path,
                     struct search *search)
{
    struct elf_reader reader;
    bool is_right = elf_reader_open(&reader, path) == 0;
    if (is_right && *search->build_id.hex) {
        struct debug_facts facts = debug_facts_read(pool, &reader);
        is_right = strcmp(facts.build_id.hex, search->build_id.hex) == 0;
    } else if (is_right) {
        is_right = hash_file(&reader, search) == search->contents;
    }
    if (is_right)
        note_path(module, pool, &reader, search);
    is_right = is_right && read_names(module, pool, &reader);
    elf_reader_close(&reader);
    return is_right;
}

static uintptr_t note_mapped_path(const struct mapping *mapping, void *argument)
{
    struct search *search = argument;
    if (mapping->end <= (uintptr_t)search->object->abi.address)
        return (uintptr_t)search->object->abi.address;
    struct text path = text_in(search->path, sizeof search->path);
    text_add(&path, mapping->path);
    return MAPS_END;
}

/* The file may have been moved, or have a relative name. */
static bool read_file(struct module *module, reltap_pool *pool, struct search *search)
{
    const reltap_object *object = &search->object->abi;
    return !LOAD(sys_sandboxed, RELAXED) &&
           (try_file(module, pool, object->path, search) ||
            (maps_walk((uintptr_t)object->address, note_mapped_path, search) &&
             try_file(module, pool, search->path, search)) ||
            try_file(module, pool, "/proc/thread-self/exe", search));
}

static void find_code(reltap_module *module, const struct segments *segments)
{
    for (const Elf64_Phdr *at = segments->headers; at < segments->headers + segments->count; at++) {
        if (at->p_type != PT_LOAD || !(at->p_flags & PF_X))
            continue;
        if (!module->code_length) {
            module->code_address = at->p_vaddr;
            module->code_offset = at->p_offset;
            module->code_alignment = at->p_align ? at->p_align : 1;
        }
        if (at->p_vaddr - at->p_offset == module->code_address - module->code_offset)
            module->code_length = at->p_vaddr + at->p_memsz - module->code_address;
    }
}

static struct module *make_module(reltap_pool *pool, uint64_t key, const char *path)
{
    struct module *module = memory_allocate(pool, sizeof *module);
    if (module)
        *module = (struct module){
            .abi = {.size = sizeof module->abi, .path = path, .build_id = module->build_id.hex},
            .key = key};
    return module;
}

/* The record of an object that stays loaded is constant, but the index that leads to it is not. */
static const struct object *object_at(const void *address)
{
    enum { PATIENCE = 1000 };
    const struct object *object;
    for (unsigned steps = 0; !(object = objects_at(address)) && steps < PATIENCE; sys_pause(&steps))
        if (!objects_describe(address, &(reltap_object){0}))
            break;
    return object;
}

const reltap_module *module_at(reltap_pool *pool, struct module **known, const void *address)
{
    const struct object *object = object_at(address);
    if (!object)
        return NULL;
    struct build_id id =
        build_id_of(segments_note(&object->segments, ELF_NOTE_GNU, NT_GNU_BUILD_ID));
    uint64_t contents =
        *id.hex ? hash_bytes(0, id.hex, strlen(id.hex)) : hash_loaded(&object->segments);
    uint64_t key = hash_word(contents, (uintptr_t)object->abi.path);
    struct module *module = find(known, key);
    if (module)
        return &module->abi;
    struct search *search = memory_allocate(pool, sizeof *search);
    if (search && (module = make_module(pool, key, object->abi.path))) {
        search->object = object;
        search->build_id = module->build_id = id;
        search->contents = contents;
        find_code(&module->abi, &object->segments);
        if (!read_file(module, pool, search))
            symbols_copy(&module->symbols, pool, &object->image);
    }
    memory_free(pool, search);
    return module ? publish(known, module) : NULL;
}

const reltap_module *module_of_file(reltap_pool *pool, struct module **known, const char *path)
{
    uint64_t key = hash_bytes(0, path, strlen(path));
    struct module *module = find(known, key);
    if (module || !(module = make_module(pool, key, copy_of(pool, path))))
        return (reltap_module *)module;
    struct elf_reader reader;
    if (elf_reader_open(&reader, path) == 0)
        read_names(module, pool, &reader);
    elf_reader_close(&reader);
    return publish(known, module);
}

const char *module_function(const reltap_module *module, uint64_t address)
{
    return module ? symbols_find(&((const struct module *)module)->symbols, address) : NULL;
}
