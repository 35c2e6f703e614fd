/* Parts of patch-audit that no real file or process here can drive. */
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "audit/elf/functions.h"
#include "audit/elf/image.h"
#include "audit/harness.h"
#include "audit/output/text.h"
#include "audit/pid/process.h"

static void only_safe_utf8_is_left_unescaped(void **state)
{
    static const char *const cases[][2] = {
        {"plain é 日本 😀", "plain é 日本 😀"},
        {"a\\x41", "a\\\\x41"},
        {"\t\033\177", "\\x09\\x1b\\x7f"},
        {"\xc2\x9b", "\\xc2\\x9b"},                   /* a control beyond ASCII */
        {"\xe2\x80\x8f", "\\xe2\\x80\\x8f"},          /* right to left */
        {"\xc0\xaf", "\\xc0\\xaf"},                   /* overlong */
        {"\xed\xa0\x80", "\\xed\\xa0\\x80"},          /* a surrogate */
        {"\xf4\x90\x80\x80", "\\xf4\\x90\\x80\\x80"}, /* too high */
        {"\xe6\x97", "\\xe6\\x97"},                   /* cut short */
    };
    for (size_t i = 0; i < COUNT(cases); i++) {
        char *escaped = text_escape(cases[i][0]);
        assert_string_equal(escaped, cases[i][1]);
        free(escaped);
    }
}

static void assert_jump(const struct cpu *cpu, const void *bytes, size_t size, uint64_t target,
                        bool indirect)
{
    uint8_t code[IDIOM_MAX_LENGTH] = {0};
    struct jump jump;
    memcpy(code, bytes, size);
    assert_int_equal(cpu->idioms->decode_jump(code, 0x10000, &jump), target != 0);
    if (!target)
        return;
    assert_int_equal(jump.target, target);
    assert_int_equal(jump.length, size);
    assert_int_equal(jump.indirect, indirect);
}

static void x86_64_jumps_are_decoded(void **state)
{
    assert_jump(&cpu_x86_64, "\xe9\xfb\xfe\xff\xff", 5, 0xff00, false);
    assert_jump(&cpu_x86_64, "\xeb\xf0", 2, 0xfff2, false);
    assert_jump(&cpu_x86_64, "\xd5\0\xa1\1\2\3\4\5\6\0\0", 11, 0x060504030201, false);
    assert_jump(&cpu_x86_64, "\xf3\x0f\x1e\xfa\xff\x25\x06\0\0\0", 10, 0x10010, true);
    assert_jump(&cpu_x86_64, "\x48\xb8\1\2\3\4\5\6\0\0\xff\xe0", 12, 0x060504030201, false);
    assert_jump(&cpu_x86_64, "\x49\xbb\1\2\3\4\5\6\0\0\x41\xff\xe3", 13, 0x060504030201, false);
    assert_jump(&cpu_x86_64, "\x48\xb8\1\2\3\4\5\6\0\0\xff\xe1", 12, 0, false);
}

static void aarch64_jumps_are_decoded(void **state)
{
    static const uint32_t branch[] = {0x17ffffc0};
    static const uint32_t moves[] = {0xd2e0000f, 0xf2c0246f, 0xf2a8acef, 0xf291356f, 0xd61f01e0};
    static const uint32_t literal[] = {0xd503245f, 0x58000050, 0xd61f0200};
    static const uint32_t page[] = {0xb0000010, 0x91004210, 0xd61f0200};
    static const uint32_t other_register[] = {0xd2e0000f, 0xd61f0200};
    assert_jump(&cpu_aarch64, branch, sizeof branch, 0xff00, false);
    assert_jump(&cpu_aarch64, moves, sizeof moves, 0x0123456789ab, false);
    assert_jump(&cpu_aarch64, literal, sizeof literal, 0x1000c, true);
    assert_jump(&cpu_aarch64, page, sizeof page, 0x11010, false);
    assert_jump(&cpu_aarch64, other_register, sizeof other_register, 0, false);
}

static void placement_new_is_not_a_memory_function(void **state)
{
    assert_true(is_memory_function("_ZdlPvmSt11align_val_t"));
    assert_true(is_memory_function("_ZnamSt11align_val_tRKSt9nothrow_t"));
    assert_false(is_memory_function("_ZnwmPv"));
    assert_false(is_memory_function("_ZdlPvS_"));
}

static void read_after_truncation(void *unused)
{
    struct image image;
    assert_true(image_open(&image, "shrinking"));
    assert_false(image_any_shrank());
    assert_int_equal(truncate("shrinking", 0), 0);
    assert_int_equal(*(const volatile uint8_t *)image.bytes, 0);
    assert_true(image_any_shrank());
    image_close(&image);
}

static void a_file_that_shrinks_while_open_is_survived(void **state)
{
    must("cp /bin/sh shrinking");
    in_child(read_after_truncation, NULL, 60);
}

static void a_process_that_exits_midway_is_noticed(void **state)
{
    struct process process;
    assert_null(process_open(&process, start("echo ready; read line")));
    assert_int_equal(process_word(&process, 8), 0);
    assert_int_not_equal(process_word(&process, process.program_headers), 0);
    assert_false(process.gone);
    stop(NULL);
    assert_int_equal(process_word(&process, process.program_headers), 0);
    assert_true(process.gone);
    process_close(&process);
}

static void getters_and_traps_are_decoded(void **state)
{
    static const uint8_t getter[IDIOM_MAX_LENGTH] = {0xf3, 0x0f, 0x1e, 0xfa, 0x8b, 0x05,
                                                     0x10, 0,    0,    0,    0xc3};
    static const uint32_t loads[IDIOM_MAX_LENGTH / 4] = {0xd503245f, 0xb0000000, 0xb9401000,
                                                         0xd65f03c0};
    static const uint32_t traps[2][IDIOM_MAX_LENGTH / 4] = {{0xd4200000}, {0xd42000a0}};
    assert_int_equal(idioms_x86_64.decode_getter(getter, 0x10000), 0x1001a);
    assert_int_equal(idioms_aarch64.decode_getter((const uint8_t *)loads, 0x10000), 0x11010);
    struct trap trap;
    assert_false(idioms_aarch64.decode_trap((const uint8_t *)loads, 0, &trap));
    for (int is_uprobe = 0; is_uprobe < 2; is_uprobe++) {
        assert_true(idioms_aarch64.decode_trap((const uint8_t *)traps[is_uprobe], 0, &trap));
        assert_int_equal(trap.only_uprobes, is_uprobe);
    }
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(only_safe_utf8_is_left_unescaped),
        cmocka_unit_test(x86_64_jumps_are_decoded),
        cmocka_unit_test(aarch64_jumps_are_decoded),
        cmocka_unit_test(placement_new_is_not_a_memory_function),
        cmocka_unit_test(a_file_that_shrinks_while_open_is_survived),
        cmocka_unit_test(a_process_that_exits_midway_is_noticed),
        cmocka_unit_test(getters_and_traps_are_decoded),
    };
    return cmocka_run_group_tests(tests, enter_scratch, NULL);
}
