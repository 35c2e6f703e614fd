/* patch-audit pid on the registration caches of the real Open MPI, UCX and libfabric. */
#include "audit/harness.h"

#define RUN(plugin) AUDIT " run --plugin " plugin " --"

static void assert_cache(int status, pid_t pid, const char *pattern)
{
    json_t *entries =
        at(audit(status, AUDIT " pid --fail-on unfed-cache,lost-import %d", pid), ENTRIES);
    assert_matches(entries, pattern, 1);
}

static pid_t start_ucx(const char *prefix, const char *steps)
{
    need_file(FIXTURE("audit_ucx_cache"));
    return start("exec env %s ./subject open:" FIXTURE("audit_ucx_cache") " %s", prefix, steps);
}

static pid_t start_fabric(const char *prefix, const char *steps)
{
    need_file(FIXTURE("audit_fabric_user"));
    return start("exec env FI_PROVIDER=shm %s ./subject open:" FIXTURE("audit_fabric_user") " %s",
                 prefix, steps);
}

/* Two ranks on shared memory, each with a cache. */
static pid_t start_job(const char *words)
{
    need_program("mpirun");
    need_file(PROGRAM("audit_rank"));
    return start("exec mpirun --allow-run-as-root --oversubscribe -np 2 --mca pml ob1"
                 " --mca btl self,vader --mca osc sm --mca oob_tcp_if_include lo %s " PROGRAM(
                     "audit_rank") " cache",
                 words);
}

static void assert_job(int status, pid_t pid, const char *pattern)
{
    json_t *report = audit(status, AUDIT " pid --tree --fail-on unfed-cache,lost-import %d", pid);
    assert_matches(at(report, "summary.caches"), pattern, 1);
}

static void ucx_is_fed_by_its_own_hooks_or_by_reltap(void **state)
{
    pid_t pid = start_ucx("", "");
    assert_cache(0, pid, "cache=UCX;state=idle;source=null");
    tell("call:open_cache");
    assert_cache(0, pid, "cache=UCX;state=fed;source=UCX;told=false");
    if (UCX_GOT_MODE_WORKS)
        assert_cache(0, start_ucx("UCX_MEM_MMAP_HOOK_MODE=reloc", "call:open_cache"),
                     "cache=UCX;state=fed;source=UCX");
    assert_cache(0, start_ucx(RUN("ucx"), "call:open_cache"), "cache=UCX;state=fed;source=reltap");
    assert_cache(0, start_ucx(AUDIT " run --mpi --keep-hooks --", "call:open_cache"),
                 "cache=UCX;state=fed;source=UCX;told=true");
}

static void a_ucx_that_reltap_feeds_is_no_interposer(void **state)
{
    pid_t pid = start_ucx(RUN("ucx"), "call:open_cache");
    audit(0, AUDIT " pid %d", pid);
    audit(0, AUDIT " pid --code none %d", pid);
}

static void a_ucx_cache_that_nobody_feeds_is_a_finding(void **state)
{
    pid_t pid = start_ucx("UCX_MEM_MMAP_HOOK_MODE=none", "call:promise_events call:open_cache");
    assert_cache(1, pid, "cache=UCX;state=no-source;source=null;finding=unfed-cache");
    need_file(ADAPTER("ompi"));
    pid = start_ucx("", "call:open_cache global:" ADAPTER("ompi") " call:adapter_start");
    assert_cache(1, pid, "cache=UCX;finding=unfed-cache");
}

static void libfabrics_importer_is_named(void **state)
{
    assert_cache(0, start_fabric("", "call:open_fabric"), "cache=libfabric;state=idle;source=null");
    assert_cache(0, start_fabric("", "call:import_monitor"),
                 "cache=libfabric;source=*fabric_user.so");
    assert_cache(0, start_fabric(RUN("libfabric"), "call:open_fabric"),
                 "cache=libfabric;source=reltap");
}

static void a_plugin_that_came_too_late_lost_the_import(void **state)
{
    pid_t pid = start_fabric(
        "", "call:import_monitor open:" FIXTURE("audit_embedder") " call:load_libfabric");
    assert_cache(1, pid, "cache=libfabric;finding=lost-import;source=*fabric_user.so");
}

static void a_jobs_caches_are_counted_by_who_feeds_them(void **state)
{
    pid_t pid = start_job("");
    assert_job(0, pid, "cache=Open MPI;state=fed;source=Open MPI;pids.1=[0-9]*;pids.2=null");
    const char *text = must(AUDIT " pid --tree --fail-on none %d", pid);
    assert_contains(text, "its own hooks");
    assert_fits_80_columns(text);
}

static void under_run_mpi_reltap_feeds_the_job(void **state)
{
    need_file(BUILD_DIR "/lib/reltap/openmpi.so");
    json_t *report = audit(0, AUDIT " pid --tree %d", start_job(AUDIT " run --mpi --"));
    assert_matches(at(report, "summary.caches"), "cache=Open MPI;state=fed;source=reltap;pids=*,*",
                   1);
}

static void open_mpis_cache_without_its_patcher_is_a_finding(void **state)
{
    assert_job(1, start_job("--mca memory ^patcher"),
               "cache=Open MPI;finding=unfed-cache;pids=*,*");
    assert_job(0, start_job("--mca memory ^patcher --mca mpi_leave_pinned 0"),
               "cache=Open MPI;state=idle");
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(ucx_is_fed_by_its_own_hooks_or_by_reltap),
        cmocka_unit_test(a_ucx_that_reltap_feeds_is_no_interposer),
        cmocka_unit_test(a_ucx_cache_that_nobody_feeds_is_a_finding),
        cmocka_unit_test(libfabrics_importer_is_named),
        cmocka_unit_test(a_plugin_that_came_too_late_lost_the_import),
        cmocka_unit_test(a_jobs_caches_are_counted_by_who_feeds_them),
        cmocka_unit_test(under_run_mpi_reltap_feeds_the_job),
        cmocka_unit_test(open_mpis_cache_without_its_patcher_is_a_finding),
    };
    return cmocka_run_group_tests(tests, build_subject, stop);
}
