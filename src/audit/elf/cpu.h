/* What differs between the CPUs whose files can be read. Both are known on either host. */
#ifndef AUDIT_CPU_H
#define AUDIT_CPU_H

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

enum slot_type { SLOT_JUMP, SLOT_GLOBAL, SLOT_ABSOLUTE, SLOT_IFUNC, SLOT_TYPES };

/* The most bytes that decode_jump looks at. */
enum { JUMP_MAX_LENGTH = 28 };

struct jump {
    uint64_t target;
    bool indirect; /* `target` is where the real one is stored */
    size_t length;
};

struct cpu {
    uint16_t machine;
    const char *name;
    const char *triplet;  /* of its library folders */
    uint32_t cache_flags; /* of its entries in ld.so.cache */
    struct {
        uint32_t number;
        const char *name;
    } relocations[SLOT_TYPES];
    /* The memory system calls, ended by a zeroed one. */
    const struct system_call {
        uint32_t number;
        const char *name;
    } * system_calls;
    /* Finds the next system call instruction at or after `*at` whose number is a constant, and
     * leaves `*at` on it. */
    bool (*next_system_call)(const uint8_t *code, size_t size, size_t *at, uint32_t *number);
    /* Recognises the jumps that patchers write. `code` has JUMP_MAX_LENGTH bytes. */
    bool (*decode_jump)(const uint8_t *code, uint64_t address, struct jump *jump);
};

extern const struct cpu cpu_x86_64, cpu_aarch64;

#endif
