/* patch-audit pid on the real Open MPI, UCX and libfabric. */
#include "audit/harness.h"

#define START_UCX " global:" ADAPTER("ucx") " call:adapter_start"
#define START_OMPI " global:" ADAPTER("ompi") " call:adapter_start"

static json_t *entries_of(const char *environment, const char *steps)
{
    need_file(ADAPTER("ucx"));
    need_file(ADAPTER("ompi"));
    return at(audit(1, AUDIT " pid %d", start("exec env %s ./subject %s", environment, steps)),
              ENTRIES);
}

static void assert_code_patches(const json_t *entries, const char *interposer)
{
    static const char *const functions[] = {"munmap", "mremap", "madvise", "shmat", "shmdt", "brk"};
    for (size_t i = 0; i < sizeof functions / sizeof *functions; i++) {
        char pattern[128];
        snprintf(pattern, sizeof pattern, "kind=code;symbol=%s;finding=foreign-patch;hooker=%s",
                 functions[i], interposer);
        assert_matches(entries, pattern, 1);
    }
    assert_matches(entries, "kind=code;hooker=null", 0);
}

static void open_mpis_patches_are_named_in_live_ranks(void **state)
{
    need_program("mpirun");
    need_file(PROGRAM("audit_rank"));
    need_file(ADAPTER("ucx"));
    /* Open MPI patches only for a transport that registers memory. */
    pid_t pid = start("exec mpirun --allow-run-as-root --oversubscribe -np 2 --mca btl self,vader"
                      " --mca oob_tcp_if_include lo --mca pml ucx --mca pml_ucx_tls any"
                      " --mca pml_ucx_devices any --mca opal_common_ucx_opal_mem_hooks 1"
                      " -x UCX_TLS=self,posix " PROGRAM("audit_rank"));
    json_t *report = audit(1, AUDIT " pid --tree %d", pid);
    assert_matches(at(report, "processes"), "program=*/audit_rank;pids=*,*", 1);
    json_t *entries = at(report, "processes.1.entries");
    assert_code_patches(entries, "Open MPI");
    /* It has written over UCX's patches, but passes its events on. */
    assert_matches(entries, "kind=conflict;symbol=munmap;finding=two-hookers;deaf=[]", 1);
}

static void ucxs_code_patches_are_named(void **state)
{
    json_t *entries = entries_of("UCX_MEM_MMAP_HOOK_MODE=bistro", START_UCX);
    assert_code_patches(entries, "UCX");
    assert_matches(entries, "kind=conflict", 0);
}

static void ucxs_slots_and_the_relro_it_leaves_writable_are_named(void **state)
{
    json_t *entries = entries_of("UCX_MEM_MMAP_HOOK_MODE=reloc", "open:./vandal.so" START_UCX);
    assert_matches(entries, "kind=slot;object=*/vandal.so;symbol=munmap;hooker=UCX", 1);
    assert_matches(entries, "object=*/vandal.so;finding=writable-relro;hooker=UCX", 1);
    assert_matches(entries, "kind=code", 0);
    assert_matches(entries, "kind=conflict", 0);
}

static void the_overwritten_interposer_is_deaf(void **state)
{
    json_t *entries = entries_of("", START_UCX START_OMPI);
    assert_code_patches(entries, "Open MPI");
    assert_matches(entries, "symbol=munmap;finding=deaf-hooker;deaf=[\"UCX\"]", 1);
    entries = entries_of("", START_OMPI START_UCX);
    assert_code_patches(entries, "UCX");
    assert_matches(entries, "symbol=munmap;finding=deaf-hooker;deaf=[\"Open MPI\"]", 1);
}

