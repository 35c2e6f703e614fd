/* Recognises short runs of machine code by what they do. Every CPU's are known on every host. */
#ifndef DECODER_IDIOMS_H
#define DECODER_IDIOMS_H

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

/* How many bytes must be readable at the `code` that is given to a decode_ function. */
enum { IDIOM_MAX_LENGTH = 28 };

struct jump {
    uint64_t target;
    bool indirect; /* `target` is where the real one is stored */
    size_t length;
};

struct trap {
    size_t length;
    bool only_uprobes, only_debuggers; /* neither is set if both use this instruction */
    uint64_t callee; /* if not 0, this is a call, and a trap only if the callee is the kernel's */
};

/* In each function `address` is where `code` lies when it runs. */
struct idioms {
    size_t alignment; /* of an instruction */
    /* The jumps that patchers and the loader write. */
    bool (*decode_jump)(const uint8_t *code, uint64_t address, struct jump *jump);
    /* What a debugger writes for a breakpoint, and the kernel for a uprobe. */
    bool (*decode_trap)(const uint8_t *code, uint64_t address, struct trap *trap);
    /* For a function that only returns a 32-bit variable, that variable's address; else 0. */
    uint64_t (*decode_getter)(const uint8_t *code, uint64_t address);
};

extern const struct idioms idioms_x86_64, idioms_aarch64;

#endif
