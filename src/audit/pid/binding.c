#include "audit/pid/binding.h"

#include <stdlib.h>
#include <string.h>

#include "audit/elf/dynamic.h"
#include "audit/elf/symbols.h"

/* A slot's symbol, and a value that it may or may not stand for. */
struct reference {
    const struct bindings *bindings;
    const struct object *user;
    const char *name, *version;
    uint32_t hash;
    bool is_call;
    uint64_t value;
};

static const Elf64_Sym *symbol_of(const struct definition *definition)
{
    return &definition->object->image.symbols.items[definition->symbol];
}

static uint32_t hash_of(const char *name)
{
    return (uint32_t)elf_gnu_hash(name);
}

/* An undefined symbol with a value is a non-PIE program's PLT entry, which stands for the function
 * wherever its address is taken. */
static bool is_exported(const Elf64_Sym *symbol)
{
    return ELF64_ST_BIND(symbol->st_info) != STB_LOCAL &&
           ELF64_ST_TYPE(symbol->st_info) != STT_TLS &&
           (symbol->st_value || symbol->st_shndx == SHN_ABS);
}

void bindings_build(struct bindings *bindings, const struct loaded *loaded, struct process *process)
{
    *bindings = (struct bindings){.loaded = loaded, .process = process};
    (void)APPEND(bindings->definitions);
    EACH (object, loaded->objects) {
        const struct image *image = &object->image;
        for (uint32_t i = 1; i < image->symbols.count && !object_is_vdso(object); i++)
            if (is_exported(&image->symbols.items[i]))
                *APPEND(bindings->definitions) =
                    (struct definition){object, i, hash_of(symbol_name(image, i)), 0};
    }
    bindings->bucket_count = bindings->definitions.count | 1;
    bindings->buckets = allocate(bindings->bucket_count, sizeof *bindings->buckets);
    for (size_t i = bindings->definitions.count - 1; i > 0; i--) {
        struct definition *definition = &bindings->definitions.items[i];
        uint32_t *bucket = &bindings->buckets[definition->hash % bindings->bucket_count];
        definition->next = *bucket;
        *bucket = (uint32_t)i;
    }
}

void bindings_free(struct bindings *bindings)
{
    free(bindings->definitions.items);
    free(bindings->buckets);
}

static struct reference refer(const struct bindings *bindings, const struct object *user,
                              uint32_t symbol, bool is_call)
{
    const char *name = symbol_name(&user->image, symbol);
    return (struct reference){bindings,      user,    name, symbol_version(&user->image, symbol),
                              hash_of(name), is_call, 0};
}

static bool version_suits(const struct reference *reference, const struct definition *definition)
{
    const struct image *image = &definition->object->image;
    if (!image->version_indexes)
        return true;
    const char *version = symbol_version(image, definition->symbol);
    unsigned index = image->version_indexes[definition->symbol];
    if (!reference->version) /* takes the oldest version, or the default one */
        return (index & VERSION_INDEX) <= VER_NDX_GLOBAL + 1 || !(index & VERSION_HIDDEN);
    return version ? !strcmp(version, reference->version) : !(index & VERSION_HIDDEN);
}

/* The next definition that suits, after `previous` unless that is NULL. */
static const struct definition *next_match(const struct reference *reference,
                                           const struct definition *previous)
{
    const struct bindings *bindings = reference->bindings;
    uint32_t index =
        previous ? previous->next : bindings->buckets[reference->hash % bindings->bucket_count];
    for (const struct definition *each; index; index = each->next) {
        each = &bindings->definitions.items[index];
        if (each->hash == reference->hash && each->object->space == reference->user->space &&
            !(reference->is_call && symbol_of(each)->st_shndx == SHN_UNDEF) &&
            !strcmp(symbol_name(&each->object->image, each->symbol), reference->name) &&
            version_suits(reference, each))
            return each;
    }
    return NULL;
}

const struct definition *binding_initial(const struct bindings *bindings, const struct object *user,
                                         const struct slot *slot)
{
    struct reference reference = refer(bindings, user, slot->symbol, slot->type == SLOT_JUMP);
    const struct definition *first = slot->symbol ? next_match(&reference, NULL) : NULL;
    return first && first->object->initial ? first : NULL;
}

bool binding_interposes(const struct bindings *bindings, const struct definition *definition)
{
    struct reference reference = refer(bindings, definition->object, definition->symbol, true);
    reference.version = NULL;
    const struct definition *other = definition;
    while (other && other->object == definition->object)
        other = next_match(&reference, other);
    return other != NULL;
}

