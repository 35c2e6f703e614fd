/* What every test includes: cmocka, and ways to run commands and child processes. */
#ifndef TESTS_SUPPORT_H
#define TESTS_SUPPORT_H

#include "old_libc.h"

#include <setjmp.h>
#include <stdarg.h>
#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

#include <cmocka.h>

/* cmocka 2 takes the name `stop`, and deprecates an assertion whose successor cmocka 1 lacks. */
#undef stop
#ifdef assert_uint_in_range
#undef assert_in_range
#define assert_in_range assert_uint_in_range
#endif

#define FIXTURE(name) BUILD_DIR "/tests/lib/" name ".so"
#define PROGRAM(name) BUILD_DIR "/tests/bin/" name
#define PATCH_AUDIT BUILD_DIR "/bin/patch-audit"

/* In a cross build EMULATOR is what to put before one of our programs in a command; else "". */
#define EMULATED (sizeof EMULATOR > 1)

/* Skips the running test, in a line that scripts/test collects. */
#define skip_because(...)         \
    do {                          \
        say_skipped(__VA_ARGS__); \
        skip();                   \
    } while (0)
__attribute__((format(printf, 1, 2))) void say_skipped(const char *format, ...);

/* What a command did. The texts live until the next run_shell. */
struct outcome {
    int status; /* the exit status, or 128 + the signal */
    const char *out;
    const char *err;
};
__attribute__((format(printf, 1, 2))) struct outcome run_shell(const char *format, ...);

size_t count_entries(const char *folder);

bool have_program(const char *name);

/* A folder for this test program's files, removed when it exits. */
const char *scratch_dir(void);

/* Runs `body` in a child process, where cmocka's assertions work, and fails the test unless it
 * returns within `seconds`. If the child exits with 77 the test is skipped. */
void in_child(void (*body)(void *), void *argument, unsigned seconds);

#define assert_contains(text, part) check_contains(text, part, __FILE__, __LINE__)
void check_contains(const char *text, const char *part, const char *file, int line);

#endif
