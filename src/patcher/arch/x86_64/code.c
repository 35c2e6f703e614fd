/* Reading and writing x86-64 code. */
#include "decoder/x86_64.h"
#include "patcher/sites.h"

#include <cpuid.h>
#include <string.h>

enum { MOV_EAX = 0xb8, JUMP = 0xe9, BREAKPOINT = 0xcc, SYSCALL_BYTES = 2, CACHE_LINE = 64 };

/* In syscall(), the five bytes before the instruction fetch its last argument. */
#define LOAD_SIXTH "\x4c\x8b\x4c\x24\x08" /* mov 8(%rsp), %r9 */

void arch_site_entry(void);
void arch_site_filter(void);
INTERNAL bool arch_has_xsave;
bool arch_has_xsave;

static bool starts_with(const uint8_t *code, const char *bytes)
{
    while (*bytes && *code == (uint8_t)*bytes)
        code++, bytes++;
    return !*bytes;
}

static const uint8_t *past_landing_pad(const uint8_t *code)
{
    return starts_with(code, "\xf3\x0f\x1e\xfa") ? code + 4 : code;
}

static int32_t read32(const uint8_t *at)
{
    int32_t value;
    memcpy(&value, at, sizeof value);
    return value;
}

static const void *read_pointer(const uint8_t *at)
{
    const void *value;
    memcpy(&value, at, sizeof value);
    return value;
}

bool arch_next_candidate(uint8_t **cursor, const uint8_t *end, struct candidate *found)
{
    const size_t before = SITE_BYTES + 1;
    while (*cursor + before < end) {
        /* The second byte of `syscall` is the rarer one. */
        uint8_t *last = memchr(*cursor + before, 0x05, (size_t)(end - *cursor) - before);
        if (!last)
            break;
        uint8_t *site = last - before;
        *cursor = site + 1;
        if (last[-1] == 0x0f && starts_with(site, LOAD_SIXTH)) {
            *found = (struct candidate){site, SITE_ANY};
            return true;
        }
        if (last[-1] == 0x0f && (*site == MOV_EAX || *site == JUMP)) {
            *found =
                (struct candidate){site, *site == JUMP ? -1 : (long)(uint32_t)read32(site + 1)};
            return true;
        }
    }
    return false;
}

bool arch_starts_instruction(const uint8_t *function, const uint8_t *address)
{
    for (size_t length = 1; length && function < address; function += length)
        length = x86_64_length(function);
    return function == address;
}

uint64_t *arch_site_word(uint8_t *address)
{
    size_t offset = (uintptr_t)address % CACHE_LINE, last = CACHE_LINE - sizeof(uint64_t);
    if (offset + SITE_BYTES > CACHE_LINE)
        return NULL;
    return (uint64_t *)(offset > last ? address - (offset - last) : address);
}

void arch_encode_jump(uint8_t bytes[SITE_BYTES], const uint8_t *address, const void *target)
{
    int32_t distance = (int32_t)((intptr_t)target - (intptr_t)(address + SITE_BYTES));
    bytes[0] = JUMP;
    memcpy(bytes + 1, &distance, sizeof distance);
}

void *arch_decode_jump(const uint8_t bytes[SITE_BYTES], const uint8_t *address)
{
    return *bytes == JUMP ? (void *)((intptr_t)address + SITE_BYTES + read32(bytes + 1)) : NULL;
}

static uint8_t *emit(uint8_t *code, const char *opcode, size_t length, uintptr_t operand)
{
    return mempcpy(mempcpy(code, opcode, length), &operand, sizeof operand);
}

void arch_write_site_stub(uint8_t *code, const uint8_t *address, const struct site *site)
{
    static bool asked; /* a hypervisor makes cpuid slow */
    unsigned a, b, c, d;
    if (!asked)
        arch_has_xsave = __get_cpuid(1, &a, &b, &c, &d) && (c & bit_OSXSAVE);
    asked = true;
    bool any = site->shown.number == SITE_ANY;
    if (any)
        code = mempcpy(code, LOAD_SIXTH, SITE_BYTES);
    code = emit(code, "\x49\xbb", 2, (uintptr_t)site);                                 /* %r11 */
    code = emit(code, "\x48\xb9", 2, (uintptr_t)address + SITE_BYTES + SYSCALL_BYTES); /* %rcx */
    emit(code, "\xff\x25\0\0\0\0", 6,
         (uintptr_t)(any ? arch_site_filter : arch_site_entry)); /* jmp *0(%rip) */
}

const void *arch_diverted_to(const uint8_t *function, const struct extent *own)
{
    const uint8_t *code = past_landing_pad(function);
    const void *target = arch_decode_jump(code, code);
    if (target)
        return extent_holds(own, target) ? NULL : target;
    if ((starts_with(code, "\x48\xb8") && starts_with(code + 10, "\xff\xe0")) ||   /* by %rax */
        (starts_with(code, "\x49\xbb") && starts_with(code + 10, "\x41\xff\xe3"))) /* by %r11 */
        return read_pointer(code + 2);
    if (starts_with(code, "\xff\x25"))
        return read_pointer(code + 6 + read32(code + 2));
    return *code == BREAKPOINT || *code == 0x68 /* push, then ret */ ? function : NULL;
}

int arch_code_protection(const struct segments *segments)
{
    return 0;
}
