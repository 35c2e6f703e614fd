/* Running patch-audit, building what it looks at, and reading its reports. */
#ifndef TESTS_AUDIT_HARNESS_H
#define TESTS_AUDIT_HARNESS_H

#include <jansson.h>
#include <stdio.h>
#include <sys/types.h>

#include "support/support.h"

#define AUDIT EMULATOR PATCH_AUDIT
/* In a shell command, the path of the loader that a program asks for. */
#define LOADER_OF(program) "$(readelf -lW " program " | sed -n 's/.*interpreter: \\(.*\\)]/\\1/p')"
#define ADAPTER(name) BUILD_DIR "/bench/adapters/" name ".so"

/* A group set-up. Moves to the scratch folder, where `src` leads to the fixtures' sources. */
int enter_scratch(void **state);

/* A group set-up that does as enter_scratch, and builds ./subject and ./vandal.so. */
int build_subject(void **state);

/* Runs a command that must succeed, and returns its output. */
__attribute__((format(printf, 1, 2))) const char *must(const char *format, ...);

/* Runs a patch-audit command line with --format json, and checks its exit status. The report lives
 * until the next. */
__attribute__((format(printf, 2, 3))) json_t *audit(int status, const char *format, ...);

/* Follows a path such as "processes.0.program". NULL if it leads nowhere. */
json_t *at(const json_t *value, const char *path);

/* `pattern` is a list of "PATH=GLOB" with semicolons between. A value that is not a string is
 * matched as compact JSON. */
size_t count_matches(const json_t *array, const char *pattern);

#define assert_matches(array, pattern, count) \
    check_matches(array, pattern, count, count, __FILE__, __LINE__)
#define assert_some_match(array, pattern) \
    check_matches(array, pattern, 1, SIZE_MAX, __FILE__, __LINE__)
void check_matches(const json_t *array, const char *pattern, size_t least, size_t most,
                   const char *file, int line);

#define ENTRIES "processes.0.entries"

/* Starts a shell command, ending the last one, and waits until it prints "ready". */
__attribute__((format(printf, 1, 2))) pid_t start(const char *format, ...);

/* Sends it a line, and waits for the next "ready". */
void tell(const char *line);

/* Closes its input and waits for it. Serves as a tear-down. */
int stop(void **state);

void assert_fits_80_columns(const char *text);

/* Skips the test unless the file, the program, or the library for dlopen is there. */
void need_file(const char *path);
void need_program(const char *name);
void need_library(const char *name);

/* A prefix for a command that is to run without privileges. */
const char *without_privileges(void);

#endif
