#include "base/text.h"

#include <string.h>

struct text text_in(char *buffer, size_t capacity)
{
    buffer[0] = '\0';
    return (struct text){.bytes = buffer, .capacity = capacity};
}

static void add_bytes(struct text *text, const void *bytes, size_t length)
{
    if (length >= text->capacity - text->length) {
        text->overflowed = true;
        return;
    }
    memcpy(text->bytes + text->length, bytes, length);
    text->length += length;
    text->bytes[text->length] = '\0';
}

void text_add(struct text *text, const char *string)
{
    add_bytes(text, string, strlen(string));
}

void text_number(struct text *text, uint64_t number, unsigned base, unsigned digits)
{
    char buffer[24];
    size_t count = 0;
    for (; count < sizeof buffer && (number || count < digits); number /= base)
        buffer[sizeof buffer - ++count] = "0123456789abcdef"[number % base];
    add_bytes(text, buffer + sizeof buffer - count, count);
}

/* The length of the well-formed character at `bytes`, or 0. */
static size_t decode(const unsigned char *bytes, uint32_t *code)
{
    static const uint32_t LOWEST[] = {0, 0, 0x80, 0x800, 0x10000};
    *code = bytes[0];
    size_t length = (size_t)__builtin_clz(~(*code << 24));
    if (length < 2 || length > 4)
        return length == 0;
    *code &= 0x7fU >> length;
    for (size_t i = 1; i < length; i++) {
        if ((bytes[i] & 0xc0) != 0x80)
            return 0;
        *code = *code << 6 | (bytes[i] & 0x3f);
    }
    bool surrogate = *code >= 0xd800 && *code < 0xe000;
    return *code < LOWEST[length] || *code > 0x10ffff || surrogate ? 0 : length;
}

/* Controls, line separators, and the invisible marks that reorder what a terminal shows. */
static bool is_control(uint32_t code)
{
    return code < 0x20 || (code >= 0x7f && code < 0xa0) || code == 0x061c ||
           (code >= 0x200b && code <= 0x200f) || (code >= 0x2028 && code <= 0x202e) ||
           (code >= 0x2066 && code <= 0x2069);
}

size_t text_printable_length(const char *string)
{
    uint32_t code;
    size_t length = decode((const unsigned char *)string, &code);
    return is_control(code) ? 0 : length;
}

/* Returns how many bytes it took. */
static size_t add_character(struct text *text, const unsigned char *bytes, bool json)
{
    static const char SPECIAL[] = "\"\\\n\t\r", LETTERS[] = "\"\\ntr";
    const char *special = strchr(SPECIAL, *bytes);
    uint32_t code;
    size_t length = decode(bytes, &code);
    if (special) {
        add_bytes(text, (char[]){'\\', LETTERS[special - SPECIAL]}, 2);
    } else if (length && !is_control(code)) {
        add_bytes(text, bytes, length);
    } else if (length && json) {
        text_add(text, "\\u");
        text_number(text, code, 16, 4);
    } else {
        text_add(text, json ? "\\\\x" : "\\x");
        text_number(text, *bytes, 16, 2);
        return 1;
    }
    return length;
}

void text_escaped(struct text *text, const char *string, bool json, size_t limit)
{
    size_t start = text->length;
    while (*string && text->length - start < limit)
        string += add_character(text, (const unsigned char *)string, json);
    if (*string)
        text_add(text, "...");
}
