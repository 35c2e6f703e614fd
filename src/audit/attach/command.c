/* patch-audit attach and detach. */
#include <limits.h>
#include <reltap/reltap.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <strings.h>
#include <unistd.h>

#include "audit/attach/job.h"
#include "audit/attach/ptrace.h"
#include "audit/attach/seccomp.h"
#include "audit/attach/worker.h"
#include "audit/commands.h"
#include "audit/installed.h"
#include "audit/output/report.h"
#include "audit/output/text.h"
#include "audit/pid/pids.h"

struct order {
    struct payload payload;
    size_t text_size; /* used so far in the payload's request */
    const char *spec; /* the one being checked */
    double seconds;   /* of --for, or 0 */
};
typedef ARRAY(struct job) job_list;

static void add_text(struct order *order, const char *text)
{
    size_t size = strlen(text) + 1;
    if (order->text_size + size >= REQUEST_TEXT_MAX)
        cli_usage_error("the plugins' paths and options may have %d bytes in all",
                        REQUEST_TEXT_MAX);
    memcpy(order->payload.request.text + order->text_size, text, size);
    order->text_size += size;
}

/* The target would take a value's leading "~/" for its own home folder, if it has one. */
static char *with_our_home(const char *options)
{
    const char *home = getenv("HOME"), *value = options;
    while (home && (value = strchr(value, '='))) {
        value += 1 + strspn(value + 1, " \"");
        if (strncmp(value, "~/", 2) != 0)
            continue;
        char *rest = with_our_home(value + 1);
        char *whole = format_string("%.*s%s%s", (int)(value - options), options, home, rest);
        free(rest);
        return whole;
    }
    return copy_string(options);
}

/* The file goes in by its full path, for the target has another folder and environment. */
static void add_checked(const reltap_plugin_info *info, void *data)
{
    struct order *order = data;
    int name_length = (int)strcspn(order->spec, ":");
    char *options = with_our_home(order->spec + name_length);
    char *spec = strpbrk(info->path, ":;,\"(")
                     ? format_string("%.*s%s", name_length, order->spec, options)
                     : format_string("%s%s", info->path, options);
    seccomp_order.writes_files |= strstr(options, "file") != NULL;
    add_text(order, spec);
    *APPEND(order->payload.files) = copy_string(info->path);
    free(spec);
    free(options);
}

static void add_plugin(struct order *order, const char *spec)
{
    order->spec = spec;
    if (reltap_inspect_plugin(spec, add_checked, order) < 0) {
        report_error("attach", "%s", reltap_error());
        _exit(EXIT_TROUBLE);
    }
}

/* 30, 30s, 500ms, 1.5 min or 1h30m. */
static double parse_duration(const char *text)
{
    static const struct {
        const char *name;
        double seconds;
    } units[] = {{"seconds", 1}, {"secs", 1},     {"minutes", 60}, {"mins", 60},
                 {"ms", 0.001},  {"hours", 3600}, {"hrs", 3600},   {"days", 86400}};
    double total = 0;
    for (char *at = (char *)text, *end; *at; at += strspn(at, " ")) {
        double number = strtod(at, &end), scale = 0;
        const char *unit = end + strspn(end, " ");
        size_t length = strcspn(unit, "0123456789. ");
        for (size_t i = 0; !scale && i < COUNT(units); i++)
            scale = strncasecmp(unit, units[i].name, length) ? 0 : units[i].seconds;
        if (end == at || !scale || !(number >= 0)) {
            total = 0;
            break;
        }
        total += number * scale;
        at = (char *)unit + length;
    }
    if (total <= 0)
        cli_usage_error("--for takes a time such as 30s, 500ms or 5m, not '%s'", text);
    return total;
}

static void take_option(int letter, const char *value, void *data)
{
    struct order *order = data;
    if (letter == 'p')
        add_plugin(order, value);
    else if (letter == 't')
        seccomp_order.is_trusted = true;
    else
        order->seconds = parse_duration(value);
}

