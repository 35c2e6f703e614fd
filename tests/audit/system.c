/* patch-audit file against readelf, over the folder that holds the C library. */
#include <dlfcn.h>
#include <libgen.h>
#include <stdlib.h>
#include <string.h>

#include "audit/harness.h"

#define MEMORY_FUNCTIONS                                                                         \
    "(mmap|f?truncate|fallocate)(64)?|munmap|mremap|(posix_|process_)?madvise|s?brk|shmat|"      \
    "shmdt|remap_file_pages|syscall|(m|c|re|v|pv|aligned_)alloc|reallocarray|(posix_)?memalign|" \
    "free(_sized|_aligned_sized)?|_Z(n[wa]m|d[la]Pvm?)(St11align_val_t)?(RKSt9nothrow_t)?"

static const char *text_at(const json_t *value, const char *path)
{
    return json_string_value(at(value, path));
}

static void write_slots(FILE *to, const json_t *file)
{
    size_t i, j;
    json_t *function, *slot;
    json_array_foreach (at(file, "functions"), i, function) {
        json_array_foreach (at(function, "slots"), j, slot) {
            const char *version = text_at(slot, "version");
            fprintf(to, "%s %016llx %s %s%s%s\n", text_at(file, "path"),
                    strtoull(text_at(slot, "offset"), NULL, 16), text_at(slot, "relocation"),
                    text_at(function, "name"), version ? "@" : "", version ? version : "");
        }
    }
}

static void every_slot_agrees_with_readelf(void **state)
{
    need_program("readelf");
    Dl_info libc;
    assert_true(dladdr(dlsym(RTLD_NEXT, "qsort"), &libc));
    char *path = realpath(libc.dli_fname, NULL);
    const char *folder = dirname(path);
    json_t *report = json_loads(run_shell(AUDIT " file --format json %s", folder).out, 0, NULL),
           *file;
    FILE *slots = fopen("ours", "w"), *names = fopen("names", "w");
    size_t index;
    json_array_foreach (at(report, "files"), index, file) {
        fprintf(names, "%s\n", text_at(file, "path"));
        write_slots(slots, file);
    }
    fclose(slots);
    fclose(names);
    /* The second list shows up any library that the scan passed over. */
    must("export LC_ALL=C; find %s -type f -links 1 -name '*.so*' | sort -u - names |"
         "xargs -d '\\n' readelf -rW /dev/null 2>/dev/null | grep -v _RELATIVE |"
         "grep -E '^File: |^[0-9a-f]{16} .* (" MEMORY_FUNCTIONS ")[@ ]' |"
         "awk '/^File: / { file = substr($0, 7); next }"
         "     { sub(/@@/, \"@\"); print file, $1, $3, $5 }' | sort >theirs;"
         "test $(wc -l <theirs) -gt 100; sort ours | diff theirs -",
         folder);
    json_decref(report);
    free(path);
}

int main(void)
{
    const struct CMUnitTest tests[] = {cmocka_unit_test(every_slot_agrees_with_readelf)};
    return cmocka_run_group_tests(tests, enter_scratch, NULL);
}
