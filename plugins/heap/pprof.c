/* The profile as a perftools.profiles.Profile message, which pprof reads with or without gzip. The
 * numbers in the enums are those of its fields. */
#include "heap.h"

#include "base/clock.h"
#include "base/hash.h"
#include "base/text.h"

#include <string.h>
#include <unistd.h>

enum { SAMPLE_TYPE = 1, SAMPLE, MAPPING, LOCATION, FUNCTION, STRING };
enum { TIME = 9, PERIOD_TYPE = 11, PERIOD, COMMENT, DEFAULT_SAMPLE_TYPE };
enum { MAX_VARINT = 10 };

/* A message that holds numbers alone. */
struct message {
    size_t length;
    uint8_t bytes[(MAX_DEPTH + 16) * (MAX_VARINT + 1)];
};

struct encoder {
    const struct heap *heap;
    uint64_t strings;                 /* written so far */
    struct table mappings, functions; /* the ids of those that have been written */
    struct message message;
};

static size_t put_varint(uint8_t *bytes, uint64_t value)
{
    size_t length = 0;
    for (; value >= 0x80; value >>= 7)
        bytes[length++] = (uint8_t)(value | 0x80);
    bytes[length++] = (uint8_t)value;
    return length;
}

static void add_number(struct encoder *encoder, unsigned field, uint64_t value)
{
    struct message *message = &encoder->message;
    message->bytes[message->length++] = (uint8_t)(field << 3);
    message->length += put_varint(message->bytes + message->length, value);
}

static void write_field(struct encoder *encoder, unsigned field, const void *bytes, size_t length)
{
    uint8_t head[1 + MAX_VARINT] = {(uint8_t)(field << 3 | 2)};
    const struct heap *heap = encoder->heap;
    heap->output->write(heap->out, head, 1 + put_varint(head + 1, length));
    heap->output->write(heap->out, bytes, length);
}

static void write_message(struct encoder *encoder, unsigned field)
{
    write_field(encoder, field, encoder->message.bytes, encoder->message.length);
    encoder->message.length = 0;
}

/* Returns its index. Fields may come in any order, so a string is written where it is needed. */
static uint64_t write_string(struct encoder *encoder, const char *string)
{
    write_field(encoder, STRING, string, strlen(string));
    return encoder->strings++;
}

/* The numbers added so far are fields of the profile itself. */
static void write_numbers(struct encoder *encoder)
{
    const struct heap *heap = encoder->heap;
    heap->output->write(heap->out, encoder->message.bytes, encoder->message.length);
    encoder->message.length = 0;
}

/* Returns the index of its name. */
static uint64_t write_type(struct encoder *encoder, unsigned field, const char *name,
                           const char *unit)
{
    enum { NAME = 1, UNIT };
    uint64_t index = write_string(encoder, name);
    add_number(encoder, NAME, index);
    add_number(encoder, UNIT, write_string(encoder, unit));
    write_message(encoder, field);
    return index;
}

static void write_types(struct encoder *encoder)
{
    write_type(encoder, SAMPLE_TYPE, "alloc_objects", "count");
    write_type(encoder, SAMPLE_TYPE, "alloc_space", "bytes");
    write_type(encoder, SAMPLE_TYPE, "inuse_objects", "count");
    uint64_t usual = write_type(encoder, SAMPLE_TYPE, "inuse_space", "bytes");
    write_type(encoder, SAMPLE_TYPE, "peak_space", "bytes");
    write_type(encoder, SAMPLE_TYPE, "mapped_space", "bytes");
    write_type(encoder, SAMPLE_TYPE, "mapped_peak_space", "bytes");
    write_type(encoder, PERIOD_TYPE, "space", "bytes");
    add_number(encoder, PERIOD, encoder->heap->sample ? encoder->heap->sample : 1);
    add_number(encoder, DEFAULT_SAMPLE_TYPE, usual);
    add_number(encoder, TIME, clock_nanoseconds(CLOCK_REALTIME));
    write_numbers(encoder);
}

/* The two ledgers each number their places from 1. */
static uint64_t location_id(const struct place *place, bool is_mapped)
{
    return 2 * place->number + is_mapped;
}

static void write_sample(struct encoder *encoder, const struct row *row, bool is_mapped)
{
    enum { LOCATION_ID = 1, VALUE };
    static const struct row NONE;
    const struct row *heap = is_mapped ? &NONE : row, *mapped = is_mapped ? row : &NONE;
    const int64_t values[] = {heap->allocated.blocks, heap->allocated.bytes, heap->live.blocks,
                              heap->live.bytes,       heap->at_peak.bytes,   mapped->live.bytes,
                              mapped->at_peak.bytes};
    for (uint32_t i = 0; i < row->site->depth; i++)
        add_number(encoder, LOCATION_ID, location_id(row->site->places[i], is_mapped));
    for (size_t i = 0; i < COUNT(values); i++)
        add_number(encoder, VALUE, (uint64_t)values[i]);
    write_message(encoder, SAMPLE);
}

/* Sets the id that a key has, or 0 if memory has run out. Returns whether the id is new. There
 * may be no gaps, since pprof numbers the functions that it adds by their count. */
static bool take_id(struct encoder *encoder, struct table *ids, uint64_t key, uint64_t *id)
{
    struct entry *entry = table_enter(ids, &encoder->heap->services.memory, key);
    bool is_new = entry && !entry->number;
    if (is_new)
        entry->number = ids->used;
    *id = entry ? entry->number : 0;
    return is_new;
}

