/* Reading and writing aarch64 code. */
#include "patcher/sites.h"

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

/* How many instructions a compiler may put between loading the number and `svc`. */
enum { NUMBER_DISTANCE = 8 };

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

static bool is_jump_call_or_return(uint32_t word)
{
    return (word & 0x7c000000) == BRANCH || (word & 0xfe000000) == 0xd6000000;
}

/* mov x8, #n or mov w8, #n */
static bool loads_number(uint32_t word)
{
    return (word & 0x7fe0001f) == 0x52800008;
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

/* The `svc` that the number loaded at `load` is for, or a branch that may have replaced it. */
static uint32_t *call_after(uint32_t *load, const uint32_t *end)
{
    for (uint32_t *word = load + 1; word < end && word <= load + NUMBER_DISTANCE; word++) {
        if (*word == SVC || is_branch(*word))
            return word;
        if (loads_number(*word) || is_jump_call_or_return(*word))
            break;
    }
    return NULL;
}

static bool starts_syscall(const uint32_t *word, const uint32_t *end)
{
    return *word == *shifts_arguments && word + COUNT(shifts_arguments) < end &&
           !memcmp(word, shifts_arguments, sizeof shifts_arguments);
}

bool arch_next_candidate(uint8_t **cursor, const uint8_t *end, struct candidate *found)
{
    const uint32_t *limit = (const uint32_t *)((uintptr_t)end & ~3UL);
    for (uint32_t *word = (uint32_t *)*cursor; word < limit; word++) {
        bool any = starts_syscall(word, limit);
        uint32_t *call = any || loads_number(*word) ? call_after(word, limit) : NULL;
        if (call) {
            long number = any ? SITE_ANY : immediate(*word);
            *found = (struct candidate){(uint8_t *)call, *call == SVC ? number : -1};
            *cursor = (uint8_t *)(call + 1);
            return true;
        }
    }
    return false;
}

bool arch_starts_instruction(const uint8_t *function, const uint8_t *address)
{
    return (address - function) % SITE_BYTES == 0;
}

uint64_t *arch_site_word(uint8_t *address)
{
    return (uint64_t *)((uintptr_t)address & ~7UL);
}

static uint32_t branch(const void *address, const void *target)
{
    return BRANCH | ((uint32_t)((uintptr_t)target - (uintptr_t)address) >> 2 & 0x3ffffff);
}

void arch_encode_jump(uint8_t bytes[SITE_BYTES], const uint8_t *address, const void *target)
{
    memcpy(bytes, &(uint32_t){branch(address, target)}, SITE_BYTES);
}

void *arch_decode_jump(const uint8_t bytes[SITE_BYTES], const uint8_t *address)
{
    uint32_t word;
    memcpy(&word, bytes, sizeof word);
    return is_branch(word) ? (void *)((intptr_t)address + ((int32_t)(word << 6) >> 4)) : NULL;
}

struct stub {
    uint32_t call[3];
    uint32_t back[2];
    uint32_t number;
    const struct site *site;
    const uint8_t *resume;
    void (*entry)(void);
};
#define FROM_RETURN(field) (offsetof(struct stub, field) - offsetof(struct stub, back))
_Static_assert(sizeof(struct stub) <= SITE_STUB_CODE && FROM_RETURN(number) == SITE_STUB_NUMBER &&
                   FROM_RETURN(site) == SITE_STUB_SITE && FROM_RETURN(resume) == SITE_STUB_RESUME,
               "site.S reads these");

/* It goes back by a direct branch, which needs no register and no landing pad. */
void arch_write_site_stub(uint8_t *code, const uint8_t *address, const struct site *site)
{
    struct stub *stub = (struct stub *)code;
    const uint32_t to_entry = (offsetof(struct stub, entry) - offsetof(struct stub, call[1])) / 4;
    *stub = (struct stub){.call = {PUSH_X16_X30, LOAD_LITERAL | to_entry << 5 | 16, CALL_X16},
                          .back = {POP_X16_X30, branch(&stub->back[1], address + SITE_BYTES)},
                          .number = site->shown.number,
                          .site = site,
                          .resume = address + SITE_BYTES,
                          .entry = arch_site_entry};
    if (site->shown.number == SITE_ANY) {
        stub->call[0] = MOVE(17, 30);
        stub->back[0] = MOVE(30, 17);
        stub->entry = arch_site_filter;
    }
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

const void *arch_diverted_to(const uint8_t *function, const struct extent *own)
{
    const uint32_t *code = past_landing_pad(function);
    const void *target = arch_decode_jump((const uint8_t *)code, (const uint8_t *)code);
    if (target)
        return extent_holds(own, target) ? NULL : target;
    return (*code & 0xffe0001f) == 0xd4200000 /* brk */ ? function : far_jump(code);
}

/* As the loader decides it. Without the bit, a page that we had rewritten would be unguarded. */
int arch_code_protection(const struct segments *segments)
{
    const Elf64_Phdr *header = segments_find(segments, PT_GNU_PROPERTY);
    if (!header || !(getauxval(AT_HWCAP2) & HWCAP2_BTI))
        return 0;
    struct extent note = segment_extent(segments, header);
    uintptr_t at = note.start + sizeof(Elf64_Nhdr) + sizeof "GNU";
    while (at + sizeof(uint32_t[3]) <= note.end) {
        const uint32_t *property = (const uint32_t *)at; /* type, size, value */
        if (property[0] == GNU_PROPERTY_AARCH64_FEATURE_1_AND)
            return property[2] & GNU_PROPERTY_AARCH64_FEATURE_1_BTI ? PROT_BTI : 0;
        at += sizeof(uint32_t[2]) + ((property[1] + 7UL) & ~7UL);
    }
    return 0;
}
