/* patch-audit doctor: runs the trials and draws the findings from them. */
#include <reltap/session.h>
#include <stdlib.h>
#include <string.h>

#include "audit/commands.h"
#include "audit/doctor/child.h"
#include "audit/doctor/print.h"
#include "audit/output/cli.h"
#include "audit/output/memory.h"
#include "audit/output/report.h"
#include "audit/output/text.h"

#define FINDING_UNCACHEABLE "not-cacheable"
#define FINDING_MISSED "missed-release"
#define FINDING_DENIED "source-denied"
#define FINDING_IMPORT "no-import"

/* The first is whatever the caller has set. */
static const struct setting {
    const char *sources;
    const char *adds;
    const char *remedy;
    const char *symptom; /* if not NULL, the remedy helps only when the reason says this */
} settings[] = {
    {0},
    {"reloc", "reloc", "let the process mprotect its own RELRO pages (seccomp, mseal)", NULL},
    {"reloc,site", "site",
     "let the process write code: no PR_SET_MDWE (in systemd, MemoryDenyWriteExecute=no), "
     "and under SELinux execmem and execmod",
     "writing code is denied"},
    {"reloc,kernel", "kernel",
     "allow userfaultfd in the seccomp profile (containers deny it by default), and before "
     "Linux 5.11 set vm.unprivileged_userfaultfd=1",
     NULL},
};

/* Takes over `detail`, which is made of parts that are escaped already. */
static json_t *add_finding(json_t *report, const char *kind, json_t *detail)
{
    json_t *finding = json_pack("{ss so sn}", "kind", kind, "detail", detail, "remedy");
    json_array_append_new(json_object_get(report, "findings"), finding);
    report_finding(kind);
    return finding;
}

static bool lists(const json_t *object, const char *key, const char *word)
{
    EACH_IN (item, object, key)
        if (!strcmp(json_string_value(item), word))
            return true;
    return false;
}

static void judge_ways(json_t *report, const json_t *record)
{
    EACH_IN (way, record, "ways") {
        const char *outcome = text_of(way, "outcome");
        bool promised = lists(json_object_get(record, "coverage"), "ways", text_of(way, "group"));
        if (!strcmp(outcome, "crashed") || !strcmp(outcome, "hung") ||
            (promised && !strcmp(outcome, "missed")))
            add_finding(report, FINDING_MISSED,
                        json_sprintf("%s: %s, with sources %s", text_of(way, "name"), outcome,
                                     text_of(record, "sources")));
    }
}

static void judge_setting(json_t *report, const struct setting *setting, const json_t *record)
{
    const json_t *coverage = json_object_get(record, "coverage");
    const char *reason = text_of(coverage, "reason");
    if (!setting->adds && !json_is_true(json_object_get(coverage, "cacheable")))
        add_finding(report, FINDING_UNCACHEABLE, json_string(reason));
    if (setting->adds && !lists(coverage, "sources", setting->adds)) {
        json_t *detail = json_sprintf("%s: %s", setting->adds, reason);
        bool helps = !setting->symptom || strstr(reason, setting->symptom);
        json_object_set_new(add_finding(report, FINDING_DENIED, detail), "remedy",
                            text_json(helps ? setting->remedy : NULL));
    }
    judge_ways(report, record);
}

/* Returns whether the trial came to an end. */
static bool try_setting(json_t *report, const struct setting *setting, const char *preloads)
{
    const char *sources = setting->sources ? setting->sources : getenv("RELTAP_SOURCES");
    json_t *record =
        json_pack("{so}", "sources", text_json(sources && *sources ? sources : "auto"));
    json_object_update_new(record, child_run("sources", setting->sources, preloads));
    json_array_append_new(json_object_get(report, "settings"), record);
    if (json_object_get(record, "failure")) {
        report_escaped_error("self-test", json_string(text_of(record, "failure")));
        return false;
    }
    judge_setting(report, setting, record);
    return true;
}

static void try_libfabric(json_t *report, const char *preloads)
{
    json_t *record = child_run("libfabric", NULL, preloads);
    if (json_object_get(record, "failure")) {
        report_escaped_error("libfabric", json_string(text_of(record, "failure")));
        json_decref(record);
        return;
    }
    if (*text_of(record, "path") && !json_is_true(json_object_get(record, "import")))
        add_finding(report, FINDING_IMPORT, json_string(text_of(record, "detail")));
    json_object_set_new(report, "libfabric", record);
}

static void take_preload(int letter, const char *value, void *names)
{
    if (!*value || strpbrk(value, ": "))
        cli_usage_error("--preload: the loader cannot take the name '%s'", value);
    word_list words = {0};
    cli_split(value, &words);
    EACH (word, words) {
        char *path = cli_path(*word);
        json_array_append_new(names, json_string_nocheck(path));
        free(path);
    }
    cli_free_words(&words);
}

static const struct cli_syntax syntax = {
    .help = "Usage: patch-audit doctor [OPTION]...\n"
            "Release memory in each way, here and now, and show which of reltap's sources\n"
            "see it.\n"
            "\n"
            "  --preload LIBS    try it beside these allocators or interposers; repeatable\n",
    .examples = "  patch-audit doctor\n"
                "  srun patch-audit doctor --fail-on any\n"
                "  patch-audit doctor --preload libjemalloc.so.2\n",
    .options = (const struct option[]){{"preload", required_argument, NULL, 'p'}, {0}},
    .take = take_preload,
    .kinds = (const char *const[]){FINDING_UNCACHEABLE, FINDING_MISSED, FINDING_DENIED,
                                   FINDING_IMPORT, NULL},
    .fail_on = FINDING_UNCACHEABLE "," FINDING_MISSED,
};

int doctor_main(int argc, char **argv)
{
    if (argc == 4 && !strcmp(argv[1], CHILD_MARK))
        return child_main(argv[2], argv[3]);
    json_t *names = json_array(), *shown = json_array();
    int first = cli_parse(argc, argv, &syntax, names);
    if (first < argc)
        cli_usage_error("unexpected argument '%s'", argv[first]);
    for (size_t i = 0; i < json_array_size(names); i++)
        json_array_append_new(shown, text_json(json_string_value(json_array_get(names, i))));
    char *joined = text_join(names, ":");
    const char *preloads = *joined ? joined : NULL;
    json_t *report = report_begin("doctor");
    json_object_update_new(report,
                           json_pack("{ss so sn s[] s[] sn}", "reltap", reltap_version(), "preload",
                                     shown, "summary", "findings", "settings", "libfabric"));
    if (try_setting(report, &settings[0], preloads)) {
        for (size_t i = 1; i < COUNT(settings); i++) {
            report_progress(i, COUNT(settings), "settings");
            try_setting(report, &settings[i], preloads);
        }
        try_libfabric(report, preloads);
    }
    json_object_set_new(report, "summary",
                        json_pack("{sI}", "findings", (json_int_t)count_of(report, "findings")));
    json_decref(names);
    free(joined);
    return report_end(print_doctor_report);
}
