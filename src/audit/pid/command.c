/* patch-audit pid: which processes to scan, and what to keep of each. */
#include <errno.h>
#include <limits.h>
#include <stdlib.h>
#include <string.h>

#include "audit/commands.h"
#include "audit/output/cli.h"
#include "audit/output/files.h"
#include "audit/output/report.h"
#include "audit/output/text.h"
#include "audit/pid/baseline.h"
#include "audit/pid/compare.h"
#include "audit/pid/print.h"
#include "audit/pid/scan.h"

struct request {
    struct scan_options scan;
    bool tree;
    const char *baseline_path;
    json_t *baseline;
};

static void take_option(int letter, const char *value, void *data)
{
    struct request *request = data;
    if (letter == 't')
        request->tree = true;
    else if (letter == 'a')
        request->scan.list_untouched = true;
    else if (letter == 'b')
        request->baseline_path = value;
    else
        request->scan.code = (enum code_scope)cli_choice("--code", value, "none|libc|all");
}

static const struct cli_syntax syntax = {
    .help = "Usage: patch-audit pid [OPTION]... PID...\n"
            "Show who has hooked what in running processes, without stopping them.\n"
            "\n"
            "  --tree            add descendants, and fold those that are alike\n"
            "  --code WHOSE      compare the code of libc (default; with ld.so), all or none\n"
            "  --all             list untouched slots too, and give each slot its own row\n"
            "  --baseline FILE   show only what changed since this JSON report\n",
    .examples = "  patch-audit pid --tree \"$(pgrep -n mpirun)\"\n"
                "  patch-audit pid --format json 4711 >before.json\n"
                "  patch-audit pid --baseline before.json 4711\n"
                "  patch-audit pid --fail-on deaf-hooker,unmapped-target 4711\n",
    .options = (const struct option[]){{"tree", no_argument, NULL, 't'},
                                       {"all", no_argument, NULL, 'a'},
                                       {"baseline", required_argument, NULL, 'b'},
                                       {"code", required_argument, NULL, 'c'},
                                       {0}},
    .take = take_option,
    .kinds = (const char *const[]){FINDING_FOREIGN, FINDING_RELRO, FINDING_UNMAPPED,
                                   FINDING_UNKNOWN, FINDING_DEAF, FINDING_SHARED, NULL},
};

static pid_t read_pid(const char *word)
{
    char *end = NULL;
    long pid = strtol(word + (strncmp(word, "/proc/", 6) ? 0 : 6), &end, 10);
    if ((*end && strcmp(end, "/") != 0) || pid <= 0 || pid > INT_MAX)
        cli_usage_error("'%s' is not a process id", word);
    return (pid_t)pid;
}

static pid_list list_pids(char **operands, bool tree)
{
    pid_list pids = {0}, unique = {0};
    word_list words = {0};
    for (; *operands; operands++)
        cli_split(*operands, &words);
    if (!words.count)
        cli_usage_error("name a process id");
    EACH (word, words) {
        pid_t pid = read_pid(*word);
        *APPEND(pids) = pid;
        if (tree)
            process_descendants(pid, &pids);
    }
    cli_free_words(&words);
    EACH (pid, pids) {
        bool repeated = false;
        EACH (earlier, unique)
            repeated |= *earlier == *pid;
        if (!repeated)
            *APPEND(unique) = *pid;
    }
    free(pids.items);
    return unique;
}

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

static void scan_all(json_t *report, const pid_list *pids, const struct request *request)
{
    json_int_t scanned = 0, findings = 0;
    for (size_t i = 0; i < pids->count; i++) {
        report_progress(i, pids->count, "processes");
        json_t *process = scan_process(pids->items[i], &request->scan);
        if (!process)
            continue;
        if (request->baseline)
            baseline_apply(request->baseline, process);
        EACH_IN (entry, process, "entries")
            if (*text_of(entry, "finding"))
                report_finding(text_of(entry, "finding"));
        scanned++;
        findings += (json_int_t)count_findings(process);
        add_process(report, process, request->tree);
    }
    json_object_set_new(report, "summary",
                        json_pack("{sI sI}", "processes", scanned, "findings", findings));
}

int pid_main(int argc, char **argv)
{
    struct request request = {.scan.code = CODE_LIBC};
    int first = cli_parse(argc, argv, &syntax, &request);
    pid_list pids = list_pids(argv + first, request.tree);
    json_t *report = report_begin("pid");
    json_object_update_new(report, json_pack("{sb so sn s[]}", "all", request.scan.list_untouched,
                                             "baseline", text_json(request.baseline_path),
                                             "summary", "processes"));
    if (request.baseline_path && !(request.baseline = load_baseline(request.baseline_path)))
        pids.count = 0;
    scan_all(report, &pids, &request);
    json_decref(request.baseline);
    free(pids.items);
    return report_end(print_pid_report);
}
