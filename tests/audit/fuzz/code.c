#include "targets.h"

#include <stdlib.h>
#include <string.h>

#include "decoder/idioms.h"
#include "decoder/search.h"

static bool any_found;

static void check_within(const struct code *code, const uint8_t *at, const uint8_t *last)
{
    if (at && (at < code->start || at > last))
        abort();
}

static void check_call(struct search *search, const struct code *code,
                       const struct found_call *found)
{
    check_within(code, found->call, code->end - 2);
    check_within(code, found->function, found->call);
    check_within(code, found->run, found->call);
    check_within(code, found->tight_run, found->call);
    check_within(code, search_padding(search->cpu, code, found->call, code->start), code->end - 5);
    if (found->run && found->call - found->run > LONGEST_RUN)
        abort();
    any_found = true;
}

bool fuzz_code(const uint8_t *data, size_t size)
{
    static const uint8_t usual_table[] = {1, 0x1b, 0x03, 0x3b};
    uint8_t *bytes = memcpy(malloc(size + !size), data, size);
    const uint8_t *end = bytes + size,
                  *table = memmem(bytes, size, usual_table, sizeof usual_table);
    const struct code code = {bytes, end, {bytes, table, end}};
    struct numbers wanted;
    memset(&wanted, 0xaa, sizeof wanted);
    any_found = false;
    for (int i = 0; i < 4; i++)
        search_code(&code, &(struct search){i % 2 ? &instructions_aarch64 : &instructions_x86_64,
                                            &wanted, i / 2, .found = check_call});
    for (int i = 0; i < 2 && size >= IDIOM_MAX_LENGTH; i++) {
        const struct idioms *idioms = i ? &idioms_aarch64 : &idioms_x86_64;
        idioms->decode_jump(end - IDIOM_MAX_LENGTH, 0, &(struct jump){0});
        idioms->decode_trap(end - IDIOM_MAX_LENGTH, 0, &(struct trap){0});
        idioms->decode_getter(end - IDIOM_MAX_LENGTH, 0);
    }
    free(bytes);
    return any_found;
}
