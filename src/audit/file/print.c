/* The text form of a `file` report. */
#include "audit/file/print.h"

#include <stdio.h>
#include <stdlib.h>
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

static enum style style_of(const json_t *function)
{
    return *text_of(function, "finding") ? STYLE_BAD : STYLE_GOOD;
}

/* `slot` may be NULL. */
static void add_row(struct table *table, const json_t *function, const json_t *slot)
{
    table_add(table, STYLE_PLAIN, text_of(function, "name"));
    table_add(table, style_of(function), text_of(function, "verdict"));
    table_add(table, STYLE_PLAIN, text_of(slot, "offset"));
    table_add(table, STYLE_PLAIN, short_relocation(text_of(slot, "relocation")));
    table_add(table, STYLE_PLAIN, text_of(slot, "version"));
    table_addf(table, STYLE_PLAIN, "%s%s%s", text_of(slot, "binding"),
               json_is_true(json_object_get(slot, "weak")) ? ", weak" : "",
               json_is_true(json_object_get(slot, "relro")) ? ", RELRO" : "");
}

/* Under the table, each reason once. One that excuses its functions lists them, as they have no
 * rows. */
static void print_reasons(const json_t *file)
{
    json_t *groups = json_object(), *names;
    EACH_IN (function, file, "functions") {
        const char *finding = text_of(function, "finding"), *reason = text_of(function, "reason");
        char *line = format_string("%s: %s", *finding ? finding : "no finding", reason);
        if (*reason && !json_object_get(groups, line))
            json_object_set_new(groups, line, json_array());
        if (*reason && !*finding)
            json_array_append(json_object_get(groups, line), json_object_get(function, "name"));
        free(line);
    }
    if (json_object_size(groups))
        putchar('\n');
    const char *line;
    json_object_foreach (groups, line, names) {
        char *list = text_join(names, ", ");
        print_wrapped(STYLE_PLAIN, 2, "%s%s%s", line, *list ? ": " : "", list);
        free(list);
    }
    json_decref(groups);
}

static void print_file(const json_t *file)
{
    const char *relro = text_of(file, "relro");
    putchar('\n');
    print_wrapped(STYLE_HEADING, 0, "%s: %s %s, %s RELRO", text_of(file, "path"),
                  text_of(file, "machine"), text_of(file, "type"),
                  strcmp(relro, "none") ? relro : "no");
    struct table table = table_begin("FUNCTION\tVERDICT\tSLOT\tTYPE\tVERSION\tBINDING");
    EACH_IN (function, file, "functions") {
        if (*text_of(function, "reason") && !*text_of(function, "finding"))
            continue;
        if (!count_of(function, "slots"))
            add_row(&table, function, NULL);
        EACH_IN (slot, function, "slots")
            add_row(&table, function, slot);
    }
    table_end(&table);
    print_reasons(file);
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
