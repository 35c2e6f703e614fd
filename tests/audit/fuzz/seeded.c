/* The fuzz targets, on a fixed series of mutations of good inputs. Given a folder, it leaves those
 * inputs there, for libFuzzer to start from. */
#include <link.h>
#include <reltap/debug.h>
#include <stdlib.h>
#include <string.h>

#include "audit/attach/filter.h"
#include "audit/elf/image.h"
#include "audit/harness.h"
#include "audit/output/files.h"
#include "targets.h"

static const char *corpus;

static void mutate(uint8_t *bytes, size_t size, unsigned short *seed)
{
    static const uint64_t edges[] = {0,          1,          0x7f,      0xff,          0x1000,
                                     0x7fffffff, UINT32_MAX, INT64_MAX, UINT64_MAX - 7};
    size_t place = (size_t)nrand48(seed) % size, width = 1UL << nrand48(seed) % 4;
    /* Padding is not worth changing. */
    for (int tries = 0; tries < 20 && !bytes[place]; tries++)
        place = (size_t)nrand48(seed) % size;
    place -= place % width;
    uint64_t value =
        nrand48(seed) % 2 ? edges[nrand48(seed) % COUNT(edges)] : (uint64_t)nrand48(seed) % size;
    memcpy(bytes + place, &value, width < size - place ? width : size - place);
}

static void fuzz(bool (*target)(const uint8_t *, size_t), const char *name, const char *path,
                 int rounds)
{
    size_t size = 0;
    uint8_t *good = (uint8_t *)read_whole_file(path, &size), *bytes = allocate(size, 1);
    unsigned short seed[3] = {1, 2, 3};
    assert_true(good && target(good, size));
    if (corpus)
        must("mkdir -p '%s/%s'; cp %s '%s/%s'", corpus, name, path, corpus, name);
    for (int round = 0; round < rounds; round++) {
        memcpy(bytes, good, size);
        for (long changes = 1 + nrand48(seed) % 4; changes; changes--)
            mutate(bytes, size, seed);
        target(bytes, round % 16 ? size : (size_t)nrand48(seed) % size);
    }
    free(bytes);
    free(good);
}

#define SMALL_LIBRARY                                                                 \
    " -shared -fPIC -O2 -DPOINTER -DINLINE src/calls.c -Wl,-z,noseparate-code,-z,now" \
    " -Wl,-z,max-page-size=4096,--default-symver"

static void elf_files_are_survived(void **state)
{
    must("cc" SMALL_LIBRARY " -o native.so");
    fuzz(fuzz_elf, "elf", "native.so", 10000);
    need_program("aarch64-linux-gnu-gcc");
    must("aarch64-linux-gnu-gcc" SMALL_LIBRARY " -Wl,--hash-style=sysv -o aarch64.so");
    fuzz(fuzz_elf, "elf", "aarch64.so", 5000);
}

static void machine_code_is_survived(void **state)
{
#define CODE_OF(compiler)                                                                         \
    compiler " -shared -fPIC -O2 -Wl,-z,noseparate-code " SOURCE_DIR "/tests/harness/own_calls.c" \
             " -o code.so; head -c 4096 code.so >"
    must(CODE_OF("cc") "native");
    fuzz(fuzz_code, "code", "native", 5000);
    need_program("aarch64-linux-gnu-gcc");
    must(CODE_OF("aarch64-linux-gnu-gcc") "aarch64");
    fuzz(fuzz_code, "code", "aarch64", 5000);
}

static void unwind_tables_are_survived(void **state)
{
    must("objcopy -O binary -j .eh_frame_hdr -j .eh_frame " FIXTURE(
        "frame_narrow") " small;"
                        "objcopy -O binary -j .eh_frame_hdr -j .eh_frame " PROGRAM(
                            "test_plugins_stacks") " odd");
    fuzz(fuzz_frames, "frames", "small", 20000);
    fuzz(fuzz_frames, "frames", "odd", 5000);
}

/* Pointers in the made-up memory are offsets into it. */
struct reltap_seed {
    reltap_debug_block block;
    reltap_debug_route route;
    reltap_debug_hook hook;
    reltap_debug_site site;
    reltap_debug_subscription subscription;
    reltap_debug_thread thread;
    reltap_debug_plugin plugin;
    reltap_coverage coverage;
    reltap_statistics statistics;
    char name[8];
};
#define SEED_AT(member) ((void *)(FUZZ_RELTAP_DEBUG + offsetof(struct reltap_seed, member)))

