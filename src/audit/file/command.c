/* patch-audit file: which files to inspect. */
#include <errno.h>
#include <fnmatch.h>
#include <fts.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>

#include "audit/commands.h"
#include "audit/elf/symbols.h"
#include "audit/file/inspect.h"
#include "audit/file/needed.h"
#include "audit/file/print.h"
#include "audit/output/cli.h"
#include "audit/output/files.h"
#include "audit/output/report.h"
#include "audit/output/text.h"
#include "base/parse.h"

struct candidate {
    char *path;
    bool in_folder;
};
typedef ARRAY(struct candidate) candidate_list;

struct scan {
    word_list globs;
    nearest_name *spellings; /* for each glob, among the names that the files import */
    bool follow_needed;
    candidate_list candidates;
    json_t *seen; /* by device and inode: whether it could be read */
    json_t *files;
    json_int_t slots, findings, skipped;
};

static int compare_entries(const FTSENT **one, const FTSENT **other)
{
    return strcmp((*one)->fts_name, (*other)->fts_name);
}

static void list_folder(struct scan *scan, char *folder)
{
    candidate_list links = {0};
    FTS *tree = fts_open((char *[]){folder, NULL}, FTS_PHYSICAL | FTS_COMFOLLOW | FTS_NOCHDIR,
                         compare_entries);
    if (!tree) {
        report_error(folder, "%s", strerror(errno));
        return;
    }
    struct stat target;
    for (const FTSENT *entry; (entry = fts_read(tree));) {
        int kind = entry->fts_info;
        if (kind == FTS_DNR || kind == FTS_ERR || kind == FTS_NS)
            report_error(entry->fts_path, "%s", strerror(entry->fts_errno));
        else if (kind == FTS_F)
            *APPEND(scan->candidates) = (struct candidate){copy_string(entry->fts_path), true};
        else if (kind == FTS_SL && stat(entry->fts_path, &target) == 0 && S_ISREG(target.st_mode))
            *APPEND(links) = (struct candidate){copy_string(entry->fts_path), true};
        report_progress(0, scan->candidates.count, "files");
    }
    fts_close(tree);
    /* Last, so that a file is shown under its own name where it has one here. */
    EACH (link, links)
        *APPEND(scan->candidates) = *link;
    free(links.items);
}

/* A folder may hold all sorts; only what claims to be a library is worth a line. */
static void explain(struct scan *scan, const struct image *image, const char *path, bool in_folder)
{
    const char *name = file_name(path);
    bool is_claimed = !fnmatch("*.so", name, 0) || !fnmatch("*.so.[0-9]*", name, 0);
    if (!in_folder || image->problem == IMAGE_BROKEN ||
        (image->problem == IMAGE_NOT_ELF && is_claimed)) {
        report_error(path, "%s", image->cause);
        return;
    }
    scan->skipped++;
    if (is_claimed)
        report_warning(path, "skipped: %s", image->cause);
}

static void note_spellings(struct scan *scan, const struct image *image)
{
    for (size_t i = 0; i < scan->globs.count; i++)
        if (!strpbrk(scan->globs.items[i], "*?["))
            EACH (slot, image->slots)
                parse_nearest(&scan->spellings[i], scan->globs.items[i],
                              symbol_name(image, slot->symbol));
}

static bool lists_function(const json_t *report, const char *name)
{
    EACH_IN (file, report, "files")
        EACH_IN (function, file, "functions")
            if (!strcmp(text_of(function, "name"), name))
                return true;
    return false;
}

static void suggest_spellings(const struct scan *scan, const json_t *report)
{
    for (size_t i = 0; i < scan->globs.count; i++)
        if (*scan->spellings[i].name && !lists_function(report, scan->globs.items[i]))
            report_warning(scan->globs.items[i], "no file has this function; did you mean %s?",
                           scan->spellings[i].name);
}

