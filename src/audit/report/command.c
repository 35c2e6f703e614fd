/* patch-audit report: which files to read. */
#include <dirent.h>
#include <errno.h>
#include <fnmatch.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

#include "audit/commands.h"
#include "audit/output/cli.h"
#include "audit/output/report.h"
#include "audit/output/text.h"
#include "audit/report/answer.h"
#include "audit/report/print.h"
#include "audit/report/read.h"

static const struct cli_syntax syntax = {
    .help = "Usage: patch-audit report [OPTION]... PATH...\n"
            "Merge the records that ranks have left, and the files of stats, into one answer.\n"
            "A PATH is a file, or a folder such as that of run --mpi --report=DIR.\n"
            "\n",
    .examples = "  patch-audit report records\n"
                "  patch-audit report stats-*.json\n"
                "  patch-audit report --fail-on missed-registered --format json records\n",
    .kinds =
        (const char *const[]){FINDING_UNSERVED, FINDING_STOPPED, FINDING_DIFFER, FINDING_MISSING,
                              FINDING_REGISTERED, FINDING_MISSED, FINDING_UNFINISHED, NULL},
    .on_request = FINDING_MISSED "|" FINDING_UNFINISHED,
};

struct search {
    struct merge merge;
    /* The operands and the folders that have been met, by device and inode. None is read twice. */
    json_t *met;
};

static bool meet(struct search *search, const struct stat *about, bool remember)
{
    char key[64];
    snprintf(key, sizeof key, "%jx:%jx", (uintmax_t)about->st_dev, (uintmax_t)about->st_ino);
    bool is_new = !json_object_get(search->met, key);
    if (remember)
        json_object_set_new(search->met, key, json_true());
    return is_new;
}

static void read_file(struct search *search, const char *path, bool in_folder)
{
    FILE *file = fopen(path, "re");
    if (!file) {
        report_error(path, "%s", strerror(errno));
        return;
    }
    struct read_fault fault = read_records(file, &search->merge);
    if (fault.cause && fault.foreign && in_folder)
        report_warning(path, "skipped: %s", fault.cause);
    else if (fault.cause)
        report_error(path, "%s", fault.cause);
    free(fault.cause);
    fclose(file);
}

/* It never holds a folder's whole list. A file named *.reltap-new is still being written. */
static void read_folder(struct search *search, const char *path)
{
    DIR *folder = opendir(path);
    for (const struct dirent *entry; folder && (errno = 0, entry = readdir(folder));) {
        if (entry->d_name[0] == '.' || fnmatch("*.reltap-new", entry->d_name, 0) == 0)
            continue;
        char *inner = format_string("%s/%s", path, entry->d_name);
        struct stat about;
        if (stat(inner, &about) != 0)
            report_error(inner, "%s", strerror(errno));
        else if (S_ISDIR(about.st_mode) && meet(search, &about, true))
            read_folder(search, inner);
        else if (S_ISREG(about.st_mode) && meet(search, &about, false))
            read_file(search, inner, true);
        free(inner);
    }
    if (errno)
        report_error(path, "%s", strerror(errno));
    if (folder)
        closedir(folder);
}

struct operand {
    char *path;
    bool is_folder;
};

/* All are met before any is read, since one may lie inside another. So may our own output. */
static void read_operands(struct search *search, char **words)
{
    ARRAY(struct operand) operands = {0};
    for (; *words; words++) {
        char *path = cli_path(*words);
        struct stat about;
        if (stat(path, &about) != 0)
            report_error(path, "%s", strerror(errno));
        else if (meet(search, &about, true))
            *APPEND(operands) = (struct operand){copy_string(path), S_ISDIR(about.st_mode)};
        free(path);
    }
    for (int output = STDOUT_FILENO; output <= STDERR_FILENO; output++) {
        struct stat about;
        if (fstat(output, &about) == 0)
            meet(search, &about, true);
    }
    EACH (operand, operands) {
        if (operand->is_folder)
            read_folder(search, operand->path);
        else
            read_file(search, operand->path, false);
        free(operand->path);
    }
    free(operands.items);
}

int report_main(int argc, char **argv)
{
    int first = cli_parse(argc, argv, &syntax, NULL);
    if (first == argc)
        cli_usage_error("name a folder of records, or files");
    json_t *report = report_begin("report");
    struct search search = {merge_begin(), json_object()};
    read_operands(&search, argv + first);
    if (!search.merge.records && !search.merge.stats_files && !count_of(report, "errors"))
        report_error(first + 1 == argc ? argv[first] : "report",
                     "no record was found; ranks leave them under 'run --mpi --report=DIR'");
    answer_fill(report, &search.merge);
    merge_free(&search.merge);
    json_decref(search.met);
    return report_end(print_jobs_report);
}
