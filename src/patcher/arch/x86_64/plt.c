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
