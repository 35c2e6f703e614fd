#include "host/manifest.h"

#include "base/error.h"
#include "base/parse.h"

#include <errno.h>
#include <fnmatch.h>

const reltap_option FATAL_OPTION = {
    .size = sizeof FATAL_OPTION,
    .type = RELTAP_OPTION_BOOL,
    .name = "fatal",
    .help = "report on every fatal signal, or on none; by default on INT, TERM and HUP"};
const reltap_option SIGNAL_OPTION = {.size = sizeof SIGNAL_OPTION,
                                     .type = RELTAP_OPTION_TEXT,
                                     .name = "signal",
                                     .help = "report on this signal, such as USR1, and go on"};

/* A struct of the file's, with room for what a later minor version may have added. */
union record {
    uint32_t size;
    reltap_plugin_descriptor descriptor;
    reltap_option option;
    char room[1024];
};

static int damaged(const char *part)
{
    return fail(ENOEXEC, "it is damaged: its %s cannot be read from the file", part);
}

static bool read_record(const struct elf_file *elf, uint64_t address, union record *record)
{
    *record = (union record){.room = {0}};
    return elf_file_read(elf, address, &record->size, sizeof record->size) &&
           elf_file_read(elf, address, record,
                         record->size < sizeof *record ? record->size : sizeof *record);
}

/* Turns an address in the file into a string in the file's copy. NULL stays NULL. */
static bool resolve(const struct elf_file *elf, const char **text)
{
    if (!*text)
        return true;
    *text = elf_file_string(elf, (uintptr_t)*text);
    return *text != NULL;
}

int descriptor_read(reltap_plugin_descriptor *ours, const reltap_plugin_descriptor *theirs)
{
    if (theirs->size < offsetof(reltap_plugin_descriptor, name))
        return fail(ENOEXEC, "its descriptor does not start with its size");
    if (theirs->abi_major != RELTAP_ABI_MAJOR || theirs->abi_minor > RELTAP_ABI_MINOR)
        return fail(EPROTO, "it was built for ABI %u.%u, and this reltap has ABI %u.%u",
                    theirs->abi_major, theirs->abi_minor, RELTAP_ABI_MAJOR, RELTAP_ABI_MINOR);
    if (theirs->size > sizeof(union record) || theirs->size % sizeof(void *))
        return fail(ENOEXEC, "its descriptor cannot be %u bytes long", theirs->size);
    int status = struct_read(ours, sizeof *ours, theirs, "reltap_plugin_descriptor");
    if (status == 0 && !ours->name)
        return fail(ENOEXEC, "its descriptor has no name");
    return status;
}

static int read_option(const struct elf_file *elf, const union record *record,
                       reltap_option *option)
{
    if (record->size > sizeof *record)
        return damaged("options");
    int status = struct_read(option, sizeof *option, record, "reltap_option");
    if (status < 0)
        return status;
    if (!option->name || !resolve(elf, &option->name) || !resolve(elf, &option->fallback) ||
        !resolve(elf, &option->help) || !resolve(elf, &option->choices))
        return damaged("options");
    if (option->type < RELTAP_OPTION_TEXT || option->type > RELTAP_OPTION_LIST)
        return fail(ENOEXEC, "its option %s has the unknown type %u", option->name, option->type);
    bool chooses = option->type == RELTAP_OPTION_CHOICE || option->type == RELTAP_OPTION_SET;
    if (chooses && !option->choices)
        return fail(ENOEXEC, "its option %s has no choices", option->name);
    return 0;
}

static int read_options(struct manifest *manifest, uint64_t address)
{
    union record record;
    /* A zeroed array is not in the file at all. */
    for (size_t i = 0; address && read_record(&manifest->elf, address, &record); i++) {
        if (!record.size)
            return 0;
        if (i == MAX_OPTIONS)
            return fail(ENOEXEC, "it has more than %d options", MAX_OPTIONS);
        int status = read_option(&manifest->elf, &record, &manifest->options[i]);
        if (status < 0)
            return status;
        manifest->option_list[i] = &manifest->options[i];
        address += record.size;
    }
    return manifest->option_list[0] ? damaged("options") : 0;
}