static void add_record(struct scan *scan, const struct image *image, const char *path)
{
    const Elf64_Ehdr *header = image->header;
    if (header->e_shoff > image->size ||
        (uint64_t)header->e_shnum * header->e_shentsize > image->size - header->e_shoff)
        report_error(path, "cut short, or the section headers' offset is out of range");
    json_t *record = inspect_image(image, path, &scan->globs);
    json_array_append_new(scan->files, record);
    note_spellings(scan, image);
    EACH_IN (function, record, "functions") {
        scan->slots += (json_int_t)count_of(function, "slots");
        if (*text_of(function, "finding")) {
            scan->findings++;
            report_finding(text_of(function, "finding"));
        }
    }
}

/* Returns whether the file can be read. Each is inspected once, whatever names it has. */
static bool inspect(struct scan *scan, const char *path, bool in_folder)
{
    struct stat status;
    if (stat(path, &status) != 0) {
        report_error(path, "%s", strerror(errno));
        return false;
    }
    char key[64];
    snprintf(key, sizeof key, "%jx:%jx", (uintmax_t)status.st_dev, (uintmax_t)status.st_ino);
    if (!json_object_get(scan->seen, key)) {
        struct image image;
        if (image_open(&image, path))
            add_record(scan, &image, path);
        else
            explain(scan, &image, path, in_folder);
        if (image_any_shrank())
            report_error(path, "cut short while it was being read");
        json_object_set_new(scan->seen, key, json_boolean(image.problem == IMAGE_FINE));
        image_close(&image);
    }
    return json_is_true(json_object_get(scan->seen, key));
}

static void inspect_needed(const char *path, void *scan)
{
    inspect(scan, path, false);
}

static void take_option(int letter, const char *value, void *data)
{
    struct scan *scan = data;
    if (letter == 'd')
        scan->follow_needed = true;
    else
        cli_split(value, &scan->globs);
}

static const struct cli_syntax syntax = {
    .help = "Usage: patch-audit file [OPTION]... PATH...\n"
            "Say whether a hook will see the memory calls of each ELF file, or of all those\n"
            "in a folder.\n"
            "\n"
            "  --deps            add the libraries that the loader would load with them\n"
            "  --symbol GLOBS    look at these functions instead; a list, and may be repeated\n",
    .examples = "  patch-audit file --deps ./solver\n"
                "  patch-audit file --symbol 'fi_*' /opt/mpi/lib\n"
                "  patch-audit file --fail-on static-link,inline-syscall --format json bin\n",
    .options = (const struct option[]){{"deps", no_argument, NULL, 'd'},
                                       {"symbol", required_argument, NULL, 's'},
                                       {0}},
    .take = take_option,
    .kinds = (const char *const[]){VERDICT_STATIC, VERDICT_LOCAL, VERDICT_INLINE, NULL},
};

int file_main(int argc, char **argv)
{
    struct scan scan = {0};
    int first = cli_parse(argc, argv, &syntax, &scan);
    if (first == argc)
        cli_usage_error("name a file or a folder");
    json_t *report = report_begin("file");
    scan.seen = json_object();
    scan.files = json_array();
    scan.spellings = allocate(scan.globs.count + 1, sizeof *scan.spellings);
    for (int i = first; i < argc; i++) {
        struct stat status;
        if (stat(argv[i], &status) == 0 && S_ISDIR(status.st_mode))
            list_folder(&scan, argv[i]);
        else
            *APPEND(scan.candidates) = (struct candidate){copy_string(argv[i]), false};
    }
    EACH (candidate, scan.candidates) {
        report_progress((size_t)(candidate - scan.candidates.items), scan.candidates.count,
                        "files");
        if (inspect(&scan, candidate->path, candidate->in_folder) && scan.follow_needed)
            needed_walk(candidate->path, inspect_needed, &scan);
        free(candidate->path);
    }
    json_object_set_new(report, "summary",
                        json_pack("{sI sI sI}", "slots", scan.slots, "findings", scan.findings,
                                  "skipped", scan.skipped));
    json_object_set_new(report, "files", scan.files);
    suggest_spellings(&scan, report);
    free(scan.spellings);
    json_decref(scan.seen);
    free(scan.candidates.items);
    cli_free_words(&scan.globs);
    return report_end(print_file_report);
}
