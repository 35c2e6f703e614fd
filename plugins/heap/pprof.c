/* The profile as a perftools.profiles.Profile message, which pprof reads with or without gzip. The
 * numbers in the enums are those of its fields. */
#include "heap.h"

#include <string.h>
#include <sys/auxv.h>

enum { SAMPLE_TYPE = 1, SAMPLE, MAPPING, LOCATION, FUNCTION, STRING, PERIOD_TYPE = 11, PERIOD };
enum { MAX_VARINT = 10, MAX_MAPPINGS = 4096 };

/* A message that holds numbers alone. */
struct message {
    size_t length;
    uint8_t bytes[(MAX_DEPTH + 8) * (MAX_VARINT + 1)];
};

struct encoder {
    const struct heap *heap;
    uint64_t strings; /* written so far */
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

static void write_type(struct encoder *encoder, unsigned field, const char *name, const char *unit)
{
    enum { NAME = 1, UNIT };
    add_number(encoder, NAME, write_string(encoder, name));
    add_number(encoder, UNIT, write_string(encoder, unit));
    write_message(encoder, field);
}

static void write_sample(struct encoder *encoder, struct site *site)
{
    enum { LOCATION_ID = 1, VALUE };
    int64_t freed_count = site->freed_count, freed_bytes = site->freed_bytes;
    int64_t count = site->count, bytes = site->bytes;
    for (uint32_t i = 0; i < site->depth; i++)
        add_number(encoder, LOCATION_ID, (uintptr_t)site->places[i]);
    add_number(encoder, VALUE, (uint64_t)count);
    add_number(encoder, VALUE, (uint64_t)bytes);
    add_number(encoder, VALUE, (uint64_t)(count - freed_count));
    add_number(encoder, VALUE, (uint64_t)(bytes - freed_bytes));
    write_message(encoder, SAMPLE);
}

/* Returns the id of an object's mapping, or 0. `known` lists those written, and ends with NULL. */
static uint64_t write_mapping(struct encoder *encoder, const reltap_object **known,
                              const reltap_object *object)
{
    enum { ID = 1, START, LIMIT, FILE_NAME = 5, HAS_FUNCTIONS = 7 };
    size_t index = 0;
    for (; known && object->path && index < MAX_MAPPINGS && known[index]; index++)
        if (known[index]->path == object->path && known[index]->bias == object->bias)
            return index + 1;
    if (!known || !object->path || index == MAX_MAPPINGS)
        return 0;
    known[index] = object;
    add_number(encoder, ID, index + 1);
    add_number(encoder, START, (uintptr_t)object->address);
    add_number(encoder, LIMIT, (uintptr_t)object->address + object->length);
    add_number(encoder, FILE_NAME, write_string(encoder, object->path));
    add_number(encoder, HAS_FUNCTIONS, true);
    write_message(encoder, MAPPING);
    return index + 1;
}

/* A place's address in this plugin's memory is the id of its location and of its function. */
static void write_location(struct encoder *encoder, const struct place *place, uint64_t mapping)
{
    enum { ID = 1, NAME, SYSTEM_NAME, MAPPING_ID = 2, ADDRESS, LINE, FUNCTION_ID = 1 };
    const char *function = place_function(encoder->heap, place);
    struct message *message = &encoder->message;
    if (function) {
        uint64_t name = write_string(encoder, function);
        add_number(encoder, ID, (uintptr_t)place);
        add_number(encoder, NAME, name);
        add_number(encoder, SYSTEM_NAME, name);
        write_message(encoder, FUNCTION);
        message->length = 2; /* a message within the location's, with its tag and length first */
        add_number(encoder, FUNCTION_ID, (uintptr_t)place);
        message->bytes[0] = LINE << 3 | 2;
        message->bytes[1] = (uint8_t)(message->length - 2);
    }
    add_number(encoder, ID, (uintptr_t)place);
    add_number(encoder, MAPPING_ID, mapping);
    add_number(encoder, ADDRESS, (uintptr_t)place->address - 1);
    write_message(encoder, LOCATION);
}

void write_pprof(const struct heap *heap)
{
    struct encoder encoder = {.heap = heap};
    write_string(&encoder, "");
    write_type(&encoder, SAMPLE_TYPE, "alloc_objects", "count");
    write_type(&encoder, SAMPLE_TYPE, "alloc_space", "bytes");
    write_type(&encoder, SAMPLE_TYPE, "inuse_objects", "count");
    write_type(&encoder, SAMPLE_TYPE, "inuse_space", "bytes");
    write_type(&encoder, PERIOD_TYPE, "space", "bytes");
    add_number(&encoder, PERIOD, heap->sample ? heap->sample : 1);
    heap->output->write(heap->out, encoder.message.bytes, encoder.message.length);
    encoder.message.length = 0;
    /* Sites first: the places of any that has been listed are listed too. */
    for (struct node *node = heap->profile->sites.all; node; node = node->next)
        write_sample(&encoder, (struct site *)node);
    const reltap_object **known = heap->memory->allocate(heap->pool, MAX_MAPPINGS * sizeof(void *));
    /* pprof takes the first mapping for the program's. */
    reltap_object program = {.size = sizeof program};
    heap->events->find_object((void *)getauxval(AT_ENTRY), &program);
    write_mapping(&encoder, known, &program);
    for (struct node *node = heap->profile->places.all; node; node = node->next) {
        const struct place *place = (struct place *)node;
        write_location(&encoder, place, write_mapping(&encoder, known, &place->object));
    }
    heap->memory->free(heap->pool, known);
}