/* Every object has one finaliser, from the compiler's start-up files. */
static bool has_destructors(const struct elf_file *elf)
{
    Elf64_Sym symbol;
    return elf_file_tag(elf, DT_FINI_ARRAYSZ) > sizeof(void *) ||
           elf_file_symbol(elf, "__cxa_atexit", &symbol);
}

static void add_host_option(struct manifest *manifest, const reltap_option *option)
{
    const reltap_option **place = manifest->option_list;
    while (*place && !parse_equal((*place)->name, option->name))
        place++;
    if (!*place)
        *place = option;
}

static uint32_t find_needs(const struct elf_file *elf)
{
    static const char GLIBC[] = "@(lib@(c|m|dl|rt|pthread).so.*|ld-linux*)";
    static const char *const LOOKUPS[] = {"dlopen", "dlmopen", "dlsym", "dlvsym"};
    uint32_t needs = 0;
    Elf64_Dyn entry;
    for (uint64_t at = elf->dynamic; elf_file_read(elf, at, &entry, sizeof entry) && entry.d_tag;
         at += sizeof entry) {
        if (entry.d_tag != DT_NEEDED)
            continue;
        const char *name = elf_file_string(elf, elf_file_tag(elf, DT_STRTAB) + entry.d_un.d_val);
        if (!name || fnmatch(GLIBC, name, FNM_EXTMATCH) != 0)
            needs |= RELTAP_NEEDS_LIBRARIES;
    }
    Elf64_Sym symbol;
    for (size_t i = 0; i < sizeof LOOKUPS / sizeof *LOOKUPS; i++)
        if (elf_file_symbol(elf, LOOKUPS[i], &symbol))
            needs |= RELTAP_NEEDS_LOOKUP;
    return needs;
}

static int read_descriptor(struct manifest *manifest, uint64_t address)
{
    const struct elf_file *elf = &manifest->elf;
    reltap_plugin_info *info = &manifest->info;
    union record record;
    if (!read_record(elf, address, &record))
        return fail(ENOEXEC, "its descriptor is not initialised data");
    info->abi_major = record.descriptor.abi_major;
    info->abi_minor = record.descriptor.abi_minor;
    /* A newer minor version is refused, but it can still be described. */
    bool readable = info->abi_major == RELTAP_ABI_MAJOR;
    reltap_plugin_descriptor names = record.descriptor, checked = {0};
    if (readable && resolve(elf, &names.name) && resolve(elf, &names.version) &&
        resolve(elf, &names.summary)) {
        info->name = names.name;
        info->version = names.version;
        info->summary = names.summary;
    }
    int status = descriptor_read(&checked, &record.descriptor);
    if (status < 0)
        return status;
    status =
        info->name ? read_options(manifest, (uintptr_t)checked.options) : damaged("descriptor");
    if (status == 0 && checked.last_call) {
        add_host_option(manifest, &FATAL_OPTION);
        add_host_option(manifest, &SIGNAL_OPTION);
    }
    return status;
}

int manifest_read(struct manifest *manifest, const char *path)
{
    manifest->info = (reltap_plugin_info){
        .size = sizeof manifest->info, .path = path, .options = manifest->option_list};
    int status = elf_file_open(&manifest->elf, path);
    if (status < 0)
        return status;
    Elf64_Sym symbol;
    if (!elf_file_symbol(&manifest->elf, DESCRIPTOR_SYMBOL, &symbol) ||
        symbol.st_shndx == SHN_UNDEF)
        return fail(ENOEXEC, "it is not a plugin: it does not export " DESCRIPTOR_SYMBOL);
    manifest->has_destructors = has_destructors(&manifest->elf);
    manifest->info.needs = find_needs(&manifest->elf);
    return read_descriptor(manifest, symbol.st_value);
}
