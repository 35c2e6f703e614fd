/* The text form of a `file` report. */
#include "audit/file/print.h"

#include <stdio.h>
#include <string.h>

#include "audit/output/report.h"
#include "audit/output/table.h"
#include "audit/output/text.h"

/* "JUMP_SLOT" for "R_X86_64_JUMP_SLOT". */
static const char *short_relocation(const char *name)
{
    const char *tail = strstr(name, "64_");
    if (!tail)
        return name;
    return strcmp(tail, "64_64") ? tail + strlen("64_") : "ABS64";
}

/* `slot` may be NULL. */
static void add_row(struct table *table, const json_t *function, const json_t *slot)
{
    const char *reason = text_of(function, "reason");
    const char *relro = json_is_true(json_object_get(slot, "relro")) ? "yes" : "no";
    table_add(table, STYLE_PLAIN, text_of(function, "name"));
    table_add(table, STYLE_PLAIN, text_of(slot, "offset"));
    table_add(table, STYLE_PLAIN, short_relocation(text_of(slot, "relocation")));
    table_add(table, STYLE_PLAIN, text_of(slot, "version"));
    table_addf(table, STYLE_PLAIN, "%s%s", text_of(slot, "binding"),
               json_is_true(json_object_get(slot, "weak")) ? ", weak" : "");
    table_add(table, STYLE_PLAIN, slot ? relro : "");
    table_addf(table, *reason ? STYLE_BAD : STYLE_GOOD, "%s%s%s", text_of(function, "verdict"),
               *reason ? ": " : "", reason);
}

static void print_file(const json_t *file)
{
    const char *relro = text_of(file, "relro");
    putchar('\n');
    print_styled(STYLE_HEADING, "%s", text_of(file, "path"));
    printf(": %s %s, %s RELRO\n", text_of(file, "machine"), text_of(file, "type"),
           strcmp(relro, "none") ? relro : "no");
    struct table table =
        table_begin("FUNCTION\tSLOT\tRELOCATION\tVERSION\tBINDING\tRELRO\tVERDICT");
    EACH_IN (function, file, "functions") {
        if (!count_of(function, "slots"))
            add_row(&table, function, NULL);
        EACH_IN (slot, function, "slots")
            add_row(&table, function, slot);
    }
    table_end(&table);
}

void print_file_report(const json_t *report)
{
    const json_t *summary = json_object_get(report, "summary");
    size_t files = count_of(report, "files"), slots = (size_t)number_of(summary, "slots");
    printf("%zu file%s, %zu slot%s", files, plural(files), slots, plural(slots));
    print_outcome(report);
    EACH_IN (file, report, "files")
        if (count_of(file, "functions"))
            print_file(file);
}