static void the_suggested_setting_cures_the_conflict(void **state)
{
    json_t *entries = entries_of("", START_UCX START_OMPI);
    char cure[128];
    const char *text = NULL;
    for (size_t i = 0; !text && i < json_array_size(entries); i++)
        text = json_string_value(at(json_array_get(entries, i), "other_cure"));
    assert_non_null(text);
    snprintf(cure, sizeof cure, "%s", text);
    /* Open MPI's hooks now refuse to start, as they should. */
    entries = entries_of(cure, START_UCX " global:" ADAPTER("ompi") " try:adapter_start");
    assert_code_patches(entries, "UCX");
    assert_matches(entries, "kind=conflict", 0);
}

static void the_first_suggestion_is_run_mpi_and_cures_it_too(void **state)
{
    assert_matches(entries_of("", START_UCX START_OMPI), "symbol=munmap;cure=patch-audit run --mpi",
                   1);
    json_t *entries = entries_of(AUDIT " run --mpi --keep-hooks --", START_UCX START_OMPI);
    assert_matches(entries, "kind=conflict;symbol=munmap;hookers=*UCX*;deaf=[]", 1);
}

static void ucx_is_not_deaf_while_reltaps_plugin_feeds_it(void **state)
{
    need_file(BUILD_DIR "/lib/reltap/ucx.so");
    /* UCX patches as it loads, Open MPI writes over that, and only then is UCX put to use. */
    json_t *entries = entries_of("UCX_MEM_MMAP_HOOK_MODE=bistro " AUDIT " run --plugin ucx --",
                                 "global:" ADAPTER("ucx") START_OMPI START_UCX);
    assert_matches(entries, "kind=conflict;symbol=munmap;hookers=*UCX*;deaf=[]", 1);
}

static void a_slot_interposer_above_a_code_patch_is_not_deaf(void **state)
{
    json_t *entries = entries_of("UCX_MEM_MMAP_HOOK_MODE=reloc", START_UCX START_OMPI);
    assert_matches(entries, "symbol=munmap;finding=two-hookers", 1);
    assert_matches(entries, "finding=deaf-hooker", 0);
}

static void libfabrics_memhooks_are_named_and_can_be_deaf(void **state)
{
    /* The archive is not PIC, so it goes into a program, which is given the library's name. */
    if (run_shell("mkdir fabric; cc -D_GNU_SOURCE src/subject.c src/memhooks.c -o fabric/subject"
                  " -l:libfabric.a -ldl -pthread -Wl,-soname,libfabric.so.1,-z,lazy"
                  " -Wl,--export-dynamic-symbol=start_memhooks"
                  " $(ldd $(cc -print-file-name=libfabric.so) | grep -o '/[^ ]*')")
            .status != 0)
        skip_because("there is no libfabric.a");
    json_t *entries = entries_of("-C fabric", "call:start_memhooks");
    assert_code_patches(entries, "libfabric");
    assert_matches(entries, "kind=conflict", 0);
    assert_matches(entries_of("-C fabric", "call:start_memhooks" START_OMPI),
                   "symbol=munmap;deaf=[\"libfabric\"];other_cure=FI_MR_CACHE_MONITOR=*", 1);
    assert_matches(entries_of("-C fabric", START_OMPI), "kind=conflict", 0);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(open_mpis_patches_are_named_in_live_ranks),
        cmocka_unit_test(ucxs_code_patches_are_named),
        cmocka_unit_test(ucxs_slots_and_the_relro_it_leaves_writable_are_named),
        cmocka_unit_test(the_overwritten_interposer_is_deaf),
        cmocka_unit_test(the_suggested_setting_cures_the_conflict),
        cmocka_unit_test(the_first_suggestion_is_run_mpi_and_cures_it_too),
        cmocka_unit_test(libfabrics_memhooks_are_named_and_can_be_deaf),
        cmocka_unit_test(ucx_is_not_deaf_while_reltaps_plugin_feeds_it),
        cmocka_unit_test(a_slot_interposer_above_a_code_patch_is_not_deaf),
    };
    return cmocka_run_group_tests(tests, build_subject, stop);
}
