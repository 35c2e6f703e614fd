/* Writing and recognising x86-64 jumps and stubs. */
#include "encoding.h"
#include "patcher/sites/site.h"

#include <cpuid.h>

enum { CACHE_LINE = 64 };

void arch_site_entry(void);
void arch_site_filter(void);
void arch_site_mmap(void);
INTERNAL bool arch_has_xsave;
bool arch_has_xsave;

uint64_t *arch_atomic_word(uint8_t *address, size_t count)
{
    size_t offset = (uintptr_t)address % CACHE_LINE, last = CACHE_LINE - sizeof(uint64_t);
    if (offset + count > CACHE_LINE)
        return NULL;
    return (uint64_t *)(offset > last ? address - (offset - last) : address);
}

void arch_encode_jump(uint8_t *bytes, size_t count, const uint8_t *address, const void *target)
{
    int32_t distance = (int32_t)((intptr_t)target - (intptr_t)(address + count));
    bytes[0] = count == SITE_BYTES ? JUMP : SHORT_JUMP;
    memcpy(bytes + 1, &distance, count - 1);
}

uint8_t *arch_decode_jump(const uint8_t *address, size_t count)
{
    if (*address != (count == SITE_BYTES ? JUMP : SHORT_JUMP))
        return NULL;
    intptr_t distance = count == SITE_BYTES ? read32(address + 1) : (int8_t)address[1];
    return (uint8_t *)((intptr_t)(address + count) + distance);
}

static uint8_t *emit(uint8_t *code, const char *opcode, size_t length, uintptr_t operand)
{
    return mempcpy(mempcpy(code, opcode, length), &operand, sizeof operand);
}

void arch_write_site_stub(uint8_t *code, const struct site *site)
{
    static bool asked; /* a hypervisor makes cpuid slow */
    unsigned a, b, c, d;
    if (!asked)
        arch_has_xsave = __get_cpuid(1, &a, &b, &c, &d) && (c & bit_OSXSAVE);
    asked = true;
    void (*entry)(void) = site->abi.number == SITE_ANY   ? arch_site_filter
                          : site->abi.number == SYS_mmap ? arch_site_mmap
                                                         : arch_site_entry;
    if (!site->hop.length)
        code = mempcpy(code, site->original, SITE_BYTES);
    code = emit(code, "\x49\xbb", 2, (uintptr_t)site);                    /* %r11 */
    code = emit(code, "\x48\xb9", 2, (uintptr_t)site->call + CALL_BYTES); /* %rcx */
    emit(code, "\xff\x25\0\0\0\0", 6, (uintptr_t)entry);                  /* jmp *0(%rip) */
}

static const void *read_pointer(const uint8_t *at)
{
    const void *value;
    memcpy(&value, at, sizeof value);
    return value;
}

const void *arch_diverted_to(const uint8_t *function, const struct span *own)
{
    const uint8_t *code = starts_with(function, "\xf3\x0f\x1e\xfa") ? function + 4 : function;
    const void *target = arch_decode_jump(code, SITE_BYTES);
    if (target)
        return span_holds(own, target) ? NULL : target;
    if ((starts_with(code, "\x48\xb8") && starts_with(code + 10, "\xff\xe0")) ||   /* by %rax */
        (starts_with(code, "\x49\xbb") && starts_with(code + 10, "\x41\xff\xe3"))) /* by %r11 */
        return read_pointer(code + 2);
    if (starts_with(code, "\xff\x25"))
        return read_pointer(code + 6 + read32(code + 2));
    return *code == 0x68 /* push, then ret */ ? function : NULL;
}

int arch_code_protection(const struct segments *segments)
{
    return 0;
}
