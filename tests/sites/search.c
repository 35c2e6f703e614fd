/* What the search makes of short pieces of each CPU's code, on any host. */
#include "decoder/search.h"
#include "decoder/x86_64.h"
#include "support/support.h"

#include <stdio.h>
#include <stdlib.h>
#include <string.h>

static char story[256];

/* "NUMBER", then "+" if it varies, then "@RUN", "~TIGHT-RUN", or "?" if it cannot be decoded. */
static void tell(struct search *search, const struct code *code, const struct found_call *found)
{
    char *end = story + strlen(story);
    end += sprintf(end, "%s%ld%s", *story ? " " : "", found->number, found->varies ? "+" : "");
    if (!found->function)
        sprintf(end, "?");
    else if (found->run || found->tight_run)
        sprintf(end, "%c%td", found->run ? '@' : '~',
                (found->run ? found->run : found->tight_run) - code->start);
}

/* The code has an unwind entry for each part, of which the second starts at `split` unless that is
 * 0. With a negative `split` it has none. */
static const char *search_in(const struct instruction_set *cpu, const void *bytes, size_t size,
                             int split)
{
    static struct {
        uint8_t code[128];
        int32_t format, frames, count, rows[2][2], entries[2][4];
    } object;
    memcpy(object.code, bytes, size);
    const uint8_t *table = (const uint8_t *)&object.format;
    object.format = 0x3b031b01;
    object.count = split < 0 ? 0 : split ? 2 : 1;
    for (int i = 0; i < object.count; i++) {
        const uint8_t *start = object.code + (i ? split : 0);
        object.rows[i][0] = (int32_t)(start - table);
        object.rows[i][1] = (int32_t)((uint8_t *)object.entries[i] - table);
        object.entries[i][2] = (int32_t)(start - (uint8_t *)&object.entries[i][2]);
        object.entries[i][3] = i || !split ? (int32_t)(object.code + size - start) : split;
    }
    struct numbers wanted = {0};
    numbers_add(&wanted, 11);
    story[0] = '\0';
    search_code(&(struct code){object.code,
                               object.code + size,
                               {table, table, (const uint8_t *)(&object + 1)}},
                &(struct search){cpu, &wanted, .found = tell});
    return story;
}

#define assert_x86(bytes, split, expected) \
    assert_string_equal(search_in(&instructions_x86_64, bytes, sizeof(bytes) - 1, split), expected)
#define CALL "\x0f\x05"
#define MUNMAP "\xb8\x0b\0\0\0"
#define GETPID "\xb8\x27\0\0\0"

static void the_number_is_traced_backwards(void **state)
{
    assert_x86(MUNMAP CALL, 0, "11@0");
    assert_x86(GETPID CALL, 0, "");
    assert_x86("\x41\xb8\x0b\0\0\0\x44\x89\xc0" CALL "\x44\x89\xc0" CALL, 0, "11@0 11~11");
    assert_x86(MUNMAP "\xff\xe1\x90" CALL, 0, "11");                  /* in a case of a switch */
    assert_x86("\x6a\x0b\x58" CALL, 0, "11~0");                       /* push and pop */
    assert_x86(MUNMAP "\x74\x05" GETPID CALL, 0, "11+");              /* a jump past another */
    assert_x86(GETPID "\xb9\x0b\0\0\0\x0f\x44\xc1" CALL, 0, "11+@5"); /* cmov */
    assert_x86("\xbb\x27\0\0\0\x89\xd8" CALL "\xe8\0\0\0\0\xeb\xf5", 0, ""); /* round a loop */
    assert_x86(MUNMAP "\x62\xf1\x7c\x48\x28\xc1" CALL, 0, "11@5");           /* past EVEX */
}

static void a_number_that_cannot_be_traced_may_be_any(void **state)
{
    assert_x86("\x48\x89\xf8" CALL, 0, "-1+~0");              /* an argument */
    assert_x86("\xc3\x90\x90\x48\x89\xf8" CALL, -1, "-1+~3"); /* of a function after padding */
    assert_x86(GETPID "\x8b\x07" CALL, 0, "-1+@0");           /* from memory */
    assert_x86(GETPID "\x83\xe8\x1c" CALL, 0, "-1+@0");       /* computed */
    assert_x86(GETPID "\xe8\0\0\0\0" CALL, 0, "-1+");         /* a function's result */
}

static void also_in_code_with_no_unwind_entry(void **state)
{
    assert_x86("\x48\x8b\x45\xe8" CALL, -1, "-1+~0");       /* from the stack, as at -O0 */
    assert_x86("\x48\x91" CALL "\xc3", -1, "-1+?");         /* exchanged */
    assert_x86("\x90" CALL "\xc3", -1, "-1+?");             /* set by the caller */
    assert_x86("\x48\x89\xf8" CALL "\xc3\x06", -1, "-1+?"); /* beside constants */
}

