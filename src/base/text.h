/* Building text in a fixed buffer. All of it is safe in a RELEASE callback. */
#ifndef BASE_TEXT_H
#define BASE_TEXT_H

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

struct text {
    char *bytes; /* always ends with a NUL */
    size_t capacity;
    size_t length;
    bool overflowed; /* something did not fit and was left out */
};

struct text text_in(char *buffer, size_t capacity);

void text_add(struct text *text, const char *string);

/* With leading zeros up to `digits`. */
void text_number(struct text *text, uint64_t number, unsigned base, unsigned digits);

/* The length in bytes of the character at `string`, or 0 if it is not UTF-8 or is one that a
 * terminal would act on. */
size_t text_printable_length(const char *string);

/* Adds a string as it stands between double quotes, in JSON or else in C. A byte that is not UTF-8
 * reads as \xNN in either. After about `limit` bytes of output it ends with "...". */
void text_escaped(struct text *text, const char *string, bool json, size_t limit);

#endif
