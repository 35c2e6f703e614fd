#include "audit/output/table.h"

#include <locale.h>
#include <stdint.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/ioctl.h>
#include <unistd.h>
#include <wchar.h>

#include "audit/output/cli.h"

enum {
    GAP = 2,           /* before each column */
    USUAL_WIDTH = 80,  /* of a line that does not go to a terminal */
    LEAST_WIDTH = 40,  /* of a line, however narrow the terminal */
    LONGEST_WORD = 24, /* that a column is kept wide enough for, while others can shrink */
};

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

/* The start of a text: as many bytes as fit in `room` columns, and the columns that they take. */
struct piece {
    size_t length, width;
};

/* Escaped text is UTF-8 whatever the user's locale is. */
static struct piece measure(const char *text, size_t size, size_t room)
{
    static locale_t utf8;
    if (!utf8)
        utf8 = newlocale(LC_CTYPE_MASK, "C.UTF-8", (locale_t)0);
    locale_t before = uselocale(utf8);
    struct piece piece = {0};
    while (piece.length < size) {
        wchar_t character = 0;
        int length = mbtowc(&character, text + piece.length, size - piece.length);
        int columns = wcwidth(character);
        size_t width = length < 1 || columns < 0 ? 1 : (size_t)columns;
        if (piece.width + width > room)
            break;
        piece.width += width;
        piece.length += length < 1 ? 1 : (size_t)length;
    }
    uselocale(before);
    return piece;
}

static size_t line_width(void)
{
    struct winsize window = {0};
    const char *chosen = getenv("COLUMNS");
    size_t width = chosen ? strtoul(chosen, NULL, 10) : 0;
    if (!width && ioctl(STDOUT_FILENO, TIOCGWINSZ, &window) == 0)
        width = window.ws_col;
    return !width ? USUAL_WIDTH : width < LEAST_WIDTH ? LEAST_WIDTH : width;
}

/* The words that fit in `room`, or else the first word, which is cut only if it exceeds `most`. */
static struct piece first_line(const char *text, size_t room, size_t most)
{
    size_t length = measure(text, strlen(text), room).length;
    while (length && text[length] && text[length] != ' ')
        length--;
    return measure(text, length ? length : strcspn(text, " "), most);
}

static const char *after(const char *text, struct piece piece)
{
    return text + piece.length + strspn(text + piece.length, " ");
}

void print_wrapped(enum style style, int indent, const char *format, ...)
{
    va_list arguments;
    va_start(arguments, format);
    char *text = format_list(format, arguments);
    va_end(arguments);
    size_t width = line_width();
    int margin = indent;
    for (const char *rest = text; *rest; margin = indent + GAP) {
        struct piece piece = first_line(rest, width - (size_t)margin, SIZE_MAX);
        printf("%*s", margin, "");
        print_styled(style, "%.*s", (int)piece.length, rest);
        putchar('\n');
        rest = after(rest, piece);
    }
    free(text);
}

struct column {
    size_t width;
    size_t word;      /* the width of its longest word, up to LONGEST_WORD */
    const char *rest; /* of the cell that is being printed */
};

static void measure_cell(struct column *column, const char *text)
{
    size_t width = measure(text, strlen(text), SIZE_MAX).width;
    column->width = width > column->width ? width : column->width;
    for (struct piece word; *text; text = after(text, word)) {
        word = first_line(text, 0, LONGEST_WORD);
        column->word = word.width > column->word ? word.width : column->word;
    }
}

/* The widest column that can shrink without a word overflowing it, or else the widest. */
static struct column *column_to_shrink(struct column *columns, size_t count)
{
    struct column *best = columns;
    for (struct column *each = columns; each < columns + count; each++) {
        bool wraps = each->width > each->word, best_wraps = best->width > best->word;
        if (wraps != best_wraps ? wraps : each->width > best->width)
            best = each;
    }
    return best;
}

/* Prints one line of each cell of a row. What overflows its column moves left at the end of the
 * line, and two cells that would then touch get a line each. Returns whether any cell has more. */
static bool print_row_line(const struct table_cell *row, struct column *columns, size_t count,
                           size_t limit)
{
    bool more = false;
    size_t cursor = 0, start = GAP;
    for (size_t i = 0; i < count; start += columns[i++].width + GAP) {
        struct column *column = &columns[i];
        struct piece piece = first_line(column->rest, column->width, limit - GAP);
        size_t place = start + piece.width > limit ? limit - piece.width : start;
        if (piece.length && cursor && place < cursor + GAP) {
            putchar('\n');
            cursor = 0;
        }
        if (piece.length) {
            printf("%*s", (int)(place - cursor), "");
            print_styled(row[i].style, "%.*s", (int)piece.length, column->rest);
            cursor = place + piece.width;
        }
        column->rest = after(column->rest, piece);
        more |= *column->rest != '\0';
    }
    putchar('\n');
    return more;
}

static void print_rows(const struct table *table)
{
    size_t count = table->columns, limit = line_width(), total = 0;
    struct column *columns = allocate(count, sizeof *columns);
    for (size_t i = 0; i < table->cells.count; i++)
        measure_cell(&columns[i % count], table->cells.items[i].text);
    for (size_t i = 0; i < count; i++)
        total += GAP + columns[i].width;
    for (; total > limit; total--)
        column_to_shrink(columns, count)->width--;
    putchar('\n');
    for (size_t first = 0; first + count <= table->cells.count; first += count) {
        const struct table_cell *row = &table->cells.items[first];
        for (size_t i = 0; i < count; i++)
            columns[i].rest = row[i].text;
        while (print_row_line(row, columns, count, limit))
            continue;
    }
    free(columns);
}

void table_end(struct table *table)
{
    if (table->columns && table->cells.count > table->columns)
        print_rows(table);
    EACH (cell, table->cells)
        free(cell->text);
    free(table->cells.items);
}
