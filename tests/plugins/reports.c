#include "reports.h"

#include <fnmatch.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

int enter_empty_folder(void **state)
{
    char folder[1024];
    snprintf(folder, sizeof folder, "%s/XXXXXX", scratch_dir());
    return !mkdtemp(folder) || chdir(folder) != 0;
}

struct outcome succeed(const char *command)
{
    struct outcome outcome = run_shell("%s", command);
    if (outcome.status != 0)
        fail_msg("%s gave %d:\n%s%s", command, outcome.status, outcome.out, outcome.err);
    return outcome;
}

void assert_refused(const char *command, const char *part)
{
    struct outcome outcome = run_shell("%s", command);
    assert_contains(outcome.err, part);
    assert_string_equal(strchrnul(outcome.err, '\n'), "\n");
    assert_string_equal(outcome.out, "");
    assert_int_equal(outcome.status, 2);
}

static json_t *parse(const char *text, size_t length)
{
    json_error_t error;
    json_t *value = json_loadb(text, length, JSON_REJECT_DUPLICATES, &error);
    if (!value)
        fail_msg("line %d: %s in:\n%.*s", error.line, error.text, (int)length, text);
    return value;
}

static const json_t *keep(json_t *value)
{
    static json_t *last;
    json_decref(last);
    return last = value;
}

const json_t *parse_json(const char *command)
{
    const char *text = succeed(command).out;
    return keep(parse(text, strlen(text)));
}

const json_t *parse_json_lines(const char *command)
{
    json_t *lines = json_array();
    for (const char *text = succeed(command).out; *text; text += strcspn(text, "\n") + 1) {
        assert_non_null(strchr(text, '\n'));
        json_array_append_new(lines, parse(text, strcspn(text, "\n")));
    }
    return keep(lines);
}

static const json_t *member(const json_t *object, const char *key)
{
    for (const char *dot; (dot = strchr(key, '.')); key = dot + 1)
        object = json_object_getn(object, key, (size_t)(dot - key));
    return json_object_get(object, key);
}

const char *text_at(const json_t *object, const char *key)
{
    const char *text = json_string_value(member(object, key));
    return text ? text : "";
}

long long number_at(const json_t *object, const char *key)
{
    const json_t *number = member(object, key);
    return json_is_integer(number) ? json_integer_value(number) : -1;
}

static bool matches(const json_t *object, const char *pattern)
{
    char key[64], glob[64];
    for (int used; sscanf(pattern, " %63[^=]=%63s%n", key, glob, &used) == 2; pattern += used)
        if (fnmatch(glob, text_at(object, key), 0) != 0)
            return false;
    return true;
}

size_t count_matches(const json_t *array, const char *pattern)
{
    size_t count = 0;
    for (size_t i = 0; i < json_array_size(array); i++)
        count += matches(json_array_get(array, i), pattern);
    return count;
}

const json_t *find_match(const json_t *array, const char *pattern)
{
    for (size_t i = 0; i < json_array_size(array); i++)
        if (matches(json_array_get(array, i), pattern))
            return json_array_get(array, i);
    fail_msg("nothing has %s in:\n%.4000s", pattern, json_dumps(array, 0));
    return NULL;
}
