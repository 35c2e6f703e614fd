#include "audit/pid/entry.h"

#include <inttypes.h>

#include "audit/elf/symbols.h"
#include "audit/output/text.h"
#include "audit/pid/interposers.h"

enum { MOST_TRAMPOLINES = 4, SHOWN_BYTES = 32 };

json_t *entry_add(struct scan *scan, const char *kind, const struct object *object, uint64_t offset,
                  const char *symbol)
{
    json_t *entry = json_pack("{ss sn sn}", "kind", kind, "state", "finding");
    if (object) {
        json_object_set_new(entry, "object", text_json(object->path));
        json_object_set_new(entry, "namespace", json_integer((json_int_t)object->space));
        json_object_set_new(entry, "offset", text_jsonf("0x%" PRIx64, offset));
    }
    json_object_set_new(entry, "symbol", text_json(symbol && *symbol ? symbol : NULL));
    json_array_append_new(scan->entries, entry);
    return entry;
}

json_t *entry_add_patch(struct scan *scan, const struct object *object, uint64_t address,
                        size_t length, const char *symbol)
{
    uint8_t bytes[SHOWN_BYTES];
    char digits[2 * SHOWN_BYTES + 1] = "";
    size_t shown = process_read_some(&scan->process, address, bytes,
                                     length < sizeof bytes ? length : sizeof bytes);
    for (size_t i = 0; i < shown; i++)
        snprintf(digits + 2 * i, 3, "%02x", bytes[i]);
    json_t *entry = entry_add(scan, "code", object, address - object->bias, symbol);
    json_object_set_new(entry, "length", json_integer((json_int_t)length));
    json_object_set_new(entry, "bytes", json_string(digits));
    return entry;
}

void entry_judge(json_t *entry, const char *state, const char *finding)
{
    json_object_set_new(entry, "state", json_string(state));
    json_object_set_new(entry, "finding", text_json(finding));
}

const struct object *entry_set_target(struct scan *scan, json_t *entry, uint64_t address,
                                      const char *symbol)
{
    const struct object *object = loaded_object_at(&scan->loaded, address);
    const struct mapping *mapping = process_mapping_at(&scan->process, address);
    json_t *target;
    if (object) {
        uint64_t offset = address - object->bias, start = 0;
        target =
            json_pack("{so so so}", "object", text_json(object->path), "offset",
                      text_jsonf("0x%" PRIx64, offset), "symbol",
                      text_json(symbol ? symbol : function_at(&object->image, offset, &start)));
    } else {
        target = json_pack("{so so}", "address", text_jsonf("0x%" PRIx64, address), "mapping",
                           mapping ? text_jsonf("%s %s", mapping->permissions,
                                                *mapping->path ? mapping->path : "anonymous")
                                   : json_null());
    }
    json_object_set_new(entry, "target", target);
    return object;
}

bool read_jump(struct scan *scan, const struct cpu *cpu, uint64_t address, struct jump *jump)
{
    uint8_t code[IDIOM_MAX_LENGTH] = {0};
    if (!process_read_some(&scan->process, address, code, sizeof code) ||
        !cpu->idioms->decode_jump(code, address, jump))
        return false;
    return !jump->indirect ||
           process_read(&scan->process, jump->target, &jump->target, sizeof jump->target);
}

static uint64_t follow_trampolines(struct scan *scan, const struct cpu *cpu, uint64_t address)
{
    struct jump jump;
    for (int hops = 0; hops < MOST_TRAMPOLINES; hops++, address = jump.target) {
        const struct mapping *mapping = process_mapping_at(&scan->process, address);
        if (!mapping || mapping->permissions[2] != 'x' ||
            loaded_object_at(&scan->loaded, address) || !read_jump(scan, cpu, address, &jump))
            break;
    }
    return address;
}

void entry_blame(struct scan *scan, json_t *entry, uint64_t address, struct found_hook hook)
{
    address = follow_trampolines(scan, hook.place->image.cpu, address);
    hook.interposer = entry_set_target(scan, entry, address, NULL);
    if (hook.interposer) {
        entry_judge(entry, "foreign", FINDING_FOREIGN);
        json_object_set_new(entry, "hooker", text_json(interposer_name(hook.interposer)));
        *APPEND(scan->hooks) = hook;
    } else if (process_mapping_at(&scan->process, address)) {
        entry_judge(entry, "unknown", FINDING_UNKNOWN);
    } else {
        entry_judge(entry, "unmapped", FINDING_UNMAPPED);
    }
}
