/* What a file says of its debugging information, and finding the separate file that has it. Safe
 * inside a release. */
#ifndef HOST_SERVICES_DEBUG_FILE_H
#define HOST_SERVICES_DEBUG_FILE_H

#include "base/span.h"
#include "host/elf_reader.h"

#include <limits.h>
#include <reltap/memory.h>

struct build_id {
    char hex[2 * 64 + 1]; /* empty for none */
};

/* From the bytes of a note. */
struct build_id build_id_of(struct span bytes);

struct debug_facts {
    struct build_id build_id;
    char link[NAME_MAX + 1]; /* the name in .gnu_debuglink, or empty */
    uint32_t link_checksum;
};

struct debug_facts debug_facts_read(reltap_pool *pool, const struct elf_reader *reader);

/* Looks where gdb does for the debug file of the file at `path`, which has `facts`. It takes only
 * one with the right build id or checksum, which the caller must close. */
bool debug_file_open(struct elf_reader *found, reltap_pool *pool, const char *path,
                     const struct debug_facts *facts);

#endif
