/* The text form of a `doctor` report. */
#include "audit/doctor/print.h"

#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "audit/output/coverage.h"
#include "audit/output/report.h"
#include "audit/output/table.h"
#include "audit/output/text.h"

static void add_outcome(struct table *table, const json_t *way)
{
    const char *outcome = text_of(way, "outcome"), *source = text_of(way, "source");
    if (!strcmp(outcome, "seen"))
        table_add(table, STYLE_GOOD, *source ? source : outcome);
    else if (!strcmp(outcome, "late"))
        table_addf(table, STYLE_GOOD, "%s, late", *source ? source : "seen");
    else if (!strcmp(outcome, "kept") || !strcmp(outcome, "refused"))
        table_add(table, STYLE_PLAIN, outcome);
    else
        table_add(table, STYLE_BAD, outcome);
}

static void print_ways(const json_t *report)
{
    struct table table = table_begin("RELEASED BY\tGROUP\tAS SET");
    const json_t *settings = json_object_get(report, "settings");
    for (size_t i = 1; i < json_array_size(settings); i++, table.columns++)
        table_add(&table, STYLE_HEADING, text_of(json_array_get(settings, i), "sources"));
    size_t row = 0;
    EACH_IN (way, json_array_get(settings, 0), "ways") {
        table_add(&table, STYLE_PLAIN, text_of(way, "name"));
        table_add(&table, STYLE_PLAIN, text_of(way, "group"));
        EACH_IN (setting, report, "settings")
            add_outcome(&table, json_array_get(json_object_get(setting, "ways"), row));
        row++;
    }
    table_end(&table);
}

static void print_self_tests(const json_t *report)
{
    struct table table = table_begin("RELTAP_SOURCES\tSELF-TEST");
    const char *remark = " (as set)";
    EACH_IN (setting, report, "settings") {
        char *text = coverage_text(json_object_get(setting, "coverage"));
        const char *failure = text_of(setting, "failure");
        table_addf(&table, STYLE_PLAIN, "%s%s", text_of(setting, "sources"), remark);
        const char *reason = *remark ? text_of(json_object_get(setting, "coverage"), "reason") : "";
        if (*failure)
            table_add(&table, STYLE_BAD, failure);
        else
            table_addf(&table, STYLE_PLAIN, "%s%s%s", text, *reason ? ": " : "", reason);
        remark = "";
        free(text);
    }
    table_end(&table);
}

static void print_libfabric(const json_t *libfabric)
{
    bool works = json_is_true(json_object_get(libfabric, "import"));
    if (!*text_of(libfabric, "path")) {
        print_wrapped(STYLE_PLAIN, 0, "libfabric: none found (%s)", text_of(libfabric, "detail"));
        return;
    }
    print_wrapped(works ? STYLE_GOOD : STYLE_WARNING, 0, "libfabric: %s at %s; import %s",
                  text_of(libfabric, "version"), text_of(libfabric, "path"),
                  works ? "works" : "would not work");
}

void print_doctor_report(const json_t *report)
{
    const json_t *current = json_array_get(json_object_get(report, "settings"), 0);
    const json_t *libfabric = json_object_get(report, "libfabric");
    char *preloads = text_join(json_object_get(report, "preload"), ", ");
    printf("reltap %s, RELTAP_SOURCES=%s%s%s", text_of(report, "reltap"),
           text_of(current, "sources"), *preloads ? ", beside " : "", preloads);
    free(preloads);
    print_outcome(report);
    if (json_is_object(libfabric))
        print_libfabric(libfabric);
    struct table table = table_begin("FINDING\tDETAIL");
    EACH_IN (finding, report, "findings") {
        table_add(&table, STYLE_BAD, text_of(finding, "kind"));
        table_add(&table, STYLE_PLAIN, text_of(finding, "detail"));
        if (*text_of(finding, "remedy")) {
            table_add(&table, STYLE_PLAIN, " ");
            table_addf(&table, STYLE_PLAIN, "to allow it, %s", text_of(finding, "remedy"));
        }
    }
    table_end(&table);
    if (count_of(current, "ways")) {
        print_self_tests(report);
        print_ways(report);
    }
}
