/* An object's code in memory against its file. Only pages of which the process has its own copy
 * are read, so the cost follows what was written, and no page is brought into the process. */
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "audit/elf/functions.h"
#include "audit/elf/symbols.h"
#include "audit/output/text.h"
#include "audit/pid/entry.h"

/* A patch may leave this many bytes in a row as they were, by chance. */
enum { SAME_BY_CHANCE = 8, BLOCK = 256 };

/* How much is compared on each side of a copied page, for a patch that reaches into it. */
enum { MARGIN = 64 };

struct comparison {
    struct scan *scan;
    const struct object *object;
    uint64_t offset; /* of these bytes, as an address in the file */
    size_t size;
    const uint8_t *file;
    uint8_t *live;
};

static uint64_t address_at(const struct comparison *code, size_t at)
{
    return code->object->bias + code->offset + at;
}

static size_t next_difference(const struct comparison *code, size_t at)
{
    while (at + BLOCK <= code->size && !memcmp(code->file + at, code->live + at, BLOCK))
        at += BLOCK;
    while (at < code->size && code->file[at] == code->live[at])
        at++;
    return at;
}

static json_t *add_patch(const struct comparison *code, size_t start, size_t end, const char *name)
{
    return entry_add_patch(code->scan, code->object, address_at(code, start), end - start, name);
}

static const char *function_holding(const struct comparison *code, size_t at)
{
    uint64_t start = 0;
    return function_at(&code->object->image, code->offset + at, &start);
}

/* reltap's record of a site is not enough, for someone may have written over the site since. */
static const struct site *live_site_at(const struct comparison *code, size_t at)
{
    struct jump jump;
    EACH (site, code->scan->patches.sites)
        if (address_at(code, at) - site->address < site->length &&
            site->address >= address_at(code, 0) &&
            read_jump(code->scan, code->object->image.cpu, site->address, &jump) &&
            jump.target == site->stub)
            return site;
    return NULL;
}

/* A jump in padding is no call of its own, and may stay when the call is no longer redirected. */
static bool is_padding(const struct comparison *code, const struct site *site)
{
    EACH (other, code->scan->patches.sites)
        if (other->stub == site->address)
            return true;
    return false;
}

static size_t note_site(const struct comparison *code, const struct site *site)
{
    size_t start = site->address - address_at(code, 0);
    if (is_padding(code, site))
        return start + site->length;
    const char *name = site->number == UINT32_MAX
                           ? function_holding(code, start)
                           : system_call_name(code->object->image.cpu, site->number);
    if (site->number == UINT32_MAX && !(name && is_memory_function(name)))
        name = "syscall";
    json_t *entry = add_patch(code, start, start + site->length, name);
    entry_judge(entry, "reltap", NULL);
    json_object_set_new(entry, "chain", json_pack("[s]", "reltap"));
    *APPEND(code->scan->hooks) =
        (struct found_hook){.function = name ? name : "", .place = code->object, .in_code = true};
    return start + site->length;
}

/* Whether the byte before `at` ends a patch: no other changed byte follows, but for those of a site
 * or a trap. */
static bool ends_patch(const struct comparison *code, size_t at)
{
    size_t next = next_difference(code, at), length = 0;
    next -= next % code->object->image.cpu->idioms->alignment;
    return next >= at + SAME_BY_CHANCE || next >= code->size || live_site_at(code, next) ||
           identify_trap(code->scan, code->object, address_at(code, next), &length);
}

/* Returns where a breakpoint or a uprobe at `at` ends, or 0 if there is none. */
static size_t note_trap(const struct comparison *code, size_t at)
{
    size_t length = 0;
    at -= at % code->object->image.cpu->idioms->alignment;
    const char *state = identify_trap(code->scan, code->object, address_at(code, at), &length);
    /* A trap on one of reltap's jumps leaves the rest of that jump changed. */
    const struct site *site = site_starting_at(&code->scan->patches, address_at(code, at));
    size_t end = at + (site && site->length > length ? site->length : length);
    if (!state || !ends_patch(code, end))
        return 0;
    entry_judge(add_patch(code, at, at + length, function_holding(code, at)), state, NULL);
    return end;
}

/* A jump's first bytes may equal those that it replaced, so it may start before `at`. */
static bool find_jump(const struct comparison *code, size_t at, size_t *start, struct jump *jump)
{
    for (size_t back = 0; back <= at && back < SAME_BY_CHANCE; back++) {
        if (read_jump(code->scan, code->object->image.cpu, address_at(code, at - back), jump) &&
            jump->length > back && at - back + jump->length <= code->size) {
            *start = at - back;
            return true;
        }
    }
    return false;
}

