#include "audit/output/text.h"

#include <stdint.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "audit/output/memory.h"

static bool is_printable(uint32_t code)
{
    static const uint32_t refused[][2] = {
        {0x00, 0x1f},     {0x7f, 0x9f},     /* controls */
        {0x061c, 0x061c}, {0x200b, 0x200f}, /* invisible marks and changes of direction */
        {0x2028, 0x202e}, {0x2066, 0x2069}, {0xd800, 0xdfff}, {0x110000, UINT32_MAX},
    };
    for (size_t i = 0; i < COUNT(refused); i++)
        if (code >= refused[i][0] && code <= refused[i][1])
            return false;
    return true;
}

/* The length of the printable character at `text`, or 0. */
static size_t printable_length(const unsigned char *text)
{
    static const uint32_t least[] = {0, 0, 0x80, 0x800, 0x10000};
    if (text[0] < 0x80)
        return is_printable(text[0]);
    if (text[0] < 0xc0 || text[0] >= 0xf8)
        return 0;
    size_t length = 2 + (text[0] >= 0xe0) + (text[0] >= 0xf0);
    uint32_t code = text[0] & (0x7fU >> length);
    for (size_t i = 1; i < length; i++) {
        if ((text[i] & 0xc0) != 0x80)
            return 0;
        code = code << 6 | (text[i] & 0x3f);
    }
    return code >= least[length] && is_printable(code) ? length : 0;
}

char *text_escape(const char *raw)
{
    char *escaped = allocate(strlen(raw) + 1, sizeof "\\xNN" - 1), *to = escaped;
    for (const unsigned char *from = (const unsigned char *)raw; *from;) {
        size_t length = printable_length(from);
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
        length = printable_length((const unsigned char *)text);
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
    return json_integer_value(json_object_get(object, key));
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
