/* Tables, paragraphs and colour, fitted to $COLUMNS, the terminal, or else 80 columns. What is
 * passed here must have been escaped already. */
#ifndef AUDIT_TABLE_H
#define AUDIT_TABLE_H

#include "audit/output/memory.h"

enum style { STYLE_PLAIN, STYLE_HEADING, STYLE_GOOD, STYLE_WARNING, STYLE_BAD };

__attribute__((format(printf, 2, 3))) void print_styled(enum style style, const char *format, ...);

/* Prints a paragraph and ends its line. Later lines are indented further, and no word is cut. */
__attribute__((format(printf, 3, 4))) void print_wrapped(enum style style, int indent,
                                                         const char *format, ...);

struct table_cell {
    char *text;
    enum style style;
};

struct table {
    size_t columns;
    ARRAY(struct table_cell) cells;
};

/* `headings` has a tab between each two columns. */
struct table table_begin(const char *headings);

/* Cells fill the rows from left to right. An empty one is shown as "-". */
void table_add(struct table *table, enum style style, const char *text);
__attribute__((format(printf, 3, 4))) void table_addf(struct table *table, enum style style,
                                                      const char *format, ...);

/* Prints an empty line and the indented table, unless it has no rows, and frees it. */
void table_end(struct table *table);

#endif
