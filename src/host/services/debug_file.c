#include "host/services/debug_file.h"

#include "base/sys.h"
#include "base/text.h"
#include "host/services/memory.h"
#include "host/services/symbols.h"

#include <string.h>

struct build_id build_id_of(struct span bytes)
{
    struct build_id id;
    struct text text = text_in(id.hex, sizeof id.hex);
    for (uintptr_t at = bytes.start; at < bytes.end && !text.overflowed; at++)
        text_number(&text, *(const uint8_t *)at, 16, 2);
    return id;
}

static void read_section(struct debug_facts *facts, const char *bytes, const Elf64_Shdr *section)
{
    struct span all = {(uintptr_t)bytes, (uintptr_t)bytes + section->sh_size};
    size_t length = strlen(bytes), checksum_at = (length + 4) & ~3UL;
    if (section->sh_type == SHT_NOTE) {
        struct span id = notes_find(all, section->sh_addralign, ELF_NOTE_GNU, NT_GNU_BUILD_ID);
        if (id.start)
            facts->build_id = build_id_of(id);
    } else if (length < sizeof facts->link && checksum_at + sizeof(uint32_t) <= section->sh_size) {
        memcpy(facts->link, bytes, length + 1);
        memcpy(&facts->link_checksum, bytes + checksum_at, sizeof(uint32_t));
    }
}

struct debug_facts debug_facts_read(reltap_pool *pool, const struct elf_reader *reader)
{
    struct debug_facts facts = {0};
    Elf64_Shdr table, section;
    if (elf_reader_section(reader, reader->header.e_shstrndx, &table) < 0)
        return facts;
    char *names = section_copy(pool, reader, &table), *bytes;
    for (size_t i = 0; names && elf_reader_section(reader, i, &section) == 0; i++) {
        const char *name = section.sh_name < table.sh_size ? names + section.sh_name : "";
        if (((section.sh_type == SHT_NOTE && !*facts.build_id.hex) ||
             strcmp(name, ".gnu_debuglink") == 0) &&
            (bytes = section_copy(pool, reader, &section))) {
            read_section(&facts, bytes, &section);
            memory_free(pool, bytes);
        }
    }
    memory_free(pool, names);
    return facts;
}

struct scratch {
    char path[PATH_MAX];
    uint32_t remainders[256];
    uint8_t bytes[16 * 1024];
};

/* CRC-32. */
static uint32_t checksum_of(const struct elf_reader *reader, struct scratch *scratch)
{
    for (uint32_t i = 0; i < COUNT(scratch->remainders); i++) {
        uint32_t remainder = i;
        for (int bit = 0; bit < 8; bit++)
            remainder = remainder >> 1 ^ (remainder & 1 ? 0xedb88320 : 0);
        scratch->remainders[i] = remainder;
    }
    uint32_t sum = UINT32_MAX;
    for (uint64_t at = 0, size = (uint64_t)reader->about.st_size, length; at < size; at += length) {
        length = size - at < sizeof scratch->bytes ? size - at : sizeof scratch->bytes;
        elf_reader_read(reader, at, scratch->bytes, length);
        for (size_t i = 0; i < length; i++)
            sum = sum >> 8 ^ scratch->remainders[(uint8_t)sum ^ scratch->bytes[i]];
    }
    return ~sum;
}

/* The places are numbered from 0. False if the file can have none there. */
static bool name_place(unsigned place, const char *file, const struct debug_facts *facts,
                       struct text *path)
{
    const char *id = facts->build_id.hex;
    text_add(path, place == 0 || place == 3 ? "/usr/lib/debug" : "");
    if (place == 0 && *id) {
        text_add(path, "/.build-id/");
        text_add(path, (char[]){id[0], id[1], '/', '\0'});
        text_add(path, id + 2);
        text_add(path, ".debug");
        return true;
    }
    text_add(path, file);
    path->length = (size_t)(basename(path->bytes) - path->bytes);
    text_add(path, place == 2 ? ".debug/" : "");
    text_add(path, facts->link);
    return place && *facts->link && strcmp(path->bytes, file) != 0;
}

bool debug_file_open(struct elf_reader *found, reltap_pool *pool, const char *path,
                     const struct debug_facts *facts)
{
    enum { PLACES = 4 };
    struct scratch *scratch = memory_allocate(pool, sizeof *scratch);
    bool is_right = false;
    for (unsigned place = 0; scratch && !is_right && place < PLACES; place++) {
        struct text name = text_in(scratch->path, sizeof scratch->path);
        if (!name_place(place, path, facts, &name))
            continue;
        if (elf_reader_open(found, name.bytes) == 0) {
            struct debug_facts theirs = debug_facts_read(pool, found);
            is_right = *facts->build_id.hex ? strcmp(theirs.build_id.hex, facts->build_id.hex) == 0
                                            : checksum_of(found, scratch) == facts->link_checksum;
        }
        if (!is_right)
            elf_reader_close(found);
    }
    memory_free(pool, scratch);
    return is_right;
}