/* What an earlier and longer patch left behind counts as part of this one. */
static size_t end_of_patch(const struct comparison *code, size_t end, const char *function)
{
    struct jump jump;
    for (size_t at = end; at < code->size && at < end + SAME_BY_CHANCE; at++) {
        if (code->file[at] == code->live[at])
            continue;
        if (live_site_at(code, at))
            break;
        if (read_jump(code->scan, code->object->image.cpu, address_at(code, at), &jump) &&
            function_holding(code, at) != function)
            break;
        end = at + 1;
    }
    return end;
}

static size_t note_foreign(const struct comparison *code, size_t at)
{
    struct jump jump;
    const char *name = function_holding(code, at);
    bool jumps = find_jump(code, at, &at, &jump);
    size_t end = end_of_patch(code, at + (jumps ? jump.length : 1), name);
    json_t *entry = add_patch(code, at, end, name);
    struct jump onward;
    /* A short jump reaches only nearby padding, which holds the long one. */
    if (jumps && jump.length == 2 &&
        read_jump(code->scan, code->object->image.cpu, jump.target, &onward))
        jump.target = onward.target;
    if (jumps)
        entry_blame(code->scan, entry, jump.target,
                    (struct found_hook){name ? name : "", .place = code->object, .in_code = true});
    else
        entry_judge(entry, "foreign", FINDING_FOREIGN);
    return end;
}

/* Returns where the change at `at` ends. */
static size_t note_change(const struct comparison *code, size_t at)
{
    const struct site *site = live_site_at(code, at);
    if (site)
        return note_site(code, site);
    size_t end = note_trap(code, at);
    if (end)
        return end;
    uint64_t plt_end = check_plt_entry(code->scan, code->object, address_at(code, at));
    return plt_end ? plt_end - address_at(code, 0) : note_foreign(code, at);
}

/* Compares the part of a segment from `start` to `end`, which are addresses in the process. */
static void compare(struct scan *scan, const struct object *object, const Elf64_Phdr *segment,
                    uint64_t start, uint64_t end)
{
    uint64_t first = object->bias + segment->p_vaddr, last = first + segment->p_filesz;
    start = start > first + MARGIN ? start - MARGIN : first;
    end = end + MARGIN < last ? end + MARGIN : last;
    struct comparison code = {scan, object, start - object->bias,
                              .file = object->image.bytes + segment->p_offset + (start - first),
                              .live = allocate(end - start, 1)};
    code.size = process_read_some(&scan->process, start, code.live, end - start);
    if (code.size < end - start)
        json_array_append_new(scan->notes,
                              text_jsonf("%s: some of its code cannot be read", object->path));
    EACH (word, object->image.text_relocations) {
        uint64_t at = *word - code.offset;
        if (at < code.size)
            memcpy(code.live + at, code.file + at,
                   code.size - at < sizeof *word ? code.size - at : sizeof *word);
    }
    for (size_t at = 0; (at = next_difference(&code, at)) < code.size;)
        at = note_change(&code, at);
    free(code.live);
}

/* Whether a page is still mapped from its own place in the object's file. */
static bool maps_own_file(const struct scan *scan, const struct object *object,
                          const Elf64_Phdr *segment, uint64_t address)
{
    const struct mapping *mapping = process_mapping_at(&scan->process, address);
    return mapping && mapping->inode && mapping->inode == object->inode &&
           (object->copy || mapping->offset + (address - mapping->start) ==
                                segment->p_offset + (address - object->bias - segment->p_vaddr));
}

/* Returns false if a page may have changed and there is no file to compare it with. */
static bool check_segment(struct scan *scan, const struct object *object, const Elf64_Phdr *segment)
{
    uint64_t page = (uint64_t)getpagesize(), first = object->bias + segment->p_vaddr;
    size_t count = (first % page + segment->p_filesz + page - 1) / page;
    if (first + segment->p_filesz + page < first)
        return false;
    first -= first % page;
    bool *copied = allocate(count + 1, sizeof *copied), complete = true;
    process_copied_pages(&scan->process, first, count, copied);
    for (size_t i = 0; i < count; i++)
        copied[i] = copied[i] || !maps_own_file(scan, object, segment, first + i * page);
    for (size_t start = 0, end; start < count; start = end + 1) {
        for (end = start; copied[end];)
            end++;
        if (end > start && object->copy)
            complete = false;
        else if (end > start)
            compare(scan, object, segment, first + start * page, first + end * page);
    }
    free(copied);
    return complete;
}

void check_code(struct scan *scan, const struct object *object)
{
    bool complete = true;
    /* An old linker may put writable data in an executable segment. */
    EACH (segment, object->image.segments)
        if (segment->p_type == PT_LOAD && (segment->p_flags & (PF_X | PF_W)) == PF_X &&
            segment->p_filesz)
            complete &= check_segment(scan, object, segment);
    if (complete)
        json_array_append_new(scan->compared, text_json(object->path));
    else
        json_array_append_new(scan->notes,
                              text_jsonf("%s: its code may have been changed, but its file is "
                                         "deleted or out of reach, so it was not compared",
                                         object->path));
}
