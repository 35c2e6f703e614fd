#include "audit/output/table.h"

#include <locale.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <wchar.h>

#include "audit/output/cli.h"

void print_styled(enum style style, const char *format, ...)
{
    static const char *const codes[] = {
        [STYLE_HEADING] = "1", [STYLE_GOOD] = "32", [STYLE_WARNING] = "33", [STYLE_BAD] = "1;31"};
    bool colored = style != STYLE_PLAIN && cli_wants_color();
    if (colored)
        printf("\033[%sm", codes[style]);
    va_list arguments;
    va_start(arguments, format);
    vprintf(format, arguments);
    va_end(arguments);
    if (colored)
        fputs("\033[0m", stdout);
}

struct table table_begin(const char *headings)
{
    struct table table = {0};
    char *copy = copy_string(headings), *rest = copy;
    for (const char *heading; (heading = strsep(&rest, "\t")); table.columns++)
        table_add(&table, STYLE_HEADING, heading);
    free(copy);
    return table;
}

void table_add(struct table *table, enum style style, const char *text)
{
    *APPEND(table->cells) = (struct table_cell){copy_string(*text ? text : "-"), style};
}

void table_addf(struct table *table, enum style style, const char *format, ...)
{
    va_list arguments;
    va_start(arguments, format);
    char *text = format_list(format, arguments);
    va_end(arguments);
    table_add(table, style, text);
    free(text);
}

/* In terminal columns. Escaped text is UTF-8 whatever the user's locale is. */
static size_t width_of(const char *text)
{
    static locale_t utf8;
    if (!utf8)
        utf8 = newlocale(LC_CTYPE_MASK, "C.UTF-8", (locale_t)0);
    locale_t before = uselocale(utf8);
    size_t width = 0;
    for (size_t left = strlen(text); left;) {
        wchar_t character = 0;
        int length = mbtowc(&character, text, left), columns = wcwidth(character);
        width += length < 1 || columns < 0 ? 1 : (size_t)columns;
        length = length < 1 ? 1 : length;
        text += length;
        left -= (size_t)length;
    }
    uselocale(before);
    return width;
}

static void print_rows(const struct table *table)
{
    size_t *widths = allocate(table->columns, sizeof *widths);
    for (size_t i = 0; i < table->cells.count; i++) {
        size_t width = width_of(table->cells.items[i].text);
        if (width > widths[i % table->columns])
            widths[i % table->columns] = width;
    }
    putchar('\n');
    for (size_t i = 0; i < table->cells.count; i++) {
        const struct table_cell *cell = &table->cells.items[i];
        size_t column = i % table->columns;
        fputs("  ", stdout);
        print_styled(cell->style, "%s", cell->text);
        if (column + 1 == table->columns)
            putchar('\n');
        else
            printf("%*s", (int)(widths[column] - width_of(cell->text)), "");
    }
    free(widths);
}

void table_end(struct table *table)
{
    if (table->columns && table->cells.count > table->columns)
        print_rows(table);
    EACH (cell, table->cells)
        free(cell->text);
    free(table->cells.items);
}