static void the_unlikely_part_of_a_function_counts(void **state)
{
    assert_x86("\x74\x08" GETPID CALL "\xc3" MUNMAP "\xeb\xf6", 10, "11+");
}

static void a_run_holds_nothing_that_depends_on_its_address(void **state)
{
    assert_x86(MUNMAP "\x48\x8d\x3d\0\0\0\0" CALL, 0, "11");
    assert_x86(MUNMAP "\x74\x02" CALL "\xc3", 0, "11");
}

static void bytes_that_only_look_like_a_call_are_ignored(void **state)
{
    assert_x86(MUNMAP "\xe8" CALL "\0\0", 0, "");
    assert_x86(MUNMAP "\xbf" CALL "\0\0", -1, "");
    assert_x86("\x06\x07\x0e\x0a\x00" CALL "\x06\x07", -1, ""); /* a table of constants */
    assert_x86(MUNMAP CALL "\x0f\x1f\x40\x72", 0, "");          /* reltap's own */
}

static void a_call_in_code_that_cannot_be_decoded_is_still_found(void **state)
{
    assert_x86("\x06" MUNMAP CALL, 0, "11+?");
    assert_x86("\x06" MUNMAP CALL, -1, "11+?");
    assert_x86(MUNMAP CALL "\xc3", -1, "11@0");
}

#define assert_aarch64(expected, ...)                                               \
    assert_string_equal(search_in(&instructions_aarch64, (uint32_t[]){__VA_ARGS__}, \
                                  sizeof(uint32_t[]){__VA_ARGS__}, 0),              \
                        expected)
#define SVC 0xd4000001
#define MOVE_CONSTANT(to, value) (0xd2800000 | (value) << 5 | (to))
#define MOVE(to, from) (0xaa0003e0 | (from) << 16 | (to))

static void on_aarch64_too(void **state)
{
    assert_aarch64("11@4", MOVE_CONSTANT(8, 11), SVC);
    assert_aarch64("", MOVE_CONSTANT(8, 39), SVC, SVC);
    assert_aarch64("11@12", MOVE_CONSTANT(19, 11), 0x94000010 /* bl */, MOVE(8, 19), SVC);
    assert_aarch64("11+@12", MOVE_CONSTANT(8, 11), 0xb4000040 /* cbz */, MOVE_CONSTANT(8, 39), SVC);
    assert_aarch64("-1+@4", MOVE(8, 0), SVC);
    assert_aarch64("-1+@8", MOVE_CONSTANT(8, 39), 0xa9402001 /* ldp x1, x8, [x0] */, SVC);
    assert_aarch64("", MOVE_CONSTANT(8, 39), 0xf9000008 /* str x8, [x0] */, SVC);
}

#if defined(__x86_64__)
/* glibc has every kind of vector instruction, and objdump knows where each one starts. */
static void lengths_agree_with_objdump(void **state)
{
    FILE *listing = popen("objdump -d --insn-width=15 /lib/x86_64-linux-gnu/libc.so.6 2>&1", "r");
    size_t checked = 0;
    for (char line[512]; fgets(line, sizeof line, listing);) {
        uint8_t bytes[16];
        size_t length = 0;
        char *at = strstr(line, ":\t");
        for (at = at ? at + 2 : NULL; at && at[0] != ' ' && at[0] != '\t' && length < 15; at += 3)
            bytes[length++] = (uint8_t)strtoul(at, NULL, 16);
        if (!length || bytes[0] == 0x9b || strstr(line, "(bad)")) /* it joins fwait to the next */
            continue;
        if (x86_64_decode(bytes, bytes + length, &(struct x86_64_parts){0}) != length)
            fail_msg("%s", line);
        checked++;
    }
    pclose(listing);
    if (!checked)
        skip_because("there is no x86-64 libc that objdump can read");
}
#endif

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(the_number_is_traced_backwards),
        cmocka_unit_test(a_number_that_cannot_be_traced_may_be_any),
        cmocka_unit_test(also_in_code_with_no_unwind_entry),
        cmocka_unit_test(the_unlikely_part_of_a_function_counts),
        cmocka_unit_test(a_run_holds_nothing_that_depends_on_its_address),
        cmocka_unit_test(bytes_that_only_look_like_a_call_are_ignored),
        cmocka_unit_test(a_call_in_code_that_cannot_be_decoded_is_still_found),
        cmocka_unit_test(on_aarch64_too),
#if defined(__x86_64__)
        cmocka_unit_test(lengths_agree_with_objdump),
#endif
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
