/* What differs between the CPUs whose files can be read. Both are known on either host. */
#ifndef AUDIT_CPU_H
#define AUDIT_CPU_H

#include "decoder/idioms.h"

enum slot_type { SLOT_JUMP, SLOT_GLOBAL, SLOT_ABSOLUTE, SLOT_IFUNC, SLOT_TYPES };

struct cpu {
    uint16_t machine;
    const char *name;
    const char *triplet;  /* of its library folders */
    uint32_t cache_flags; /* of its entries in ld.so.cache */
    struct {
        uint32_t number;
        const char *name;
    } relocations[SLOT_TYPES];
    bool got_ignores_addends; /* the loader adds none to a SLOT_JUMP or SLOT_GLOBAL */
    /* The memory system calls, ended by a zeroed one. */
    const struct system_call {
        uint32_t number;
        const char *name;
    } * system_calls;
    const struct idioms *idioms;
    const struct instruction_set *instructions;
};

extern const struct cpu cpu_x86_64, cpu_aarch64;
extern const struct cpu *const cpu_native; /* the one that patch-audit runs on */

#endif
