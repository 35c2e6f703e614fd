#include "report.h"

#include "base/text.h"

#include <errno.h>
#include <inttypes.h>
#include <unistd.h>

static void print_escaped(FILE *out, const char *string, bool json)
{
    char buffer[PATH_MAX + 16];
    struct text text = text_in(buffer, sizeof buffer);
    text_escaped(&text, string, json, PATH_MAX);
    fprintf(out, json ? "\"%s\"" : "%s", buffer);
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

void report_text(const struct report *report, FILE *out)
{
    fputs("reltap stats: ", out);
    print_escaped(out, program_invocation_short_name, false);
    fprintf(out, ", pid %d", getpid());
    if (report->origin->rank >= 0)
        fprintf(out, ", rank %ld", report->origin->rank);
    for (size_t i = 0; i < report->count;) {
        fputs(i ? ", " : ": ", out);
        struct row total = next_total(report, &i);
        fprintf(out, "%" PRIu64 " %s", total.count, report->events->event_name(total.type));
    }
    if (report->uncounted)
        fprintf(out, ", %" PRIu64 " uncounted", report->uncounted);
    if (!report->count) {
        fputs(": no events\n", out);
        return;
    }
    fprintf(out, "\n  %-9s %-12s %10s %14s  OBJECT\n", "EVENT", "CAUSE", "COUNT", "BYTES");
    for (const struct row *row = report->rows; row < report->rows + report->count; row++) {
        fprintf(out, "  %-9s %-12s %10" PRIu64 " %14" PRIu64 "  ",
                report->events->event_name(row->type), report->events->cause_name(row->cause),
                row->count, row->bytes);
        print_escaped(out, row->object ? row->object : "-", false);
        fputc('\n', out);
    }
}

static void print_json_row(const struct report *report, const struct row *row, FILE *out)
{
    fprintf(out, "\n    {\"event\": \"%s\", \"cause\": \"%s\", \"object\": ",
            report->events->event_name(row->type), report->events->cause_name(row->cause));
    if (row->object)
        print_escaped(out, row->object, true);
    else
        fputs("null", out);
    fprintf(out, ", \"count\": %" PRIu64 ", \"bytes\": %" PRIu64 "}", row->count, row->bytes);
}

void report_json(const struct report *report, FILE *out)
{
    fputs("{\n  \"schema_version\": 1,\n  \"program\": ", out);
    print_escaped(out, program_invocation_short_name, true);
    fprintf(out, ",\n  \"pid\": %d,\n  \"host\": ", getpid());
    print_escaped(out, report->origin->host, true);
    if (report->origin->rank >= 0)
        fprintf(out, ",\n  \"rank\": %ld", report->origin->rank);
    else
        fputs(",\n  \"rank\": null", out);
    fprintf(out, ",\n  \"uncounted\": %" PRIu64 ",\n  \"totals\": {", report->uncounted);
    for (size_t i = 0; i < report->count;) {
        fputs(i ? "," : "", out);
        struct row total = next_total(report, &i);
        fprintf(out, "\n    \"%s\": {\"count\": %" PRIu64 ", \"bytes\": %" PRIu64 "}",
                report->events->event_name(total.type), total.count, total.bytes);
    }
    fputs("\n  },\n  \"rows\": [", out);
    for (size_t i = 0; i < report->count; i++) {
        fputs(i ? "," : "", out);
        print_json_row(report, &report->rows[i], out);
    }
    fputs("\n  ]\n}\n", out);
}
