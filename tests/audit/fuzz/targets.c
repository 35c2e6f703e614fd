#include "targets.h"

#include <limits.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <unistd.h>

#include "audit/attach/filter.h"
#include "audit/elf/symbols.h"
#include "audit/file/inspect.h"
#include "audit/file/search.h"
#include "audit/output/text.h"
#include "audit/pid/baseline.h"
#include "audit/pid/scan.h"
#include "audit/report/answer.h"
#include "audit/report/print.h"
#include "audit/report/read.h"

/* With `spare` zeros after them and no more, so that a sanitizer sees any overrun. */
static char *copy_bytes(const uint8_t *data, size_t size, size_t spare)
{
    return memcpy(allocate(size + spare, 1), data, size);
}

/* Whatever goes into a report must come out as JSON. Takes over `record`. */
static void check_record(json_t *record)
{
    char *text = json_dumps(record, JSON_ENCODE_ANY);
    if (!text)
        abort();
    free(text);
    json_decref(record);
}

bool fuzz_elf(const uint8_t *data, size_t size)
{
    char *bytes = copy_bytes(data, size, 0);
    struct image image;
    bool fine = image_open_memory(&image, bytes, size, 0);
    if (fine) {
        uint64_t start = 0;
        check_record(inspect_image(&image, "", &(word_list){0}));
        check_record(inspect_image(&image, "", &(word_list){(char *[]){(char[]){"*"}}, 1}));
        check_record(text_json(function_at(&image, image.header->e_entry, &start)));
        check_record(text_json(image_interpreter(&image)));
    }
    image_close(&image);
    free(bytes);
    return fine;
}

bool fuzz_process(const uint8_t *data, size_t size)
{
    const struct scan_options options = {.code = CODE_ALL, .list_untouched = true};
    struct scan scan = {.options = &options,
                        .process = {.memory = memfd_create("memory", 0), .pagemap = -1}};
    if (write(scan.process.memory, data, size) != (ssize_t)size)
        abort();
    process_set_maps(&scan.process, format_string("0-%x rwxp 0 0:0 0\n%x-%zx rwxp 0 0:0 0 /object",
                                                  FUZZ_OBJECT, FUZZ_OBJECT, size));
    json_t *copy = debug_block_read(&scan.patches, &scan.process, FUZZ_RELTAP_DEBUG);
    check_record(copy ? copy : json_null());
    loaded_walk(&scan.loaded, &scan.process, FUZZ_R_DEBUG);
    if (scan.loaded.objects.count)
        check_record(scan_objects(&scan));
    bool fine = copy && scan.slots;
    scan_free(&scan);
    return fine;
}

bool fuzz_maps(const uint8_t *data, size_t size)
{
    struct process process = {.memory = -1, .pagemap = -1};
    process_set_maps(&process, copy_bytes(data, size, 1));
    EACH (mapping, process.mappings) {
        if (process_mapping_at(&process, mapping->end - 1) != mapping)
            abort();
        check_record(text_jsonf("%s %s", mapping->permissions, mapping->path));
    }
    bool fine = process.mappings.count > 0;
    process_close(&process);
    return fine;
}

bool fuzz_cache(const uint8_t *data, size_t size)
{
    char *bytes = copy_bytes(data, size, 0);
    char level[] = "glibc-hwcaps/x86-64-v2/", plain[] = "", *subfolders[] = {level, plain};
    struct loader loader = {cpu_native, .subfolders = {subfolders, COUNT(subfolders)},
                            .cache = bytes, .cache_size = size};
    const char *path = search_cache(&loader, "libc.so.6");
    check_record(text_json(path));
    free(bytes);
    return path != NULL;
}

bool fuzz_baseline(const uint8_t *data, size_t size)
{
    char *cause = NULL;
    json_t *baseline = baseline_parse((const char *)data, size, &cause);
    EACH_IN (earlier, baseline, "processes") {
        json_t *process = json_deep_copy(earlier);
        json_array_remove(json_object_get(process, "entries"), 0);
        baseline_apply(baseline, process);
        check_record(process);
    }
    free(cause);
    json_decref(baseline);
    return baseline != NULL;
}

bool fuzz_records(const uint8_t *data, size_t size)
{
    char *bytes = copy_bytes(data, size, 0);
    FILE *file = fmemopen(bytes, size, "r"), *output = stdout;
    struct merge merge = merge_begin();
    struct read_fault fault = read_records(file, &merge);
    bool fine = !fault.cause;
    json_t *report = json_object();
    answer_fill(report, &merge);
    merge_free(&merge);
    stdout = fopen("/dev/null", "we");
    print_jobs_report(report);
    fclose(stdout);
    stdout = output;
    check_record(report);
    free(fault.cause);
    fclose(file);
    free(bytes);
    return fine;
}

/* Knowing less about a call never rules out a fate. */
bool fuzz_filter(const uint8_t *data, size_t size)
{
    struct sock_filter *code = (struct sock_filter *)copy_bytes(data, size, 0);
    const struct seccomp_data call = {.nr = 1, .args = {2, 3}};
    enum fate exact = filter_fate(code, size / sizeof *code, &call, UINT_MAX);
    if (!exact || exact & ~filter_fate(code, size / sizeof *code, &call, 1))
        abort();
    free(code);
    return exact == FATE_DIES;
}

bool fuzz_text(const uint8_t *data, size_t size)
{
    char *raw = copy_bytes(data, size, 1), *escaped = text_escape(raw);
    json_t *checked = json_string(escaped);
    if (!checked || !text_is_printable(escaped))
        abort();
    json_decref(checked);
    free(escaped);
    free(raw);
    return true;
}
