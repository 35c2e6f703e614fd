/* Running programs under plugins, and reading what the plugins wrote. */
#ifndef TESTS_PLUGINS_REPORTS_H
#define TESTS_PLUGINS_REPORTS_H

#include "support/support.h"

#include <jansson.h>

#define RUN "timeout -s KILL 60 " PATCH_AUDIT " run "
#define WORKLOAD PROGRAM("plugin_workload")
#define PRELOAD BUILD_DIR "/lib/libreltap-preload.so"

enum { UNIT = 64 * 1024 }; /* of the caller libraries */

#define TEST(name) cmocka_unit_test_setup(name, enter_empty_folder)
int enter_empty_folder(void **state);

/* Runs a command that must succeed. */
struct outcome succeed(const char *command);

/* Runs a command that must exit with 2, and print one line that has `part` and nothing else. */
void assert_refused(const char *command, const char *part);

/* Strict JSON, from a command's output. Each result lives until the next call of either. */
const json_t *parse_json(const char *command);
const json_t *parse_json_lines(const char *command);

/* "" or -1 if it is absent. A key may be "outer.inner". */
const char *text_at(const json_t *object, const char *key);
long long number_at(const json_t *object, const char *key);

/* The objects of an array that match "key=value key=value", in which a value may be a glob. */
size_t count_matches(const json_t *array, const char *pattern);
const json_t *find_match(const json_t *array, const char *pattern);

#endif
