/* The PLT on aarch64. */
#include "patcher/arch/plt.h"

#include <elf.h>
#include <errno.h>
#include <stdint.h>
#include <sys/auxv.h>

#define PUSH_X16_X30 0xa9bf7bf0U

static const uint32_t *past_landing_pad(const uint32_t *code)
{
    return code + ((*code & ~0xc0U) == 0xd503241f);
}

/* Every linker's unbound slots lead to the head of the PLT, which starts so. */
bool arch_is_lazy_entry(const void *code)
{
    return *past_landing_pad(code) == PUSH_X16_X30;
}

void *arch_resolve_ifunc(void *resolver)
{
    enum { HWCAP3 = 29, HWCAP4 = 30 };
    const uint64_t has_features = 1ULL << 62; /* _IFUNC_ARG_HWCAP, which glibc 2.28 lacks */
    int saved = errno;
    /* An __ifunc_arg_t, as long as the newest glibc's. */
    unsigned long features[] = {sizeof(long[5]), getauxval(AT_HWCAP), getauxval(AT_HWCAP2),
                                getauxval(HWCAP3), getauxval(HWCAP4)};
    errno = saved;
    return ((void *(*)(uint64_t, const void *))resolver)(features[1] | has_features, features);
}

bool arch_lazy_entry_is_callable(const void *code)
{
    return false; /* it takes the slot's address in x16 */
}

const char arch_audit_enter[] = "la_aarch64_gnu_pltenter";

void *arch_bind_slot(const void *resolver, void *map, size_t index)
{
    /* lsr x1, x1, #3; bl _dl_fixup */
    const uint32_t *word = resolver;
    for (const uint32_t *end = word + 32; word < end; word++) {
        if (word[0] == 0xd343fc21 && word[1] >> 26 == 0x25) {
            uintptr_t fixup = (uintptr_t)(word + 1 + ((int32_t)(word[1] << 6) >> 6));
            return ((void *(*)(void *, size_t))fixup)(map, index * sizeof(Elf64_Rela));
        }
    }
    return NULL;
}

/* The loader rewrites no PLT on this CPU. */
void *arch_direct_plt_jump(const void *marked)
{
    return NULL;
}

void arch_jump_through_slot(void *jump, void **slot)
{
}
