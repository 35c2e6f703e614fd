/* patch-audit pid: which processes to scan, and what to keep of each. */
#include <errno.h>
#include <stdlib.h>
#include <string.h>

#include "audit/commands.h"
#include "audit/output/cli.h"
#include "audit/output/files.h"
#include "audit/output/report.h"
#include "audit/output/text.h"
#include "audit/pid/baseline.h"
#include "audit/pid/compare.h"
#include "audit/pid/pids.h"
#include "audit/pid/print.h"
#include "audit/pid/ranks.h"
#include "audit/pid/scan.h"

struct request {
    struct scan_options scan;
    bool tree;
    word_list jobs;
    const char *baseline_path;
    json_t *baseline;
};

static void take_option(int letter, const char *value, void *data)
{
    struct request *request = data;
    if (letter == 't')
        request->tree = true;
    else if (letter == 'j' && !value[strspn(value, ", \t\r\n")])
        cli_usage_error("--job needs a value");
    else if (letter == 'j')
        cli_split(value, &request->jobs);
    else if (letter == 'a')
        request->scan.list_untouched = true;
    else if (letter == 'b')
        request->baseline_path = value;
    else
        request->scan.code = (enum code_scope)cli_choice("--code", value, "none|libc|all");
}

static const struct cli_syntax syntax = {
    .help = "Usage: patch-audit pid [OPTION]... PID...\n"
            "   or: patch-audit pid [OPTION]... --job ID\n"
            "Show who has hooked what in running processes, and who feeds each registration\n"
            "cache, without stopping them.\n"
            "\n"
            "  --tree            add descendants, and fold those that are alike\n"
            "  --job ID          check this node's ranks of a job or step, such as 17 or 17.0\n"
            "  --code WHOSE      check the code of all (default), libc or none\n"
            "  --all             list untouched slots too, and give each slot its own row\n"
            "  --baseline FILE   show only what changed since this JSON report\n",
    .examples = "  patch-audit pid --tree \"$(pgrep -n mpirun)\"\n"
                "  patch-audit pid --job \"$SLURM_JOB_ID\"\n"
                "  patch-audit pid --format json 4711 >before.json\n"
                "  patch-audit pid --baseline before.json 4711\n"
                "  patch-audit pid --fail-on any,preload \"$(pgrep -d, solver)\"\n",
    .options = (const struct option[]){{"tree", no_argument, NULL, 't'},
                                       {"job", required_argument, NULL, 'j'},
                                       {"all", no_argument, NULL, 'a'},
                                       {"baseline", required_argument, NULL, 'b'},
                                       {"code", required_argument, NULL, 'c'},
                                       {0}},
    .take = take_option,
    .kinds = (const char *const[]){FINDING_FOREIGN, FINDING_RELRO, FINDING_UNMAPPED,
                                   FINDING_UNKNOWN, FINDING_DEAF, FINDING_SHARED, FINDING_UNFED,
                                   FINDING_LOST, FINDING_PRELOAD, FINDING_INLINE, NULL},
    .on_request = FINDING_PRELOAD "|" FINDING_INLINE,
};

static json_t *load_baseline(const char *path)
{
    size_t size = 0;
    char *expanded = cli_path(path);
    char *text = read_whole_file(expanded, &size),
         *cause = text ? NULL : copy_string(strerror(errno));
    json_t *baseline = text ? baseline_parse(text, size, &cause) : NULL;
    if (cause)
        report_error(path, "%s", cause);
    free(cause);
    free(text);
    free(expanded);
    return baseline;
}

/* Takes over `process`. */
static void add_process(json_t *report, json_t *process, bool fold)
{
    EACH_IN (earlier, report, "processes") {
        if (fold && are_alike(earlier, process)) {
            json_array_extend(json_object_get(earlier, "pids"), json_object_get(process, "pids"));
            json_decref(process);
            return;
        }
    }
    json_array_append_new(json_object_get(report, "processes"), process);
}

/* Counts a process's caches among the job's, which have one row for each that is fed alike. */
static void count_caches(json_t *rows, const json_t *process)
{
    static const char *const members[] = {"cache", "state",   "source", "through",
                                          "told",  "finding", "cure"};
    EACH_IN (entry, process, "entries") {
        if (strcmp(text_of(entry, "kind"), "cache") != 0)
            continue;
        json_t *row = json_object();
        for (size_t i = 0; i < COUNT(members); i++)
            json_object_set(row, members[i], json_object_get(entry, members[i]));
        char *key = json_dumps(row, 0);
        if (!json_object_get(rows, key)) {
            json_object_set_new(row, "pids", json_array());
            json_object_set(rows, key, row);
        }
        json_array_extend(json_object_get(json_object_get(rows, key), "pids"),
                          json_object_get(process, "pids"));
        json_decref(row);
        free(key);
    }
}

static void scan_all(json_t *report, const pid_list *pids, const struct request *request)
{
    json_int_t scanned = 0, findings = 0;
    json_t *cache_rows = json_object(), *caches = json_array(), *row;
    for (size_t i = 0; i < pids->count; i++) {
        report_progress(i, pids->count, "processes");
        json_t *process = scan_process(pids->items[i], &request->scan);
        if (!process)
            continue;
        count_caches(cache_rows, process);
        if (request->baseline)
            baseline_apply(request->baseline, process);
        EACH_IN (entry, process, "entries")
            if (*text_of(entry, "finding"))
                report_finding(text_of(entry, "finding"));
        scanned++;
        findings += (json_int_t)count_findings(process);
        add_process(report, process, request->tree || request->jobs.count);
    }
    const char *key;
    json_object_foreach (cache_rows, key, row)
        json_array_append(caches, row);
    json_decref(cache_rows);
    json_object_set_new(
        report, "summary",
        json_pack("{sI sI so}", "processes", scanned, "findings", findings, "caches", caches));
}

int pid_main(int argc, char **argv)
{
    struct request request = {.scan.code = CODE_ALL};
    int first = cli_parse(argc, argv, &syntax, &request);
    pid_list pids = {0};
    if (first < argc || !request.jobs.count)
        pids = pids_from_words(argv + first);
    json_t *report = report_begin("pid");
    EACH (job, request.jobs)
        ranks_of_job(*job, &pids);
    if (request.tree) {
        pids_add_descendants(&pids);
        check_launchers(&pids);
    }
    request.scan.preload_is_finding = cli_fails_on(FINDING_PRELOAD);
    request.scan.inline_is_finding = cli_fails_on(FINDING_INLINE);
    request.scan.inline_calls = json_object();
    json_object_update_new(report, json_pack("{sb so sn s[]}", "all", request.scan.list_untouched,
                                             "baseline", text_json(request.baseline_path),
                                             "summary", "processes"));
    if (request.baseline_path && !(request.baseline = load_baseline(request.baseline_path)))
        pids.count = 0;
    scan_all(report, &pids, &request);
    json_decref(request.baseline);
    json_decref(request.scan.inline_calls);
    free(pids.items);
    cli_free_words(&request.jobs);
    return report_end(print_pid_report);
}
