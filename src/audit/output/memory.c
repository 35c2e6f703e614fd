#include "audit/output/memory.h"

#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "audit/output/cli.h"

void *checked(void *memory)
{
    if (memory)
        return memory;
    fputs("patch-audit: out of memory\n", stderr);
    exit(EXIT_TROUBLE);
}

void *grow(void *items, size_t count, size_t size)
{
    /* The room is the next power of two, so it need not be stored. */
    if (!items || (count & (count - 1)) == 0)
        items = checked(reallocarray(items, count ? 2 * count : 1, size));
    memset((char *)items + count * size, 0, size);
    return items;
}

void *allocate(size_t count, size_t size)
{
    return checked(calloc(count ? count : 1, size));
}

char *copy_string(const char *text)
{
    return checked(strdup(text));
}

char *format_list(const char *format, va_list arguments)
{
    char *text = NULL;
    return checked(vasprintf(&text, format, arguments) < 0 ? NULL : text);
}

char *format_string(const char *format, ...)
{
    va_list arguments;
    va_start(arguments, format);
    char *text = format_list(format, arguments);
    va_end(arguments);
    return text;
}
