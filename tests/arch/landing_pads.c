/* Branch protection, as far as it can be seen without a CPU that enforces it. */
#include "cpu.h"
#include "harness/listener.h"
#include "patcher/arch/layout.h"

#if defined(__aarch64__)
#define LANDING_PAD "\x5f\x24\x03\xd5" /* bti c */
#define PROPERTY "AArch64 feature: BTI"
#define SITE_ENTRIES 2 /* syscall() has its own */
#else
#define LANDING_PAD "\xf3\x0f\x1e\xfa" /* endbr64 */
#define PROPERTY "x86 feature: IBT, SHSTK"
#define SITE_ENTRIES 1
#endif

static void every_stub_and_thunk_starts_with_a_landing_pad(void **state)
{
    Dl_info library;
    assert_true(dladdr(reltap_version(), &library));
    const char *line =
        run_shell(NM " '%s' | grep -E ' t arch_(thunk_|site_[ef]|stubs)'", library.dli_fname).out;
    size_t pads = 0;
    for (; *line; line = strchr(line, '\n') + 1) {
        char *rest;
        const char *code = (const char *)library.dli_fbase + strtoul(line, &rest, 16);
        size_t count = strncmp(rest, " t arch_stubs\n", 14) == 0 ? STUB_COUNT : 1;
        for (size_t i = 0; i < count; i++, pads++)
            assert_memory_equal(code + i * STUB_BYTES, LANDING_PAD, 4);
    }
    /* The thunks pass, variadic, frame, gate, steer and capture, and those that need no frame. */
    assert_int_equal(pads, STUB_COUNT + SITE_ENTRIES + 6 + REGISTER_WORDS - 1);
}

/* The linker marks a library only if all its inputs are, the C library's start files included. */
static void every_object_of_ours_is_marked(void **state)
{
    struct outcome outcome =
        run_shell("cd '" BUILD_DIR "' && find src plugins -name '*.o' | while read -r object; do"
                  "  readelf -n $object | grep -q '" PROPERTY "' || echo $object >&2; echo $object;"
                  "done");
    assert_contains(outcome.out, "thunks.S.o");
    assert_string_equal(outcome.err, "");
    assert_contains(run_shell("readelf -n '" BUILD_DIR "/lib/libreltap-shim.so.1'").out, PROPERTY);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(every_stub_and_thunk_starts_with_a_landing_pad),
        cmocka_unit_test(every_object_of_ours_is_marked),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