static uint64_t address_of(const struct object *object, const Elf64_Sym *symbol)
{
    return symbol->st_value + (symbol->st_shndx == SHN_ABS ? 0 : object->bias);
}

uint64_t definition_address(const struct definition *definition)
{
    return address_of(definition->object, symbol_of(definition));
}

/* Running a resolver is out of the question. It picks code of its own object, of one that this
 * needs, or of the vDSO. */
static bool resolver_could_choose(const struct loaded *loaded, const struct object *owner,
                                  uint64_t value)
{
    if (object_has_code_at(owner, value))
        return true;
    const struct object *holder = loaded_object_at(loaded, value);
    bool could = holder && object_is_vdso(holder);
    object_list scope = loaded_scope(loaded, owner);
    EACH (object, scope)
        could |= object_has_code_at(*object, value);
    free(scope.items);
    return could;
}

/* Where an object calls its own IFUNC, its slot shows the very choice. 0 if it has no such slot. */
static uint64_t own_choice(const struct bindings *bindings, const struct object *owner,
                           uint64_t resolver)
{
    EACH (slot, owner->image.slots) {
        if (slot->type != SLOT_IFUNC || slot->addend != resolver)
            continue;
        uint64_t choice = process_word(bindings->process, owner->bias + slot->offset);
        return object_has_code_at(owner, choice) ? choice : 0;
    }
    return 0;
}

static bool stands_for(const struct reference *reference, const struct object *owner,
                       const Elf64_Sym *symbol)
{
    if (ELF64_ST_TYPE(symbol->st_info) != STT_GNU_IFUNC || symbol->st_shndx == SHN_UNDEF)
        return reference->value == address_of(owner, symbol);
    uint64_t choice = own_choice(reference->bindings, owner, symbol->st_value);
    return choice ? reference->value == choice
                  : resolver_could_choose(reference->bindings->loaded, owner, reference->value);
}

static bool defines(const struct reference *reference, const struct object *object)
{
    const struct definition *each = next_match(reference, NULL);
    while (each && each->object != object)
        each = next_match(reference, each);
    return each != NULL;
}

/* Whether RTLD_DEEPBIND would lead to `owner`. */
static bool is_first_in_local_scope(const struct reference *reference, const struct object *owner)
{
    object_list scope = loaded_scope(reference->bindings->loaded, reference->user->root);
    size_t first = 0;
    while (first < scope.count && !defines(reference, scope.items[first]))
        first++;
    bool answer = first < scope.count && scope.items[first] == owner;
    free(scope.items);
    return answer;
}

static bool is_reachable(const struct reference *reference, const struct definition *first,
                         const struct definition *definition)
{
    return definition->object == first->object || !first->object->initial ||
           ELF64_ST_BIND(symbol_of(definition)->st_info) == STB_GNU_UNIQUE ||
           (!reference->user->initial && is_first_in_local_scope(reference, definition->object));
}

static bool binds_to_itself(const struct image *image, const Elf64_Sym *symbol)
{
    return symbol->st_shndx != SHN_UNDEF &&
           (ELF64_ST_BIND(symbol->st_info) == STB_LOCAL ||
            ELF64_ST_VISIBILITY(symbol->st_other) != STV_DEFAULT ||
            dynamic_entry(image, DT_SYMBOLIC) || dynamic_value(image, DT_FLAGS) & DF_SYMBOLIC);
}

bool binding_allows(const struct bindings *bindings, const struct object *user,
                    const struct slot *slot, uint64_t value)
{
    if (slot->type == SLOT_IFUNC) /* glibc runs set-up code as a resolver that returns NULL */
        return !value || resolver_could_choose(bindings->loaded, user, value);
    const Elf64_Sym *own = &user->image.symbols.items[slot->symbol];
    struct reference reference = refer(bindings, user, slot->symbol, slot->type == SLOT_JUMP);
    reference.value = value - slot->addend;
    const struct definition *first = next_match(&reference, NULL);
    if (!reference.value && ELF64_ST_BIND(own->st_info) == STB_WEAK &&
        !(first && first->object->initial))
        return true;
    for (const struct definition *each = first; each; each = next_match(&reference, each))
        if (stands_for(&reference, each->object, symbol_of(each)) &&
            is_reachable(&reference, first, each))
            return true;
    return binds_to_itself(&user->image, own) && stands_for(&reference, user, own);
}
