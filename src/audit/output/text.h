/* Text from files and processes, made safe to show. It is escaped once, on its way into a report,
 * and both formats are written from the report. */
#ifndef AUDIT_TEXT_H
#define AUDIT_TEXT_H

#include <jansson.h>
#include <stdbool.h>

/* Doubles each backslash, and writes as \xNN each byte that is not UTF-8 or that belongs to a
 * character which a terminal would act on. The caller frees the result. */
char *text_escape(const char *raw);

/* Whether it has none of those bytes. */
bool text_is_printable(const char *text);

/* An escaped JSON string, or null for NULL. */
json_t *text_json(const char *raw);
__attribute__((format(printf, 1, 2))) json_t *text_jsonf(const char *format, ...);
__attribute__((format(printf, 1, 0))) json_t *text_json_list(const char *format, va_list arguments);

/* A member of a JSON object: "" or 0 if it is absent or of another type. */
const char *text_of(const json_t *object, const char *key);
long long number_of(const json_t *object, const char *key);

/* The length of an array member, and a loop over its items. */
size_t count_of(const json_t *object, const char *key);
/* NOLINTBEGIN(bugprone-macro-parentheses) */
#define EACH_IN(item, object, key)                                                               \
    for (size_t item##_index = 0, item##_on = 1; item##_on; item##_on = 0)                       \
        for (json_t * item; (item = json_array_get(json_object_get(object, key), item##_index)); \
             item##_index++)
/* NOLINTEND(bugprone-macro-parentheses) */

/* The strings of a JSON array with `separator` between them. The caller frees the result. */
char *text_join(const json_t *strings, const char *separator);

/* "" or "s". */
const char *plural(size_t count);

#endif
