#include "audit/output/report.h"

#include <stdio.h>
#include <stdlib.h>
#include <time.h>
#include <unistd.h>

#include "audit/output/cli.h"
#include "audit/output/memory.h"
#include "audit/output/table.h"
#include "audit/output/text.h"

enum { PROGRESS_AFTER_MS = 500, PROGRESS_EVERY_MS = 100 };

static json_t *report;
static int status = EXIT_CLEAN;
static long long progress_due;
static bool progress_shown;

static long long milliseconds(void)
{
    struct timespec now;
    clock_gettime(CLOCK_MONOTONIC, &now);
    return now.tv_sec * 1000LL + now.tv_nsec / 1000000;
}

static void *allocate_json(size_t size)
{
    return allocate(1, size);
}

json_t *report_begin(const char *command)
{
    json_set_alloc_funcs(allocate_json, free);
    progress_due = milliseconds() + PROGRESS_AFTER_MS;
    report = json_pack("{si ss s[] s[]}", "schema_version", REPORT_SCHEMA_VERSION, "command",
                       command, "errors", "warnings");
    return report;
}

void report_progress(size_t done, size_t total, const char *things)
{
    long long now = milliseconds();
    if (now < progress_due || !isatty(STDERR_FILENO))
        return;
    progress_due = now + PROGRESS_EVERY_MS;
    progress_shown = true;
    fprintf(stderr, "\r%zu of %zu %s\033[K", done, total, things);
}

static void clear_progress(void)
{
    if (progress_shown)
        fputs("\r\033[K", stderr);
    progress_shown = false;
}

/* Takes over `cause`. */
static void complain(const char *list, const char *subject, json_t *cause)
{
    json_t *line = json_pack("{so so}", "subject", text_json(subject), "cause", cause);
    clear_progress();
    fprintf(stderr, "patch-audit: %s: %s\n", text_of(line, "subject"), text_of(line, "cause"));
    json_array_append_new(json_object_get(report, list), line);
}

void report_escaped_error(const char *subject, json_t *cause)
{
    complain("errors", subject, cause);
    status = EXIT_TROUBLE;
}

void report_error(const char *subject, const char *format, ...)
{
    va_list arguments;
    va_start(arguments, format);
    report_escaped_error(subject, text_json_list(format, arguments));
    va_end(arguments);
}

void report_warning(const char *subject, const char *format, ...)
{
    va_list arguments;
    va_start(arguments, format);
    complain("warnings", subject, text_json_list(format, arguments));
    va_end(arguments);
}

void report_finding(const char *kind)
{
    if (status == EXIT_CLEAN && cli_fails_on(kind))
        status = EXIT_FINDINGS;
}

void print_outcome(const json_t *finished)
{
    size_t findings = (size_t)number_of(json_object_get(finished, "summary"), "findings");
    size_t errors = count_of(finished, "errors");
    fputs(": ", stdout);
    if (errors)
        print_styled(STYLE_BAD, "incomplete, %zu error%s%s", errors, plural(errors),
                     findings ? ", " : "");
    if (findings)
        print_styled(STYLE_BAD, "%zu finding%s", findings, plural(findings));
    else if (!errors)
        print_styled(STYLE_GOOD, "no findings");
    putchar('\n');
}

int report_end(void (*print_text)(const json_t *report))
{
    clear_progress();
    if (cli_wants_json()) {
        json_dumpf(report, stdout, JSON_INDENT(2));
        putchar('\n');
    } else {
        print_text(report);
    }
    json_decref(report);
    report = NULL;
    return status;
}
