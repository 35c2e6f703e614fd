/* Tells a debugger's breakpoint and a uprobe from a patch that the process made itself. On x86-64
 * all three can be the same byte, so the circumstances decide. */
#include <string.h>

#include "audit/pid/scan.h"

/* The kernel maps [uprobes] when a probe first fires, and [uprobes-trampoline] for fast ones. */
static bool is_for_uprobes(const struct mapping *mapping)
{
    return mapping && !strncmp(mapping->path, "[uprobes", strlen("[uprobes"));
}

/* A process must make its code writable to change it, and the kernel need not. */
static bool kernel_could_have_written(struct scan *scan, const struct object *object,
                                      uint64_t address)
{
    const struct mapping *holder = process_mapping_at(&scan->process, address);
    EACH (mapping, scan->process.mappings)
        if (is_for_uprobes(mapping))
            return true;
    /* Where reltap or the loader has written, the protection tells nothing. */
    EACH (site, scan->patches.sites)
        if (process_mapping_at(&scan->process, site->address) == holder)
            return true;
    return object->image.text_relocations.count || !process_was_writable(&scan->process, address);
}

const char *identify_trap(struct scan *scan, const struct object *object, uint64_t address,
                          size_t *length)
{
    uint8_t code[IDIOM_MAX_LENGTH] = {0};
    struct trap trap;
    if (!process_read_some(&scan->process, address, code, sizeof code) ||
        !object->image.cpu->idioms->decode_trap(code, address, &trap) ||
        (trap.callee && !is_for_uprobes(process_mapping_at(&scan->process, trap.callee))))
        return NULL;
    *length = trap.length;
    if (trap.only_uprobes)
        return "uprobe";
    if (process_is_traced(&scan->process))
        return "breakpoint";
    return !trap.only_debuggers && kernel_could_have_written(scan, object, address) ? "uprobe"
                                                                                    : NULL;
}
