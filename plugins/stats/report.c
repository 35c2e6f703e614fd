#include "report.h"

#include "base/text.h"
#include "common/displaced.h"

#include <errno.h>
#include <inttypes.h>
#include <limits.h>
#include <unistd.h>

#define PRINT(...) report->output->print(report->out, __VA_ARGS__)

static reltap_output_info find_origin(const struct report *report)
{
    reltap_output_info info = {.size = sizeof info};
    report->output->get_info(report->out, &info);
    return info;
}

static void print_escaped(const struct report *report, const char *string, bool json)
{
    char buffer[PATH_MAX + 16];
    struct text text = text_in(buffer, sizeof buffer);
    text_escaped(&text, string, json, PATH_MAX);
    PRINT(json ? "\"%s\"" : "%s", buffer);
}

/* Sums the rows of one event, from `*index` on, and moves past them. */
static struct row next_total(const struct report *report, size_t *index)
{
    struct row total = {.type = report->rows[*index].type};
    for (; *index < report->count && report->rows[*index].type == total.type; ++*index) {
        total.count += report->rows[*index].count;
        total.bytes += report->rows[*index].bytes;
    }
    return total;
}

void report_text(const struct report *report)
{
    reltap_output_info origin = find_origin(report);
    PRINT("reltap stats: ");
    print_escaped(report, program_invocation_short_name, false);
    PRINT(", pid %d", getpid());
    if (origin.rank >= 0)
        PRINT(", rank %" PRId64, origin.rank);
    for (size_t i = 0; i < report->count;) {
        PRINT("%s", i ? ", " : ": ");
        struct row total = next_total(report, &i);
        PRINT("%" PRIu64 " %s", total.count, report->events->event_name(total.type));
    }
    if (report->uncounted)
        PRINT(", %" PRIu64 " uncounted", report->uncounted);
    PRINT("%s\n", report->count ? "" : ": no events");
    if (report->count)
        PRINT("  %-9s %-12s %10s %14s  OBJECT\n", "EVENT", "CAUSE", "COUNT", "BYTES");
    for (const struct row *row = report->rows; row < report->rows + report->count; row++) {
        PRINT("  %-9s %-12s %10" PRIu64 " %14" PRIu64 "  ", report->events->event_name(row->type),
              report->events->cause_name(row->cause), row->count, row->bytes);
        print_escaped(report, row->object ? row->object : "-", false);
        PRINT("\n");
    }
    if (report->displaced)
        PRINT("  " DISPLACED_WARNING "%" PRIu64 "\n", report->displaced);
    if (report->stamp)
        PRINT("# %s\n", report->stamp);
}

static void print_name(const struct report *report, const char *before, const char *name)
{
    PRINT("%s%s", before, name ? "" : "null");
    if (name)
        print_escaped(report, name, true);
}

static void print_known(const struct report *report, const char *before, int64_t number)
{
    if (number >= 0)
        PRINT("%s%" PRId64, before, number);
    else
        PRINT("%snull", before);
}

static void print_json_row(const struct report *report, const struct row *row)
{
    PRINT("\n    {\"event\": \"%s\", \"cause\": \"%s\", \"object\": ",
          report->events->event_name(row->type), report->events->cause_name(row->cause));
    print_name(report, "", row->object);
    PRINT(", \"count\": %" PRIu64 ", \"bytes\": %" PRIu64 "}", row->count, row->bytes);
}

void report_json(const struct report *report)
{
    reltap_output_info origin = find_origin(report);
    PRINT("{\n  \"schema_version\": 1,\n  \"program\": ");
    print_escaped(report, program_invocation_short_name, true);
    PRINT(",\n  \"pid\": %d,\n  \"host\": ", getpid());
    print_escaped(report, origin.host, true);
    print_name(report, ",\n  \"job\": ", origin.job);
    print_name(report, ",\n  \"step\": ", origin.step);
    print_known(report, ",\n  \"rank\": ", origin.rank);
    print_known(report, ",\n  \"size\": ", origin.ranks);
    PRINT(",\n  \"uncounted\": %" PRIu64 ",\n  \"totals\": {", report->uncounted);
    for (size_t i = 0; i < report->count;) {
        PRINT("%s", i ? "," : "");
        struct row total = next_total(report, &i);
        PRINT("\n    \"%s\": {\"count\": %" PRIu64 ", \"bytes\": %" PRIu64 "}",
              report->events->event_name(total.type), total.count, total.bytes);
    }
    PRINT("\n  },\n  \"rows\": [");
    for (size_t i = 0; i < report->count; i++) {
        PRINT("%s", i ? "," : "");
        print_json_row(report, &report->rows[i]);
    }
    PRINT("\n  ],\n  \"displaced\": %" PRIu64, report->displaced);
    if (report->stamp)
        PRINT(",\n  \"stamp\": \"%s\"", report->stamp);
    PRINT("\n}\n");
}
