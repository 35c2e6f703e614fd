/* x86-64's `-z mark-plt`, and the loader's plt_rewrite, which this test's environment turns on. The
 * marks are written into a copy of the fixture, so that any linker will do. */
#include "marking.h"

#include <fcntl.h>
#include <gnu/libc-version.h>
#include <limits.h>
#include <sys/prctl.h>
#include <sys/stat.h>

enum { DT_PLT = DT_LOPROC, DT_PLT_SIZE, DT_PLT_ENTRY = DT_LOPROC + 3, ENTRY_BYTES = 16 };

static char path[PATH_MAX];
static size_t last_jump;

/* The fixture's code and relocations have the same offset in its file as in memory. */
static size_t find_jump_through(const char *file, size_t slot)
{
    for (size_t at = 0;; at++) {
        int32_t distance;
        memcpy(&distance, file + at + 2, sizeof distance);
        if (!memcmp(file + at, "\xff\x25", 2) && at + 6 + (size_t)distance == slot)
            return at;
    }
}

static void add_marks(char *file)
{
    const Elf64_Phdr *header = (Elf64_Phdr *)(file + ((Elf64_Ehdr *)file)->e_phoff);
    while (header->p_type != PT_DYNAMIC)
        header++;
    size_t tags[DT_NUM] = {0}, count;
    Elf64_Dyn *entry = (Elf64_Dyn *)(file + header->p_offset);
    for (; entry->d_tag; entry++)
        if (entry->d_tag < DT_NUM)
            tags[entry->d_tag] = entry->d_un.d_val;
    Elf64_Rela *slots = (Elf64_Rela *)(file + tags[DT_JMPREL]);
    for (count = 0; count < tags[DT_PLTRELSZ] / sizeof *slots; count++)
        slots[count].r_addend = (long)(last_jump = find_jump_through(file, slots[count].r_offset));
    /* GNU ld leaves spare entries. */
    entry[0] = (Elf64_Dyn){DT_PLT, {slots->r_addend & -ENTRY_BYTES}};
    entry[1] = (Elf64_Dyn){DT_PLT_SIZE, {count * ENTRY_BYTES}};
    entry[2] = (Elf64_Dyn){DT_PLT_ENTRY, {ENTRY_BYTES}};
}

static int make_marked_copy(void **state)
{
    snprintf(path, sizeof path, "%s/marked.so", scratch_dir());
    run_shell("cp %s '%s'", ELF_FIXTURE("bfd_partial_relro"), path);
    struct stat about;
    int file = open(path, O_RDWR);
    if (file < 0 || fstat(file, &about) != 0)
        return -1;
    char *bytes = mmap(NULL, (size_t)about.st_size, READ_WRITE, MAP_SHARED, file, 0);
    add_marks(bytes);
    return munmap(bytes, (size_t)about.st_size) || close(file);
}

static bool loader_rewrites(void)
{
    return strverscmp(gnu_get_libc_version(), "2.39") >= 0;
}

static void *load_bound(void)
{
    if (strverscmp(gnu_get_libc_version(), "2.36") < 0)
        give_up("this glibc may add a PLT slot's addend");
    return load(path, RTLD_NOW);
}

static void *load_rewritten(void)
{
    struct link_map *map = load_bound();
    const uint8_t *entry = (uint8_t *)map->l_addr + (last_jump & -ENTRY_BYTES);
    assert_int_equal(*entry == 0xe9, loader_rewrites());
    return map;
}

static void assert_hooked(void *object)
{
    assert_int_equal(result_of(object, "call"), PROVIDER + MARK);
    assert_int_equal(count_writable_code(), 0);
    close_session();
    assert_int_equal(result_of(object, "call"), PROVIDER);
}

static void a_lazy_slot_is_hooked(void)
{
    void *object = load(path, RTLD_LAZY);
    mark("answer");
    assert_hooked(object);
}

static void a_rewritten_entry_is_hooked(void)
{
    void *object = load_rewritten();
    mark("answer");
    assert_hooked(object);
}

static void a_later_one_is_hooked_before_its_constructor(void)
{
    mark("answer");
    mark("greeting");
    void *object = load_bound();
    assert_int_equal(constructor_result(object), PROVIDER + MARK);
    assert_hooked(object);
}

static void coverage_names_an_entry_that_may_not_be_written(void)
{
    enum { SET_MDWE = 65, REFUSE_EXEC_GAIN = 1 };
    load_rewritten();
    if (prctl(SET_MDWE, REFUSE_EXEC_GAIN, 0L, 0L, 0L) != 0)
        give_up("PR_SET_MDWE is not available: %s", strerror(errno));
    reltap_coverage coverage = coverage_of(listen_to_releases()->subscription);
    assert_int_equal(!(coverage.ways & RELTAP_WAY_IMPORTED), loader_rewrites());
    if (loader_rewrites())
        assert_contains(coverage.reason, "marked.so cannot be written");
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        isolated(a_lazy_slot_is_hooked),
        isolated(a_rewritten_entry_is_hooked),
        isolated(a_later_one_is_hooked_before_its_constructor),
        isolated(coverage_names_an_entry_that_may_not_be_written),
    };
    return cmocka_run_group_tests(tests, make_marked_copy, NULL);
}