/* Versions of pprof disagree on where the mapping of a segment starts unless that is aligned, as
 * lld's are not. All take a mapping of the whole address space to have the file's own addresses. */
static bool goes_by_file(const reltap_module *module)
{
    return module && (!module->code_length || module->code_address % module->code_alignment);
}

/* It is said to have its functions, or Go's pprof would put poorer names in their place. */
static uint64_t write_mapping(struct encoder *encoder, const reltap_module *module, uintptr_t bias)
{
    enum { ID = 1, START, LIMIT, OFFSET, FILE_NAME, BUILD_ID, HAS_FUNCTIONS };
    uint64_t id = 0;
    if (!module || !take_id(encoder, &encoder->mappings,
                            hash_word(hash_word(0, bias), (uintptr_t)module) | 1, &id))
        return id;
    add_number(encoder, ID, id);
    if (goes_by_file(module)) {
        add_number(encoder, LIMIT, UINT64_MAX);
    } else {
        add_number(encoder, START, bias + module->code_address);
        add_number(encoder, LIMIT, bias + module->code_address + module->code_length);
        add_number(encoder, OFFSET, module->code_offset);
    }
    add_number(encoder, FILE_NAME, write_string(encoder, module->path));
    add_number(encoder, BUILD_ID, write_string(encoder, module->build_id));
    add_number(encoder, HAS_FUNCTIONS, true);
    write_message(encoder, MAPPING);
    return id;
}

static uint64_t write_function(struct encoder *encoder, const char *function)
{
    enum { ID = 1, NAME, SYSTEM_NAME };
    uint64_t id = 0;
    if (!function || !take_id(encoder, &encoder->functions, (uintptr_t)function, &id))
        return id;
    uint64_t name = write_string(encoder, function);
    add_number(encoder, ID, id);
    add_number(encoder, NAME, name);
    add_number(encoder, SYSTEM_NAME, name);
    write_message(encoder, FUNCTION);
    return id;
}

static void write_location(struct encoder *encoder, const struct place *place, bool is_mapped)
{
    enum { ID = 1, MAPPING_ID, ADDRESS, LINE, FUNCTION_ID = 1 };
    uint64_t mapping = write_mapping(encoder, place->module, place->bias);
    uint64_t function = write_function(encoder, place->function);
    struct message *message = &encoder->message;
    if (function) {
        message->length = 2; /* a message within the location's, with its tag and length first */
        add_number(encoder, FUNCTION_ID, function);
        message->bytes[0] = LINE << 3 | 2;
        message->bytes[1] = (uint8_t)(message->length - 2);
    }
    add_number(encoder, ID, location_id(place, is_mapped));
    add_number(encoder, MAPPING_ID, mapping);
    add_number(encoder, ADDRESS,
               place->address - 1 - (goes_by_file(place->module) ? place->bias : 0));
    write_message(encoder, LOCATION);
}

static void write_snapshot(struct encoder *encoder, const struct snapshot *snapshot, bool is_mapped)
{
    for (size_t i = 0; i < snapshot->count; i++)
        write_sample(encoder, &snapshot->rows[i], is_mapped);
    for (const struct place *place = snapshot->places; place; place = place->next)
        write_location(encoder, place, is_mapped);
}

static void write_comment(struct encoder *encoder, struct text *text)
{
    add_number(encoder, COMMENT, write_string(encoder, text->bytes));
    write_numbers(encoder);
    *text = text_in(text->bytes, text->capacity);
}

static void add_figure(struct text *text, const char *before, int64_t figure)
{
    text_add(text, before);
    text_number(text, (uint64_t)figure, 10, 1);
}

static void write_comments(struct encoder *encoder, const struct findings *findings)
{
    char buffer[sizeof encoder->heap->command + 64];
    struct text text = text_in(buffer, sizeof buffer);
    text_add(&text, "command: ");
    text_escaped(&text, encoder->heap->command, false, sizeof encoder->heap->command);
    write_comment(encoder, &text);
    add_figure(&text, "pid ", getpid());
    text_add(&text, ", host ");
    text_escaped(&text, findings->origin.host, false, sizeof buffer / 2);
    if (findings->origin.rank >= 0)
        add_figure(&text, ", rank ", findings->origin.rank);
    if (findings->resident) {
        add_figure(&text, ", resident ", findings->peak_resident);
        add_figure(&text, " bytes at most, ", findings->resident);
        text_add(&text, " now");
    }
    write_comment(encoder, &text);
    if (findings->displaced) {
        add_figure(&text, DISPLACED_WARNING, (int64_t)findings->displaced);
        write_comment(encoder, &text);
    }
}

void write_pprof(const struct heap *heap, const struct findings *findings)
{
    struct encoder encoder = {.heap = heap};
    write_string(&encoder, "");
    write_types(&encoder);
    write_comments(&encoder, findings);
    write_mapping(&encoder, heap->program, heap->program_bias); /* pprof wants it first */
    write_snapshot(&encoder, &findings->heap, false);
    write_snapshot(&encoder, &findings->mapped, true);
    deallocate(&heap->services.memory, encoder.mappings.entries);
    deallocate(&heap->services.memory, encoder.functions.entries);
    int64_t weight = findings->heap.total.at_peak.bytes + findings->mapped.total.at_peak.bytes;
    const char *stamp = heap->reports->stamp(heap->out, (uint64_t)weight);
    if (stamp)
        write_string(&encoder, stamp);
}
