/* Reading a descriptor from a file that may be anything. */
#include "support/support.h"

#include <elf.h>
#include <errno.h>
#include <fcntl.h>
#include <reltap/reltap.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

static union {
    Elf64_Ehdr header;
    unsigned char bytes[1 << 20];
} file;
static size_t file_size;
static char path[1024];

static int read_probe(void **state)
{
    FILE *in = fopen(FIXTURE("probe"), "rb");
    file_size = fread(file.bytes, 1, sizeof file, in);
    snprintf(path, sizeof path, "%s/copy.so", scratch_dir());
    return fclose(in);
}

/* Returns it open. */
static int write_copy(void)
{
    unlink(path);
    int copy = open(path, O_WRONLY | O_CREAT, 0600);
    assert_int_equal(write(copy, file.bytes, file_size), file_size);
    return copy;
}

static void remove_section_headers(void)
{
    file.header.e_shoff = file.header.e_shnum = file.header.e_shstrndx = 0;
}

static void check_info(const reltap_plugin_info *info, void *calls)
{
    assert_null(info->problem);
    assert_int_equal(info->abi_major, RELTAP_ABI_MAJOR);
    assert_string_equal(info->name, "probe");
    assert_string_equal(info->version, "0.7");
    assert_string_equal(info->options[2]->fallback, "1k");
    assert_string_equal(info->options[4]->choices, "a|b|c");
    assert_null(info->options[6]);
    ++*(int *)calls;
}

static void every_layout_is_read_without_running_it(void **state)
{
    remove_section_headers();
    close(write_copy());
    const char *paths[] = {FIXTURE("probe"), FIXTURE("probe_sysv"), FIXTURE("probe_packed"),
                           FIXTURE("probe_short"), path};
    int calls = 0;
    for (int i = 0; i < 5; i++)
        assert_int_equal(reltap_inspect_plugin(paths[i], check_info, &calls), 0);
    assert_int_equal(calls, 5);
    assert_null(getenv("PROBE_CONSTRUCTED"));
}

/* patchelf can leave a table so. */
static void a_name_may_lie_across_two_segments(void **state)
{
    Elf64_Phdr *first = (void *)(file.bytes + file.header.e_phoff);
    while (first->p_type != PT_LOAD)
        first++;
    Elf64_Phdr *spare = first;
    while (spare->p_type != PT_GNU_STACK)
        spare++;
    size_t cut =
        (size_t)((unsigned char *)memmem(file.bytes, file_size, "plugin_entry", 12) - file.bytes);
    size_t rest = first->p_filesz - cut;
    *spare = (Elf64_Phdr){PT_LOAD, first->p_flags, cut, cut, cut, rest, rest, first->p_align};
    first->p_filesz = first->p_memsz = cut;
    close(write_copy());
    int calls = 0;
    assert_int_equal(reltap_inspect_plugin(path, check_info, &calls), 0);
    assert_int_equal(calls, 1);
}

static void assert_no_plugin(const char *name, const char *message)
{
    reltap_session *session;
    assert_int_equal(reltap_open(NULL, &session), 0);
    assert_int_equal(reltap_load_plugin(session, name, NULL), -ENOEXEC);
    assert_contains(reltap_error(), strrchr(name, '/'));
    assert_contains(reltap_error(), message);
    reltap_close(session);
}

static void what_is_no_plugin_gets_a_clear_error(void **state)
{
    assert_no_plugin(FIXTURE("caller_one"), "does not export reltap_plugin_entry");
    assert_no_plugin(SOURCE_DIR "/CMakeLists.txt", "not an ELF file");
    assert_no_plugin(SOURCE_DIR "/abi", "not a regular file");
    file.header.e_machine = EM_RISCV;
    close(write_copy());
    assert_no_plugin(path, "another kind of processor");
    assert_int_equal(truncate(path, 0), 0);
    assert_no_plugin(path, "not an ELF file");
    assert_int_equal(unlink(path) || mkfifo(path, 0600), 0);
    assert_no_plugin(path, "not a regular file");
}

static void assert_cuts_are_seen(size_t below)
{
    int copy = write_copy();
    for (off_t length = (off_t)below - 1; length >= SELFMAG; length -= length > 200 ? 131 : 7) {
        assert_int_equal(ftruncate(copy, length), 0);
        assert_no_plugin(path, "cut short");
    }
    close(copy);
}

static const Elf64_Phdr *last_segment(void)
{
    const Elf64_Phdr *segments = (const void *)(file.bytes + file.header.e_phoff), *last = segments;
    for (int i = 0; i < file.header.e_phnum; i++)
        last = segments[i].p_type == PT_LOAD ? &segments[i] : last;
    return last;
}

static void a_file_cut_anywhere_says_so(void **state)
{
    assert_cuts_are_seen(file_size);
    remove_section_headers();
    assert_cuts_are_seen(last_segment()->p_offset + last_segment()->p_filesz);
}

static void read_strings(const reltap_plugin_info *info, void *total)
{
    *(size_t *)total += strlen(info->problem ? info->problem : info->name);
    for (const reltap_option *const *option = info->options; *option; option++)
        *(size_t *)total += strlen((*option)->name);
}

/* Each word of the tables at the start and of the data at the end, in turn. */
static void a_damaged_word_anywhere_is_survived(void **state)
{
    static const uint32_t WORDS[] = {0, 0xffffffff, 0x101};
    size_t total = 0, refused = 0, data = last_segment()->p_offset & ~3UL;
    size_t data_end = data + last_segment()->p_filesz;
    int copy = write_copy();
    for (size_t at = 0; at < data_end && at < data + 4096; at += sizeof *WORDS) {
        at = at == 4096 && data > at ? data : at;
        for (int i = 0; i < 3; i++) {
            assert_int_equal(pwrite(copy, &WORDS[i], sizeof *WORDS, (off_t)at), sizeof *WORDS);
            refused += reltap_inspect_plugin(path, read_strings, &total) < 0;
        }
        assert_int_equal(pwrite(copy, file.bytes + at, sizeof *WORDS, (off_t)at), sizeof *WORDS);
    }
    close(copy);
    assert_true(refused > 50 && total > 0);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test_setup(every_layout_is_read_without_running_it, read_probe),
        cmocka_unit_test_setup(a_name_may_lie_across_two_segments, read_probe),
        cmocka_unit_test_setup(what_is_no_plugin_gets_a_clear_error, read_probe),
        cmocka_unit_test_setup(a_file_cut_anywhere_says_so, read_probe),
        cmocka_unit_test_setup(a_damaged_word_anywhere_is_survived, read_probe),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
