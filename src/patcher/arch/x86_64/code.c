/* Writing and recognising x86-64 jumps and stubs. */
#include "encoding.h"
#include "patcher/sites/site.h"

#include <cpuid.h>

enum { CACHE_LINE = 64 };

void arch_site_entry(void);

/* What site.S saves of the vector and floating-point state: XSAVE's components, or 0 for FXSAVE. */
INTERNAL uint32_t arch_saved_components;
INTERNAL uint64_t arch_saved_bytes;
uint32_t arch_saved_components;
uint64_t arch_saved_bytes;

bool arch_may_have_call(const uint8_t *code, size_t size)
{
    for (const uint8_t *at = code + 1; at < code + size; at++) {
        if (!(at = memchr(at, 0x05, (size_t)(code + size - at))))
            break;
        if (at[-1] == 0x0f || at[-1] == 0xcc)
            return true;
    }
    return false;
}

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

/* Compiled code changes the state of x87, SSE, AVX, AVX-512 and APX, and not AMX's 8 KiB. */
static void measure_saved_state(void)
{
    enum { CHANGED = 0x800e7, UP_TO_AVX = 832, FIRST_AFTER_AVX = 3, STATE_LEAF = 0xd };
    unsigned a, b, c, d, enabled = 0;
    if (__get_cpuid(1, &a, &b, &c, &d) && (c & bit_OSXSAVE))
        __asm__("xgetbv" : "=a"(enabled), "=d"(d) : "c"(0));
    arch_saved_components = enabled & CHANGED;
    arch_saved_bytes = UP_TO_AVX;
    for (unsigned i = FIRST_AFTER_AVX; arch_saved_components >> i; i++)
        if (arch_saved_components >> i & 1 && __get_cpuid_count(STATE_LEAF, i, &a, &b, &c, &d))
            arch_saved_bytes = MAX(arch_saved_bytes, a + b);
}

/* Each stub ends in a system call and a jump back. */
enum { DEFERRED_CALL = SITE_STUB_CODE - CALL_BYTES - SITE_BYTES };

long arch_defer_call(const uint8_t *code, long *arguments)
{
    enum { NUMBER = 6, RESUME = 9 }; /* as site.S has pushed them */
    arguments[RESUME] = (long)(code + DEFERRED_CALL);
    return arguments[NUMBER];
}

/* It uses only %rcx and %r11, which `syscall` clobbers, and changes no flag. */
void arch_write_site_stub(uint8_t *code, const struct site *site)
{
    if (!arch_saved_bytes) /* a hypervisor makes cpuid slow */
        measure_saved_state();
    uint8_t *back = mempcpy(code + DEFERRED_CALL, site->original_call, CALL_BYTES);
    arch_encode_jump(back, SITE_BYTES, back, site->call + CALL_BYTES);
    code = mempcpy(code, site->run, site_run_length(site));
    uint8_t *passes = NULL;
    if (site->varies) {
        /* movzwl %ax, %ecx; mov $site_numbers, %r11; movzbl (%r11,%rcx), %ecx; jrcxz */
        code = emit(code, "\x0f\xb7\xc8\x49\xbb", 5, (uintptr_t)site_numbers);
        code = passes = mempcpy(code, "\x41\x0f\xb6\x0c\x0b\xe3", 7);
    }
    code = emit(code, "\x49\xbb", 2, (uintptr_t)site);                    /* %r11 */
    code = emit(code, "\x48\xb9", 2, (uintptr_t)site->call + CALL_BYTES); /* %rcx */
    code = emit(code, "\xff\x25\0\0\0\0", 6, (uintptr_t)arch_site_entry); /* jmp *0(%rip) */
    if (!passes)
        return;
    passes[-1] = (uint8_t)(code - passes);
    bool has_own_call = site_run_length(site) >= SITE_BYTES;
    if (!has_own_call)
        code = mempcpy(code, site->original_call, CALL_BYTES);
    arch_encode_jump(code, SITE_BYTES, code, site->call + (has_own_call ? 0 : CALL_BYTES));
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