/* Begins the report and the worker. */
static job_list begin(char **argv, int first)
{
    pid_list pids = pids_from_words(argv + first);
    json_t *records = json_array();
    json_object_set_new(report_begin(argv[0]), "processes", records);
    job_list jobs = {0};
    EACH (pid, pids) {
        json_t *record = json_pack("{si s[] s[] s[]}", "pid", *pid, "loaded", "unloaded", "output");
        json_array_append_new(records, record);
        *APPEND(jobs) = (struct job){.pid = *pid, .output = -1, .record = record};
    }
    free(pids.items);
    worker_start();
    return jobs;
}

static void print_text(const json_t *report)
{
    EACH_IN (record, report, "processes") {
        bool unloaded = count_of(record, "unloaded");
        char *names = text_join(json_object_get(record, unloaded ? "unloaded" : "loaded"), ", ");
        if (*names)
            fprintf(stderr, "pid %lld: %s %s\n", number_of(record, "pid"),
                    unloaded ? "unloaded" : "loaded", names);
        free(names);
    }
}

static void watch(job_list *jobs, double seconds)
{
    const double step = 0.1, end = seconds_now() + seconds;
    for (bool any_alive = true; any_alive && !ferror(stdout);) {
        any_alive = false;
        EACH (job, *jobs) {
            any_alive |= job->attachment && !job_has_ended(job);
            job_show_output(job);
        }
        double left = end - seconds_now();
        if (left <= 0 || (any_alive && worker_is_dismissed(left < step ? left : step)))
            break;
    }
}

#define TRUST_HELP "  --trust-seccomp   go ahead if what a seccomp filter does cannot be learned\n"

int attach_main(int argc, char **argv)
{
    static const struct option options[] = {{"plugin", required_argument, NULL, 'p'},
                                            {"for", required_argument, NULL, 'f'},
                                            {"trust-seccomp", no_argument, NULL, 't'},
                                            {0}};
    static const struct cli_syntax syntax = {
        .help = "Usage: patch-audit attach [--plugin NAME[:key=value,...]]... PID...\n"
                "Load reltap plugins into running processes. They report when the process\n"
                "exits, or at 'patch-audit detach'.\n\n"
                "  --plugin SPEC     load this plugin; may be repeated (default: stats)\n"
                "  --for TIME        wait for 30s, 5m or Ctrl-C, then unload them and show\n"
                "                    their reports here\n" TRUST_HELP,
        .examples = "  patch-audit attach --for 30s 4711\n"
                    "  patch-audit attach --plugin trace:file=trace-%p.txt 4711\n",
        .options = options,
        .take = take_option,
    };
    struct order order = {.payload.request.operation = AGENT_LOAD};
    char folder[PATH_MAX] = "";
    add_text(&order, getcwd(folder, sizeof folder) ? folder : "");
    int first = cli_parse(argc, argv, &syntax, &order);
    if (!order.payload.files.count)
        add_plugin(&order, "stats");
    job_list jobs = begin(argv, first);
    char *libraries = library_folder();
    order.payload.agent = format_string("%s/" AGENT_FILE, libraries);
    free(libraries);

    EACH (job, jobs)
        if (!worker_is_dismissed(0))
            job_attach(job, &order.payload, order.seconds > 0);
    bool interrupted = worker_is_dismissed(0);
    if (interrupted)
        report_error("attach", "interrupted");
    else if (order.seconds > 0)
        watch(&jobs, order.seconds);
    EACH (job, jobs) {
        if (job->attachment && (interrupted || order.seconds > 0) && !job_has_ended(job))
            job_detach(job);
        job_show_output(job);
    }
    free(jobs.items);
    free(order.payload.agent);
    cli_free_words(&order.payload.files);
    return report_end(print_text);
}

int detach_main(int argc, char **argv)
{
    static const struct option options[] = {{"trust-seccomp", no_argument, NULL, 't'}, {0}};
    static const struct cli_syntax syntax = {
        .help = "Usage: patch-audit detach PID...\n"
                "Unload the plugins that 'patch-audit attach' loaded, and show their "
                "reports.\n\n" TRUST_HELP,
        .examples = "  patch-audit detach 4711\n",
        .options = options,
        .take = take_option,
    };
    job_list jobs = begin(argv, cli_parse(argc, argv, &syntax, NULL));
    EACH (job, jobs) {
        if (worker_is_dismissed(0)) {
            report_error("detach", "interrupted");
            break;
        }
        job_detach(job);
    }
    free(jobs.items);
    return report_end(print_text);
}
