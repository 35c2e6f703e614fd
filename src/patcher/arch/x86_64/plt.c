/* The PLT on x86-64. */
#include "patcher/arch/plt.h"

#include <stdint.h>
#include <string.h>

static const uint8_t *past_landing_pad(const uint8_t *code)
{
    return memcmp(code, "\xf3\x0f\x1e\xfa", 4) ? code : code + 4;
}

bool arch_is_lazy_entry(const void *code)
{
    const uint8_t *first = past_landing_pad(code);
    return *first == 0x68 /* push $index */ || !memcmp(first, "\x41\x53", 2) /* mold: push %r11 */;
}

void *arch_resolve_ifunc(void *resolver)
{
    return ((void *(*)(void))resolver)();
}

bool arch_lazy_entry_is_callable(const void *code)
{
    return *past_landing_pad(code) == 0x68; /* mold's takes its index in %r11 */
}

const char arch_audit_enter[] = "la_x86_64_gnu_pltenter";

void *arch_bind_slot(const void *resolver, void *map, size_t index)
{
    /* mov 16(%rbx), %rsi; mov 8(%rbx), %rdi; call _dl_fixup */
    static const char call[] = "\x48\x8b\x73\x10\x48\x8b\x7b\x08\xe8";
    const char *found = memmem(resolver, 256, call, sizeof call - 1);
    if (!found)
        return NULL;
    int32_t distance;
    const char *operand = found + sizeof call - 1;
    memcpy(&distance, operand, sizeof distance);
    uintptr_t fixup = (uintptr_t)operand + sizeof distance + (uintptr_t)(intptr_t)distance;
    return ((void *(*)(void *, size_t))fixup)(map, index);
}

/* The loader writes `jmp` or APX's `jmpabs`, over the landing pad unless that is in use, and fills
 * the rest of the entry with breakpoints. */
void *arch_direct_plt_jump(const void *marked)
{
    const uint8_t *code = past_landing_pad((const uint8_t *)((uintptr_t)marked & ~15UL));
    size_t length = *code == 0xe9 ? 5 : !memcmp(code, "\xd5\x00\xa1", 3) ? 11 : 0;
    return length && code[length] == 0xcc ? (void *)(uintptr_t)code : NULL;
}

__attribute__((no_sanitize("alignment"))) void arch_jump_through_slot(void *jump, void **slot)
{
    uint64_t distance = (uint32_t)((uintptr_t)slot - ((uintptr_t)jump + 6));
    /* jmp *distance(%rip), and two breakpoints. The entry lies within one cache line. */
    __atomic_store_n((uint64_t *)jump, 0xcccc0000000025ffULL | distance << 16, __ATOMIC_RELEASE);
}
