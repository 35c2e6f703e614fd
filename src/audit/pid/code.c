/* An object's code in memory against its file. */
#include <stdlib.h>
#include <string.h>

#include "audit/elf/functions.h"
#include "audit/elf/symbols.h"
#include "audit/output/text.h"
#include "audit/pid/entry.h"

/* A patch may leave this many bytes in a row as they were, by chance. */
enum { SAME_BY_CHANCE = 8, BLOCK = 256, SHOWN_BYTES = 32 };

struct comparison {
    struct scan *scan;
    const struct object *object;
    uint64_t offset; /* of the segment */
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
    char bytes[2 * SHOWN_BYTES + 1] = "";
    for (size_t i = 0; i < end - start && i < SHOWN_BYTES; i++)
        snprintf(bytes + 2 * i, 3, "%02x", code->live[start + i]);
    json_t *entry = entry_add(code->scan, "code", code->object, code->offset + start, name);
    json_object_set_new(entry, "length", json_integer((json_int_t)(end - start)));
    json_object_set_new(entry, "bytes", json_string(bytes));
    return entry;
}

/* A record is not enough, for someone may have written over the site since. */
static const struct site *live_site_at(const struct comparison *code, size_t at)
{
    struct jump jump;
    EACH (site, code->scan->tap.sites)
        if (address_at(code, at) - site->address < site->length &&
            site->address >= address_at(code, 0) &&
            site->address + site->length <= address_at(code, code->size) &&
            read_jump(code->scan, code->object->image.cpu, site->address, &jump) &&
            jump.target == site->stub)
            return site;
    return NULL;
}

static size_t note_site(const struct comparison *code, const struct site *site)
{
    size_t start = site->address - address_at(code, 0);
    const char *name = site->number == UINT32_MAX
                           ? "syscall"
                           : system_call_name(code->object->image.cpu, site->number);
    json_t *entry = add_patch(code, start, start + site->length, name);
    entry_judge(entry, "reltap", NULL);
    json_object_set_new(entry, "chain", json_pack("[s]", "reltap"));
    *APPEND(code->scan->claims) =
        (struct claim){.function = name ? name : "", .place = code->object, .in_code = true};
    return start + site->length;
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
    uint64_t start = 0;
    struct jump jump;
    for (size_t at = end; at < code->size && at < end + SAME_BY_CHANCE; at++) {
        if (code->file[at] == code->live[at])
            continue;
        if (live_site_at(code, at))
            break;
        if (read_jump(code->scan, code->object->image.cpu, address_at(code, at), &jump) &&
            function_at(&code->object->image, code->offset + at, &start) != function)
            break;
        end = at + 1;
    }
    return end;
}

static size_t note_foreign(const struct comparison *code, size_t at)
{
    struct jump jump;
    uint64_t function_start = 0;
    const char *name = function_at(&code->object->image, code->offset + at, &function_start);
    bool jumps = find_jump(code, at, &at, &jump);
    size_t end = end_of_patch(code, at + (jumps ? jump.length : 1), name);
    json_t *entry = add_patch(code, at, end, name);
    if (jumps)
        entry_blame(code->scan, entry, jump.target,
                    (struct claim){name ? name : "", .place = code->object, .in_code = true});
    else
        entry_judge(entry, "foreign", FINDING_FOREIGN);
    return end;
}

static void check_segment(struct scan *scan, const struct object *object, const Elf64_Phdr *segment)
{
    struct comparison code = {scan,
                              object,
                              segment->p_vaddr,
                              segment->p_filesz,
                              object->image.bytes + segment->p_offset,
                              allocate(segment->p_filesz, 1)};
    code.size = process_read_some(&scan->process, address_at(&code, 0), code.live, code.size);
    if (code.size < segment->p_filesz)
        json_array_append_new(scan->notes,
                              text_jsonf("%s: some of its code cannot be read", object->path));
    EACH (word, object->image.text_relocations) {
        uint64_t at = *word - code.offset;
        if (at < code.size)
            memcpy(code.live + at, code.file + at,
                   code.size - at < sizeof *word ? code.size - at : sizeof *word);
    }
    for (size_t at = 0; (at = next_difference(&code, at)) < code.size;) {
        const struct site *site = live_site_at(&code, at);
        at = site ? note_site(&code, site) : note_foreign(&code, at);
    }
    free(code.live);
}

void check_code(struct scan *scan, const struct object *object)
{
    json_array_append_new(scan->compared, text_json(object->path));
    /* An old linker may put writable data in an executable segment. */
    EACH (segment, object->image.segments)
        if (segment->p_type == PT_LOAD && (segment->p_flags & (PF_X | PF_W)) == PF_X &&
            segment->p_filesz)
            check_segment(scan, object, segment);
}
