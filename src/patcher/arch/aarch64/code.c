/* Reading and writing aarch64 code. */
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

static uint16_t immediate(uint32_t word)
{
    return (uint16_t)(word >> 5);
}

static const uint32_t *past_landing_pad(const void *code)
{
    const uint32_t *word = code;
    return word + ((*word & ~0xc0U) == 0xd503241f);
}

static int loaded_register(uint32_t word)
{
    return (word & 0x7fe00000) == 0x52800000 ? (int)(word & 31) : -1; /* mov xN, #n or mov wN, #n */
}

static bool is_branched_to(const struct function *function, const uint32_t *after,
                           const uint32_t *up_to)
{
    for (const uint32_t *at = (const void *)function->start;
         (const void *)at < (const void *)function->end; at++) {
        int32_t distance = 0;
        if (is_branch(*at))
            distance = (int32_t)(*at << 6) >> 6;
        else if ((*at & 0xff000000) == 0x54000000 || (*at & 0x7e000000) == 0x34000000)
            distance = (int32_t)(*at << 8) >> 13; /* b.cond, cbz and cbnz */
        else if ((*at & 0x7e000000) == 0x36000000)
            distance = (int32_t)(*at << 13) >> 18; /* tbz and tbnz */
        if (distance && at + distance > after && at + distance <= up_to)
            return true;
    }
    return false;
}

/* A wanted number that the function loads into a register anywhere, or -1. */
static long wanted_load(const struct search *search, const struct function *function, int reg)
{
    for (const uint8_t *at = function->start; at < function->end; at += CALL_BYTES) {
        uint32_t word = *(const uint32_t *)at;
        if (loaded_register(word) == reg && numbers_hold(search->wanted, immediate(word)))
            return immediate(word);
    }
    return -1;
}

static long wanted_number(const struct search *search, const struct function *function,
                          const uint32_t *call)
{
    const uint32_t *first = (const uint32_t *)function->start, *at = call;
    if (call - first >= (long)COUNT(shifts_arguments) &&
        !memcmp(call - COUNT(shifts_arguments), shifts_arguments, sizeof shifts_arguments))
        return SITE_ANY;
    while (at-- > first && !is_jump_call_or_return(*at)) {
        if ((*at & 0x7fe0ffff) == (MOVE(8, 0) & 0x7fffffff))
            return wanted_load(search, function, (int)(*at >> 16 & 31));
        if (loaded_register(*at) != 8)
            continue;
        if (numbers_hold(search->wanted, immediate(*at)))
            return immediate(*at);
        if (!is_branched_to(function, at, call))
            return -1;
        break;
    }
    return wanted_load(search, function, 8);
}

const uint8_t *arch_next_call(const struct original *code, const uint8_t *from)
{
    for (; from + CALL_BYTES <= code->end; from += CALL_BYTES)
        if (*(const uint32_t *)from == SVC)
            return from;
    return NULL;
}

const uint8_t *arch_search_function(struct search *search, const struct function *function)
{
    for (const uint8_t *at = function->start; at < function->end; at += CALL_BYTES) {
        const uint32_t *word = (const uint32_t *)at;
        long number = *word == SVC ? wanted_number(search, function, word) : -1;
        if (number >= 0)
            search->found(search, &(struct found_call){function->start, at, at, number});
    }
    return function->end;
}

long arch_number_before(const struct original *code, const uint8_t *call)
{
    uint32_t word = call > code->start ? ((const uint32_t *)call)[-1] : 0;
    return loaded_register(word) == 8 ? immediate(word) : -1;
}

/* A branch is no longer than `svc`. */
const uint8_t *arch_next_padding(const struct original *code, const uint8_t *call,
                                 const uint8_t *from)
{
    return NULL;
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
    uint32_t call[3];
    uint32_t back[2];
    uint32_t unused;
    const struct site *site;
    const uint8_t *resume;
    void (*entry)(void);
};
#define FROM_RETURN(field) (offsetof(struct stub, field) - offsetof(struct stub, back))
_Static_assert(sizeof(struct stub) <= SITE_STUB_CODE && FROM_RETURN(site) == SITE_STUB_SITE &&
                   FROM_RETURN(resume) == SITE_STUB_RESUME,
               "site.S reads these");

/* It goes back by a direct branch, which needs no register and no landing pad. */
void arch_write_site_stub(uint8_t *code, const struct site *site)
{
    const uint8_t *address = site->call;
    struct stub *stub = (struct stub *)code;
    const uint32_t to_entry = (offsetof(struct stub, entry) - offsetof(struct stub, call[1])) / 4;
    *stub = (struct stub){.call = {PUSH_X16_X30, LOAD_LITERAL | to_entry << 5 | 16, CALL_X16},
                          .back = {POP_X16_X30, branch(&stub->back[1], address + SITE_BYTES)},
                          .site = site,
                          .resume = address + SITE_BYTES,
                          .entry = arch_site_entry};
    if (site->abi.number == SITE_ANY) {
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
