/* Reading and writing aarch64 code. */
#include "patcher/objects/objects.h"
#include "patcher/sites/site.h"

#include <stddef.h>
#include <string.h>
#include <sys/auxv.h>
#include <sys/mman.h>

#define SVC 0xd4000001U
#define BRANCH 0x14000000U
#define PUSH_X16_X30 0xa9bf7bf0U
#define POP_X16_X30 0xa8c17bf0U
#define MOVE(to, from) (0xaa0003e0U | (from) << 16 | (to))
#define LOAD_LITERAL 0x58000000U
#define CALL_X16 0xd63f0200U
#define ADD_X16_LOW_HALF_OF_W8 0x8b282210U
#define LOAD_BYTE_X16 0x39400210U
#define BRANCH_IF_ZERO 0x34000000U

/* What libc's syscall() does before its `svc`, starting with mov w8, w0. */
static const uint32_t shifts_arguments[] = {0x2a0003e8, MOVE(0, 1), MOVE(1, 2), MOVE(2, 3),
                                            MOVE(3, 4), MOVE(4, 5), MOVE(5, 6), MOVE(6, 7)};

void arch_site_entry(void);
void arch_site_filter(void);

static bool is_branch(uint32_t word)
{
    return (word & 0xfc000000) == BRANCH;
}

static bool is_jump_through(uint32_t word, uint32_t reg)
{
    return word == (0xd61f0000 | reg << 5);
}

static uint16_t immediate(uint32_t word)
{
    return (uint16_t)(word >> 5);
}

static const uint32_t *past_landing_pad(const void *code)
{
    const uint32_t *word = code;
    return word + ((*word & ~0xc0U) == 0xd503241f);
}

/* Debuggers write brk #0, and the kernel brk #5. */
bool arch_may_have_call(const uint8_t *code, size_t size)
{
    const uint32_t *words = (const uint32_t *)code;
    for (size_t i = 0; i < size / sizeof *words; i++)
        if (words[i] == SVC || words[i] == 0xd4200000 || words[i] == 0xd42000a0)
            return true;
    return false;
}

uint64_t *arch_atomic_word(uint8_t *address, size_t count)
{
    return (uint64_t *)((uintptr_t)address & ~7UL);
}

static uint32_t branch(const void *address, const void *target)
{
    return BRANCH | ((uint32_t)((uintptr_t)target - (uintptr_t)address) >> 2 & 0x3ffffff);
}

void arch_encode_jump(uint8_t *bytes, size_t count, const uint8_t *address, const void *target)
{
    memcpy(bytes, &(uint32_t){branch(address, target)}, SITE_BYTES);
}

uint8_t *arch_decode_jump(const uint8_t *address, size_t count)
{
    uint32_t word = *(const uint32_t *)address;
    return is_branch(word) ? (uint8_t *)((intptr_t)address + ((int32_t)(word << 6) >> 4)) : NULL;
}

struct stub {
    uint32_t filter[5];
    uint32_t call[2];
    uint32_t back[2];
    uint32_t pass[3];
    const struct site *site;
    const uint8_t *resume;
    void (*entry)(void);
    const bool *numbers;
};
#define WORDS_TO(to, from) ((offsetof(struct stub, to) - offsetof(struct stub, from)) / 4)
_Static_assert(sizeof(struct stub) <= SITE_STUB_CODE &&
                   4 * WORDS_TO(site, back) == SITE_STUB_SITE &&
                   4 * WORDS_TO(resume, back) == SITE_STUB_RESUME,
               "site.S reads these");

static bool is_syscall_function(const struct site *site)
{
    const uint8_t *shifts = site->call - sizeof shifts_arguments;
    return shifts >= site->function && !memcmp(shifts, shifts_arguments, sizeof shifts_arguments) &&
           objects_at(site->call)->is_libc;
}

/* It goes back by a direct branch, which needs no register and no landing pad. */
void arch_write_site_stub(uint8_t *code, const struct site *site)
{
    const uint8_t *resume = site->call + SITE_BYTES;
    struct stub *stub = (struct stub *)code;
    *stub = (struct stub){.filter = {PUSH_X16_X30,
                                     LOAD_LITERAL | WORDS_TO(numbers, filter[1]) << 5 | 16,
                                     ADD_X16_LOW_HALF_OF_W8, LOAD_BYTE_X16,
                                     BRANCH_IF_ZERO | WORDS_TO(pass, filter[4]) << 5 | 16},
                          .call = {LOAD_LITERAL | WORDS_TO(entry, call) << 5 | 16, CALL_X16},
                          .back = {POP_X16_X30, branch(&stub->back[1], resume)},
                          .pass = {POP_X16_X30, SVC, branch(&stub->pass[2], resume)},
                          .site = site,
                          .resume = resume,
                          .entry = arch_site_entry,
                          .numbers = site_numbers};
    if (is_syscall_function(site)) {
        stub->filter[0] = MOVE(17, 30);
        stub->back[0] = stub->pass[0] = MOVE(30, 17);
        stub->entry = arch_site_filter;
    }
    if (!site->varies || stub->entry == arch_site_filter)
        stub->filter[1] = branch(&stub->filter[1], stub->call);
}

long arch_defer_call(const uint8_t *code, long *arguments)
{
    enum { X30_IN_FILTER = 7, X30_IN_ENTRY = 18 }; /* where site.S has saved it */
    const struct stub *stub = (const struct stub *)code;
    arguments[stub->entry == arch_site_filter ? X30_IN_FILTER : X30_IN_ENTRY] = (long)stub->pass;
    return arguments[0];
}

/* Where `ldr reg, literal` or a run of movz and movk, and then `br reg`, lead; or NULL. */
static const void *far_jump(const uint32_t *code)
{
    uint32_t reg = *code & 31;
    uintptr_t target = 0;
    if ((*code & 0xff000000) == LOAD_LITERAL && is_jump_through(code[1], reg)) {
        memcpy(&target, code + ((int32_t)(*code << 8) >> 13), sizeof target);
        return (const void *)target;
    }
    for (; (*code & 0xdf80001f) == (0xd2800000 | reg); code++)
        target |= (uintptr_t)immediate(*code) << 16 * (*code >> 21 & 3);
    return is_jump_through(*code, reg) ? (const void *)target : NULL;
}

const void *arch_diverted_to(const uint8_t *function, const struct span *own)
{
    const uint32_t *code = past_landing_pad(function);
    const void *target = arch_decode_jump((const uint8_t *)code, SITE_BYTES);
    if (target)
        return span_holds(own, target) ? NULL : target;
    return far_jump(code);
}

/* As the loader decides it. Without the bit, a page that we had rewritten would be unguarded. */
int arch_code_protection(const struct segments *segments)
{
    const Elf64_Phdr *header = segments_find(segments, PT_GNU_PROPERTY);
    if (!header || !(getauxval(AT_HWCAP2) & HWCAP2_BTI))
        return 0;
    struct span note = segment_extent(segments, header);
    uintptr_t at = note.start + sizeof(Elf64_Nhdr) + sizeof "GNU";
    while (at + sizeof(uint32_t[3]) <= note.end) {
        const uint32_t *property = (const uint32_t *)at; /* type, size, value */
        if (property[0] == GNU_PROPERTY_AARCH64_FEATURE_1_AND)
            return property[2] & GNU_PROPERTY_AARCH64_FEATURE_1_BTI ? PROT_BTI : 0;
        at += sizeof(uint32_t[2]) + ((property[1] + 7UL) & ~7UL);
    }
    return 0;
}
