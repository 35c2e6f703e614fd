#include "audit/output/text.h"

#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "audit/output/memory.h"
#include "base/text.h"

char *text_escape(const char *raw)
{
    char *escaped = allocate(strlen(raw) + 1, sizeof "\\xNN" - 1), *to = escaped;
    for (const unsigned char *from = (const unsigned char *)raw; *from;) {
        size_t length = text_printable_length((const char *)from);
        if (*from == '\\')
            *to++ = '\\';
        if (length)
            to = mempcpy(to, from, length);
        else
            to += snprintf(to, sizeof "\\xNN", "\\x%02x", *from);
        from += length ? length : 1;
    }
    return escaped;
}

bool text_is_printable(const char *text)
{
    for (size_t length = 1; *text && length; text += length)
        length = text_printable_length(text);
    return !*text;
}

json_t *text_json(const char *raw)
{
    if (!raw)
        return json_null();
    char *escaped = text_escape(raw);
    json_t *string = json_string_nocheck(escaped);
    free(escaped);
    return string;
}

json_t *text_json_list(const char *format, va_list arguments)
{
    char *raw = format_list(format, arguments);
    json_t *string = text_json(raw);
    free(raw);
    return string;
}

json_t *text_jsonf(const char *format, ...)
{
    va_list arguments;
    va_start(arguments, format);
    json_t *string = text_json_list(format, arguments);
    va_end(arguments);
    return string;
}

const char *text_of(const json_t *object, const char *key)
{
    const char *text = json_string_value(json_object_get(object, key));
    return text ? text : "";
}

long long number_of(const json_t *object, const char *key)
{
    const json_t *number = json_object_get(object, key);
    /* Some tools that rewrite JSON turn 1 into 1.0. */
    double real = json_real_value(number);
    return real > 0 && real < 1e15 ? (long long)real : json_integer_value(number);
}

size_t count_of(const json_t *object, const char *key)
{
    return json_array_size(json_object_get(object, key));
}

char *text_join(const json_t *strings, const char *separator)
{
    size_t length = 1;
    for (size_t i = 0; i < json_array_size(strings); i++)
        length += json_string_length(json_array_get(strings, i)) + strlen(separator);
    char *joined = allocate(length, 1), *to = joined;
    for (size_t i = 0; i < json_array_size(strings); i++) {
        const char *part = json_string_value(json_array_get(strings, i));
        to = stpcpy(stpcpy(to, i ? separator : ""), part ? part : "");
    }
    return joined;
}

const char *plural(size_t count)
{
    return count == 1 ? "" : "s";
}