static const struct reltap_seed reltap_seed = {
    {sizeof reltap_seed.block, 1, SEED_AT(route), SEED_AT(site), SEED_AT(subscription),
     SEED_AT(thread), SEED_AT(plugin), SEED_AT(coverage), SEED_AT(statistics), 1, 0},
    {sizeof reltap_seed.route, .symbol = SEED_AT(name), .stub = (reltap_function)8,
     .hooks = SEED_AT(hook)},
    {sizeof reltap_seed.hook, .owner = SEED_AT(name)},
    {sizeof reltap_seed.site, .length = 5},
    {sizeof reltap_seed.subscription, .owner = SEED_AT(name), .events = 1},
    {sizeof reltap_seed.thread, .inside = SEED_AT(name)},
    {sizeof reltap_seed.plugin, .state = 1, .name = SEED_AT(name), .detail = "waiting"},
    {sizeof reltap_seed.coverage, .sources = 3, .reason = "none"},
    {sizeof reltap_seed.statistics, .relocations = 1},
    "munmap",
};

static void write_memory(const char *library, const char *path)
{
    static uint8_t memory[0x4000];
    enum { LINK_MAP = FUZZ_R_DEBUG + 0x40 };
    struct image image;
    assert_true(image_open(&image, library));
    EACH (segment, image.segments) {
        assert_true(FUZZ_OBJECT + segment->p_vaddr + segment->p_filesz <= sizeof memory);
        memcpy(memory + FUZZ_OBJECT + segment->p_vaddr, image.bytes + segment->p_offset,
               segment->p_filesz);
    }
    /* Every other slot holds the route's stub, and the rest lead into the object. */
    for (size_t i = 0; i < image.slots.count; i++)
        memcpy(memory + FUZZ_OBJECT + image.slots.items[i].offset,
               &(uint64_t){i % 2 ? 8 : FUZZ_OBJECT}, sizeof(uint64_t));
    struct r_debug debug = {.r_version = 2, .r_map = (void *)LINK_MAP};
    struct link_map link = {.l_addr = FUZZ_OBJECT,
                            .l_name = SEED_AT(name),
                            .l_ld =
                                (void *)(FUZZ_OBJECT + image_segment(&image, PT_DYNAMIC)->p_vaddr)};
    memcpy(memory + FUZZ_R_DEBUG, &debug, sizeof debug);
    memcpy(memory + LINK_MAP, &link, sizeof link);
    memcpy(memory + FUZZ_RELTAP_DEBUG, &reltap_seed, sizeof reltap_seed);
    image_close(&image);
    FILE *file = fopen(path, "w");
    assert_int_equal(fwrite(memory, sizeof memory, 1, file), 1);
    fclose(file);
}

static void process_memory_is_survived(void **state)
{
    must("cc" SMALL_LIBRARY " -o loaded.so -Wl,-soname,libucm.so.0");
    write_memory("loaded.so", "memory");
    fuzz(fuzz_process, "process", "memory", 3000);
}

static void seccomp_filters_are_survived(void **state)
{
    static const struct sock_filter code[] = {BPF_STMT(BPF_LD | BPF_ABS, 16),
                                              BPF_STMT(BPF_ST, 1),
                                              BPF_STMT(BPF_LDX | BPF_MEM, 1),
                                              BPF_STMT(BPF_LD | BPF_ABS, 24),
                                              BPF_STMT(BPF_ALU | BPF_AND | BPF_X, 0),
                                              BPF_JUMP(BPF_JMP | BPF_JGT, 1, 1, 0),
                                              BPF_STMT(BPF_RET, SECCOMP_RET_ALLOW),
                                              BPF_STMT(BPF_MISC | BPF_TXA, 0),
                                              BPF_STMT(BPF_RET | BPF_A, 0)};
    FILE *file = fopen("filter", "w");
    assert_int_equal(fwrite(code, sizeof code, 1, file), 1);
    fclose(file);
    fuzz(fuzz_filter, "filter", "filter", 50000);
}

static void texts_and_tables_are_survived(void **state)
{
    must("cat /proc/self/maps >maps; printf 'aé日😀\\\\\\033' >text");
    fuzz(fuzz_maps, "maps", "maps", 2000);
    fuzz(fuzz_text, "text", "text", 5000);
    fuzz(fuzz_cache, "cache", "/etc/ld.so.cache", 2000);
    fuzz(fuzz_baseline, "baseline", SOURCE_DIR "/tests/audit/reports/version-1.json", 500);
    must("(cd " SOURCE_DIR "/tests/audit/reports && cat record-1.json stats-1.json) >records");
    fuzz(fuzz_records, "records", "records", 3000);
}

int main(int argc, char **argv)
{
    corpus = argc > 1 ? realpath(argv[1], NULL) : NULL;
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(elf_files_are_survived),
        cmocka_unit_test(machine_code_is_survived),
        cmocka_unit_test(unwind_tables_are_survived),
        cmocka_unit_test(process_memory_is_survived),
        cmocka_unit_test(seccomp_filters_are_survived),
        cmocka_unit_test(texts_and_tables_are_survived),
    };
    return cmocka_run_group_tests(tests, enter_scratch, NULL);
}
